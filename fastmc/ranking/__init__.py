"""Lists: the best items for a user, and the items most like an item.

Three parts make a list. A `Scorer` says how good each item is, `Candidates` says which items a user may get, and
`TopNRanker` finds the best of those. `Recommender` joins them.
"""

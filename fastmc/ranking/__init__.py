"""Lists: the best items for a user, and the items most like an item."""

"""The pick model: which items a user will choose next, from who picked what and when.

It is a spectrum of the table plus sparse graphs of items, with a few weights that are learned on a hold-out.
`holder.Picks` is the way in, and docs/method.md has the maths.
"""

"""From ratings of any size to a store."""

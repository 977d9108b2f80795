"""Building the pick model's graphs, and the terms that its weights are learned on."""

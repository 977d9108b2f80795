"""Times and memory, as ratios."""

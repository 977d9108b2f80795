"""Where work runs and how it reaches the disk."""

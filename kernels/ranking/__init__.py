"""Scoring and selecting the best items."""

"""The factor model: its state, and how it is fitted, updated and stored."""

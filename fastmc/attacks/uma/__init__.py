"""The decomposition of the UMA paper."""

"""Sparse subspace clustering."""

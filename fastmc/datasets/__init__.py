"""Data to try fastmc on: public sets, and generators."""

from fastmc.datasets.movielens import load_movielens

__all__ = ["load_movielens"]

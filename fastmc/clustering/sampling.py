"""Samples of rows, which bound the work of a search however large the table."""

import numpy as np

from fastmc._typing import Array
from fastmc.factors.population import Population


def sample_rows(n_rows: int, most: int, seed: int) -> Array:
    """All the rows or a random `most` of them, ascending."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, most, replace=False))


def sample_rated_rows(population: Population, most: int, seed: int) -> Array:
    """As `sample_rows`, among those that have ratings."""
    rated = np.flatnonzero(population.counts)
    return np.asarray(rated[sample_rows(len(rated), most, seed)])

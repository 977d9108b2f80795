"""Random samples of rows. They limit the work of a search, however large the table is."""

import numpy as np

from fastmc._typing import Array
from fastmc.factors.population import Population


def sample_rows(n_rows: int, max_rows: int, seed: int) -> Array:
    """The numbers of all rows, or of `max_rows` random ones, in ascending order."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, max_rows, replace=False))


def sample_rated_rows(population: Population, max_rows: int, seed: int) -> Array:
    """As `sample_rows`, among the rows that have ratings."""
    rated = np.flatnonzero(population.counts)
    return np.asarray(rated[sample_rows(len(rated), max_rows, seed)])

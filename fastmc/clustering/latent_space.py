"""The space in which clusters lie: the leading columns of the factors."""

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.sampling import sample_rated_rows
from fastmc.factors.population import Population
from fastmc.factors.side import Side
from fastmc.kernels.arrays import BLOCK_SIZE

# A mixture covers the columns that the first Newton step of a row solves. Model files depend on this number.
MIXTURE_WIDTH = BLOCK_SIZE

_ROWS_FOR_AXES = 20_000  # more rows give more exact axes, and take longer


def logit_axes(own: Side, other: Population) -> Array:
    """The linear map from a row's leading columns to a space where distance is the difference in predicted logits."""
    rows = sample_rated_rows(other, _ROWS_FOR_AXES, seed=0)
    partners = (other.side.means[rows, :MIXTURE_WIDTH] * own.free[:MIXTURE_WIDTH]).astype(np.float64)
    counts = other.counts[rows]
    eigenvalues, eigenvectors = np.linalg.eigh((partners.T * counts) @ partners / counts.sum())
    return np.asarray(eigenvectors * np.sqrt(eigenvalues.clip(0)))

"""What is known of the rows apart from their ratings: activity, groups, features and who rated what."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import sum_partners, times
from fastmc.runtime.workers import Workers

# Sparse rows list the groups that each row is in. A dense matrix holds numbers, and is padded to whole vectors.
Covariates = SparseRows | Array

ACTIVITY = "activity"  # the name of the covariates that hold each row's decile of the rating counts


def n_covariates(covariates: Covariates) -> int:
    return covariates.n_columns if isinstance(covariates, SparseRows) else int(covariates.shape[1])


def take_rows(covariates: Covariates, rows: Array | slice) -> Covariates:
    if not isinstance(covariates, SparseRows):
        return np.asarray(covariates[rows])
    return covariates.part(rows) if isinstance(rows, slice) else covariates.take(rows)


def predicted(covariates: Covariates, coefficients: Array, workers: Workers, out: Array | None = None) -> Array:
    """covariates @ coefficients."""
    if isinstance(covariates, SparseRows):
        return sum_partners(covariates, aligned_copy(coefficients), workers, out=out)
    return times(covariates, coefficients, workers, out)


def count_edges(counts: Array) -> Array:
    """The upper ends of the deciles of the rating counts, without the last."""
    return np.unique(np.sort(counts)[len(counts) * np.arange(1, 10) // 10]).astype(np.int64)


def count_groups(counts: Array, edges: Array) -> SparseRows:
    """Each row's decile."""
    decile_of_count = np.searchsorted(edges, np.arange(edges.max(initial=0) + 2)).astype(np.uint32)
    return SparseRows.one_each(decile_of_count.take(counts, mode="clip"), len(edges) + 1)

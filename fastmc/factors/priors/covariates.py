"""What is known of the rows apart from their ratings: activity, groups, features and who rated what."""

from collections.abc import Mapping

import numpy as np
from typing_extensions import TypeIs

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import sum_partners, times
from fastmc.runtime.workers import Workers
from fastmc.sharding.placement import Like, beside
from fastmc.sharding.sharded_rows import ShardedRows

# Sparse rows list the groups that each row is in. A dense matrix holds numbers, and is padded to whole vectors.
Covariates = ReadableRows | Array

ACTIVITY = "activity"  # the name of the covariates that hold each row's decile of the rating counts


def are_groups(covariates: Covariates) -> TypeIs[ReadableRows]:
    return isinstance(covariates, SparseRows | ShardedRows)


def n_covariates(covariates: Covariates) -> int:
    return covariates.n_columns if are_groups(covariates) else int(covariates.shape[1])


def covariates_beside(like: Like, covariates: Mapping[str, Covariates]) -> dict[str, Covariates]:
    return {name: beside(like, values) for name, values in covariates.items()}


def take_rows(covariates: Covariates, rows: Array | slice) -> Covariates:
    if not are_groups(covariates):
        return np.asarray(covariates[rows])
    return covariates.part(rows) if isinstance(rows, slice) else covariates.take(rows)


def predicted(covariates: Covariates, coefficients: Array, workers: Workers, out: Array | None = None) -> Array:
    """covariates @ coefficients."""
    if are_groups(covariates):
        return sum_partners(covariates, aligned_copy(coefficients), workers, out=out)
    return times(covariates, coefficients, workers, out)


def count_edges(counts: Array) -> Array:
    """The upper ends of the deciles of the rating counts, without the last."""
    return np.unique(np.sort(counts)[len(counts) * np.arange(1, 10) // 10]).astype(np.int64)


def count_groups(counts: Array, edges: Array) -> SparseRows:
    """Each row's decile."""
    decile_of_count = np.searchsorted(edges, np.arange(edges.max(initial=0) + 2)).astype(np.uint32)
    return SparseRows.one_each(decile_of_count.take(counts, mode="clip"), len(edges) + 1)


def covariates_of_rows(
    counts: Array, edges: Array, attributes: Mapping[str, Covariates], rows: Array | slice
) -> dict[str, Covariates]:
    """The activity and the attributes of some rows."""
    taken = {name: take_rows(values, rows) for name, values in attributes.items()}
    return {ACTIVITY: count_groups(counts[rows], edges), **taken}

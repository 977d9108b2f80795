"""The first step of the half-sweep on its own, for callers that apply a prior themselves.

A row's evidence is a quadratic approximation of the log-likelihood of its ratings, in its first block of columns.
It is an array of 18 × 16 floats: the curvature, the point at which it was taken, and the gradient at that point.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import BLOCK_SIZE, aligned_zeros
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.curvature import ENTRY_OFFSETS
from fastmc.kernels.factors.evidence import Batch, RatingBlock, RowParameters, SweepScratch, sum_ratings
from fastmc.kernels.factors.logits import means_offset
from fastmc.kernels.factors.scratch_layout import GRADIENT, VARIANCE_SUM, end_of_batch, sums_offset
from fastmc.kernels.simd.vector import LANES, load, store

CURVATURE_ROWS = slice(0, BLOCK_SIZE)
POINT_ROW = BLOCK_SIZE
GRADIENT_ROW = BLOCK_SIZE + 1
EVIDENCE_SIZE = (GRADIENT_ROW + 1) * BLOCK_SIZE  # floats for each row


def zero_evidence(n_rows: int) -> Array:
    """The evidence of rows that have no ratings."""
    return aligned_zeros(n_rows, GRADIENT_ROW + 1, BLOCK_SIZE)


@kernel
def gather_evidence(
    ratings: RatingBlock, own: RowParameters, other: RowParameters, free: Array, scratch: SweepScratch, evidence: Array
) -> None:
    """Fill `evidence` with what each row's ratings say. The columns that are not `free` get zeros."""
    first_row = 0
    while first_row < len(evidence):
        end_row = end_of_batch(ratings.indptr, first_row)
        sum_ratings(ratings, own, own.factors, other, Batch(first_row, end_row, 0, False), scratch)
        for row in range(first_row, end_row):
            _copy_sums(scratch.floats, sums_offset(row - first_row), own.factors, row, free, evidence)
        first_row = end_row


@inlined
def _copy_sums(floats: Array, sums: int, factors: Array, row: int, free: Array, evidence: Array) -> None:
    for i in range(LANES):
        for j in range(LANES):
            evidence[row, i, j] = free[i] * free[j] * floats[np.uintp(sums + ENTRY_OFFSETS[i, j])]
        evidence[row, i, i] += free[i] * floats[np.uintp(sums + VARIANCE_SUM + i)]
    is_free = load(free, 0)
    point = is_free * load(factors, means_offset(factors, row))
    gradient = load(floats, sums + GRADIENT) - load(floats, sums + VARIANCE_SUM) * point
    store(evidence, row * EVIDENCE_SIZE + POINT_ROW * LANES, point)
    store(evidence, row * EVIDENCE_SIZE + GRADIENT_ROW * LANES, is_free * gradient)

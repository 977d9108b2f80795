"""The first step of the half-sweep on its own, for callers that apply a prior themselves.

A row's evidence is a quadratic approximation of the log-likelihood of its ratings, in its first block of columns.
It is an array of 18 × 16 floats: the curvature, the point at which it was taken, and the gradient at that point.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import BLOCK_SIZE, aligned_zeros
from fastmc.kernels.compiler import kernel
from fastmc.kernels.factors.curvature import PLACES
from fastmc.kernels.factors.evidence import (
    GRADIENT,
    VARIANCE_SUM,
    RatingBlock,
    RowParameters,
    SweepScratch,
    end_of_batch,
    sum_ratings,
    sums_of,
)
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
    cells: RatingBlock, own: RowParameters, other: RowParameters, free: Array, scratch: SweepScratch, evidence: Array
) -> None:
    """What each row's ratings say about its leading columns. Those that are not `free` are left at 0."""
    mask, floats, top = load(free, 0), scratch.floats, 0
    while top < len(evidence):
        end = end_of_batch(cells.indptr, top)
        sum_ratings(cells, own, top, end, other, 0, scratch)
        for row in range(top, end):
            sums, point = sums_of(row - top), mask * load(own.factors, 2 * row * own.factors.shape[2])
            for i in range(LANES):
                for j in range(LANES):
                    evidence[row, i, j] = free[i] * free[j] * floats[np.uintp(sums + PLACES[i, j])]
                evidence[row, i, i] += free[i] * floats[np.uintp(sums + VARIANCE_SUM + i)]
            gradient = load(floats, sums + GRADIENT) - load(floats, sums + VARIANCE_SUM) * point
            store(evidence, row * EVIDENCE_SIZE + POINT_ROW * LANES, point)
            store(evidence, row * EVIDENCE_SIZE + GRADIENT_ROW * LANES, mask * gradient)
        top = end

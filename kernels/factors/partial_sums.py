"""The half-sweep in two kernels, for rows whose ratings lie on several machines.

Each machine sums its own ratings. The sums are added, and the second kernel takes the Newton step from them.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.factors.curvature import HALF, HALF_OFFSETS
from fastmc.kernels.factors.evidence import Batch, RatingBlock, RowParameters, SweepScratch, sum_ratings
from fastmc.kernels.factors.newton import RowPriors, StepRule, update_batch
from fastmc.kernels.factors.scratch_layout import GRADE_RESIDUAL, N_GRADE_SUMS, end_of_batch, sums_offset
from fastmc.kernels.simd.vector import LANES, load, store, total

# A row's sums are its system, in an order that is the same on every processor, and a number for each grades' sum.
SUMS_SIZE = GRADE_RESIDUAL + N_GRADE_SUMS


@kernel
def sum_rows(
    ratings: RatingBlock,
    own: RowParameters,
    first_factors: Array,
    other: RowParameters,
    column: int,
    scratch: SweepScratch,
    out: Array,
) -> None:
    """Fill `out` with each row's sums, for the block of 16 columns that starts at `column`."""
    floats = scratch.floats
    first_row = 0
    while first_row < len(out):
        end_row = end_of_batch(ratings.indptr, first_row)
        sum_ratings(ratings, own, first_factors, other, Batch(first_row, end_row, column, False), scratch)
        for row in range(first_row, end_row):
            sums = sums_offset(row - first_row)
            for half in range(len(HALF_OFFSETS)):
                for j in range(HALF):
                    out[np.uintp(row), np.uintp(half * HALF + j)] = floats[np.uintp(sums + j) + HALF_OFFSETS[half]]
            for k in range(N_GRADE_SUMS):
                out[row, GRADE_RESIDUAL + k] = total(load(floats, sums + GRADE_RESIDUAL + k * LANES))
        first_row = end_row


@kernel
def update_rows_from_sums(
    row_sums: Array, own: RowParameters, column: int, prior: RowPriors, rule: StepRule, scratch: SweepScratch
) -> None:
    """Update that block of `own` in place."""
    floats = scratch.floats
    for first_row in range(0, len(row_sums), LANES):
        end_row = min(first_row + LANES, len(row_sums))
        for row in range(first_row, end_row):
            sums = sums_offset(row - first_row)
            for half in range(len(HALF_OFFSETS)):
                for j in range(HALF):
                    floats[np.uintp(sums + j) + HALF_OFFSETS[half]] = row_sums[np.uintp(row), np.uintp(half * HALF + j)]
            for k in range(N_GRADE_SUMS):
                store(floats, sums + GRADE_RESIDUAL + k * LANES, 0)
                floats[np.uintp(sums + GRADE_RESIDUAL + k * LANES)] = row_sums[row, GRADE_RESIDUAL + k]
        update_batch(floats, own, Batch(first_row, end_row, column, False), prior, rule)

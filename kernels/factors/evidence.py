"""The first step of a row's update: its ratings, summed into a 16 × 16 curvature and a gradient.

Rows go by in batches, and a batch's ratings in chunks that take no notice of where a row ends, so short rows fill
whole vectors too. A chunk has three passes: the logits, what each rating says about its logit, and the sums. The
partners' factors stay in the first cache from the first pass to the last.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.compiler import inlined
from fastmc.kernels.factors.curvature import PASSES, RIDGE, TARGET, add_observation, load_system, store_system
from fastmc.kernels.factors.likelihood_terms import (
    CUT_ABOVE,
    CUT_BELOW,
    SLOPE,
    grade_evidence,
    grade_logit,
    like_evidence,
    total_evidence,
)
from fastmc.kernels.simd.tiles import half_totals, side_by_side
from fastmc.kernels.simd.vector import LANES, add_to, first_lanes, load, look_up, prefetch, store

_CHUNK = 128
_FULL_BATCH = 4096  # ratings; with more, a wide factor's partners leave the cache before its next 16 columns

# Where a row's sums lie, from `sums_of` on. They start with the curvature Σ w b bᵀ, and become a system.
VARIANCE_SUM, GRADIENT = RIDGE * LANES, TARGET * LANES  # Σ w c and Σ r b
# Σr and Σw of the grades, lane by lane, over all the ratings and over the likes; the step that the row took.
GRADE_PULL, GRADE_WEIGHT, LIKE_PULL, LIKE_WEIGHT, STEP, ROW_SIZE = (GRADIENT + k * LANES for k in range(1, 7))

# Where things lie in `SweepScratch.floats`. First come those with a number for each rating of a chunk.
_LIKED, _RESIDUALS, _WEIGHTS, _SHIFTS, _GRADE_TERMS = (k * _CHUNK for k in range(5))
_TERMS = _GRADE_TERMS + 4 * _CHUNK  # a vector for each rating
_SUMS = _TERMS + _CHUNK * LANES
SYSTEM = _SUMS + LANES * ROW_SIZE
_LOGITS = SYSTEM + (TARGET + 1) * LANES * LANES  # of the whole batch: 16 means, then their 16 variances, and so on


class RatingBlock(NamedTuple):
    """The ratings of some rows."""

    indptr: Array
    columns: Array
    levels: Array
    level_table: Array  # see kernels.likelihood
    first_like: int
    graded: bool


class RowParameters(NamedTuple):
    """What is fitted for some rows."""

    factors: Array  # (rows, 2, width)
    shifts: Array  # (rows, 2): for the grades among dislikes, and among likes


class SweepScratch(NamedTuple):
    """One thread's working memory."""

    floats: Array
    levels: Array

    @classmethod
    def for_rows(cls, longest: int) -> "SweepScratch":
        return cls(aligned_zeros(_LOGITS + 2 * (_FULL_BATCH + longest + LANES)), np.zeros(_CHUNK, np.int32))


@inlined
def end_of_batch(indptr: Array, top: int) -> int:
    """The row after the batch that starts with the row `top`."""
    end, most = top + 1, min(top + LANES, len(indptr) - 1)
    while end < most and indptr[end] - indptr[top] < _FULL_BATCH:
        end += 1
    return end


@inlined
def sums_of(place: int) -> int:
    """Where the sums of a batch's first, second, ... row lie."""
    return _SUMS + place * ROW_SIZE


@inlined
def sum_ratings(
    cells: RatingBlock, own: RowParameters, top: int, end: int, other: RowParameters, lane: int, scratch: SweepScratch
) -> None:
    """Fill the sums of a batch of rows, for the 16 columns from `lane` on.

    Call it for each 16 columns in order, once the step that the last ones took is in place.
    """
    floats, indptr = scratch.floats, cells.indptr
    for row in range(end - top):
        for part in range(0, STEP, LANES):
            store(floats, sums_of(row) + part, 0)
    low = high = top
    for first in range(indptr[top], indptr[end], _CHUNK):
        last, logits = min(first + _CHUNK, indptr[end]), _LOGITS + 2 * (first - indptr[top])
        while indptr[low + 1] <= first:
            low += 1
        while indptr[high] < last:
            high += 1
        for row in range(low, high):
            start, stop = max(indptr[row], first), min(indptr[row + 1], last)
            if lane == 0:
                _logit_terms(cells.columns, first, start, stop, own.factors, row, other.factors, floats)
            else:
                step = sums_of(row - top) + STEP
                _move_terms(cells.columns, first, start, stop, step, other.factors, lane - LANES, floats)
            if cells.graded:
                _gather_shifts(cells, first, start, stop, own.shifts, row, other.shifts, floats)
        _weigh(cells, first, last - first, lane > 0, scratch, logits)
        for row in range(low, high):
            start, stop = max(indptr[row], first), min(indptr[row + 1], last)
            _add_up(cells.columns, first, start, stop, other.factors, lane, floats, sums_of(row - top), 0)
            if PASSES > 1:
                _add_up(cells.columns, first, start, stop, other.factors, lane, floats, sums_of(row - top), 1)
                _add_up(cells.columns, first, start, stop, other.factors, lane, floats, sums_of(row - top), 2)
            if cells.graded and lane == 0:
                _add_up_grades(start - first, stop - first, floats, sums_of(row - top))


@inlined
def _logit_terms(
    columns: Array, first: int, start: int, stop: int, own: Array, row: int, other: Array, floats: Array
) -> None:
    """For each cell, the terms of z beside those of s."""
    width, ahead = own.shape[2], min(_CHUNK, len(columns) - stop)
    for lane in range(0, width, LANES):
        a, v = load(own, 2 * row * width + lane), load(own, (2 * row + 1) * width + lane)
        second_moment, later = a * a + v, 2 * min(row + 2 * LANES, len(own) - 1) * width + lane
        prefetch(own, later)
        prefetch(own, later + width)
        for cell in range(start, stop):
            partner, at = _partner(columns, cell, other) + lane, _TERMS + (cell - first) * LANES
            b, c = load(other, partner), load(other, partner + width)
            terms = side_by_side(a * b, second_moment * c + v * b * b)
            store(floats, at, terms + load(floats, at) if lane else terms)
            if lane:
                upcoming = _partner(columns, cell + ahead, other) + lane
                prefetch(other, upcoming)
                prefetch(other, upcoming + width)


@inlined
def _move_terms(
    columns: Array, first: int, start: int, stop: int, step_at: int, other: Array, lane: int, floats: Array
) -> None:
    """The terms by which z has moved with the step of the columns from `lane` on. s may lag for a sweep."""
    step, ahead = load(floats, step_at), min(_CHUNK, len(columns) - stop)
    for cell in range(start, stop):
        store(floats, _TERMS + (cell - first) * LANES, step * load(other, _partner(columns, cell, other) + lane))
        prefetch(other, _partner(columns, cell + ahead, other) + lane)


@inlined
def _gather_shifts(
    cells: RatingBlock, first: int, start: int, stop: int, own: Array, row: int, other: Array, floats: Array
) -> None:
    """Each cell's d: the two shifts for its level."""
    for cell in range(start, stop):
        liked, partner = np.uintp(cells.levels[np.uintp(cell)] >= cells.first_like), cells.columns[np.uintp(cell)]
        floats[np.uintp(_SHIFTS + cell - first)] = own[np.uintp(row), liked] + other[partner, liked]


@inlined
def _weigh(cells: RatingBlock, first: int, count: int, is_move: bool, scratch: SweepScratch, logits: int) -> None:
    """Each rating's residual r and weight w."""
    floats, table = scratch.floats, cells.level_table
    for j in range(count):
        floats[np.uintp(_LIKED + j)] = cells.levels[np.uintp(first + j)] >= np.uint8(cells.first_like)
    for j in range(count if cells.graded else 0):
        scratch.levels[np.uintp(j)] = cells.levels[np.uintp(first + j)]
    for j in range(0, count, LANES):
        z, s = half_totals(floats, _TERMS + j * LANES)
        if is_move:
            z, s = load(floats, logits + 2 * j) + z + s, load(floats, logits + 2 * j + LANES)
        store(floats, logits + 2 * j, z)
        store(floats, logits + 2 * j + LANES, s)
    for j in range(0, count, LANES):
        z, s = load(floats, logits + 2 * j), load(floats, logits + 2 * j + LANES)
        liked = load(floats, _LIKED + j)
        residual, weight = like_evidence(z, s, liked)
        if cells.graded:
            slope = look_up(load(table, SLOPE * LANES), scratch.levels, j)
            mean, variance = grade_logit(z, s, slope, load(floats, _SHIFTS + j))
            r, w = grade_evidence(
                mean,
                variance,
                look_up(load(table, CUT_BELOW * LANES), scratch.levels, j),
                look_up(load(table, CUT_ABOVE * LANES), scratch.levels, j),
            )
            residual, weight = total_evidence(residual, weight, slope, r, w)
            for k, terms in enumerate((r, w, liked * r, liked * w)):
                store(floats, _GRADE_TERMS + k * _CHUNK + j, terms)
        store(floats, _RESIDUALS + j, residual)
        store(floats, _WEIGHTS + j, weight)


@inlined
def _add_up(
    columns: Array, first: int, start: int, stop: int, other: Array, lane: int, floats: Array, sums: int, its_pass: int
) -> None:
    system, width, ahead = load_system(floats, sums), other.shape[2], min(_CHUNK, len(columns) - stop)
    for cell in range(start, stop):
        partner, at = _partner(columns, cell, other) + lane, np.uintp(cell - first)
        b, c = load(other, partner), load(other, partner + width)
        system = add_observation(system, b, c, floats[np.uintp(_WEIGHTS) + at], floats[np.uintp(_RESIDUALS) + at])
        if its_pass == 0:
            upcoming = _partner(columns, cell + ahead, other) + lane
            prefetch(other, upcoming)
            prefetch(other, upcoming + width)
    store_system(floats, sums, system, its_pass)


@inlined
def _add_up_grades(start: int, stop: int, floats: Array, sums: int) -> None:
    for j in range(start, stop, LANES):
        for k in range(4):
            terms = first_lanes(load(floats, _GRADE_TERMS + k * _CHUNK + j), stop - j)
            add_to(floats, sums + GRADE_PULL + k * LANES, terms)


@inlined
def _partner(columns: Array, cell: int, factors: Array) -> int:
    """Where the factors of a cell's partner start."""
    return int(2 * factors.shape[2] * np.intp(columns[np.uintp(cell)]))

"""The first step of a row's update: its ratings are summed into a 16 × 16 curvature and a gradient.

A chunk of ratings may cross the ends of rows, so short rows fill whole vectors too. Each chunk has three passes:
the logits, the evidence of each rating about its logit, and the sums. The partners' factors stay in the first cache
from the first pass to the last.

Indices are cast to np.uintp, so that Numba does not test them for negative values.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.compiler import inlined
from fastmc.kernels.factors import scratch_layout as layout
from fastmc.kernels.factors.curvature import PASSES, add_observation, load_system, store_system
from fastmc.kernels.factors.likelihood_terms import (
    CUT_ABOVE,
    CUT_BELOW,
    SLOPE,
    grade_evidence,
    grade_logit,
    like_evidence,
    total_evidence,
)
from fastmc.kernels.factors.logits import load_factors, means_offset, prefetch_factors, variance_terms
from fastmc.kernels.factors.scratch_layout import CHUNK, sums_offset
from fastmc.kernels.simd.tiles import half_totals, side_by_side
from fastmc.kernels.simd.vector import LANES, Vector, add_to, first_lanes, load, look_up, prefetch, store

_ROWS_AHEAD = 2 * LANES  # a row's own factors are prefetched two batches before they are needed


class RatingBlock(NamedTuple):
    """The ratings of some rows, with the likelihood's parameters."""

    indptr: Array
    columns: Array  # the partner of each rating: its item if the rows are users, and its user if they are items
    levels: Array
    level_table: Array  # see likelihood_terms
    first_like: int
    graded: bool  # whether any grade has a slope


class RowParameters(NamedTuple):
    """What is fitted for some rows."""

    factors: Array  # (rows, 2, width): means, then variances
    shifts: Array  # (rows, 2): for the grades among dislikes, and among likes


class SweepScratch(NamedTuple):
    """One thread's working memory."""

    floats: Array  # see scratch_layout
    levels: Array  # those of the chunk, as int32

    @classmethod
    def for_rows(cls, longest: int) -> "SweepScratch":
        return cls(aligned_zeros(layout.scratch_size(longest)), np.zeros(CHUNK, np.int32))


class Batch(NamedTuple):
    """Up to 16 rows, and the block of 16 columns that starts at `column`."""

    first_row: int
    end_row: int
    column: int
    follows_step: bool  # the scratch holds these rows' logits, and the step of the block before


class _Segment(NamedTuple):
    """The ratings that one row has in one chunk. All three numbers are positions in the block's ratings."""

    start: int
    stop: int
    chunk_start: int


@inlined
def sum_ratings(
    ratings: RatingBlock,
    own: RowParameters,
    first_factors: Array,
    other: RowParameters,
    batch: Batch,
    scratch: SweepScratch,
) -> None:
    """Fill the sums of a batch. The logits' variances come from `first_factors`, those before the half-sweep."""
    first_row, end_row, column, follows_step = batch
    floats = scratch.floats
    indptr = ratings.indptr
    for row in range(end_row - first_row):
        for offset in range(0, layout.STEP, LANES):
            store(floats, sums_offset(row) + offset, 0)

    low_row = high_row = first_row  # the rows from low_row up to high_row have ratings in the chunk
    for chunk_start in range(indptr[first_row], indptr[end_row], CHUNK):
        chunk_stop = min(chunk_start + CHUNK, indptr[end_row])
        while indptr[low_row + 1] <= chunk_start:
            low_row += 1
        while indptr[high_row] < chunk_stop:
            high_row += 1

        for row in range(low_row, high_row):
            segment = _segment(indptr, row, chunk_start, chunk_stop)
            if not follows_step:
                _store_logit_terms(ratings.columns, segment, own.factors, first_factors, row, other.factors, floats)
            else:
                step = load(floats, sums_offset(row - first_row) + layout.STEP)
                _store_change_terms(ratings.columns, segment, step, other.factors, column - LANES, floats)
            if ratings.graded:
                _store_shifts(ratings, segment, own.shifts, row, other.shifts, floats)

        logits = layout.BATCH_LOGITS + 2 * (chunk_start - indptr[first_row])
        _store_levels(ratings, chunk_start, chunk_stop - chunk_start, scratch)
        _store_logits(chunk_stop - chunk_start, follows_step, floats, logits)
        _store_evidence(ratings, chunk_stop - chunk_start, scratch, logits)

        for row in range(low_row, high_row):
            segment = _segment(indptr, row, chunk_start, chunk_stop)
            sums = sums_offset(row - first_row)
            # These calls are no loop, because the number of each pass must be a constant.
            _add_to_system(ratings.columns, segment, other.factors, column, floats, sums, 0)
            if PASSES > 1:
                _add_to_system(ratings.columns, segment, other.factors, column, floats, sums, 1)
                _add_to_system(ratings.columns, segment, other.factors, column, floats, sums, 2)
            if ratings.graded and column == 0:
                _add_to_grade_sums(segment, floats, sums)


@inlined
def _segment(indptr: Array, row: int, chunk_start: int, chunk_stop: int) -> _Segment:
    return _Segment(max(indptr[row], chunk_start), min(indptr[row + 1], chunk_stop), chunk_start)


@inlined
def _prefetch_distance(partners: Array, segment: _Segment) -> int:
    """In ratings: one chunk, or as many as the block still has."""
    return min(CHUNK, len(partners) - segment.stop)


@inlined
def _store_logit_terms(
    partners: Array, segment: _Segment, own: Array, first: Array, row: int, other: Array, floats: Array
) -> None:
    """For each rating, one vector: eight terms of the logit's mean z, and eight terms of its variance s."""
    ahead = _prefetch_distance(partners, segment)
    for column in range(0, own.shape[2], LANES):
        a, _ = load_factors(own, row, column)
        first_a, first_v = load_factors(first, row, column)
        prefetch_factors(own, min(row + _ROWS_AHEAD, len(own) - 1), column)
        for cell in range(segment.start, segment.stop):
            b, c = load_factors(other, partners[np.uintp(cell)], column)
            terms = side_by_side(a * b, variance_terms(first_a, first_v, b, c))
            offset = layout.CHUNK_LOGIT_TERMS + (cell - segment.chunk_start) * LANES
            if column == 0:  # the last pass over the chunk before has prefetched these
                store(floats, offset, terms)
            else:
                add_to(floats, offset, terms)
                prefetch_factors(other, partners[np.uintp(cell + ahead)], column)


@inlined
def _store_change_terms(
    partners: Array, segment: _Segment, step: Vector, other: Array, column: int, floats: Array
) -> None:
    """For each rating, the terms by which a step in the block at `column` has changed z. s waits for the next sweep."""
    ahead = _prefetch_distance(partners, segment)
    for cell in range(segment.start, segment.stop):
        b = load(other, means_offset(other, partners[np.uintp(cell)]) + column)
        store(floats, layout.CHUNK_LOGIT_TERMS + (cell - segment.chunk_start) * LANES, step * b)
        prefetch(other, means_offset(other, partners[np.uintp(cell + ahead)]) + column)


@inlined
def _store_shifts(ratings: RatingBlock, segment: _Segment, own: Array, row: int, other: Array, floats: Array) -> None:
    """For each rating, the sum of the row's and the partner's shifts, among the likes or among the dislikes."""
    for cell in range(segment.start, segment.stop):
        liked = np.uintp(ratings.levels[np.uintp(cell)] >= ratings.first_like)
        partner = ratings.columns[np.uintp(cell)]
        shift = own[np.uintp(row), liked] + other[partner, liked]
        floats[np.uintp(layout.CHUNK_SHIFTS + cell - segment.chunk_start)] = shift


@inlined
def _store_levels(ratings: RatingBlock, chunk_start: int, count: int, scratch: SweepScratch) -> None:
    """Copy the levels of a chunk into the types that vectors can load."""
    for j in range(count):
        liked = ratings.levels[np.uintp(chunk_start + j)] >= np.uint8(ratings.first_like)
        scratch.floats[np.uintp(layout.CHUNK_LIKED + j)] = liked
    if ratings.graded:
        for j in range(count):
            scratch.levels[np.uintp(j)] = ratings.levels[np.uintp(chunk_start + j)]


@inlined
def _store_logits(count: int, is_change: bool, floats: Array, logits: int) -> None:
    """Add up the terms of each rating in a chunk. `logits` is the offset of the chunk's z and s."""
    for j in range(0, count, LANES):
        offset = logits + 2 * j
        first_halves, second_halves = half_totals(floats, layout.CHUNK_LOGIT_TERMS + j * LANES)
        if is_change:
            store(floats, offset, load(floats, offset) + first_halves + second_halves)
        else:
            store(floats, offset, first_halves)
            store(floats, offset + LANES, second_halves)


@inlined
def _store_evidence(ratings: RatingBlock, count: int, scratch: SweepScratch, logits: int) -> None:
    """The residual and the weight of each rating in a chunk."""
    floats = scratch.floats
    table = ratings.level_table
    for j in range(0, count, LANES):
        z = load(floats, logits + 2 * j)
        s = load(floats, logits + 2 * j + LANES)
        liked = load(floats, layout.CHUNK_LIKED + j)
        residual, weight = like_evidence(z, s, liked)
        if ratings.graded:
            slope = look_up(load(table, SLOPE * LANES), scratch.levels, j)
            cut_below = look_up(load(table, CUT_BELOW * LANES), scratch.levels, j)
            cut_above = look_up(load(table, CUT_ABOVE * LANES), scratch.levels, j)
            mean, variance = grade_logit(z, s, slope, load(floats, layout.CHUNK_SHIFTS + j))
            grade_residual, grade_weight = grade_evidence(mean, variance, cut_below, cut_above)
            residual, weight = total_evidence(residual, weight, slope, grade_residual, grade_weight)
            grade_terms = grade_residual, grade_weight, liked * grade_residual, liked * grade_weight
            for k, terms in enumerate(grade_terms):
                store(floats, layout.CHUNK_GRADE_TERMS + k * CHUNK + j, terms)
        store(floats, layout.CHUNK_RESIDUALS + j, residual)
        store(floats, layout.CHUNK_WEIGHTS + j, weight)


@inlined
def _add_to_system(
    partners: Array, segment: _Segment, other: Array, column: int, floats: Array, sums: int, pass_number: int
) -> None:
    ahead = _prefetch_distance(partners, segment)
    system = load_system(floats, sums)
    for cell in range(segment.start, segment.stop):
        j = np.uintp(cell - segment.chunk_start)
        b, c = load_factors(other, partners[np.uintp(cell)], column)
        weight = floats[np.uintp(layout.CHUNK_WEIGHTS) + j]
        residual = floats[np.uintp(layout.CHUNK_RESIDUALS) + j]
        system = add_observation(system, b, c, weight, residual)
        if pass_number == 0:
            prefetch_factors(other, partners[np.uintp(cell + ahead)], column)
    store_system(floats, sums, system, pass_number)


@inlined
def _add_to_grade_sums(segment: _Segment, floats: Array, sums: int) -> None:
    stop = segment.stop - segment.chunk_start
    for j in range(segment.start - segment.chunk_start, stop, LANES):
        for k in range(layout.N_GRADE_SUMS):
            terms = load(floats, layout.CHUNK_GRADE_TERMS + k * CHUNK + j)
            add_to(floats, sums + layout.GRADE_RESIDUAL + k * LANES, first_lanes(terms, stop - j))

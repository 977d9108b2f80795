"""The first step of a row's update: its ratings, summed into a 16 × 16 curvature and a gradient.

The ratings go by in chunks, and each chunk in three passes: the logits, what each rating says about its logit,
and the sums. The partners' factors stay in the first cache from the first pass to the last.
"""

from typing import NamedTuple

import numpy as np

from fastmc.kernels.compiler import Array, aligned_zeros, inlined
from fastmc.kernels.likelihood import CUT_ABOVE, CUT_BELOW, LIKED, SLOPE, grade_evidence, like_evidence
from fastmc.kernels.tiles import HEIGHT, add_outer, load_tile, row_totals, store_tile
from fastmc.kernels.vector import LANES, Vector, add_to, first_lanes, load, look_up, prefetch, splat, store, total

# What a grade's evidence counts for. A grade follows the same factors as a like only roughly, and at full
# weight it makes P(like) overconfident.
GRADE_TRUST = 0.5

_CHUNK = 64

# Where things lie in `Scratch.floats`.
CURVATURE = 0
_MEAN_TERMS = CURVATURE + LANES * LANES
_VARIANCE_TERMS = _MEAN_TERMS + _CHUNK * LANES
_RESIDUALS = _VARIANCE_TERMS + _CHUNK * LANES
_WEIGHTS = _RESIDUALS + _CHUNK
_SHIFTS = _WEIGHTS + _CHUNK
# Σr and Σw of the grades, lane by lane: over all the ratings, and over the likes.
GRADE_PULL, GRADE_WEIGHT, LIKE_PULL, LIKE_WEIGHT = (_SHIFTS + _CHUNK + k * LANES for k in range(4))
_LOGITS = LIKE_WEIGHT + LANES  # of the whole row: 16 means, then their 16 variances, and so on


class Cells(NamedTuple):
    """The ratings of some rows."""

    indptr: Array
    columns: Array
    levels: Array
    level_table: Array  # see kernels.likelihood
    graded: bool


class Beliefs(NamedTuple):
    """What is fitted for some rows."""

    factors: Array  # (rows, 2, width)
    shifts: Array  # (rows, 2): for the grades among dislikes, and among likes


class Scratch(NamedTuple):
    """One thread's working memory."""

    floats: Array
    levels: Array

    @classmethod
    def for_rows(cls, longest: int) -> "Scratch":
        return cls(aligned_zeros(_LOGITS + 2 * (longest + LANES)), np.zeros(_CHUNK, np.int32))


@inlined
def sum_ratings(
    cells: Cells, own: Beliefs, row: int, other: Beliefs, lane: int, last_step: Vector, scratch: Scratch
) -> tuple[Vector, Vector]:
    """For the 16 columns from `lane` on: Σ r b and the doubt Σ w c, and in the scratch the curvature Σ w b bᵀ.

    Call it for each 16 columns in order, with the step that the last ones took.
    """
    gradient = doubt = splat(0)
    for k in range(LANES):
        store(scratch.floats, CURVATURE + k * LANES, 0)
    for sums in range(GRADE_PULL, _LOGITS, LANES):
        store(scratch.floats, sums, 0)
    start, stop = cells.indptr[row], cells.indptr[row + 1]
    for first in range(start, stop, _CHUNK):
        count, logits = min(_CHUNK, stop - first), _LOGITS + 2 * (first - start)
        if lane == 0:
            _set_logits(cells.columns, first, count, own.factors, row, other.factors, scratch.floats, logits)
        else:
            _move_logits(cells.columns, first, count, last_step, other.factors, lane - LANES, scratch.floats, logits)
        _gather_levels(cells, first, count, other.shifts, scratch)
        _weigh(cells, count, own.shifts[row, 0], own.shifts[row, 1], scratch, logits)
        gradient, doubt = _add_up(cells.columns, first, count, other.factors, lane, scratch.floats, gradient, doubt)
    return gradient, doubt


@inlined
def _set_logits(
    columns: Array, first: int, count: int, own: Array, row: int, other: Array, floats: Array, logits: int
) -> None:
    width = own.shape[2]
    for lane in range(0, width, LANES):
        a, v = load(own, 2 * row * width + lane), load(own, (2 * row + 1) * width + lane)
        second_moment = a * a + v
        for j in range(count):
            partner = 2 * width * np.intp(columns[np.uintp(first + j)]) + lane
            b, c = load(other, partner), load(other, partner + width)
            z, s = a * b, second_moment * c + v * b * b
            if lane:
                z, s = z + load(floats, _MEAN_TERMS + j * LANES), s + load(floats, _VARIANCE_TERMS + j * LANES)
            store(floats, _MEAN_TERMS + j * LANES, z)
            store(floats, _VARIANCE_TERMS + j * LANES, s)
    for j in range(0, count, LANES):
        store(floats, logits + 2 * j, row_totals(floats, _MEAN_TERMS + j * LANES))
        store(floats, logits + 2 * j + LANES, row_totals(floats, _VARIANCE_TERMS + j * LANES))


@inlined
def _move_logits(
    columns: Array, first: int, count: int, step: Vector, other: Array, lane: int, floats: Array, logits: int
) -> None:
    """Bring z up to date with the step that the columns from `lane` on took. s may lag for a sweep."""
    for j in range(count):
        partner = 2 * other.shape[2] * np.intp(columns[np.uintp(first + j)]) + lane
        store(floats, _MEAN_TERMS + j * LANES, step * load(other, partner))
    for j in range(0, count, LANES):
        add_to(floats, logits + 2 * j, row_totals(floats, _MEAN_TERMS + j * LANES))


@inlined
def _gather_levels(cells: Cells, first: int, count: int, shifts: Array, scratch: Scratch) -> None:
    """The chunk's levels, and the partners' shifts for them."""
    if not cells.graded:
        for j in range(count):
            scratch.levels[np.uintp(j)] = cells.levels[np.uintp(first + j)]
        return
    first_like = LANES - np.intp(total(load(cells.level_table, LIKED * LANES)))
    for j in range(count):
        level, partner = cells.levels[np.uintp(first + j)], cells.columns[np.uintp(first + j)]
        scratch.levels[np.uintp(j)] = level
        scratch.floats[np.uintp(_SHIFTS + j)] = shifts[partner, np.uintp(level >= first_like)]


@inlined
def _weigh(cells: Cells, count: int, dislike_shift: float, like_shift: float, scratch: Scratch, logits: int) -> None:
    """Each rating's residual r and weight w."""
    floats, table = scratch.floats, cells.level_table
    for j in range(0, count, LANES):
        z, s = load(floats, logits + 2 * j), load(floats, logits + 2 * j + LANES)
        liked = look_up(load(table, LIKED * LANES), scratch.levels, j)
        residual, weight = like_evidence(z, s, liked)
        if cells.graded:
            slope = look_up(load(table, SLOPE * LANES), scratch.levels, j)
            r, w = grade_evidence(
                slope * z + load(floats, _SHIFTS + j) + liked * like_shift + (1 - liked) * dislike_shift,
                slope * slope * s,
                look_up(load(table, CUT_BELOW * LANES), scratch.levels, j),
                look_up(load(table, CUT_ABOVE * LANES), scratch.levels, j),
            )
            residual, weight = residual + GRADE_TRUST * slope * r, weight + GRADE_TRUST * slope * slope * w
            for sums, terms in (GRADE_PULL, r), (GRADE_WEIGHT, w), (LIKE_PULL, liked * r), (LIKE_WEIGHT, liked * w):
                add_to(floats, sums, first_lanes(terms, count - j))
        store(floats, _RESIDUALS + j, residual)
        store(floats, _WEIGHTS + j, weight)


@inlined
def _add_up(
    columns: Array, first: int, count: int, other: Array, lane: int, floats: Array, gradient: Vector, doubt: Vector
) -> tuple[Vector, Vector]:
    width, last = other.shape[2], len(columns) - 1
    for top in range(0, LANES, HEIGHT):
        tile = load_tile(floats, CURVATURE + top * LANES, LANES)
        for j in range(count):
            partner = 2 * width * np.intp(columns[np.uintp(first + j)]) + lane
            b, weight = load(other, partner), floats[np.uintp(_WEIGHTS + j)]
            tile = add_outer(tile, other, partner + top, 1, weight * b)
            if top == 0:
                gradient += floats[np.uintp(_RESIDUALS + j)] * b
                doubt += weight * load(other, partner + width)
                # Fetch what the next chunk's passes will read.
                upcoming = 2 * width * np.intp(columns[np.uintp(min(first + count + j, last))])
                prefetch(other, upcoming + lane)
                prefetch(other, upcoming + lane + width)
                if lane:
                    prefetch(other, upcoming + lane - LANES)
                elif width > LANES:
                    for further in range(LANES, width, LANES):
                        prefetch(other, upcoming + further)
                        prefetch(other, upcoming + further + width)
        store_tile(floats, CURVATURE + top * LANES, LANES, tile)
    return gradient, doubt

"""The half-sweep: one Newton step for each row of a side, given the other side and the prior.

Factors wider than 16 are updated 16 columns at a time, so the cost is linear in the rank.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc.kernels.compiler import Array, aligned_zeros, inlined, kernel
from fastmc.kernels.likelihood import CUT_ABOVE, CUT_BELOW, LIKED, SLOPE, grade_evidence, like_evidence
from fastmc.kernels.priors import FACTOR, FREE, row_precision
from fastmc.kernels.tiles import HEIGHT, add_outer, load_tile, row_totals, solve, store_tile
from fastmc.kernels.vector import (
    LANES,
    Vector,
    add_to,
    first_lanes,
    load,
    look_up,
    prefetch,
    splat,
    store,
    total,
    without_dust,
)

LONGEST_STEP = 2.0  # far from the optimum, a full Newton step overshoots
SHIFT_PRECISION = 3.0  # of the prior on a row's grade shifts
# The share of the other side's doubt that counts as information. Mean field counts all of it, and so switches
# off real dimensions; message passing counts none, and is unstable on short rows.
DOUBT_SHARE = 0.5
# A variance keeps this much of its old value, as far as the data and not the prior set it. Without that, the
# variances of nearly separable rows swing for ever.
VARIANCE_LAG = 0.4

_CHUNK = 64  # ratings whose factors stay in the first cache between the two passes over them
# The rows of `Scratch.cells`.
_RESIDUAL, _WEIGHT, _SHIFT = range(3)


class Scratch(NamedTuple):
    """One thread's working memory."""

    curvature: Array
    products: Array
    cells: Array
    levels: Array
    logits: Array  # z and s of a whole row

    @classmethod
    def for_rows(cls, longest: int) -> "Scratch":
        return cls(
            aligned_zeros(LANES, LANES),
            aligned_zeros(2, _CHUNK, LANES),
            aligned_zeros(3, _CHUNK),
            np.zeros(_CHUNK, np.int32),
            aligned_zeros(2, (longest // LANES + 1) * LANES),
        )


@kernel
def update_rows(
    indptr: Array,
    columns: Array,
    levels: Array,
    level_table: Array,
    own: Array,
    own_shifts: Array,
    other: Array,
    other_shifts: Array,
    prior_means: Array,
    prior_table: Array,
    tightness: Array,
    graded: bool,
    with_variances: bool,
    stride: float,
    scratch: Scratch,
) -> None:
    """Update `own` and `own_shifts` in place. `indptr` and the arrays of the own side cover the same rows."""
    width = own.shape[2]
    for row in range(len(own)):
        start, stop, at = indptr[row], indptr[row + 1], 2 * row * width
        step = splat(0)
        for lane in range(0, width, LANES):
            # First step: sum the ratings into a curvature and a gradient.
            gradient = doubt = splat(0)
            like_pull = like_weight = grade_pull = grade_weight = splat(0)
            for k in range(LANES):
                store(scratch.curvature, k * LANES, 0)
            for first in range(start, stop, _CHUNK):
                count, place = min(_CHUNK, stop - first), first - start
                if lane == 0:
                    _set_logits(columns, first, count, own, at, other, scratch, place)
                else:
                    _move_logits(columns, first, count, step, other, lane - LANES, scratch, place)
                for j in range(count):
                    scratch.levels[np.uintp(j)] = levels[np.uintp(first + j)]
                if graded:
                    _gather_shifts(columns, first, count, level_table, own_shifts, row, other_shifts, scratch)
                for j in range(0, count, LANES):
                    z, s = (
                        load(scratch.logits, place + j),
                        load(scratch.logits, scratch.logits.shape[1] + place + j),
                    )
                    liked = look_up(load(level_table, LIKED * LANES), scratch.levels, j)
                    residual, weight = like_evidence(z, s, liked)
                    if graded:
                        slope = look_up(load(level_table, SLOPE * LANES), scratch.levels, j)
                        r, w = grade_evidence(
                            slope * z + load(scratch.cells, _SHIFT * _CHUNK + j),
                            slope * slope * s,
                            look_up(load(level_table, CUT_BELOW * LANES), scratch.levels, j),
                            look_up(load(level_table, CUT_ABOVE * LANES), scratch.levels, j),
                        )
                        r, w = first_lanes(r, count - j), first_lanes(w, count - j)
                        residual, weight = residual + slope * r, weight + slope * slope * w
                        grade_pull, grade_weight = grade_pull + r, grade_weight + w
                        like_pull, like_weight = like_pull + liked * r, like_weight + liked * w
                    store(scratch.cells, _RESIDUAL * _CHUNK + j, residual)
                    store(scratch.cells, _WEIGHT * _CHUNK + j, weight)
                gradient, doubt = _add_ratings(columns, first, count, other, lane, scratch, gradient, doubt)

            # Second step: solve with the prior.
            mean, precision = load(own, at + lane), row_precision(prior_table, lane, tightness[row])
            gradient -= doubt * mean + precision * (mean - load(prior_means, row * width + lane))
            step, diagonal = solve(scratch.curvature, doubt + precision, gradient)
            free = load(prior_table, FREE * width + lane)
            step *= free * (stride / max(1.0, stride * math.sqrt(total(step * step)) / LONGEST_STEP))
            store(own, at + lane, without_dust(mean + step))
            if with_variances:
                variance = free / (diagonal + DOUBT_SHARE * doubt + precision)
                lag = VARIANCE_LAG * (1 - precision * variance)
                store(own, at + width + lane, variance + lag * (load(own, at + width + lane) - variance))
            if graded and lane == 0:
                # The bias has just answered the same residuals; the shifts take only what it left.
                moved = total(step * (1 - load(prior_table, FACTOR * width)))
                dislike_pull, dislike_weight = grade_pull - like_pull, grade_weight - like_weight
                _step_shift(own_shifts, row, 0, dislike_pull, dislike_weight, level_table[SLOPE, 0] * moved)
                _step_shift(own_shifts, row, 1, like_pull, like_weight, level_table[SLOPE, -1] * moved)


@inlined
def _set_logits(
    columns: Array, first: int, count: int, own: Array, at: int, other: Array, scratch: Scratch, place: int
) -> None:
    """z and s of a chunk of the row whose factors start at `at`."""
    width, variances = own.shape[2], scratch.logits.shape[1]
    for lane in range(0, width, LANES):
        a, v = load(own, at + lane), load(own, at + width + lane)
        second_moment = a * a + v
        for j in range(count):
            partner = 2 * width * np.intp(columns[np.uintp(first + j)]) + lane
            b, c = load(other, partner), load(other, partner + width)
            z, s = a * b, second_moment * c + v * b * b
            if lane:
                z, s = z + load(scratch.products, j * LANES), s + load(scratch.products, (_CHUNK + j) * LANES)
            store(scratch.products, j * LANES, z)
            store(scratch.products, (_CHUNK + j) * LANES, s)
    for j in range(0, count, LANES):
        store(scratch.logits, place + j, row_totals(scratch.products, j * LANES))
        store(scratch.logits, variances + place + j, row_totals(scratch.products, (_CHUNK + j) * LANES))


@inlined
def _move_logits(
    columns: Array,
    first: int,
    count: int,
    step: Vector,
    other: Array,
    lane: int,
    scratch: Scratch,
    place: int,
) -> None:
    """Bring z up to date with the step that the columns from `lane` on just took. s may lag for a sweep."""
    for j in range(count):
        partner = 2 * other.shape[2] * np.intp(columns[np.uintp(first + j)]) + lane
        store(scratch.products, j * LANES, step * load(other, partner))
    for j in range(0, count, LANES):
        add_to(scratch.logits, place + j, row_totals(scratch.products, j * LANES))


@inlined
def _gather_shifts(
    columns: Array, first: int, count: int, table: Array, own: Array, row: int, other: Array, scratch: Scratch
) -> None:
    for j in range(count):
        liked = np.uintp(table[LIKED, np.uintp(scratch.levels[np.uintp(j)])] > 0)
        partner = columns[np.uintp(first + j)]
        scratch.cells[_SHIFT, np.uintp(j)] = own[np.uintp(row), liked] + other[partner, liked]


@inlined
def _add_ratings(
    columns: Array,
    first: int,
    count: int,
    other: Array,
    lane: int,
    scratch: Scratch,
    gradient: Vector,
    doubt: Vector,
) -> tuple[Vector, Vector]:
    """Add Σ w b bᵀ to the curvature, Σ r b to the gradient and Σ w c to the doubt."""
    width, last = other.shape[2], len(columns) - 1
    for top in range(0, LANES, HEIGHT):
        tile = load_tile(scratch.curvature, top * LANES)
        for j in range(count):
            partner = 2 * width * np.intp(columns[np.uintp(first + j)]) + lane
            b, weight = load(other, partner), scratch.cells[_WEIGHT, np.uintp(j)]
            tile = add_outer(tile, other, partner + top, weight * b)
            if top == 0:
                gradient += scratch.cells[_RESIDUAL, np.uintp(j)] * b
                doubt += weight * load(other, partner + width)
                upcoming = 2 * width * np.intp(columns[np.uintp(min(first + count + j, last))]) + lane
                prefetch(other, upcoming)
                prefetch(other, upcoming + width)
        store_tile(scratch.curvature, top * LANES, tile)
    return gradient, doubt


@inlined
def _step_shift(shifts: Array, row: int, liked: int, pull: Vector, weight: Vector, moved: float) -> None:
    step = (total(pull - moved * weight) - SHIFT_PRECISION * shifts[row, liked]) / (
        total(weight) + SHIFT_PRECISION
    )
    shifts[row, liked] += step / max(1.0, abs(step))

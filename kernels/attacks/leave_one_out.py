"""The probability that a fitted model would have given to each rating, had it been fitted without that rating."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.evidence import RatingBlock, RowParameters
from fastmc.kernels.factors.likelihood_terms import (
    CUT_ABOVE,
    CUT_BELOW,
    LIKED,
    SLOPE,
    expected_sigmoid,
    grade_evidence,
    grade_logit,
    grade_probability,
    like_evidence,
    total_evidence,
)
from fastmc.kernels.factors.logits import logit_of
from fastmc.kernels.factors.newton import SHIFT_PRECISION
from fastmc.kernels.simd.vector import LANES, Vector, larger, load, look_up, store

_MEAN, _VARIANCE, _SHIFT, _SHIFT_VARIANCE = range(4)  # the rows of the scratch

_SHIFT_WEIGHT = 0.125  # what a typical rating adds to the precision of a grade's shift
_MIN_PRECISION_SHARE = 0.25  # what is left of a precision without one rating; less would let a variance explode


def leave_one_out_probabilities(
    cells: RatingBlock, users: RowParameters, items: RowParameters, item_counts: Array
) -> Array:
    """For each rating: the probability of its own level.

    One Newton step backwards removes each rating's own effect from its logit, and from the shift of its grade.
    """
    n_cells = cells.indptr[-1] - cells.indptr[0]
    out = aligned_zeros(n_cells + LANES)  # the kernel stores whole vectors
    _fill_probabilities(cells, users, items, item_counts, out, aligned_zeros(4, LANES), np.zeros(LANES, np.int32))
    return out[:n_cells]


@kernel
def _fill_probabilities(
    cells: RatingBlock,
    users: RowParameters,
    items: RowParameters,
    item_counts: Array,
    out: Array,
    scratch: Array,
    levels: Array,
) -> None:
    for row in range(len(cells.indptr) - 1):
        start = cells.indptr[row]
        stop = cells.indptr[row + 1]
        user_shift_variance = _shift_variance(stop - start)
        for first in range(start, stop, LANES):
            for j in range(min(LANES, stop - first)):
                lane = np.uintp(j)
                item = cells.columns[np.uintp(first + j)]
                level = cells.levels[np.uintp(first + j)]
                is_like = np.uintp(level >= cells.first_like)
                scratch[_MEAN, lane], scratch[_VARIANCE, lane] = logit_of(users.factors, row, items.factors, item)
                scratch[_SHIFT, lane] = users.shifts[row, is_like] + items.shifts[item, is_like]
                scratch[_SHIFT_VARIANCE, lane] = user_shift_variance + _shift_variance(item_counts[item])
                levels[lane] = level
            _store_probabilities(cells.level_table, scratch, levels, out, first - cells.indptr[0])


@inlined
def _shift_variance(n_ratings: int) -> float:
    return 1 / (SHIFT_PRECISION + _SHIFT_WEIGHT * n_ratings)


@inlined
def _store_probabilities(table: Array, scratch: Array, levels: Array, out: Array, offset: int) -> None:
    """Compute the probabilities of the vector of ratings that is in `scratch`."""
    mean = load(scratch, _MEAN * LANES)
    variance = load(scratch, _VARIANCE * LANES)
    shift = load(scratch, _SHIFT * LANES)
    liked = look_up(load(table, LIKED * LANES), levels, 0)
    slope = look_up(load(table, SLOPE * LANES), levels, 0)
    cut_below = look_up(load(table, CUT_BELOW * LANES), levels, 0)
    cut_above = look_up(load(table, CUT_ABOVE * LANES), levels, 0)

    like_residual, like_weight = like_evidence(mean, variance, liked)
    grade_mean, grade_variance = grade_logit(mean, variance, slope, shift)
    grade_residual, grade_weight = grade_evidence(grade_mean, grade_variance, cut_below, cut_above)
    residual, weight = total_evidence(like_residual, like_weight, slope, grade_residual, grade_weight)
    variance = _variance_without(variance, weight)
    mean -= variance * residual
    shift -= grade_residual * _variance_without(load(scratch, _SHIFT_VARIANCE * LANES), grade_weight)

    p_like = expected_sigmoid(mean, variance)
    grade_mean, grade_variance = grade_logit(mean, variance, slope, shift)
    p_grade = grade_probability(grade_mean, grade_variance, cut_below, cut_above)
    store(out, offset, (liked * p_like + (1 - liked) * (1 - p_like)) * p_grade)


@inlined
def _variance_without(variance: Vector, weight: Vector) -> Vector:
    """The variance once a rating's `weight` is subtracted from the precision."""
    return variance / larger(1 - weight * variance, _MIN_PRECISION_SHARE)

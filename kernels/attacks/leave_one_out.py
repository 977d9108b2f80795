"""What a fitted model would have expected of each rating had it not seen it, and what that says of the user."""

import math
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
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

GIVEN, LIKE = range(2)  # the rows of the chances: of the level that was given, and of a like
ITEM_RATIO, OVERALL_RATIO, PUSH, NUKE, EDIT = range(5)  # the columns of a user's sums
_MEAN, _VARIANCE, _SHIFT, _SHIFT_VARIANCE = range(4)  # the rows of the scratch

SLIPS = 0.02  # the share of honest ratings that follow no model. It bounds what one rating can prove.
PRIOR_RATINGS = 5  # what the overall shares count for, beside an item's or a user's own
SHIFT_WEIGHT = 0.125  # what a typical rating tells of a grade's shift
LEAST_REST = 0.25  # of a precision, once one rating's weight is taken out


class Catalogue(NamedTuple):
    """What everybody can see of the items."""

    counts: Array  # (items,)
    histograms: Array  # (items, levels)
    level_shares: Array
    bins: Array  # (items,): of popularity
    bin_shares: Array  # of the ratings
    bin_counts: Array


@kernel
def left_out_chances(
    cells: RatingBlock,
    users: RowParameters,
    items: RowParameters,
    item_counts: Array,
    out: Array,
    scratch: Array,
    levels: Array,
) -> None:
    """Fill the two rows of `out`, which has 16 columns to spare. `scratch` is (4, 16), and `levels` 16 int32 zeros.

    One Newton step backwards takes each rating's own pull out of its logit, and out of its grade's shift.
    """
    for row in range(len(cells.indptr) - 1):
        start, stop = cells.indptr[row], cells.indptr[row + 1]
        own_variance = _shift_variance(stop - start)
        for first in range(start, stop, LANES):
            for j in range(min(LANES, stop - first)):
                lane, item, level = np.uintp(j), cells.columns[np.uintp(first + j)], cells.levels[np.uintp(first + j)]
                side = np.uintp(level >= cells.first_like)
                scratch[_MEAN, lane], scratch[_VARIANCE, lane] = logit_of(users.factors, row, items.factors, item)
                scratch[_SHIFT, lane] = users.shifts[row, side] + items.shifts[item, side]
                scratch[_SHIFT_VARIANCE, lane] = own_variance + _shift_variance(item_counts[item])
                levels[lane] = level
            _set_chances(cells.level_table, scratch, levels, out, first - cells.indptr[0])


@inlined
def _shift_variance(count: int) -> float:
    return 1 / (SHIFT_PRECISION + SHIFT_WEIGHT * count)


@inlined
def _set_chances(table: Array, scratch: Array, levels: Array, out: Array, at: int) -> None:
    z, s, shift = load(scratch, _MEAN * LANES), load(scratch, _VARIANCE * LANES), load(scratch, _SHIFT * LANES)
    liked, slope = look_up(load(table, LIKED * LANES), levels, 0), look_up(load(table, SLOPE * LANES), levels, 0)
    below = look_up(load(table, CUT_BELOW * LANES), levels, 0)
    above = look_up(load(table, CUT_ABOVE * LANES), levels, 0)

    residual, weight = like_evidence(z, s, liked)
    grade_mean, grade_variance = grade_logit(z, s, slope, shift)
    r, w = grade_evidence(grade_mean, grade_variance, below, above)
    residual, weight = total_evidence(residual, weight, slope, r, w)
    s = _without(s, weight)
    z -= s * residual
    shift -= r * _without(load(scratch, _SHIFT_VARIANCE * LANES), w)

    like = expected_sigmoid(z, s)
    grade_mean, grade_variance = grade_logit(z, s, slope, shift)
    grade = grade_probability(grade_mean, grade_variance, below, above)
    store(out, GIVEN * out.shape[1] + at, (liked * like + (1 - liked) * (1 - like)) * grade)
    store(out, LIKE * out.shape[1] + at, like)


@inlined
def _without(variance: Vector, weight: Vector) -> Vector:
    return variance / larger(1 - weight * variance, LEAST_REST)


@kernel
def weigh_profiles(cells: RatingBlock, chances: Array, catalogue: Catalogue, in_bins: Array, out: Array) -> None:
    """Each user's likelihood ratios against the model, whose chance of rating j is p_j. `out` starts at 0.

    ITEM_RATIO, OVERALL_RATIO: Σ log(q_j / p_j), for q the item's histogram without j, or that of all ratings.
    PUSH, NUKE: the mean over j of (1 + o_j) / 2p_j for the highest, or lowest, level. o_j says how much likelier j's
    item is as a blind pick than as a pick of this user's.
    EDIT: the mean over j of 1 / p_j for either extreme, weighted by the chance of the other side of the scale.
    """
    top = len(catalogue.level_shares) - 1
    slip = SLIPS / (top + 1)
    for row in range(len(out)):
        start, stop = cells.indptr[row], cells.indptr[row + 1]
        for place in range(len(in_bins)):
            in_bins[place] = 0
        for cell in range(start, stop):
            in_bins[catalogue.bins[cells.columns[np.uintp(cell)]]] += 1
        likes = raised = lowered = 0.0
        for cell in range(start, stop):
            item, level, at = cells.columns[np.uintp(cell)], cells.levels[np.uintp(cell)], cell - cells.indptr[0]
            p, like = (1 - SLIPS) * chances[GIVEN, np.uintp(at)] + slip, chances[LIKE, np.uintp(at)]
            share = catalogue.level_shares[level]
            of_item = _share_of_others(catalogue.histograms[item, level], catalogue.counts[item], share)
            out[row, ITEM_RATIO] += math.log(np.float32(((1 - SLIPS) * of_item + slip) / p))
            out[row, OVERALL_RATIO] += math.log(np.float32(((1 - SLIPS) * share + slip) / p))
            place = catalogue.bins[item]
            own_pick = _share_of_others(in_bins[place], stop - start, catalogue.bin_shares[place])
            own_pick *= catalogue.counts[item] / catalogue.bin_counts[place]
            as_target = (1 + 1 / (len(catalogue.counts) * own_pick)) / (2 * p * (stop - start))
            out[row, PUSH] += (level == top) * as_target
            out[row, NUKE] += (level == 0) * as_target
            raised += (level == top) * (1 - like) / p
            lowered += (level == 0) * like / p
            likes += like
        out[row, EDIT] = (raised / max(stop - start - likes, SLIPS) + lowered / max(likes, SLIPS)) / 2


@inlined
def _share_of_others(alike: int, count: int, overall: float) -> float:
    return (alike - 1 + PRIOR_RATINGS * overall) / (count - 1 + PRIOR_RATINGS)

"""The half-sweep: one Newton step for each row of a side, given the other side and the prior.

Factors wider than 16 are updated 16 columns at a time, so the cost is linear in the rank.
"""

import math
from typing import NamedTuple

from fastmc.kernels.compiler import Array, inlined, kernel
from fastmc.kernels.evidence import (
    GRADE_PULL,
    GRADE_WEIGHT,
    LIKE_PULL,
    LIKE_WEIGHT,
    Beliefs,
    Cells,
    Scratch,
    sum_ratings,
)
from fastmc.kernels.likelihood import SLOPE
from fastmc.kernels.priors import FACTOR, FREE, row_precision
from fastmc.kernels.tiles import solve
from fastmc.kernels.vector import LANES, Vector, load, splat, store, total, without_dust

LONGEST_STEP = 2.0  # far from the optimum, a full Newton step overshoots
SHIFT_PRECISION = 3.0  # of the prior on a row's grade shifts
# The share of the other side's doubt that counts as information. Mean field counts all of it, and so switches
# off real factors; message passing counts none, and is unstable on short rows.
DOUBT_SHARE = 0.5
# A variance keeps this much of its old value, as far as the data and not the prior set it. Without that, the
# variances of nearly separable rows swing for ever.
VARIANCE_LAG = 0.4


class Prior(NamedTuple):
    """The prior of some rows."""

    means: Array  # (rows, width)
    table: Array  # see kernels.priors
    tightness: Array  # (rows,)


@kernel
def update_rows(
    cells: Cells, own: Beliefs, other: Beliefs, prior: Prior, stride: float, with_variances: bool, scratch: Scratch
) -> None:
    """Update `own` in place. `cells`, `own` and `prior` cover the same rows; `stride` scales the steps."""
    for row in range(len(own.factors)):
        step = splat(0)
        for lane in range(0, own.factors.shape[2], LANES):
            gradient, doubt = sum_ratings(cells, own, row, other, lane, step, scratch)
            step = solve_with_prior(
                scratch.floats, gradient, doubt, own.factors, row, lane, prior, stride, with_variances
            )
            if cells.graded and lane == 0:
                bias_step = total(step * (1 - load(prior.table, FACTOR * prior.table.shape[1])))
                _step_shifts(own.shifts, row, scratch.floats, cells.level_table, bias_step)


@inlined
def solve_with_prior(
    curvature: Array,
    gradient: Vector,
    doubt: Vector,
    factors: Array,
    row: int,
    lane: int,
    prior: Prior,
    stride: float,
    with_variances: bool,
) -> Vector:
    """The second step of a row's update: new means and variances for 16 columns. Returns the means' step."""
    width = factors.shape[2]
    at, free = 2 * row * width + lane, load(prior.table, FREE * width + lane)
    mean, precision = load(factors, at), row_precision(prior.table, lane, prior.tightness[row])
    gradient -= doubt * mean + precision * (mean - load(prior.means, row * width + lane))
    step, diagonal = solve(curvature, doubt + precision, gradient)
    step *= free * (stride / max(1.0, stride * math.sqrt(total(step * step)) / LONGEST_STEP))
    store(factors, at, without_dust(mean + step))
    if with_variances:
        variance = free / (diagonal + DOUBT_SHARE * doubt + precision)
        lag = VARIANCE_LAG * (1 - precision * variance)
        store(factors, at + width, variance + lag * (load(factors, at + width) - variance))
    return step


@inlined
def _step_shifts(shifts: Array, row: int, sums: Array, level_table: Array, bias_step: float) -> None:
    """A Newton step for each shift, on what the bias has left of the grades' residuals."""
    like_pull, like_weight = total(load(sums, LIKE_PULL)), total(load(sums, LIKE_WEIGHT))
    dislikes = total(load(sums, GRADE_PULL)) - like_pull, total(load(sums, GRADE_WEIGHT)) - like_weight
    for liked, (pull, weight) in enumerate((dislikes, (like_pull, like_weight))):
        slope = level_table[SLOPE, liked * (LANES - 1)]
        step = (pull - weight * slope * bias_step - SHIFT_PRECISION * shifts[row, liked]) / (weight + SHIFT_PRECISION)
        shifts[row, liked] += step / max(1.0, abs(step))

"""The half-sweep: one Newton step for each row of a side, given the other side and the prior.

Factors wider than 16 are updated 16 columns at a time, so the cost is linear in the rank.
"""

import math
from typing import NamedTuple

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.curvature import TARGET, solve_lanes
from fastmc.kernels.factors.evidence import (
    GRADE_PULL,
    GRADE_WEIGHT,
    GRADIENT,
    LIKE_PULL,
    LIKE_WEIGHT,
    ROW_SIZE,
    STEP,
    SYSTEM,
    VARIANCE_SUM,
    RatingBlock,
    RowParameters,
    SweepScratch,
    end_of_batch,
    sum_ratings,
    sums_of,
)
from fastmc.kernels.factors.likelihood_terms import SLOPE
from fastmc.kernels.factors.prior_passes import FACTOR, FREE, row_precision
from fastmc.kernels.simd.tiles import transpose
from fastmc.kernels.simd.vector import LANES, flush_to_zero, load, store, total

LONGEST_STEP = 2.0  # far from the optimum, a full Newton step overshoots
SHIFT_PRECISION = 3.0  # of the prior on a row's grade shifts
# The share of the other side's doubt that counts as information. Mean field counts all of it, and so switches
# off real factors; message passing counts none, and is unstable on short rows.
VARIANCE_SHARE = 0.5
# A variance keeps this much of its old value, as far as the data and not the prior set it. Without that, the
# variances of nearly separable rows swing for ever.
VARIANCE_LAG = 0.4


class RowPriors(NamedTuple):
    """The prior of some rows."""

    means: Array  # (rows, width)
    table: Array  # see kernels.priors
    tightness: Array  # (rows,)


@kernel
def update_rows(
    cells: RatingBlock,
    own: RowParameters,
    other: RowParameters,
    prior: RowPriors,
    stride: float,
    with_variances: bool,
    scratch: SweepScratch,
) -> None:
    """Update `own` in place. `cells`, `own` and `prior` cover the same rows; `stride` scales the steps."""
    floats, top = scratch.floats, 0
    while top < len(own.factors):
        end = end_of_batch(cells.indptr, top)
        for lane in range(0, own.factors.shape[2], LANES):
            sum_ratings(cells, own, top, end, other, lane, scratch)
            for row in range(top, end):
                _add_prior(floats, sums_of(row - top), own.factors, row, lane, prior, with_variances)
            _solve(floats)
            for row in range(top, end):
                _take_step(floats, sums_of(row - top), own.factors, row, lane, prior.table, stride)
                if cells.graded and lane == 0:
                    _step_shifts(floats, sums_of(row - top), own.shifts, row, prior.table, cells.level_table)
        top = end


@inlined
def _add_prior(
    floats: Array, sums: int, factors: Array, row: int, lane: int, prior: RowPriors, with_variances: bool
) -> None:
    """Make a row's sums the system for its step. The variances need only its diagonal, so they move now."""
    width = factors.shape[2]
    at, doubt = 2 * row * width + lane, load(floats, sums + VARIANCE_SUM)
    mean, precision = load(factors, at), row_precision(prior.table, lane, prior.tightness[row])
    pull = doubt * mean + precision * (mean - load(prior.means, row * width + lane))
    store(floats, sums + GRADIENT, load(floats, sums + GRADIENT) - pull)
    store(floats, sums + VARIANCE_SUM, doubt + precision)
    if with_variances:
        variance = load(prior.table, FREE * width + lane) / (load(floats, sums) + VARIANCE_SHARE * doubt + precision)
        lag = VARIANCE_LAG * (1 - precision * variance)
        store(factors, at + width, variance + lag * (load(factors, at + width) - variance))


@inlined
def _solve(floats: Array) -> None:
    """The Newton steps of a whole batch, with a row in each lane."""
    for part in range(TARGET + 1):
        transpose(floats, sums_of(0) + part * LANES, ROW_SIZE, SYSTEM + part * LANES * LANES, LANES)
    solve_lanes(floats, SYSTEM)
    transpose(floats, SYSTEM + TARGET * LANES * LANES, LANES, sums_of(0) + STEP, ROW_SIZE)


@inlined
def _take_step(floats: Array, sums: int, factors: Array, row: int, lane: int, table: Array, stride: float) -> None:
    at, step = 2 * row * factors.shape[2] + lane, load(floats, sums + STEP)
    scale = stride / max(1.0, stride * math.sqrt(total(step * step)) / LONGEST_STEP)
    step *= load(table, FREE * table.shape[1] + lane) * scale
    store(floats, sums + STEP, step)
    store(factors, at, flush_to_zero(load(factors, at) + step))


@inlined
def _step_shifts(floats: Array, sums: int, shifts: Array, row: int, table: Array, level_table: Array) -> None:
    """A Newton step for each shift, on what the bias has left of the grades' residuals."""
    bias_step = total(load(floats, sums + STEP) * (1 - load(table, FACTOR * table.shape[1])))
    likes = total(load(floats, sums + LIKE_PULL)), total(load(floats, sums + LIKE_WEIGHT))
    dislikes = total(load(floats, sums + GRADE_PULL)) - likes[0], total(load(floats, sums + GRADE_WEIGHT)) - likes[1]
    for liked, (pull, weight) in enumerate((dislikes, likes)):
        slope = level_table[SLOPE, liked * (LANES - 1)]
        step = (pull - weight * slope * bias_step - SHIFT_PRECISION * shifts[row, liked]) / (weight + SHIFT_PRECISION)
        shifts[row, liked] += step / max(1.0, abs(step))

"""The half-sweep: one Newton step for each row of a side, given the other side and the prior.

Wide factors are updated in blocks of 16 columns, so the cost is linear in the rank.
"""

import math
from typing import NamedTuple

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors import scratch_layout as layout
from fastmc.kernels.factors.curvature import SYSTEM_VECTORS, TARGET, solve_systems
from fastmc.kernels.factors.evidence import Batch, RatingBlock, RowParameters, SweepScratch, sum_ratings
from fastmc.kernels.factors.likelihood_terms import MAX_LEVELS, SLOPE
from fastmc.kernels.factors.logits import means_offset
from fastmc.kernels.factors.prior_passes import FACTOR, FREE, load_table, row_precision
from fastmc.kernels.factors.scratch_layout import end_of_batch, sums_offset
from fastmc.kernels.simd.tiles import transpose
from fastmc.kernels.simd.vector import LANES, flush_to_zero, load, store, total

LONGEST_STEP = 2.0  # far from the optimum, a full Newton step overshoots
SHIFT_PRECISION = 3.0  # of the prior on a row's grade shifts
# The share of the partners' variances that counts as information about a row. Mean field counts all of it, and so
# switches off real factors. Message passing counts none of it, and is unstable on short rows.
VARIANCE_SHARE = 0.5
# The share of its old value that a variance keeps, where the data and not the prior set it. Without this damping,
# the variances of nearly separable rows oscillate for ever.
VARIANCE_LAG = 0.4


class RowPriors(NamedTuple):
    """The prior of some rows."""

    means: Array  # (rows, width)
    table: Array  # see prior_passes
    tightness: Array  # (rows,): scales the precisions of a row's factors


class StepRule(NamedTuple):
    """How the rows move."""

    step_size: float
    with_variances: bool
    with_shifts: bool
    level_table: Array  # see likelihood_terms


@kernel
def update_rows(
    ratings: RatingBlock,
    own: RowParameters,
    other: RowParameters,
    prior: RowPriors,
    rule: StepRule,
    scratch: SweepScratch,
) -> None:
    """Update `own` in place. `ratings`, `own` and `prior` cover the same rows."""
    first_row = 0
    while first_row < len(own.factors):
        end_row = end_of_batch(ratings.indptr, first_row)
        for column in range(0, own.factors.shape[2], LANES):
            batch = Batch(first_row, end_row, column, column > 0)
            sum_ratings(ratings, own, own.factors, other, batch, scratch)
            update_batch(scratch.floats, own, batch, prior, rule)
        first_row = end_row


@inlined
def update_batch(floats: Array, own: RowParameters, batch: Batch, prior: RowPriors, rule: StepRule) -> None:
    """The second step of the rows' update, from their sums."""
    first_row, end_row, column, _ = batch
    for row in range(first_row, end_row):
        _add_prior(floats, sums_offset(row - first_row), own.factors, row, column, prior, rule.with_variances)
    _solve_batch(floats)
    for row in range(first_row, end_row):
        sums = sums_offset(row - first_row)
        _take_step(floats, sums, own.factors, row, column, prior.table, rule.step_size)
        if rule.with_shifts and column == 0:
            _update_shifts(floats, sums, own.shifts, row, prior.table, rule.level_table)


@inlined
def _add_prior(
    floats: Array, sums: int, factors: Array, row: int, column: int, prior: RowPriors, with_variances: bool
) -> None:
    """Turn a row's sums into the system for its step. The variances need only its diagonal, so they move here."""
    width = factors.shape[2]
    offset = means_offset(factors, row) + column
    mean = load(factors, offset)
    variance_sum = load(floats, sums + layout.VARIANCE_SUM)
    precision = row_precision(prior.table, column, prior.tightness[row])

    shrinkage = variance_sum * mean + precision * (mean - load(prior.means, row * width + column))
    store(floats, sums + layout.GRADIENT, load(floats, sums + layout.GRADIENT) - shrinkage)
    store(floats, sums + layout.VARIANCE_SUM, variance_sum + precision)

    if with_variances:
        diagonal = load(floats, sums + layout.CURVATURE)
        variance = load_table(prior.table, FREE, column) / (diagonal + VARIANCE_SHARE * variance_sum + precision)
        lag = VARIANCE_LAG * (1 - precision * variance)
        store(factors, offset + width, variance + lag * (load(factors, offset + width) - variance))


@inlined
def _solve_batch(floats: Array) -> None:
    """Put the Newton step of each row into its sums. For the solver, the rows' systems are transposed into lanes."""
    systems = layout.BATCH_SYSTEMS
    for index in range(SYSTEM_VECTORS):
        transpose(floats, sums_offset(0) + index * LANES, layout.ROW_SIZE, systems + index * LANES * LANES, LANES)
    solve_systems(floats, systems)
    transpose(floats, systems + TARGET * LANES * LANES, LANES, sums_offset(0) + layout.STEP, layout.ROW_SIZE)


@inlined
def _take_step(
    floats: Array, sums: int, factors: Array, row: int, column: int, prior_table: Array, step_size: float
) -> None:
    """Scale a row's step, limit its length, and add it to the columns that are fitted."""
    step = load(floats, sums + layout.STEP)
    length = step_size * math.sqrt(total(step * step))
    scale = step_size / max(1.0, length / LONGEST_STEP)
    step *= load_table(prior_table, FREE, column) * scale
    store(floats, sums + layout.STEP, step)
    offset = means_offset(factors, row) + column
    store(factors, offset, flush_to_zero(load(factors, offset) + step))


@inlined
def _update_shifts(floats: Array, sums: int, shifts: Array, row: int, prior_table: Array, level_table: Array) -> None:
    """A Newton step for a row's two shifts, on the part of the grades' residuals that the bias has not taken."""
    is_bias = 1 - load_table(prior_table, FACTOR, 0)
    bias_step = total(load(floats, sums + layout.STEP) * is_bias)

    like_residual = total(load(floats, sums + layout.LIKE_GRADE_RESIDUAL))
    like_weight = total(load(floats, sums + layout.LIKE_GRADE_WEIGHT))
    dislike_residual = total(load(floats, sums + layout.GRADE_RESIDUAL)) - like_residual
    dislike_weight = total(load(floats, sums + layout.GRADE_WEIGHT)) - like_weight

    dislike_slope = level_table[SLOPE, 0]
    like_slope = level_table[SLOPE, MAX_LEVELS - 1]
    shifts[row, 0] += _shift_step(shifts[row, 0], dislike_residual, dislike_weight, dislike_slope, bias_step)
    shifts[row, 1] += _shift_step(shifts[row, 1], like_residual, like_weight, like_slope, bias_step)


@inlined
def _shift_step(shift: float, residual: float, weight: float, slope: float, bias_step: float) -> float:
    """The Newton step, limited to a length of 1."""
    step = (residual - weight * slope * bias_step - SHIFT_PRECISION * shift) / (weight + SHIFT_PRECISION)
    return step / max(1.0, abs(step))

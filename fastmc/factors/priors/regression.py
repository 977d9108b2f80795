"""The default prior: a learned precision for each column, and a mean that is a sum of ridge regressions.

`derivatives` has the shape (rows, 2, width). For each row, it holds the gradient and then the curvature of the
log-posterior with respect to the row's prior mean.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.factors.priors.covariates import Covariates, are_groups, n_covariates, predicted
from fastmc.factors.priors.prior import GaussianPrior
from fastmc.factors.side import BIAS_COLUMN, Effect, Side
from fastmc.kernels.arrays import aligned_empty, aligned_zeros
from fastmc.kernels.factors import prior_passes
from fastmc.linalg import inner, principal_axes, row_spans, sum_partners, summed_over_spans
from fastmc.runtime.workers import Workers
from fastmc.sharding.placement import empty_rows, on_shards, summed_over_shards

# A column's precision has a Gamma prior that is worth this many rows, which makes a factor slow to switch off.
_HYPERPRIOR_ROWS = 15.0
_EXPECTED_PRECISION = 1.75
# Columns past this many are expected to be weaker, so that hundreds of spare ones add little variance.
_STRONG_COLUMNS = 16
_PRECISION_BOUNDS = 0.01, 1e4
# Of a full step, in logarithms. The sides react to each other, so full steps oscillate and switch off weak factors.
_PRECISION_STEP = 0.7
_EXPECTED_EFFECT_SQUARE = 0.1  # the prior of an effect's ridge, which is worth one coefficient

# An older model's prior means are regressed on the covariates as if they were known this much better than a factor.
_START_WEIGHT = 10
_START_STEPS = 4


class _NewtonStep(NamedTuple):
    gradient: Array
    step: Array
    data_curvature: Array  # in the axes in which it is taken to be diagonal


class _PriorRows(NamedTuple):
    """What the prior's kernels take of a side."""

    factors: Array
    prior_means: Array
    prior_table: Array
    tightness: Array

    @classmethod
    def of(cls, side: Side) -> "_PriorRows":
        return cls(side.factors, side.prior_means, side.prior_table, side.tightness)

    def part(self, span: slice) -> "_PriorRows":
        return _PriorRows(self.factors[span], self.prior_means[span], self.prior_table, self.tightness[span])


class _GroupTerm:
    """Regression on group membership. A group's gradient is the sum of its members' gradients."""

    mean_square = 1.0

    def __init__(self, memberships: ReadableRows, workers: Workers) -> None:
        self.covariates = memberships
        self._members = memberships.transposed(workers)
        self.is_exact = bool(memberships.counts.max(initial=0) <= 1)  # the groups do not overlap

    def newton_step(self, derivatives: Array, effect: Effect, workers: Workers) -> _NewtonStep:
        sums = sum_partners(self._members, derivatives.reshape(len(derivatives), -1), workers)
        data_gradient, curvature = sums.reshape(len(sums), 2, -1).transpose(1, 0, 2)
        gradient = data_gradient - effect.ridge * effect.coefficients
        return _NewtonStep(gradient, gradient / (curvature + effect.ridge), curvature)


class _NumericTerm:
    """Regression on dense covariates, in their principal axes."""

    is_exact = False

    def __init__(self, covariates: Array, workers: Workers) -> None:
        self.covariates = covariates
        gram = inner(covariates, covariates, workers)
        self._eigenvalues, self._axes = principal_axes(gram)
        # The ridge is for covariates of unit mean square.
        self.mean_square = max(float(gram.trace()) / len(covariates), 1e-20)
        self._leverage = np.vecdot(covariates, covariates) / np.float32(self.mean_square * len(covariates))

    def newton_step(self, derivatives: Array, effect: Effect, workers: Workers) -> _NewtonStep:
        ridge = self.mean_square * effect.ridge
        sums = _numeric_sums(self.covariates, self._leverage, derivatives, workers)
        gradient = sums[:-1] - ridge * effect.coefficients
        curvature = self._eigenvalues[:, None] * sums[-1]
        return _NewtonStep(gradient, self._axes @ (self._axes.T @ gradient / (curvature + ridge)), curvature)


class RegressionPrior(GaussianPrior):
    """Its parameters are kept in the side: the prior means, the effects, the precisions and each row's tightness."""

    def __init__(self, covariates: Mapping[str, Covariates], workers: Workers) -> None:
        self._workers = workers
        self._terms: dict[str, _GroupTerm | _NumericTerm] = {}
        self._derivatives = np.empty(0, np.float32)
        self._moves = np.empty(0, np.float32)
        for name, values in covariates.items():
            self.add_covariates(name, values)

    def mean_and_precision(self, side: Side) -> tuple[Array, Array]:
        return side.prior_means, side.precision

    def add_covariates(self, name: str, covariates: Covariates) -> None:
        if not n_covariates(covariates):
            return
        if are_groups(covariates):
            self._terms[name] = _GroupTerm(covariates, self._workers)
        else:
            self._terms[name] = _NumericTerm(covariates, self._workers)

    def refit(self, side: Side, other: Side, learns_precisions: bool = True) -> None:
        """One step for the means, which the rows follow, and one for the precisions."""
        weakness = _signal_weakness(side, other)
        derivatives = self._derivatives_for(side)
        old_tightness = side.tightness.copy()
        rows = _PriorRows.of(side)
        n_determined, scaled_squares = _measure_deviations(derivatives, rows, learns_precisions, self._workers)
        for name, term in self._terms.items():
            effect = self._effect(name, side)
            n_determined_coefficients = self._improve_term(name, side, derivatives)
            squares = term.mean_square * (effect.coefficients**2).sum(axis=0)
            effect.ridge = (n_determined_coefficients + 1) / (squares + _EXPECTED_EFFECT_SQUARE / weakness)
        _follow_prior(derivatives, rows._replace(tightness=old_tightness), self._workers)
        _update_precisions(side, n_determined, scaled_squares, weakness, learns_precisions)

    def start_from(self, side: Side) -> None:
        """Replace the prior means by their regression on these covariates."""
        derivatives = self._derivatives_for(side)
        derivatives[:, 1] = _START_WEIGHT * side.precision
        derivatives[:, 0] = derivatives[:, 1] * side.prior_means * side.free
        side.prior_means *= ~side.free
        older_effects = side.effects
        side.effects = {}
        for name in self._terms:
            effect = self._effect(name, side)
            if name in older_effects:
                effect.ridge = older_effects[name].ridge
        for _ in range(_START_STEPS):
            for name in self._terms:
                self._improve_term(name, side, derivatives)

    def _derivatives_for(self, side: Side) -> Array:
        """The buffers are kept, since fresh memory costs more than the passes over it."""
        if self._derivatives.shape != side.factors.shape:
            self._derivatives = empty_rows(side.factors, 2, side.width)
            self._moves = empty_rows(side.factors, side.width)
        return self._derivatives

    def _effect(self, name: str, side: Side) -> Effect:
        if name not in side.effects:
            side.effects[name] = Effect.zeros(n_covariates(self._terms[name].covariates), side.width)
        return side.effects[name]

    def _improve_term(self, name: str, side: Side, derivatives: Array) -> Array:
        """Returns how many of each column's coefficients the data determine.

        Where the curvature is approximate, a line search sets the step size of each column.
        """
        term = self._terms[name]
        effect = self._effect(name, side)
        workers = self._workers
        gradient, step, data_curvature = term.newton_step(derivatives, effect, workers)
        step *= side.free
        moves = predicted(term.covariates, step, workers, out=self._moves)
        ridge = term.mean_square * effect.ridge
        step_sizes = np.ones(side.width, np.float32)
        if not term.is_exact:
            curvature = _curvature_along(moves, derivatives, workers) + ridge * (step * step).sum(axis=0)
            step_sizes[:] = (gradient * step).sum(axis=0) / (curvature + 1e-20)
        _move_prior(moves, step_sizes, side.prior_means, derivatives, workers)
        effect.coefficients += step_sizes * step
        return np.asarray((data_curvature / (data_curvature + ridge)).sum(axis=0))


def update_tightness(side: Side, workers: Workers) -> None:
    """One step for each row's tightness alone."""

    def update(span: slice) -> None:
        rows = _PriorRows.of(side).part(span)
        prior_passes.measure_deviations(*rows, True, aligned_empty(*rows.factors.shape), aligned_zeros(2, side.width))

    workers.map(update, row_spans(len(side)))


@summed_over_shards
def _measure_deviations(derivatives: Array, rows: _PriorRows, updates_tightness: bool, workers: Workers) -> Array:
    """Fill `derivatives`. Returns for each column how many rows the data determine, and Σ precision × deviation²."""

    def measure(span: slice) -> Array:
        sums = aligned_zeros(*derivatives.shape[1:])
        prior_passes.measure_deviations(*rows.part(span), updates_tightness, derivatives[span], sums)
        return sums

    return summed_over_spans(measure, len(derivatives), workers)


@summed_over_shards
def _numeric_sums(covariates: Array, leverage: Array, derivatives: Array, workers: Workers) -> Array:
    """The gradient by each covariate's coefficients. One more row holds the rows' mean curvature, by leverage."""
    width = derivatives.shape[2]
    gradient = inner(covariates, derivatives.reshape(-1, 2 * width), workers, width)
    return np.vstack([gradient, np.einsum("i,ij->j", leverage, derivatives[:, 1])])


@summed_over_shards
def _curvature_along(moves: Array, derivatives: Array, workers: Workers) -> Array:
    def add_up(span: slice) -> Array:
        sums = aligned_zeros(moves.shape[1])
        prior_passes.add_curvature(moves[span], derivatives[span], sums)
        return sums

    return summed_over_spans(add_up, len(moves), workers)


@on_shards
def _move_prior(moves: Array, step_sizes: Array, prior_means: Array, derivatives: Array, workers: Workers) -> None:
    def move(span: slice) -> None:
        prior_passes.move_prior(moves[span], step_sizes, prior_means[span], derivatives[span])

    workers.map(move, row_spans(len(moves)))


@on_shards
def _follow_prior(derivatives: Array, rows: _PriorRows, workers: Workers) -> None:
    workers.map(
        lambda span: prior_passes.follow_prior(*rows.part(span), derivatives[span]), row_spans(len(derivatives))
    )


def _update_precisions(side: Side, n_determined: Array, scaled_squares: Array, weakness: float, of_all: bool) -> None:
    """Of all fitted columns, or of the biases alone."""
    expected = _EXPECTED_PRECISION * weakness * np.sqrt(np.maximum(1, np.arange(side.width) / _STRONG_COLUMNS))
    learned = (n_determined + _HYPERPRIOR_ROWS) / (scaled_squares / side.precision + _HYPERPRIOR_ROWS / expected)
    is_bias = side.prior_table[prior_passes.FACTOR] == 0
    step_sizes = np.where(is_bias, 1, _PRECISION_STEP)
    damped = side.precision * (learned.clip(*_PRECISION_BOUNDS) / side.precision) ** step_sizes
    np.copyto(side.precision, damped, where=side.free & (of_all | is_bias))


def _signal_weakness(side: Side, other: Side) -> float:
    """1, or more where neither the biases nor the strongest factor say much. Then all else is expected to be weak."""
    bias_precision = min(float(each.precision[BIAS_COLUMN[each.kind]]) for each in (side, other))
    factor_precisions = np.sqrt(side.precision[side.factor_columns] * other.precision[other.factor_columns])
    return max(1.0, float(factor_precisions.min(initial=bias_precision / _EXPECTED_PRECISION)))

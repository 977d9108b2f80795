"""Learning the prior: a precision for each column, and a mean that is a sum of ridge regressions.

Groups, who-rated-what and the caller's features all enter as covariates of that mean. They are either a dense
matrix, as wide as whole vectors, or sparse rows that list the groups each row belongs to.
"""

from collections.abc import Mapping

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.factors.side import BIAS_COLUMN, Effect, Side, blank_effect
from fastmc.kernels.arrays import aligned_copy, aligned_empty, aligned_zeros
from fastmc.kernels.factors import prior_passes
from fastmc.kernels.simd.vector import LANES
from fastmc.linalg import inner, principal_axes, row_spans, sum_partners, summed, times
from fastmc.runtime.workers import Workers

Covariates = SparseRows | Array

# A column's precision leans on a Gamma prior worth this many rows, which makes it slow to switch off. Later
# columns are expected to be weaker, so that the doubt from hundreds of spare ones stays small.
HYPER_ROWS, HYPER_PRECISION = 15.0, 3.0
_PRECISION_BOUNDS = 0.01, 1e4


class _Groups:
    """Regression on group membership: a group's gradient is the sum of its members' rows."""

    def __init__(self, memberships: SparseRows, workers: Workers) -> None:
        self.covariates, self.members = memberships, memberships.transposed(workers)
        self.size, self.unit = memberships.n_columns, 1.0

    def newton_step(self, forces: Array, effect: Effect, workers: Workers) -> tuple[Array, Array, Array]:
        """The gradient, the step, and the curvature of the data in the axes where it is taken as diagonal."""
        sums = sum_partners(self.members, forces.reshape(len(forces), -1), workers)
        pull, stiffness = sums.reshape(self.size, 2, -1).transpose(1, 0, 2)
        gradient = pull - effect.ridge * effect.coefficients
        return gradient, gradient / (stiffness + effect.ridge), stiffness


class _Numbers:
    """Regression on dense covariates, in their principal axes."""

    def __init__(self, covariates: Array, workers: Workers) -> None:
        self.covariates, self.size = covariates, covariates.shape[1]
        self.spectrum, self.axes = principal_axes(inner(covariates, covariates, workers))
        leverage = np.einsum("ij,ij->i", covariates, covariates)
        self.unit = max(float(leverage.mean()), 1e-20)  # the ridge is for covariates of unit mean square
        self.leverage = leverage / np.float32(self.unit * len(covariates))

    def newton_step(self, forces: Array, effect: Effect, workers: Workers) -> tuple[Array, Array, Array]:
        ridge = self.unit * effect.ridge
        gradient = (
            inner(self.covariates, forces.reshape(len(forces), -1), workers, forces.shape[2])
            - ridge * effect.coefficients
        )
        stiffness = self.spectrum[:, None] * np.einsum("i,ij->j", self.leverage, forces[:, 1])
        return gradient, self.axes @ (self.axes.T @ gradient / (stiffness + ridge)), stiffness


class PriorLearner:
    """Refits a side's prior to its rows."""

    def __init__(self, covariates: Mapping[str, Covariates], workers: Workers) -> None:
        self._workers = workers
        self._terms: dict[str, _Groups | _Numbers] = {}
        self._forces = self._moves = np.empty(0, np.float32)
        for name, its in covariates.items():
            self.add(name, its)

    def add(self, name: str, covariates: Covariates) -> None:
        workers = self._workers
        term = _Groups(covariates, workers) if isinstance(covariates, SparseRows) else _Numbers(covariates, workers)
        if term.size:
            self._terms[name] = term

    def refit(self, side: Side, learn_factors: bool, faintness: float) -> None:
        """One step for the mean, which the rows follow, and for the precisions: of the biases, or of all."""
        forces, spans = self._room_for(side), row_spans(len(side))
        tightness = side.tightness.copy()

        def measure(at: slice) -> Array:
            sums = aligned_zeros(2, side.width)
            rows = side.factors[at], side.prior_means[at], side.prior_table, side.tightness[at]
            prior_passes.measure_deviations(*rows, learn_factors, forces[at], sums)
            return sums

        def follow(at: slice) -> None:
            prior_passes.follow_prior(
                side.factors[at], side.prior_means[at], side.prior_table, tightness[at], forces[at]
            )

        determined, spread = summed(self._workers.map(measure, spans))
        for name in self._terms:
            effect, in_data = self._effect(name, side), self._step(name, side, forces)
            spread_of_effect = self._terms[name].unit * (effect.coefficients**2).sum(axis=0)
            effect.ridge = (in_data + 1) / (spread_of_effect + 0.1 / faintness)
        self._workers.map(follow, spans)
        is_factor = side.prior_table[prior_passes.FACTOR] > 0
        expected = HYPER_PRECISION * faintness * np.sqrt(np.maximum(1, np.arange(side.width) / LANES))
        learned = (determined + HYPER_ROWS) / (spread / side.precision + HYPER_ROWS / expected)
        # Half a step, in logarithms: the sides answer each other, and full steps swing and kill weak factors.
        damped = np.sqrt(side.precision * learned.clip(*_PRECISION_BOUNDS))
        np.copyto(side.precision, damped, where=side.free & (learn_factors | ~is_factor))

    def adopt(self, side: Side) -> None:
        """Replace the prior means by their regression on these covariates."""
        forces = self._room_for(side)
        forces[:, 1] = 10 * side.precision
        forces[:, 0] = forces[:, 1] * side.prior_means * side.free
        side.prior_means *= ~side.free
        older, side.effects = side.effects, {}
        for name in self._terms:
            effect = self._effect(name, side)
            if name in older:
                effect.ridge = older[name].ridge
        for name in [*self._terms] * 4:
            self._step(name, side, forces)

    def _room_for(self, side: Side) -> Array:
        """For the forces, and for the moves. It is kept, since fresh memory costs more than the passes over it."""
        if self._forces.shape != side.factors.shape:
            self._forces, self._moves = aligned_empty(*side.factors.shape), aligned_empty(len(side), side.width)
        return self._forces

    def _effect(self, name: str, side: Side) -> Effect:
        if name not in side.effects:
            side.effects[name] = blank_effect(self._terms[name].size, side.width)
        return side.effects[name]

    def _step(self, name: str, side: Side, forces: Array) -> Array:
        """Improve one term. Returns how many of each column's coefficients the data determine.

        The curvature is approximate, so an exact line search sets each column's stride.
        """
        term, effect, workers = self._terms[name], self._effect(name, side), self._workers
        gradient, step, stiffness = term.newton_step(forces, effect, workers)
        step *= side.free
        moves = predicted(term.covariates, step, workers, out=self._moves)
        ridge, spans = term.unit * effect.ridge, row_spans(len(side))

        def stiffness_along(at: slice) -> Array:
            sums = aligned_zeros(side.width)
            prior_passes.add_curvature(moves[at], forces[at], sums)
            return sums

        curvature = summed(workers.map(stiffness_along, spans)) + ridge * (step * step).sum(axis=0)
        shares = ((gradient * step).sum(axis=0) / (curvature + 1e-20)).astype(np.float32)
        workers.map(lambda at: prior_passes.move_prior(moves[at], shares, side.prior_means[at], forces[at]), spans)
        effect.coefficients += shares * step
        return np.asarray((stiffness / (stiffness + ridge)).sum(axis=0))


def retighten(side: Side, workers: Workers) -> None:
    """One step for each row's tightness alone."""

    def measure(at: slice) -> None:
        rows = side.factors[at], side.prior_means[at], side.prior_table, side.tightness[at]
        prior_passes.measure_deviations(*rows, True, aligned_empty(*rows[0].shape), aligned_zeros(2, side.width))

    workers.map(measure, row_spans(len(side)))


def faintness_of(users: Side, items: Side) -> float:
    """1, or more where neither the biases nor the strongest factor say much. Then all else is expected to be faint."""
    of_biases = min(float(side.precision[BIAS_COLUMN[side.kind]]) for side in (users, items)) / HYPER_PRECISION
    of_factors = np.sqrt(users.precision[users.factor_columns] * items.precision[items.factor_columns])
    return max(1.0, float(of_factors.min(initial=of_biases)))


def predicted(covariates: Covariates, coefficients: Array, workers: Workers, out: Array | None = None) -> Array:
    """covariates @ coefficients."""
    if isinstance(covariates, SparseRows):
        return sum_partners(covariates, aligned_copy(coefficients), workers, out=out)
    return times(covariates, coefficients, workers, out)


def count_edges(counts: Array) -> Array:
    """The upper ends of the deciles of the rating counts, without the last."""
    return np.array(sorted(set(np.sort(counts)[len(counts) * np.arange(1, 10) // 10].tolist())), np.int64)


def count_groups(counts: Array, edges: Array) -> SparseRows:
    """Each row's decile."""
    of_count = np.searchsorted(edges, np.arange(edges.max(initial=0) + 2)).astype(np.uint32)
    return SparseRows.one_each(of_count.take(counts, mode="clip"), len(edges) + 1)

"""Learning the weights: a softmax loss over each query's candidates, minimised by Gauss–Newton steps.

A candidate's logit is τ asinh(z) for its score z. So a large score acts as a rate, and a small one may be negative.
A point holds the linear weights, then the changes of the two powers, and then τ.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.picks.examples import Examples
from fastmc.picks.weights import Weights

_MOST_STEPS = 12
_STEP_SIZES = 1, 0.5, 0.25, 0.1, 0.03
_KEPT_PROMISE = 0.25  # the share of the gain by the gradient that a step must reach; a perfect one has 0.5
_LEAST_GAIN = 1e-3  # in loss for each target; further steps would not change a list
_RIDGE = 0.3  # towards the fixed weights, for terms of size 1
_POWER_RIDGE = 10.0  # the same for the powers and τ
_FEW_TARGETS = 600  # with fewer, the ridge grows quickly, as the weights would follow chance
_FEWEST_TARGETS = 20
_START_TEMPERATURE = 2.0
_START_SIZE = 2.0  # the root mean square of z at the start
_POWER_BOUNDS = [-0.6, 0.0, 0.1], [0.6, 2.0, 10.0]  # of the changes of the powers, and of τ
_TINY = 1e-30


def learned_weights(examples: Examples, start: Weights) -> Weights:
    n_targets = np.count_nonzero(examples.target_weights)
    if n_targets < _FEWEST_TARGETS:
        return start
    loss, term_scales = _SoftmaxLoss.of(examples)
    linear = start.linear * term_scales
    size = float(_root_mean_square(np.tensordot(linear.astype(np.float32), loss.terms, 1), "qc,qc->")) / _START_SIZE
    centre = np.append(linear / size, [0.0, 0.0, _START_TEMPERATURE])
    ridge = np.append(np.full(len(linear), _RIDGE), [_POWER_RIDGE] * 3) + (_FEW_TARGETS / n_targets) ** 2
    lowest = np.append(start.lower_bounds * term_scales / size, _POWER_BOUNDS[0])
    highest = np.append(np.full(len(linear), np.inf), _POWER_BOUNDS[1])

    point = _minimum(loss, centre, ridge, (lowest, highest), _LEAST_GAIN * n_targets)
    return Weights.from_linear(point[:-3] * size / term_scales, start.count_power + float(point[-3]), float(point[-2]))


def _minimum(
    loss: "_SoftmaxLoss", centre: Array, ridge: Array, bounds: tuple[Array, Array], least_gain: float
) -> Array:
    """The point within the bounds at which the loss plus Σ ridge × (point − centre)² / 2 is lowest."""

    def objective(fit: _Fit) -> float:
        return fit.loss + float(ridge @ (fit.point - centre) ** 2 / 2)

    fit = loss.fit_at(centre)
    for _ in range(_MOST_STEPS):
        gradient, curvature = loss.derivatives(fit)
        gradient += ridge * (fit.point - centre)
        step = _bounded_step(gradient, curvature + np.diag(ridge), fit.point, bounds)
        promised_gain = -float(gradient @ step)
        # A full step can overshoot to a point that is barely better, so it must keep a part of its promise.
        for size in _STEP_SIZES:
            trial = loss.fit_at(fit.point + size * step)
            if objective(fit) - objective(trial) >= _KEPT_PROMISE * size * abs(promised_gain):
                fit = trial
                break
        if fit is not trial or promised_gain < 2 * least_gain:
            break
    return fit.point


def _bounded_step(gradient: Array, curvature: Array, point: Array, bounds: tuple[Array, Array]) -> Array:
    """A Newton step. An entry that would pass a bound stops there, and the others are solved for again."""
    step = np.zeros(len(point))
    is_free = np.ones(len(point), bool)
    while True:
        step[is_free] = 0
        step[is_free] = -np.linalg.solve(curvature[np.ix_(is_free, is_free)], (gradient + curvature @ step)[is_free])
        is_past = is_free & ((point + step < bounds[0]) | (point + step > bounds[1]))
        if not is_past.any():
            return step
        step[is_past] = (np.clip(point + step, *bounds) - point)[is_past]
        is_free &= ~is_past


class _Fit(NamedTuple):
    """How the weights of one point do."""

    point: Array
    scales: Array  # what the changes of the powers multiply each score by
    scores: Array
    squashed: Array  # asinh of the scores
    probabilities: Array
    loss: float


class _SoftmaxLoss(NamedTuple):
    terms: Array
    log_factors: Array
    is_target: Array
    target_weights: Array
    is_filled: Array

    @classmethod
    def of(cls, examples: Examples) -> "tuple[_SoftmaxLoss, Array]":
        """Each term, and then each query, is brought to the size 1. Also returns what the terms were divided by."""
        terms = examples.terms * examples.is_filled
        term_scales = _root_mean_square(terms, "tqc,tqc->t")
        terms /= term_scales[:, None, None]
        terms /= _root_mean_square(terms, "tqc,tqc->q")[:, None]
        log_factors = examples.log_factors - examples.log_factors.mean(axis=2, keepdims=True)
        is_target = examples.target_weights > 0
        weights = examples.target_weights / examples.target_weights[is_target].mean()
        return cls(terms, log_factors, is_target, weights, examples.is_filled), term_scales

    def fit_at(self, point: Array) -> _Fit:
        weights = point.astype(np.float32)
        scales = np.exp(np.tensordot(weights[-3:-1], self.log_factors, 1))
        scores = scales * np.tensordot(weights[:-3], self.terms, 1)
        squashed = np.arcsinh(scores)
        probabilities = np.exp(weights[-1] * (squashed - squashed.max(axis=1, keepdims=True))) * self.is_filled
        probabilities /= probabilities.sum(axis=1, keepdims=True) + np.float32(_TINY)
        loss = -(self.target_weights[self.is_target] * np.log(probabilities[self.is_target] + _TINY)).sum(
            dtype=np.float64
        )
        return _Fit(point, scales, scores, squashed, probabilities, float(loss))

    def derivatives(self, fit: _Fit) -> tuple[Array, Array]:
        """The gradient of the loss, and its Gauss–Newton curvature."""
        expected = self.target_weights.sum(axis=1, keepdims=True) * fit.probabilities
        roots = np.sqrt(expected) + np.float32(1e-12)
        slopes = roots * np.float32(fit.point[-1]) / np.sqrt(1 + fit.scores**2)

        # The logits' derivatives, each times the root of its candidate's expected number of picks.
        jacobian = np.empty((len(fit.point), *roots.shape), np.float32)
        np.multiply(self.terms, slopes * fit.scales, out=jacobian[:-3])
        np.multiply(self.log_factors, slopes * fit.scores, out=jacobian[-3:-1])
        np.multiply(roots, fit.squashed, out=jacobian[-1])
        flat = jacobian.reshape(len(jacobian), -1)
        means = np.einsum("tqc,qc->tq", jacobian, np.sqrt(fit.probabilities))
        gradient = flat @ ((expected - self.target_weights) / roots).ravel()
        return gradient.astype(np.float64), (flat @ flat.T).astype(np.float64) - means @ means.T


def _root_mean_square(values: Array, subscripts: str) -> Array:
    """Over the axes that `subscripts` sums. It is 1 where there is nothing but zeros."""
    squares = np.einsum(subscripts, values, values)
    return np.where(squares > _TINY, np.sqrt(squares * (np.size(squares) / values.size)), np.float32(1))

"""Learning the weights: a softmax loss over each query's candidates, minimised by Gauss–Newton steps.

A candidate's logit is τ asinh(z) for its score z. So a large score acts as a rate, and a small one may be negative.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.picks.examples import Examples
from fastmc.picks.weights import Weights

_STEPS = 6
_HALVINGS = 4  # of a step that does not lower the loss
_RIDGE = 3.0  # towards the fixed weights, for terms of size 1; it decides only where there are few targets
_POWER_RIDGE = 10.0  # the same for γ and τ
_START_TEMPERATURE = 2.0
_START_SIZE = 2.0  # the root mean square of z at the start
_POWER_RANGE = -0.7, 0.5
_FEWEST_TARGETS = 20
_TINY = 1e-30


def learned_weights(examples: Examples, start: Weights) -> Weights:
    if examples.is_target.sum() < _FEWEST_TARGETS:
        return start
    problem, term_scales = _normalised(examples)
    linear = start.linear * term_scales
    size = _root_mean_square(problem.terms @ linear.astype(np.float32), None) / _START_SIZE
    centre = np.append(linear / size, [0.0, _START_TEMPERATURE])
    ridge = np.append(np.full(len(linear), _RIDGE), [_POWER_RIDGE] * 2)

    def penalty(point: Array) -> float:
        return float(ridge @ (point - centre) ** 2 / 2)

    point = centre
    fit = problem.fit_at(point)
    for _ in range(_STEPS):
        gradient, curvature = problem.derivatives(point, fit)
        step = np.linalg.solve(curvature + np.diag(ridge), gradient + ridge * (point - centre))
        for _ in range(_HALVINGS):
            next_fit = problem.fit_at(point - step)
            if next_fit.loss + penalty(point - step) < fit.loss + penalty(point):
                point = point - step
                fit = next_fit
                break
            step /= 2
    count_power = float(np.clip(start.count_power + point[-2], *_POWER_RANGE))
    return Weights.from_linear(point[:-2] * size / term_scales, count_power)


class _Fit(NamedTuple):
    """How some weights do."""

    scales: Array  # what the change of γ multiplies each score by
    scores: Array
    probabilities: Array
    loss: float


class _SoftmaxLoss(NamedTuple):
    """A point holds the linear weights, then the change of γ, and then τ."""

    terms: Array
    log_counts: Array
    targets: Array  # each target's weight
    offsets: Array  # 0, or −∞ for a place without a candidate

    def fit_at(self, point: Array) -> _Fit:
        point = point.astype(np.float32)
        scales = np.exp(point[-2].clip(-2, 2) * self.log_counts)
        scores = scales * (self.terms.reshape(-1, self.terms.shape[2]) @ point[:-2]).reshape(scales.shape)
        logits = point[-1] * np.arcsinh(scores) + self.offsets
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        is_target = self.targets > 0
        loss = -(self.targets[is_target] * np.log(probabilities[is_target] + _TINY)).sum(dtype=np.float64)
        return _Fit(scales, scores, probabilities, float(loss))

    def derivatives(self, point: Array, fit: _Fit) -> tuple[Array, Array]:
        """The gradient of the loss, and its Gauss–Newton curvature."""
        slopes = np.float32(point[-1]) / np.sqrt(1 + fit.scores**2)
        n_targets = self.targets.sum(axis=1, keepdims=True)
        expected = n_targets * fit.probabilities
        roots = np.sqrt(expected) + np.float32(1e-12)

        # The logits' derivatives, each times the root of its candidate's expected number of picks.
        jacobian = np.empty((*slopes.shape, len(point)), np.float32)
        np.multiply(self.terms, (roots * slopes * fit.scales)[..., None], out=jacobian[..., :-2])
        jacobian[..., -2] = roots * slopes * fit.scores * self.log_counts
        jacobian[..., -1] = roots * np.arcsinh(fit.scores)
        flat = jacobian.reshape(-1, len(point))
        means = (np.sqrt(fit.probabilities)[:, None] @ jacobian)[:, 0]
        gradient = ((expected - self.targets) / roots).ravel() @ flat
        return gradient.astype(np.float64), (flat.T @ flat).astype(np.float64) - means.T @ means


def _normalised(examples: Examples) -> tuple[_SoftmaxLoss, Array]:
    """Bring each term, and then each query, to the size 1. Also returns what the terms were divided by."""
    terms = examples.terms * examples.is_filled[..., None]
    term_scales = _root_mean_square(terms.reshape(-1, terms.shape[2]), 0)
    terms /= term_scales
    terms /= _root_mean_square(terms.reshape(len(terms), -1), 1)[:, None, None]
    log_counts = examples.log_counts - examples.log_counts.mean(axis=1, keepdims=True)
    offsets = np.where(examples.is_filled, np.float32(0), np.float32(-np.inf))
    targets = examples.is_target.astype(np.float32)
    return _SoftmaxLoss(terms, log_counts, targets, offsets), term_scales


def _root_mean_square(matrix: Array, axis: int | None) -> Array:
    """Along one axis of a matrix, or of all of it. It is 1 where there is nothing but zeros."""
    squares = np.einsum({0: "ij,ij->j", 1: "ij,ij->i", None: "ij,ij->"}[axis], matrix, matrix)
    return np.where(squares > _TINY, np.sqrt(squares * (np.size(squares) / matrix.size)), np.float32(1))

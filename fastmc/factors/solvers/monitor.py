"""A fixed sample of the training ratings, on which a fit measures its progress."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.factors.busy_rows import fetch_cells
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.side import Side, logits
from fastmc.factors.solvers.solver import Problem
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.factors.likelihood_terms import moderated_logit, sigmoid
from fastmc.kernels.factors.logits import add_squared_terms
from fastmc.runtime.workers import Workers, spans
from fastmc.sharding.placement import fetched_rows

# The sample is large enough for a steady log-loss, and small beside a sweep.
_SMALLEST_SAMPLE = 8192
_LARGEST_SAMPLE = 65536
_RATINGS_PER_SAMPLED = 64
_PAIRS_PER_TASK = 16_384
_GOLDEN_SECTION = (5**0.5 - 1) / 2


class _Sample(NamedTuple):
    """Factors and shifts, and the row of each sampled rating among them."""

    side: Side
    rows: Array


class Monitor:
    """Ratings spread evenly over the table, and what the model last predicted for them."""

    def __init__(self, problem: Problem, workers: Workers) -> None:
        self._workers = workers
        rows = problem.by_user
        cells = _spread_cells(rows.n_cells)
        self._users = np.empty(len(cells), np.uint32)
        counting_sort.find_rows(rows.indptr, cells, self._users)
        self._items, self._levels = fetch_cells(rows, cells, workers)
        self._liked = self._levels >= problem.first_like
        self._signs = self._liked * np.float32(2) - 1
        self.margins = np.zeros(len(cells), np.float32)  # the logits of the right answers, at the last update

    @property
    def mean_weight(self) -> float:
        """The mean p(1 − p) at the last update."""
        p_right = sigmoid(self.margins)
        return float((p_right * (1 - p_right)).mean())

    @property
    def mean_squared_residual(self) -> float:
        return float((sigmoid(-self.margins) ** 2).mean())

    @cached_property
    def entropy(self) -> float:
        """The log-loss of always predicting the like rate."""
        like_rate = float(self._liked.mean())
        return -sum(rate * math.log(rate) for rate in (like_rate, 1 - like_rate) if rate)

    def loss(self, users: Side, items: Side) -> float:
        """The log-loss of these factors."""
        return _log_loss(self._margins(*self._logits(self._sample(users), self._sample(items))))

    def update(self, users: Side, items: Side, likelihood: Likelihood) -> tuple[float, float]:
        """Refit the grades of `likelihood`. Returns the log-loss, and how much the predictions have changed.

        The change is the mean Kullback–Leibler divergence from the predictions of the last update.
        """
        samples = self._sample(users), self._sample(items)
        means, variances = self._logits(*samples)
        if likelihood.n_levels > 2:
            user_shifts, item_shifts = (side.shifts.take(2 * rows + self._liked) for side, rows in samples)
            likelihood.refit(self._levels, means, variances, user_shifts + item_shifts)
        old_margins = self.margins
        self.margins = self._margins(means, variances)
        p_right = sigmoid(self.margins)
        change = (p_right * (1 - p_right) * (self.margins - old_margins) ** 2).mean() / 2
        return _log_loss(self.margins), float(change)

    def gains(self, users: Side, items: Side) -> Array:
        """About how much log-loss each factor saves."""
        sums = aligned_zeros(users.width)
        users, user_rows = self._sample(users)
        items, item_rows = self._sample(items)
        add_squared_terms(users.factors, items.factors, user_rows, item_rows, sums)
        return np.asarray(self.mean_weight / 2 * sums[users.factor_columns] / len(self._users))

    def _sample(self, side: Side) -> _Sample:
        """Of a sharded side, only the sampled rows are fetched."""
        rows = self._users if side.kind == "user" else self._items
        if side.partition is None:
            return _Sample(side, rows)
        factors, shifts = fetched_rows(rows, side.factors, side.shifts)
        return _Sample(replace(side, factors=factors, shifts=shifts), np.arange(len(rows), dtype=np.uint32))

    def _logits(self, users: _Sample, items: _Sample) -> Array:
        def of_span(span: slice) -> Array:
            return logits(users.side, items.side, users.rows[span], items.rows[span])

        return np.hstack(self._workers.map(of_span, spans(len(self._users), _PAIRS_PER_TASK)))

    def _margins(self, means: Array, variances: Array) -> Array:
        return np.asarray(self._signs * moderated_logit(means, variances))


def sample_size(n_ratings: int) -> int:
    return min(n_ratings, max(_SMALLEST_SAMPLE, min(_LARGEST_SAMPLE, n_ratings // _RATINGS_PER_SAMPLED)))


def _spread_cells(n_cells: int) -> Array:
    """Evenly spaced, with a jitter, so that a regular table does not show the same few items again and again."""
    size = sample_size(n_cells)
    steps = np.arange(size)
    jitter = steps * _GOLDEN_SECTION
    return np.asarray(((steps + jitter - np.floor(jitter)) * (n_cells / size)).astype(np.int64))


def _log_loss(margins: Array) -> float:
    return float(-np.log(sigmoid(margins)).mean())

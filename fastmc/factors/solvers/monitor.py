"""A fixed sample of the training ratings, on which a fit watches itself."""

import numpy as np
from scipy.special import entr

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.side import Side, logits
from fastmc.factors.solvers.solver import Problem
from fastmc.kernels import counting_sort
from fastmc.kernels.factors.likelihood_terms import moderated_logit, sigmoid
from fastmc.runtime.workers import Pass, Workers

_SMALLEST, _LARGEST = 8192, 65536
_GOLDEN_SECTION = (5**0.5 - 1) / 2


class Sample:
    """Ratings spread evenly over the table, and what the model last said of them."""

    def __init__(self, problem: Problem, workers: Workers) -> None:
        rows = problem.by_user
        size = sample_size(rows.n_cells)
        # Jittered, so that a regular table does not show the same few items over and over.
        steps = np.arange(size)
        jitter = steps * _GOLDEN_SECTION
        cells = ((steps + jitter - np.floor(jitter)) * (rows.n_cells / size)).astype(np.int64)
        self.users = np.empty(size, np.uint32)
        counting_sort.find_rows(rows.indptr, cells, self.users)
        self.items, self.levels = fetched(rows, cells, workers)
        self._liked = self.levels >= problem.first_like
        self._signs = self._liked * np.float32(2) - 1
        self.margins = np.zeros(size, np.float32)  # the moderated logits of the right answers

    @property
    def mean_weight(self) -> float:
        """The mean p(1 − p) at the last review."""
        p_right = sigmoid(self.margins)
        return float((p_right * (1 - p_right)).mean())

    @property
    def entropy(self) -> float:
        """The log-loss of always predicting the like rate."""
        like_rate = self._liked.mean()
        return float(entr([like_rate, 1 - like_rate]).sum())

    def loss(self, users: Side, items: Side) -> float:
        """The log-loss of these factors."""
        means, variances = logits(users, items, self.users, self.items)
        return float(-np.log(sigmoid(self._signs * moderated_logit(means, variances))).mean())

    def review(self, users: Side, items: Side, likelihood: Likelihood) -> tuple[float, float]:
        """Refit the grades of `likelihood`. Returns the log-loss, and how far the predictions have moved.

        The move is the mean Kullback–Leibler divergence from those of the last review.
        """
        means, variances = logits(users, items, self.users, self.items)
        if likelihood.n_levels > 2:
            shifts = users.shifts.take(2 * self.users + self._liked) + items.shifts.take(2 * self.items + self._liked)
            likelihood.refit(self.levels, means, variances, shifts)
        earlier, self.margins = self.margins, self._signs * moderated_logit(means, variances)
        p_right = sigmoid(self.margins)
        weights = p_right * (1 - p_right)
        return float(-np.log(p_right).mean()), float((weights * (self.margins - earlier) ** 2).mean() / 2)

    def gains(self, users: Side, items: Side) -> Array:
        """About how much log-loss each factor saves."""
        columns = users.factor_columns
        terms = users.means[self.users, columns] * items.means[self.items, columns]
        return np.asarray(self.mean_weight / 2 * (terms * terms).mean(axis=0))


def sample_size(n_ratings: int) -> int:
    return min(n_ratings, max(_SMALLEST, min(_LARGEST, n_ratings // 64)))


def fetched(rows: ReadableRows, cells: Array, workers: Workers) -> tuple[Array, Array]:
    """The columns and codes of the ascending `cells`. Of a store, only the workers read any."""
    if not rows.is_stored:
        return rows.cells(cells)
    picked = workers.over(rows, Pass(_pick, (rows.indptr[:-1],), shared=(cells,)))
    columns, codes = map(np.concatenate, zip(*picked, strict=True))
    return columns, codes


def _pick(rows: SparseRows, starts: Array, cells: Array) -> tuple[Array, Array]:
    """Those of the ascending `cells` that are in this block."""
    return rows.cells(cells[slice(*cells.searchsorted([starts[0], starts[0] + rows.n_cells]))] - starts[0])

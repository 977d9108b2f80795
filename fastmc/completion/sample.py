"""A fixed sample of the training ratings, on which a fit watches itself."""

import numpy as np

from fastmc.completion.grades import refit_grades
from fastmc.completion.problem import Problem
from fastmc.completion.side import Side, logits, moderation, sigmoid
from fastmc.kernels.compiler import Array

_SMALLEST, _LARGEST = 8192, 65536
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Sample:
    """Ratings spread evenly over the table, and what the model last said of them."""

    def __init__(self, problem: Problem) -> None:
        rows, self._problem = problem.by_user, problem
        size = min(rows.n_cells, max(_SMALLEST, min(_LARGEST, rows.n_cells // 64)))
        # Jittered, so that a regular table does not show the same few items over and over.
        steps = np.arange(size)
        jitter = steps * _GOLDEN_RATIO
        cells = ((steps + jitter - np.floor(jitter)) * (rows.n_cells / size)).astype(np.int64)
        self.users = np.repeat(np.arange(rows.n_rows, dtype=np.uint32), np.diff(cells.searchsorted(rows.indptr)))
        self.items, self.levels = rows.columns[cells], rows.codes[cells]
        liked = self.levels >= problem.first_like
        self._user_shifts, self._item_shifts = (2 * side.astype(np.int64) + liked for side in (self.users, self.items))
        self._signs = liked.astype(np.float32) * 2 - 1
        self._margins = np.zeros(size, np.float32)  # the moderated logits of the right answers
        self.mean_weight = 0.25

    def review(self, users: Side, items: Side, level_table: Array) -> tuple[float, float]:
        """Refit the grades in `level_table`. Returns the log-loss, and how far the predictions have moved.

        The move is the mean Kullback–Leibler divergence from those of the last review.
        """
        means, variances = logits(users, items, self.users, self.items)
        if (problem := self._problem).n_levels > 2:
            shifts = users.shifts.take(self._user_shifts) + items.shifts.take(self._item_shifts)
            refit_grades(level_table, problem.first_like, problem.n_levels, self.levels, means, variances, shifts)
        earlier, self._margins = self._margins, self._signs * moderation(variances) * means
        p_right = sigmoid(self._margins)
        weights = p_right * (1 - p_right)
        self.mean_weight = float(weights.mean())
        return float(-np.log(p_right).mean()), float((weights * (self._margins - earlier) ** 2).mean() / 2)

    def gains(self, users: Side, items: Side) -> Array:
        """About how much log-loss each factor saves."""
        columns = users.factor_columns
        terms = users.means[self.users, columns] * items.means[self.items, columns]
        return np.asarray(self.mean_weight / 2 * (terms * terms).mean(axis=0))

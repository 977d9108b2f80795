"""Updating items from new ratings alone, for a model that was saved without the earlier ones.

An item's posterior from the earlier ratings stands in for them: it is the prior of the update.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.factors.fitted_basis import damped_vectors, sums_of_raters
from fastmc.factors.model import Model, RatedRows
from fastmc.factors.pattern import damping
from fastmc.kernels.arrays import BLOCK_SIZE
from fastmc.kernels.factors.row_evidence import CURVATURE_ROWS, GRADIENT_ROW, POINT_ROW
from fastmc.runtime.workers import Workers

_DIAGONAL = np.arange(BLOCK_SIZE)


class OnlineItems:
    """Known items, of which only the new ratings are at hand. Their first block of columns is updated."""

    def __init__(self, model: Model, items: RatedRows) -> None:
        """The model's counts already include the new ratings."""
        self._model = model
        self._rows, self._ratings = items
        self._before = model.items.side.take(items.rows)
        self._old_counts = model.items.counts[items.rows] - items.ratings.counts

    def place_in_pattern(self, workers: Workers) -> None:
        """Add the new raters to the items' singular vectors."""
        model = self._model
        pattern = model.pattern(workers)
        sums = sums_of_raters(pattern, self._ratings, model.users.counts, workers)
        sums += pattern.items[self._rows] / damping(self._old_counts)
        pattern.items[self._rows] = damped_vectors(sums, model.items.counts[self._rows])

    def step(self, workers: Workers) -> None:
        """One Newton step."""
        part = self._model.items.side.take(self._rows)

        def posterior_means(evidence: Array, block: slice) -> Array:
            evidence = evidence.astype(np.float64)
            curvature = evidence[:, CURVATURE_ROWS]
            precision = self._prior_precision(curvature, block)
            curvature[:, _DIAGONAL, _DIAGONAL] += precision
            deviations = part.means[block, :BLOCK_SIZE] - self._before.means[block, :BLOCK_SIZE]
            gradient = evidence[:, GRADIENT_ROW] - precision * deviations
            if self._model.has_variances:
                part.variances[block, :BLOCK_SIZE] = part.free[:BLOCK_SIZE] / curvature[:, _DIAGONAL, _DIAGONAL]
            return np.asarray(evidence[:, POINT_ROW] + np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0])

        self._model.half_sweep(part, self._ratings, workers).move_to_posterior(posterior_means)
        self._model.items.side.put(self._rows, part)

    def _prior_precision(self, curvature: Array, block: slice) -> Array:
        if self._model.has_variances:
            return np.asarray(1 / np.maximum(self._before.variances[block, :BLOCK_SIZE], 1e-12))
        # Without variances, each old rating is taken to be as informative as a new one.
        old_per_new = self._old_counts[block] / self._ratings.counts[block]
        old_curvature = old_per_new[:, None] * curvature[:, _DIAGONAL, _DIAGONAL]
        return np.asarray(self._before.precision[:BLOCK_SIZE] + old_curvature)

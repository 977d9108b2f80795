"""Algorithm 1 of the UMA paper, with memory only for the observed cells and the factors.

Outside the observed cells, Y stays 0 and Z absorbs all the rest, the multiplier included. So the matrix whose singular
values are shrunk is the previous X plus a sparse matrix.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.uma.low_rank import LowRankMatrix
from fastmc.data.rows import ReadableRows
from fastmc.kernels.attacks.admm_passes import UmaWeights, update_cells
from fastmc.runtime.workers import Workers, spans

_STEADY_ITERATIONS = 5  # the objective must be steady over this many, because ADMM does not descend monotonically
_RESIDUAL_FACTOR = 5  # the residual must be within this many times `tol`


class Iteration(NamedTuple):
    """One iteration of UMA, as `fit` reports it to `progress`."""

    number: int
    objective: float
    residual: float  # ‖X + Y + Z − M‖ / ‖M‖ on the observed cells
    rank: int


class UmaDecomposition:
    """Splits M, the `observed` values of the cells of `rows`, into a low-rank X, an attack Y and bounded noise Z."""

    def __init__(self, rows: ReadableRows, observed: Array, weights: UmaWeights, seed: int, workers: Workers) -> None:
        self.observed = observed
        self.observed_norm = math.sqrt(np.einsum("i,i", observed, observed, dtype=np.float64))
        self.weights = weights
        self.factors = LowRankMatrix(rows, seed, workers)
        self.low_rank = np.zeros_like(observed)  # X on the cells
        self.attack = np.zeros_like(observed)  # Y
        self.history: list[Iteration] = []
        self.converged = False
        self._workers = workers
        self._multipliers = np.zeros_like(observed)  # Λ/β
        self._raw_noise = observed.copy()  # Z before its projection on the ball of radius δ
        self._raw_noise_norm = self.observed_norm

    def solve(self, tol: float, max_iter: int, progress: Callable[[Iteration], object] | None) -> None:
        """Iterate until convergence, or `max_iter` times."""
        while not self.converged and len(self.history) < max_iter:
            self.history.append(self._iterate())
            if progress is not None:
                progress(self.history[-1])
            self.converged = self.factors.is_wide_enough and self._is_steady(tol)

    def _iterate(self) -> Iteration:
        """Update Z, X, Y and the multipliers, in this order."""
        weights = self.weights
        noise_scale = weights.delta / self._raw_noise_norm if self._raw_noise_norm > weights.delta else 1.0
        self.factors.add_and_shrink(np.float32(1 - noise_scale) * self._raw_noise, threshold=1 / weights.beta)
        self.factors.sample(self.low_rank)

        def update(cells: slice) -> tuple[float, float, float]:
            updated = self.attack[cells], self._multipliers[cells], self._raw_noise[cells]
            return update_cells(self.observed[cells], self.low_rank[cells], noise_scale, weights, *updated)

        sums = np.sum(self._workers.map(update, spans(len(self.observed))), axis=0)
        attack_cost, squared_residual, squared_noise = sums.tolist()
        self._raw_noise_norm = math.sqrt(squared_noise)
        return Iteration(
            number=len(self.history) + 1,
            objective=float(self.factors.singular_values.sum()) + attack_cost,
            residual=math.sqrt(squared_residual) / self.observed_norm,
            rank=self.factors.rank,
        )

    def _is_steady(self, tol: float) -> bool:
        if len(self.history) <= _STEADY_ITERATIONS:
            return False
        last = self.history[-1]
        objectives = [iteration.objective for iteration in self.history[-_STEADY_ITERATIONS - 1 :]]
        change = max(objectives) - min(objectives)
        return change <= tol * abs(last.objective) and last.residual <= _RESIDUAL_FACTOR * tol

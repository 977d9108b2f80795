"""Algorithm 1 of the UMA paper, with memory for the observed cells and the factors only.

Off the observed cells Y stays 0, and Z takes up whatever is left, the multiplier included. So the matrix whose
singular values are shrunk is the last X plus a sparse one.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.uma.low_rank import LowRank
from fastmc.kernels.attacks.admm_passes import Weights, step_cells
from fastmc.runtime.workers import Workers, spans


class Iteration(NamedTuple):
    """One iteration of UMA, as `fit` reports it to `progress`."""

    number: int
    objective: float
    residual: float  # ‖X + Y + Z − M‖ / ‖M‖ on the observed cells
    rank: int


class Splitting:
    """Splits `observed`, the values of the cells, into `low_rank`, `attack` and bounded noise."""

    def __init__(self, factors: LowRank, observed: Array, weights: Weights, workers: Workers) -> None:
        self._observed, self._weights, self._workers = observed, weights, workers
        self.factors = factors
        self.low_rank, self.attack = np.zeros((2, len(observed)), np.float32)
        self.norm = math.sqrt(np.einsum("i,i", observed, observed, dtype=np.float64))

    def iterations(self) -> Iterator[Iteration]:
        """Update Z, X, Y and the multiplier in turn."""
        observed, weights = self._observed, self._weights
        pull, rest, rest_norm = np.zeros_like(observed), observed.copy(), self.norm

        def step(at: slice) -> tuple[float, float, float]:
            return step_cells(observed[at], self.low_rank[at], kept, weights, self.attack[at], pull[at], rest[at])

        for number in itertools.count(1):
            kept = weights.delta / rest_norm if rest_norm > weights.delta else 1.0
            self.factors.shrink(np.float32(1 - kept) * rest, 1 / weights.beta)
            self.factors.sample(self.low_rank)
            cost, violation, squares = np.sum(self._workers.map(step, spans(len(observed))), axis=0).tolist()
            rest_norm, objective = math.sqrt(squares), float(self.factors.singular_values.sum()) + cost
            yield Iteration(number, objective, math.sqrt(violation) / self.norm, self.factors.rank)

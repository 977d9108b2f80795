"""What a solver is given, and what it reports."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastmc.data.rows import SparseRows
from fastmc.kernels.compiler import Array
from fastmc.kernels.likelihood import MAX_LEVELS


@dataclass(frozen=True)
class Problem:
    """Ratings whose codes are levels: the grades of dislike from 0 up, then those of like."""

    by_user: SparseRows
    by_item: SparseRows
    first_like: int
    level_counts: Array
    seed: int

    @property
    def n_levels(self) -> int:
        return len(self.level_counts)

    @property
    def liked(self) -> Array:
        """1 for each level that is a like, else 0."""
        return (np.arange(MAX_LEVELS) >= self.first_like).astype(np.float32)


@dataclass(frozen=True)
class Sweep:
    """One pass over the users and the items, as `fit` reports it to `progress`."""

    number: int
    loss: float  # the map solver's objective, or else the log-loss on a sample of the training ratings
    converged: bool


Progress = Callable[[Sweep], object]

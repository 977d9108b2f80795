"""What a solver is given, and what it reports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.factors.pattern import PATTERN_RANK
from fastmc.factors.side import width_for
from fastmc.kernels.factors.likelihood_terms import MAX_LEVELS
from fastmc.runtime.memory import check_memory


@dataclass(frozen=True)
class Problem:
    """Ratings whose codes are levels: the grades of dislike from 0 up, then those of like."""

    by_user: ReadableRows
    by_item: ReadableRows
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


class Step(NamedTuple):
    """What a solver says of its last sweep."""

    loss: float
    converged: bool


@dataclass(frozen=True)
class Sweep:
    """One pass over the users and the items, as `fit` reports it to `progress`."""

    number: int
    loss: float  # the map solver's objective, or else the log-loss on a sample of the training ratings
    converged: bool


Progress = Callable[[Sweep], object]


def check_room(by_user: ReadableRows, rank: int) -> None:
    """Refuse a fit whose working arrays would not fit in memory."""
    n_rows, floats_a_row = by_user.n_rows + by_user.n_columns, 7 * width_for(rank) + 5 * PATTERN_RANK // 2
    check_memory(
        4 * floats_a_row * n_rows + (0 if by_user.is_stored else 2 * by_user.n_cells),
        f"Fitting {n_rows:,} users and items at rank {rank}",
        "Use a lower rank, leave out rarely rated ids, or use a larger machine.",
    )

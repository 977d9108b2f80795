"""What a solver is given, what it reports, and what it must implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.rows import ReadableRows
from fastmc.factors.core import Core, cut_out_core
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.pattern import PATTERN_RANK, Counts, Pattern
from fastmc.factors.priors.covariates import Covariates
from fastmc.factors.side import Side, width_for
from fastmc.kernels.factors.likelihood_terms import MAX_LEVELS
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers
from fastmc.sharding.dask_workers import sharded
from fastmc.sharding.placement import partition_of
from fastmc.sharding.sharded_rows import ShardedTable

# A fit's working arrays, for each user and item.
_COPIES_OF_THE_FACTORS = 7
_COPIES_OF_THE_PATTERN = 2.5
_COPIES_OF_THE_TAIL = 4  # of its factors; it has no pattern
_BYTES_PER_CORE_RATING = 10  # the core is a copy in memory, by user and by item
_WORKER_BYTES_PER_COLUMN = 1000  # on a cluster: the sums and the factors of a row of the other side


@dataclass(frozen=True)
class Problem:
    """Ratings whose codes are levels: the grades of dislike from 0 up, then those of like."""

    by_user: ReadableRows
    by_item: ReadableRows
    first_like: int
    level_counts: Array
    seed: int
    counts: Counts  # those in the whole table, if this is its core

    @property
    def n_levels(self) -> int:
        return len(self.level_counts)

    @property
    def shorter_rows(self) -> float:
        """The mean number of ratings of a user, or of an item if that is less."""
        return self.by_user.n_cells / max(self.by_user.n_rows, self.by_item.n_rows)

    @property
    def liked(self) -> Array:
        """1 for each level that is a like, and 0 for the others."""
        return (np.arange(MAX_LEVELS) >= self.first_like).astype(np.float32)

    def ratings_of(self, kind: Kind) -> ReadableRows:
        return self.by_user if kind == "user" else self.by_item

    def sharded(self, workers: Workers) -> "Problem":
        """On a cluster, the side with more rows stays on the workers."""
        if self.by_user.n_rows >= self.by_item.n_rows:
            by_user, by_item = sharded(self.by_user, self.by_item, workers)
        else:
            by_item, by_user = sharded(self.by_item, self.by_user, workers)
        return replace(self, by_user=by_user, by_item=by_item)

    def of_core(self, core: Core, workers: Workers) -> "Problem":
        by_user, by_item = cut_out_core(self.by_user, self.by_item, core, workers)
        counts = Counts(self.counts.users[core.users], self.counts.items[core.items])
        return replace(self, by_user=by_user, by_item=by_item, counts=counts)

    def initial_likelihood(self) -> Likelihood:
        return Likelihood.from_counts(self.level_counts, self.first_like)


@dataclass
class WarmStart:
    """An older model's state, in the rows of this problem."""

    users: Side
    items: Side
    likelihood: Likelihood | None  # None if the grades have changed
    pattern: Pattern | None
    # If it had converged on nearly these ratings, the share of them that has changed since the last thorough fit.
    changed_share: float | None

    @property
    def is_close(self) -> bool:
        return self.changed_share is not None


@dataclass
class Snapshot:
    """A whole model, and all else that a solver needs to go on. A checkpoint stores it."""

    users: Side
    items: Side
    likelihood: Likelihood
    pattern: Pattern | None = None
    schedule: dict[str, float] = field(default_factory=dict)
    margins: Array = field(default_factory=lambda: np.empty(0, np.float32))


@dataclass(frozen=True)
class Setup:
    """All that a solver is given."""

    problem: Problem
    covariates: Mapping[Kind, Mapping[str, Covariates]]
    rank: int | None = None  # None leaves it to the solver
    penalty: float | None = None
    who_rated_what: bool = True
    needs_exact_pattern: bool = False  # whether the pattern is for more than the prior
    older_rank: int | None = None  # of the caller's `init`, even if that gives no warm start
    warm_start: WarmStart | None = None
    resumed: Snapshot | None = None  # from a checkpoint; it comes before a warm start


class SweepResult(NamedTuple):
    """What a solver says of its last sweep."""

    loss: float
    converged: bool


class Solver(ABC):
    """Fits the factors, one sweep at a time. `GS1MC(solver=...)` takes the name of one, or a subclass."""

    name: ClassVar[str]
    default_max_iter: ClassVar[int] = 100
    has_biases: ClassVar[bool] = True
    uses_grades: ClassVar[bool] = True
    takes_penalty: ClassVar[bool] = False
    loss_name: ClassVar[str] = "Log-loss on the training ratings"

    @abstractmethod
    def __init__(self, setup: Setup, workers: Workers) -> None: ...

    @abstractmethod
    def sweeps(self) -> Iterator[SweepResult]:
        """Improve the model without end. The caller stops when it has converged, or at `max_iter`."""

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """The state after the last sweep, without a copy."""

    @classmethod
    def fits_core(cls) -> bool:
        """Whether the solver is given only the core of a long-tailed table."""
        return False

    @classmethod
    def takes_shards(cls) -> bool:
        """Whether a cluster may keep one side's ratings and arrays on its workers. Else each pass sends the arrays."""
        return False

    @classmethod  # noqa: B027
    def check_snapshot(cls, snapshot: Snapshot, setup: Setup) -> None:
        """Raise ValueError if this solver cannot go on from a snapshot that was read from a file."""


@dataclass(frozen=True)
class Sweep:
    """One pass over the users and the items, as `fit` reports it to `progress`."""

    number: int
    loss: float  # the map solver's objective, or else the log-loss on a sample of the training ratings
    converged: bool


Progress = Callable[[Sweep], object]


def check_memory_for_fit(problem: Problem, rank: int, core: Core | None = None) -> None:
    """Refuse a fit whose working arrays would not fit in the memory of this machine, or of a cluster's worker."""
    by_user = problem.by_user
    job = f"Fitting {by_user.n_rows + by_user.n_columns:,} users and items at rank {rank}"
    floats_in_tail = _COPIES_OF_THE_TAIL * width_for(rank)
    floats_in_core = _COPIES_OF_THE_FACTORS * width_for(rank) + _COPIES_OF_THE_PATTERN * PATTERN_RANK
    bytes_of_core = 0 if core is None else _BYTES_PER_CORE_RATING * int(by_user.counts[core.users].sum())
    n_bytes = 0.0
    if not isinstance(by_user, ShardedTable):
        n_bytes = bytes_of_core + (0 if by_user.is_stored else 2 * by_user.n_cells)  # the levels are a copy
    for kind in KINDS:
        ratings = problem.ratings_of(kind)
        n_core_rows = ratings.n_rows if core is None else len(core.rows(kind))
        working_bytes = 4 * (floats_in_core * n_core_rows + floats_in_tail * (ratings.n_rows - n_core_rows))
        if partition := partition_of(ratings):
            on_each = _WORKER_BYTES_PER_COLUMN * ratings.n_columns
            partition.check_memory(working_bytes + bytes_of_core / 2, on_each, job)
            n_bytes += 4 * (floats_in_tail * ratings.n_rows + PATTERN_RANK * n_core_rows)  # the result comes here
        else:
            n_bytes += working_bytes
    check_memory(int(n_bytes), job, "Use a lower rank, leave out rarely rated ids, or use a larger machine.")

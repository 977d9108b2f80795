"""Who picked what, when, and how often."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.picks.timelines import latest_cells
from fastmc.runtime.workers import Workers, even_spans

_REPEAT_WEIGHT = 0.5  # a pick weighs 1 + this × ln(repeats); more would let one habit fill a user's list
_SAMPLED_PICKS = 1 << 15  # enough to tell what kind of times a table has

# A sum over a large table is cut into runs of blocks. More would keep more threads busy, but each has its own sums.
_MOST_RUNS = 8
_FEWEST_BLOCKS_PER_RUN = 16


class CellTimes(Protocol):
    """The times of the cells of some rows."""

    def numbers(self, rows: ReadableRows, cells: slice | Array = ...) -> Array:
        """The times of these cells as float64. A cell without a time has −∞."""


class Histories(NamedTuple):
    """The picks of some users, in memory."""

    indptr: Array
    items: Array
    times: Array | None
    weights: Array | None  # None if every pick weighs 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.indptr)

    def latest(self, most: int) -> tuple[Array, Array]:
        """Sparse rows with the places of each user's latest picks, the latest first."""
        indptr = offsets(np.minimum(self.lengths, most))
        places = np.empty(indptr[-1], np.int64)
        latest_cells(self.indptr, read_only(self.items), read_only(self.times_or_zeros), indptr, places)
        return indptr, places

    @property
    def times_or_zeros(self) -> Array:
        return np.zeros(len(self.items)) if self.times is None else self.times

    def holds(self, items: Array) -> Array:
        """Marks the items that are among a user's picks. `items` has a row for each user."""
        users = np.arange(len(items)).repeat(self.lengths)
        picks, slots = np.divmod(np.flatnonzero(items[users] == self.items[:, None]), items.shape[1])
        is_held = np.zeros(items.shape, bool)
        is_held[users[picks], slots] = True
        return is_held

    def select(self, keep: Array) -> "Histories":
        """Only the picks that the mask `keep` marks."""
        indptr = offsets(keep.astype(np.int64))[self.indptr]
        times = None if self.times is None else self.times[keep]
        weights = None if self.weights is None else self.weights[keep]
        return Histories(indptr, self.items[keep], times, weights)


BlockSum = Callable[[Iterable[Histories]], Array]  # adds up something over some blocks of users


class _ListedTimes(NamedTuple):
    """The times of rows in memory."""

    values: Array

    def numbers(self, rows: ReadableRows, cells: slice | Array = slice(None)) -> Array:
        return np.asarray(self.values[cells])


@dataclass(frozen=True)
class Events:
    """A table of picks by user, in memory or in a store. Each row is in ascending order, and has each item once."""

    rows: ReadableRows
    times: CellTimes | None = None
    code_counts: Array | None = None  # for each code of the rows, how often the pick was repeated
    are_ratings: bool = False  # then a time says when the item was rated, which may be long after it was picked

    @property
    def n_users(self) -> int:
        return self.rows.n_rows

    @property
    def n_items(self) -> int:
        return self.rows.n_columns

    def histories(self, users: Array) -> Histories:
        """The picks of these users. A user past the end has none."""
        return self._histories(*self._places_of(users))

    def take(self, users: Array) -> "Events":
        """The same picks as a table in memory, with a row for each of these users."""
        indptr, cells = self._places_of(users)
        items, codes = (np.require(array, requirements="W") for array in self.rows.cells(cells))
        times = None if self.times is None else _ListedTimes(self.times.numbers(self.rows, cells))
        return replace(self, rows=SparseRows(indptr, items, codes, self.n_items), times=times)

    def added_up(self, function: BlockSum, workers: Workers) -> Array:
        """The result of `function` for all the users."""
        return sum_over_blocks(function, self.block, self.rows.blocks, workers)

    def sample(self) -> Histories:
        """The picks of some evenly spaced users, who all have picks."""
        users = np.flatnonzero(self.rows.counts)
        return self.histories(users[:: 1 + self.rows.n_cells // _SAMPLED_PICKS])

    def block(self, users: slice) -> Histories:
        """The picks of consecutive users, without a copy of their items."""
        return self._histories(*self.rows.places_of(users))

    def _places_of(self, users: Array) -> tuple[Array, slice | Array]:
        exists = users < self.n_users
        if len(users) and exists.all() and (np.diff(users.astype(np.int64)) == 1).all():
            return self.rows.places_of(slice(int(users[0]), int(users[-1]) + 1))
        lengths = np.zeros(len(users), np.int64)
        starts = self.rows.indptr[users[exists]]
        lengths[exists] = self.rows.indptr[users[exists] + 1] - starts
        indptr = offsets(lengths)
        return indptr, np.repeat(starts - indptr[:-1][exists], lengths[exists]) + np.arange(indptr[-1])

    def _histories(self, indptr: Array, cells: slice | Array) -> Histories:
        items, codes = self.rows.cells(cells)
        times = None if self.times is None else self.times.numbers(self.rows, cells)
        weights = None
        if self.code_counts is not None:
            repeats = np.maximum(self.code_counts[codes], 1, dtype=np.float32)
            weights = 1 + np.float32(_REPEAT_WEIGHT) * np.log(repeats)
        return Histories(indptr, items, times, weights)


def sum_over_blocks(
    function: BlockSum, read: Callable[[slice], Histories], blocks: list[slice], workers: Workers
) -> Array:
    n_runs = int(np.clip(len(blocks) // _FEWEST_BLOCKS_PER_RUN, 1, _MOST_RUNS))
    first, *others = workers.map(lambda run: function(map(read, blocks[run])), even_spans(len(blocks), n_runs))
    return sum(others, first)

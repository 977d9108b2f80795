"""The two graphs of items: picked by the same users, and picked close together in time."""

import queue
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.picks.edge_terms import ItemSpace, weighted_edges
from fastmc.kernels.picks.neighbours import (
    MAX_ADDITIONS,
    NewRows,
    PlainRows,
    RowChoice,
    RowScratch,
    WeightedUsers,
    nearby_pick_rows,
    shared_user_rows,
)
from fastmc.kernels.ranking.edge_sums import Graph
from fastmc.picks.table import PickTable
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

# More edges give slightly better lists, and cost time and memory in proportion.
_EDGE_FACTOR = 0.15  # a row has this × items^0.7 edges, within the range
_EDGE_RANGE = 48, 256
_CHEAP_WORK = 2e6  # a small table has more edges, as long as picks × edges stays below this
_EDGES_PER_LIST = 10_000  # where histories are long, rows are short: a list reads a row for each pick
_EDGES_IN_TIME = 64

# A rare item's further neighbours are chance. A graph takes the first limit that keeps it to the size of _FULL_ROWS.
_EDGES_PER_PICK = 32, 16, 8, 6, 4, 3
_FULL_ROWS = 1 << 17

# A long history adds only a window of its items to a row. A graph takes the widest that its share of work allows.
_WINDOWS = 1000, 500, 250, 125, 64
_ADDITIONS_PER_PICK = 64
_CHEAP_ADDITIONS = 3e8  # any table may take so many

_KEY_POWER = 0.9  # of the damping by which edges compete; 0 would keep only those to popular items
_ITEMS_PER_TASK = 512
_TASKS_PER_THREAD = 8  # the results of so many wait in memory before they are joined


class GraphSource(ABC):
    """Builds any rows of one graph."""

    is_in_time: bool
    channels: slice  # those of the model that this graph serves

    def __init__(self, table: PickTable, most_edges: int, min_users: int) -> None:
        self._n_items = len(table.item_counts)
        self._limits = _edge_limits(table.item_counts * (table.item_counts >= min_users), most_edges)
        self._key_scales = table.dampings ** np.float32(_KEY_POWER)
        self._min_users = min_users

    def raw_rows(self, items: Array, workers: Workers) -> NewRows:
        """The edges of these ascending items with their sums, in a graph whose other rows are empty."""
        indptr, columns, (sums,) = self._joined_rows(items, lambda _, rows: [rows.sums], [(2,)], workers)
        return NewRows(indptr, columns, sums)

    def weighted_rows(self, items: Array, space: ItemSpace, weights: Array, workers: Workers) -> list[Graph]:
        """The same edges with their values, in a graph for each row of `weights`."""
        weights = np.ascontiguousarray(weights, np.float32)

        def values_of(task_items: Array, rows: NewRows) -> list[Array]:
            values = np.empty((len(weights), len(rows.columns)), np.float32)
            weighted_edges(task_items, rows, self.is_in_time, space, weights, values)
            return list(values)

        indptr, columns, channels = self._joined_rows(items, values_of, [()] * len(weights), workers)
        return [Graph(indptr, columns, values) for values in channels]

    @abstractmethod
    def _build(self, choice: RowChoice, scratch: RowScratch, out: NewRows) -> None:
        """Run the graph's kernel."""

    def _joined_rows(
        self,
        items: Array,
        values_of: Callable[[Array, NewRows], list[Array]],
        shapes: list[tuple[int, ...]],
        workers: Workers,
    ) -> tuple[Array, Array, list[Array]]:
        """Build the rows on threads. `values_of` gives arrays with an entry of one of these `shapes` for each edge."""
        items = items[self._limits[items] > 0].astype(np.uint32)
        most_edges = int(self._limits[items].sum())
        check_memory(most_edges * 4 * (1 + len(shapes)), f"A graph of {len(items):,} items", "Use a larger machine.")
        arrays = [np.empty(most_edges, np.uint32), *(np.empty((most_edges, *shape), np.float32) for shape in shapes)]
        counts = np.zeros(self._n_items, np.int64)
        free_scratch: queue.SimpleQueue[RowScratch] = queue.SimpleQueue()
        tasks = spans(len(items), _ITEMS_PER_TASK)
        for _ in range(min(workers.count, len(tasks))):
            free_scratch.put(RowScratch.of(self._n_items))

        def run(task: slice) -> list[Array]:
            scratch = free_scratch.get()
            try:
                rows = self._rows(items[task], scratch)
            finally:
                free_scratch.put(scratch)
            counts[items[task]] = np.diff(rows.indptr)
            return [rows.columns, *values_of(items[task], rows)]

        n_edges = 0
        for wave in spans(len(tasks), _TASKS_PER_THREAD * workers.count):
            for parts in workers.map(run, tasks[wave]):
                for array, part in zip(arrays, parts, strict=True):
                    array[n_edges : n_edges + len(part)] = part
                n_edges += len(parts[0])
        # The rest of each array was never touched, so it takes no memory.
        return offsets(counts), arrays[0][:n_edges], [array[:n_edges] for array in arrays[1:]]

    def _rows(self, items: Array, scratch: RowScratch) -> NewRows:
        limits = self._limits[items]
        room = int(limits.sum()) + 1
        out = NewRows(np.zeros(len(items) + 1, np.int64), np.empty(room, np.uint32), np.empty((room, 2), np.float32))
        self._build(RowChoice(items, limits, self._key_scales, self._min_users), scratch, out)
        n_edges = out.indptr[-1]
        return NewRows(out.indptr, out.columns[:n_edges], out.sums[:n_edges])


class SharedUsers(GraphSource):
    """Joins items that the same users have picked."""

    is_in_time = False
    channels = slice(0, 1)

    def __init__(self, table: PickTable, min_users: int) -> None:
        super().__init__(table, _edges_per_row(table), min_users)
        self._users = WeightedUsers(*_plain(table.by_user), table.user_weights, _window(table))
        self._by_item = _plain(table.by_item)

    def _build(self, choice: RowChoice, scratch: RowScratch, out: NewRows) -> None:
        shared_user_rows(self._users, self._by_item, choice, scratch, out)


class NearbyPicks(GraphSource):
    """Joins an item to those that come soon after it, or shortly before it, in users' histories."""

    is_in_time = True
    channels = slice(1, None)

    def __init__(self, table: PickTable, sequences: SparseRows, min_users: int, workers: Workers) -> None:
        """`sequences` has each user's latest items, the latest first."""
        super().__init__(table, _EDGES_IN_TIME, min_users)
        self._sequences = sequences
        self._by_item = sequences.numbered().transposed(workers)

    def _build(self, choice: RowChoice, scratch: RowScratch, out: NewRows) -> None:
        nearby_pick_rows(_plain(self._sequences), _plain(self._by_item), self._by_item.codes, choice, scratch, out)


def graph_sources(
    table: PickTable, sequences: SparseRows | None, min_users: int, workers: Workers
) -> list[GraphSource]:
    """The second graph is there only if the picks have order, and so `sequences`."""
    sources: list[GraphSource] = [SharedUsers(table, min_users)]
    if sequences is not None:
        sources.append(NearbyPicks(table, sequences, min_users, workers))
    return sources


def item_space(vectors: Array, dampings: Array) -> ItemSpace:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return ItemSpace(vectors, np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-15), dampings)


def _edges_per_row(table: PickTable) -> int:
    n_picks = max(1, table.by_user.n_cells)
    wanted = max(_EDGE_FACTOR * np.count_nonzero(table.item_counts) ** 0.7, _CHEAP_WORK / n_picks)
    affordable = _EDGES_PER_LIST * np.count_nonzero(table.by_user.counts) / n_picks
    return int(np.clip(np.minimum(wanted, affordable), *_EDGE_RANGE))


def _window(table: PickTable) -> int:
    n_picks = max(1, table.by_user.n_cells)
    lengths = table.by_user.counts.astype(np.float64)
    for window in _WINDOWS:
        per_pick = lengths @ np.minimum(lengths, window) / n_picks
        n_additions = np.minimum(per_pick * table.item_counts, MAX_ADDITIONS).sum()
        if n_additions <= max(_CHEAP_ADDITIONS, _ADDITIONS_PER_PICK * n_picks):
            break
    return window


def _edge_limits(counts: Array, most_edges: int) -> Array:
    for per_pick in _EDGES_PER_PICK:
        limits = np.minimum(most_edges, per_pick * counts)
        if limits.sum() <= _FULL_ROWS * most_edges:
            break
    return np.asarray(limits, np.int64)


def _plain(rows: ReadableRows) -> PlainRows:
    """Stored cells are mapped, from the store or from a temporary file."""
    return PlainRows(read_only(rows.indptr), read_only(rows.columns))

"""The two graphs of items: picked by the same users, and picked close together in time."""

import queue
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import ReadableRows, SparseRows, check_copy
from fastmc.kernels.arrays import read_only
from fastmc.kernels.picks.neighbours import (
    MAX_ADDITIONS,
    NewRows,
    PlainRows,
    RowChoice,
    RowScratch,
    UsersOfItems,
    WeightedUsers,
    choose_steps,
    nearby_pick_rows,
    shared_user_rows,
)
from fastmc.picks.graph_source import EdgeValues, GraphSource, ItemEdges
from fastmc.picks.table import PickTable
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans, spans_of_size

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
_PICKS_PER_TASK = 1 << 22  # of its items; a store may have to copy them
_TASKS_PER_THREAD = 8  # the results of so many wait in memory before they are joined

_RowKernel = Callable[[RowChoice, RowScratch, NewRows], None]


class KernelSource(GraphSource):
    """Builds the rows on this machine's threads."""

    def __init__(self, table: PickTable, most_edges: int, min_users: int) -> None:
        self._table = table
        self._limits = _edge_limits(table.item_counts * (table.item_counts >= min_users), most_edges)
        self._key_scales = table.dampings ** np.float32(_KEY_POWER)
        self._min_users = min_users

    @abstractmethod
    def _kernel(self) -> _RowKernel: ...

    def edges(self, items: Array, values: EdgeValues, workers: Workers) -> ItemEdges:
        return self._edges(self._kernel(), items, values, workers)

    def edges_in_batches(self, items: Array, values: EdgeValues, most_picks: int, workers: Workers) -> ItemEdges:
        """The same result, with only about `most_picks` of a store's picks in this process at once."""
        return self.edges(items, values, workers)

    def _tasks(self, items: Array) -> list[Array]:
        items = items[self._limits[items] > 0].astype(np.uint32)
        sizes = np.maximum(self._table.item_counts[items], _PICKS_PER_TASK // _ITEMS_PER_TASK)
        return [items[span] for span in spans_of_size(sizes, _PICKS_PER_TASK)]

    def _edges(self, kernel: _RowKernel, items: Array, values: EdgeValues, workers: Workers) -> ItemEdges:
        most_edges = int(self._limits[items].sum())
        job = f"A graph of {len(items):,} items"
        check_memory(most_edges * 4 * (1 + len(values.shapes)), job, "Use a larger machine.")
        arrays = [np.empty(most_edges, np.uint32)]
        arrays += [np.empty((most_edges, *shape), np.float32) for shape in values.shapes]
        counts = np.zeros(len(self._limits), np.int64)
        free_scratch: queue.SimpleQueue[RowScratch] = queue.SimpleQueue()
        tasks = self._tasks(items)
        for _ in range(min(workers.count, len(tasks))):
            free_scratch.put(RowScratch.of(len(counts)))

        def run(task: Array) -> list[Array]:
            scratch = free_scratch.get()
            try:
                rows = self._rows(kernel, task, scratch)
            finally:
                free_scratch.put(scratch)
            counts[task] = np.diff(rows.indptr)
            return [rows.columns, *values.of_rows(task, rows)]

        n_edges = 0
        for wave in spans(len(tasks), _TASKS_PER_THREAD * workers.count):
            for parts in workers.map(run, tasks[wave]):
                for array, part in zip(arrays, parts, strict=True):
                    array[n_edges : n_edges + len(part)] = part
                n_edges += len(parts[0])
        # The rest of each array was never touched, so it takes no memory.
        return ItemEdges(offsets(counts), arrays[0][:n_edges], [array[:n_edges] for array in arrays[1:]])

    def _rows(self, kernel: _RowKernel, items: Array, scratch: RowScratch) -> NewRows:
        limits = self._limits[items]
        room = int(limits.sum()) + 1
        out = NewRows(np.zeros(len(items) + 1, np.int64), np.empty(room, np.uint32), np.empty((room, 2), np.float32))
        kernel(RowChoice(items, limits, self._key_scales, self._min_users), scratch, out)
        n_edges = out.indptr[-1]
        return NewRows(out.indptr, out.columns[:n_edges], out.sums[:n_edges])


class SharedUsers(KernelSource):
    """Joins items that the same users have picked."""

    is_in_time = False

    def __init__(self, table: PickTable, min_users: int) -> None:
        super().__init__(table, _edges_per_row(table), min_users)
        self._window = _window(table)
        self._lengths = np.minimum(table.by_user.counts, self._window).astype(np.uint16)

    def edges_in_batches(self, items: Array, values: EdgeValues, most_picks: int, workers: Workers) -> ItemEdges:
        """Each batch of items takes one pass through the store, which copies the histories that their rows sample."""
        by_user = self._table.by_user
        if not by_user.is_stored:
            return self.edges(items, values, workers)
        parts = [
            self._edges(partial(self._add_rows, _copied_rows(by_user, is_sampled, workers)), batch, values, workers)
            for batch, is_sampled in self._batches(items, most_picks, workers)
        ]
        return ItemEdges.joined(parts)

    def _kernel(self) -> _RowKernel:
        return partial(self._add_rows, _plain(self._table.by_user))

    def _add_rows(self, histories: PlainRows, choice: RowChoice, scratch: RowScratch, out: NewRows) -> None:
        by_user = WeightedUsers(*histories, self._table.user_weights, self._window)
        shared_user_rows(by_user, self._users_of(choice.items), choice, scratch, out)

    def _users_of(self, items: Array) -> UsersOfItems:
        """Only these items' part of a store is read."""
        by_item = self._table.by_item
        first = int(items[0])
        stop = int(items[-1]) + 1
        if by_item.is_stored and by_item.indptr[stop] - by_item.indptr[first] > 4 * _PICKS_PER_TASK:
            part = by_item.take(items)
            rows = np.arange(len(items))
        else:
            part = by_item.part(slice(first, stop))
            rows = items - first
        steps = np.empty(len(items), np.int64)
        users = UsersOfItems(part.indptr[rows], part.indptr[rows + 1], read_only(part.columns), steps)
        choose_steps(self._lengths, users)
        return users

    def _sampled_users(self, items: Array) -> Array:
        starts, stops, users, steps = self._users_of(items)
        sampled = np.unique(np.concatenate([users[slice(*cells)] for cells in zip(starts, stops, steps, strict=True)]))
        self._table.by_item.release()
        return np.asarray(sampled)

    def _batches(self, items: Array, most_picks: int, workers: Workers) -> Iterator[tuple[Array, Array]]:
        """Consecutive items, and a mask that includes the users whom their rows sample."""
        counts = self._table.by_user.counts
        if self._table.by_user.n_cells <= most_picks:
            yield items, np.ones(len(counts), bool)
            return
        is_sampled = np.zeros(len(counts), bool)
        first_item = 0
        n_picks = 0
        tasks = self._tasks(items)
        for wave in spans(len(tasks), workers.count):
            for task, users in zip(tasks[wave], workers.map(self._sampled_users, tasks[wave]), strict=True):
                if n_picks > most_picks:
                    yield items[(items >= first_item) & (items < task[0])], is_sampled
                    is_sampled = np.zeros(len(counts), bool)
                    first_item = task[0]
                    n_picks = 0
                n_picks += counts[users[~is_sampled[users]]].sum()
                is_sampled[users] = True
        yield items[items >= first_item], is_sampled


class NearbyPicks(KernelSource):
    """Joins an item to those that come soon after it, or shortly before it, in users' histories."""

    is_in_time = True

    def __init__(self, table: PickTable, sequences: SparseRows, min_users: int, workers: Workers) -> None:
        """`sequences` has each user's latest items, the latest first."""
        super().__init__(table, _EDGES_IN_TIME, min_users)
        self._sequences = sequences
        self._by_item = sequences.numbered().transposed(workers)

    def _kernel(self) -> _RowKernel:
        return partial(nearby_pick_rows, _plain(self._sequences), _plain(self._by_item), self._by_item.codes)


def _copied_rows(rows: ReadableRows, is_kept: Array, workers: Workers) -> PlainRows:
    """The marked rows of a store, in memory. The others are empty."""
    indptr = offsets(rows.counts * is_kept)
    check_copy(int(indptr[-1]), 4)
    columns = np.empty(indptr[-1], np.uint32)

    def copy(block: slice) -> None:
        part = rows.part(block)
        cells = slice(None) if is_kept[block].all() else is_kept[block].repeat(part.counts)
        columns[indptr[block.start] : indptr[block.stop]] = part.columns[cells]
        rows.release()

    workers.map(copy, [block for block in rows.blocks if indptr[block.start] < indptr[block.stop]])
    return PlainRows(read_only(indptr), read_only(columns))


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

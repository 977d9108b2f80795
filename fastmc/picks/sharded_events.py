"""The picks of a store on a cluster. Each shard reads those of its own users."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.picks.events import BlockSum, Events, Histories, sum_over_blocks
from fastmc.runtime.workers import Workers, row_blocks
from fastmc.sharding.dask_workers import DaskWorkers
from fastmc.sharding.partition import Partition
from fastmc.sharding.sharded_rows import ShardedRows
from fastmc.sharding.worker_memory import WorkerMemory


@dataclass(frozen=True)
class EventShare:
    """On a worker: all the events, and which users are this shard's."""

    events: Events
    users: slice

    @cached_property
    def blocks(self) -> list[slice]:
        bounds = self.events.rows.bounds(self.users)
        first = self.users.start
        return [slice(first + block.start, first + block.stop) for block in row_blocks(bounds - bounds[0])]

    def reader(self) -> Callable[[slice], Histories]:
        """A function that gives the picks of a block. Any thread can call it."""
        memory = WorkerMemory()

        def read(block: slice) -> Histories:
            if memory.is_crowded:
                self.events.rows.release()
            return self.events.block(block)

        return read

    def added_up(self, function: BlockSum, workers: Workers) -> Array:
        return sum_over_blocks(function, self.reader(), self.blocks, workers)

    def times(self, workers: Workers, places: Array) -> list[Array]:
        """The times at these ascending places among the shard's cells."""
        rows = self.events.rows
        times = self.events.times
        assert times is not None
        memory = WorkerMemory()
        places = places + rows.indptr[self.users.start]

        def of_block(block: slice) -> Array:
            if memory.is_crowded:
                rows.release()
            start, stop = places.searchsorted(rows.indptr[[block.start, block.stop]])
            return times.numbers(rows, places[start:stop]) if start < stop else np.empty(0)

        return [np.concatenate([np.empty(0), *workers.map(of_block, self.blocks)])]


@dataclass(frozen=True)
class ShardedEvents(Events):
    """The calling process can ask for a few histories, and for sums."""

    rows: ShardedRows
    share: Any = field(kw_only=True)  # on a worker, it becomes an `EventShare`

    @classmethod
    def of(cls, events: Events, workers: DaskWorkers) -> "ShardedEvents":
        partition = workers.new_partition(events.rows)
        open_rows = events.rows.opener()
        without_rows = replace(events, rows=SparseRows.empty(0, 0))
        opened = partition.group.keep(partial(_opened, without_rows, open_rows))
        share = partition.group.keep(*(partial(EventShare, opened, users) for users in partition.spans))  # type: ignore[arg-type]
        rows = ShardedRows.of(events.rows, partition)
        times = None if events.times is None else _ShardedTimes(partition, share, workers)
        return cls(rows, times, events.code_counts, events.are_ratings, share=share)

    def added_up(self, function: BlockSum, workers: Workers) -> Array:
        total = function([])
        self.rows.partition.group.add_up(partial(EventShare.added_up, self.share, function, workers), total)
        return total


@dataclass(frozen=True)
class _ShardedTimes:
    partition: Partition
    share: Any
    workers: Workers

    def numbers(self, rows: ReadableRows, cells: slice | Array = slice(None)) -> Array:
        """The cells are in ascending order."""
        places = np.arange(*cells.indices(rows.n_cells)) if isinstance(cells, slice) else cells
        by_cell = Partition(self.partition.group, rows.indptr[self.partition.cuts])
        return by_cell.fetch(partial(EventShare.times, self.share, self.workers), places)[0]


def _opened(events: Events, open_rows: Any) -> Events:
    return replace(events, rows=open_rows())

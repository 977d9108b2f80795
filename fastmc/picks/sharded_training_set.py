"""A training set on a cluster. Each worker makes a `LocalTrainingSet` of the store, and does its share of the work.

Sums over the users are shared out by user. The graphs are shared out by item, since a row must be complete before its
largest edges can be chosen. So no result depends on the number of workers, beyond rounding.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import SparseRows
from fastmc.kernels.picks.neighbours import MAX_ADDITIONS
from fastmc.picks.graph_source import EdgeValues, GraphSource, ItemEdges
from fastmc.picks.inner_split import InnerSplit
from fastmc.picks.sequences import blank_sequences, lateness, lateness_sums, latest_items, sequence_length
from fastmc.picks.sharded_events import EventShare, ShardedEvents
from fastmc.picks.table import PickTable
from fastmc.picks.training_set import LocalTrainingSet
from fastmc.runtime.workers import Workers
from fastmc.sharding.sharded_array import ShardedArray
from fastmc.sharding.sharded_rows import ShardedColumns, ShardedRows
from fastmc.sharding.worker_memory import WorkerMemory

# A shard builds so many runs of consecutive items. More even out the work, and fewer read fewer blocks of the store.
_RUNS_PER_SHARD = 8

# A row's cost is counted in additions.
_ADDITIONS_PER_USER = 100  # a usual history
_COST_OF_A_SKIPPED_USER = 2
_COST_OF_A_ROW = 2000

_HISTORIES_SHARE = 1 / 4  # of a worker's memory, for the histories that a graph jumps about in
_BYTES_PER_PICK = 4


@dataclass(frozen=True)
class ShardedTrainingSet:
    table: PickTable  # its rows and its users' weights are sharded
    has_order: bool
    _events: ShardedEvents
    _local: Any  # on a worker, it becomes a `LocalTrainingSet`

    @classmethod
    def of(cls, events: ShardedEvents, has_order: bool, workers: Workers) -> "ShardedTrainingSet":
        group = events.rows.partition.group
        latest: Any = group.exchange(partial(_own_latest_items, events.share, workers)) if has_order else None
        local = group.keep(partial(_local_set, events.share, latest, workers))
        return cls(_sharded_table(events.rows, events.share, local), has_order, events, local)

    def without(self, held_out: InnerSplit, workers: Workers) -> "ShardedTrainingSet":
        rows = self._events.rows
        share = self._events.share
        held_out = held_out._replace(whole=held_out.whole._replace(times=None, weights=None))  # fewer bytes to send
        local = rows.partition.group.keep(partial(LocalTrainingSet.without, self._local, held_out, workers))
        if not held_out.leaves_users_out(rows):
            rows = rows.derived(rows.partition, rows.n_columns, _own_rows, share, local)
        return ShardedTrainingSet(_sharded_table(rows, share, local), self.has_order, self._events, local)

    def graph_source(self, is_in_time: bool, min_users: int, workers: Workers) -> GraphSource:
        return _ShardedSource(is_in_time, min_users, self._events.rows, self.table.item_counts, self._local)

    def lateness(self) -> Array:
        sums = np.empty((self._events.n_items, 2))
        self._events.rows.partition.group.add_up(partial(_own_lateness_sums, self._events.share, self._local), sums)
        return lateness(sums)


@dataclass
class _ShardedSource(GraphSource):
    is_in_time: bool
    min_users: int
    by_user: ShardedRows
    item_counts: Array
    local: Any

    def edges(self, items: Array, values: EdgeValues, workers: Workers) -> ItemEdges:
        partition = self.by_user.partition
        owners = _owners(self.item_counts[items], np.diff(self.by_user.indptr[partition.cuts]))
        own_items: Any = partition.group.keep(
            *(partial(np.asarray, items[owners == shard]) for shard in range(len(partition.group)))
        )
        build = partial(_own_edges, self.local, self.is_in_time, self.min_users, own_items, values, workers)
        return ItemEdges.joined(partition.group.ask(build))


def _owners(item_counts: Array, shard_sizes: Array) -> Array:
    """The shard that builds each item's row. The shards take turns, and a larger one gets longer runs."""
    additions = np.minimum(_ADDITIONS_PER_USER * item_counts, MAX_ADDITIONS)
    cost_before = offsets(additions + _COST_OF_A_SKIPPED_USER * item_counts + _COST_OF_A_ROW)
    run_ends = np.tile(shard_sizes, _RUNS_PER_SHARD).cumsum()
    runs = run_ends.searchsorted(cost_before[:-1] / max(1, cost_before[-1]) * run_ends[-1], "right")
    return np.asarray(runs % len(shard_sizes))


def _sharded_table(rows: ShardedRows, share: Any, local: Any) -> PickTable:
    partition = rows.partition
    weights: Any = ShardedArray(
        partition, partition.group.keep(partial(_own_weights, share, local)), np.empty(0, np.float32)
    )
    [[item_counts]] = partition.group.ask_in_turn([(0, partial(_item_counts, local))], 1)  # all shards have the same
    return PickTable(rows, ShardedColumns(rows, offsets(item_counts)), weights, item_counts)


# The rest runs on the workers.


def _own_latest_items(share: EventShare, workers: Workers) -> Array:
    length = sequence_length(share.events)
    read = share.reader()
    parts = workers.map(lambda block: latest_items(read(block), length), share.blocks)
    return np.concatenate([np.empty(0, np.uint32), *parts])


def _local_set(share: EventShare, latest_of_shards: list[Array] | None, workers: Workers) -> LocalTrainingSet:
    sequences = None
    if latest_of_shards is not None:
        sequences = blank_sequences(share.events, sequence_length(share.events))
        np.concatenate(latest_of_shards, out=sequences.columns)
    return LocalTrainingSet(PickTable.of(share.events.rows, workers), sequences)


def _own_rows(_: Any, share: EventShare, local: LocalTrainingSet) -> SparseRows:
    return local.table.by_user.part(share.users)


def _own_weights(share: EventShare, local: LocalTrainingSet) -> Array:
    return np.asarray(local.table.user_weights[share.users])


def _item_counts(local: LocalTrainingSet) -> Array:
    return local.table.item_counts


def _own_lateness_sums(share: EventShare, local: LocalTrainingSet) -> Array:
    assert local.sequences is not None
    return lateness_sums(local.sequences.part(share.users))


def _own_edges(
    local: LocalTrainingSet, is_in_time: bool, min_users: int, items: Array, values: EdgeValues, workers: Workers
) -> ItemEdges:
    most_picks = int(_HISTORIES_SHARE * WorkerMemory().limit / _BYTES_PER_PICK)
    source = local.graph_source(is_in_time, min_users, workers)
    return source.edges_in_batches(items, values, most_picks, workers)

"""The picks in the forms that a pick model is built from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.picks.events import Events
from fastmc.picks.graph_source import GraphSource
from fastmc.picks.graphs import KernelSource, NearbyPicks, SharedUsers
from fastmc.picks.inner_split import InnerSplit
from fastmc.picks.sequences import lateness, lateness_sums, latest_sequences
from fastmc.picks.table import PickTable
from fastmc.runtime.workers import Workers


class TrainingSet(Protocol):
    """In this process, or on a cluster's workers."""

    @property
    def table(self) -> PickTable: ...

    @property
    def has_order(self) -> bool: ...

    def without(self, held_out: InnerSplit, workers: Workers) -> "TrainingSet":
        """Without the targets of a hold-out."""

    def graph_source(self, is_in_time: bool, min_users: int, workers: Workers) -> GraphSource: ...

    def lateness(self) -> Array:
        """How late each item comes in its users' histories, where 1 is the average."""


@dataclass(frozen=True)
class LocalTrainingSet:
    table: PickTable
    sequences: SparseRows | None  # each user's latest items, if the picks have order

    @classmethod
    def of(cls, events: Events, has_order: bool, workers: Workers) -> "LocalTrainingSet":
        return cls(PickTable.of(events.rows, workers), latest_sequences(events, workers) if has_order else None)

    @property
    def has_order(self) -> bool:
        return self.sequences is not None

    def without(self, held_out: InnerSplit, workers: Workers) -> "LocalTrainingSet":
        table = held_out.thinned_table(self.table, workers)
        sequences = None if self.sequences is None else held_out.thinned_sequences(self.sequences, table)
        return LocalTrainingSet(table, sequences)

    def graph_source(self, is_in_time: bool, min_users: int, workers: Workers) -> KernelSource:
        if not is_in_time:
            return SharedUsers(self.table, min_users)
        assert self.sequences is not None
        return NearbyPicks(self.table, self.sequences, min_users, workers)

    def lateness(self) -> Array:
        assert self.sequences is not None
        return lateness(lateness_sums(self.sequences))


def graph_sources(picks: TrainingSet, min_users: int, workers: Workers) -> list[GraphSource]:
    """The graph of shared users, and then that of nearby picks if the picks have order."""
    return [picks.graph_source(is_in_time, min_users, workers) for is_in_time in (False, True)[: 1 + picks.has_order]]


def lateness_or_ones(picks: TrainingSet) -> Array:
    return picks.lateness() if picks.has_order else np.ones(len(picks.table.item_counts), np.float32)

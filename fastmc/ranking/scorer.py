"""What a ranking model must offer, so that `recommend`, `evaluate` and the top-N kernel can use it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import SparseRows
from fastmc.kernels.ranking.edge_sums import WeightedHistories
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.kernels.ranking.scoring import ScoreRule
from fastmc.picks.events import Events
from fastmc.picks.features import FeatureRows
from fastmc.runtime.workers import Workers

__all__ = ["ItemsByQuery", "Queries", "ScoreRule", "Scorer"]


class ItemsByQuery(NamedTuple):
    """Some items for each query. They stay in a larger table, such as the model's history, and are not copied."""

    table: SparseRows
    rows: Array  # uint32: each query's row in the table; a row past the end is empty

    def to_sparse_rows(self) -> SparseRows:
        """A copy with one row for each query."""
        has_row = self.rows < self.table.n_rows
        taken = self.table.take(self.rows[has_row])
        counts = np.zeros(len(self.rows), np.int64)
        counts[has_row] = taken.counts
        return SparseRows(offsets(counts), taken.columns, taken.codes, taken.n_columns)


class Queries(NamedTuple):
    """The users to make lists for. In a search for similar items, they are items."""

    ids: Array
    rows: Array  # uint32: their rows in the model; all unknown ids share the row after the last
    seen: ItemsByQuery  # the items that each user has rated, which no list may hold
    events: Events | None = None  # a row for each query, if their histories are not the model's own
    user_factors: Array | None = None  # a row for each query, if their factors are not the model's own
    user_features: "FeatureRows | None" = None  # the same for their features


class Scorer(ABC):
    """Scores items for queries, by the dot product of a vector for the query and a vector for the item.

    An item's row is its position in the index of the model's `item_factors_`. The methods may be called from several
    threads at once. For a Dask cluster, the scorer must be picklable.

    Attributes
    ----------
    rule
        How the score follows from the dot product. By default they are equal.
    is_constant
        Whether the scorer serves only one model, and its vectors never change. Its packed items are then kept
        between calls.
    edge_scales
        For a scorer whose `query_parts` has edges: what their sum is multiplied by, for each item.
    """

    rule = ScoreRule.DOT
    is_constant = False
    edge_scales: Array | None = None

    @abstractmethod
    def item_vectors(self, rows: Array) -> Array:
        """The vectors of the items in these rows, in the shape (items, depth)."""

    @abstractmethod
    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        """The vectors of these queries, in the shape (queries, depth). `workers` are the threads that it may use."""

    def query_parts(self, queries: Queries, workers: Workers) -> tuple[Array, WeightedHistories]:
        """The queries' vectors, and the edges of item graphs that are added to their dot products. By default none."""
        return self.query_vectors(queries, workers), WeightedHistories.none(len(queries.rows))

    def without_users(self) -> "Scorer":
        """What to send to a cluster's workers. There, queries bring their own history, factors and features."""
        return self

    def reasons(self, queries: Queries, lists: TopLists, workers: Workers) -> Array:
        """For each place of the lists, the row of the item in the query's history that counts most, or else -1."""
        return np.full(lists.items.shape, -1)

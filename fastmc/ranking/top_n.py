"""The best n items for each query, by any scorer: the top-N kernel on threads."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError
from fastmc.factors.model_cache import cached
from fastmc.kernels.ranking.catalogue import PackedCatalogue, pack_catalogue
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.kernels.ranking.selection import QUERIES_PER_GROUP, BlockedItems, select_top_items
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import ItemsByQuery, Queries, Scorer
from fastmc.runtime.workers import Workers, spans

# These two bound the memory of a batch: its lists, and its queries' vectors.
_ENTRIES_PER_BATCH = 1 << 20
_QUERIES_PER_BATCH = 1 << 16

# Smaller tasks keep all threads busy and let Ctrl-C act sooner. Larger ones spend less time in Python.
_SCORES_PER_TASK = 1 << 24
_GROUPS_PER_TASK = 32


class TopNRanker:
    """Finds the best items among those in `item_rows`, or among all of the model's if that is None."""

    def __init__(self, model: RankableModel, scorer: Scorer, item_rows: Array | None, workers: Workers) -> None:
        self._scorer = scorer
        self._like_factors = model.like_factors

        def pack() -> PackedCatalogue:
            rows = np.arange(len(model.items)) if item_rows is None else item_rows
            return _packed_items(scorer, rows, workers)

        if item_rows is None and scorer.is_constant:
            self._catalogue = cached(scorer, "catalogue", pack)
        else:
            self._catalogue = pack()

    def top_lists(self, queries: Queries, n: int, workers: Workers, excluded: ItemsByQuery | None = None) -> TopLists:
        """The best `n` items for each query, without those that it has seen and those that are `excluded`."""
        lists = TopLists.empty(len(queries.rows), n)
        if len(queries.rows) == 0:
            return lists
        if excluded is None:
            excluded = ItemsByQuery(SparseRows.empty(0, 0), queries.rows)
        vectors = self._scorer.query_vectors(queries, workers)
        vectors = _checked_vectors(vectors, (len(queries.rows), self._catalogue.depth), "query_vectors")

        def rank(task: slice) -> None:
            select_top_items(
                vectors[task],
                queries.rows[task],
                self._catalogue,
                (_blocked(queries.seen, task), _blocked(excluded, task)),
                self._scorer.rule,
                self._like_factors,
                lists.part(task),
            )

        workers.map(rank, spans(len(vectors), self._queries_per_task))
        return lists

    @property
    def _queries_per_task(self) -> int:
        scores_per_group = QUERIES_PER_GROUP * max(1, len(self._catalogue.rows))
        n_groups = min(_GROUPS_PER_TASK, _SCORES_PER_TASK // scores_per_group)
        return QUERIES_PER_GROUP * max(1, n_groups)


class ListEntries(NamedTuple):
    """Lists as columns, with a row for each item on a list."""

    queries: Array  # positions among the queries
    items: Array  # rows of the model
    ranks: Array  # from 1
    scores: Array

    @classmethod
    def of(cls, lists: TopLists) -> "ListEntries":
        is_filled = lists.is_filled
        queries, places = np.nonzero(is_filled)
        return cls(queries, lists.items[is_filled], places + 1, lists.scores[is_filled].astype(np.float64))


def query_batches(n_queries: int, n: int) -> list[slice]:
    """The queries in batches whose lists take bounded memory. There is one batch even for no queries."""
    size = min(_QUERIES_PER_BATCH, _ENTRIES_PER_BATCH // n)
    return spans(n_queries, max(QUERIES_PER_GROUP, size)) or [slice(0, 0)]


def _packed_items(scorer: Scorer, rows: Array, workers: Workers) -> PackedCatalogue:
    depth = np.size(scorer.item_vectors(np.zeros(1, np.intp)))

    def vectors_of(rows: Array) -> Array:
        return _checked_vectors(scorer.item_vectors(rows), (len(rows), depth), "item_vectors")

    return pack_catalogue(rows, vectors_of, depth, workers.map)


def _checked_vectors(vectors: Array, shape: tuple[int, int], method: str) -> Array:
    """The vectors as the kernel needs them. It checks no bounds, so a wrong shape must not reach it."""
    if np.shape(vectors) != shape:
        raise InputError(f"The scorer's {method} must return the shape {shape}, not {np.shape(vectors)}.")
    return np.require(vectors, np.float32, ["C", "W", "E"])


def _blocked(items: ItemsByQuery, task: slice) -> BlockedItems:
    return BlockedItems(items.table.indptr, items.table.columns, items.rows[task])

"""The best n items for each query, by any scorer: the top-N kernel on threads."""

import itertools
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.ranking.catalogue import PackedCatalogue, pack_catalogue
from fastmc.kernels.ranking.group_scratch import ItemsOfQueries
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.kernels.ranking.scoring import Scoring
from fastmc.kernels.ranking.selection import QUERIES_PER_GROUP, Search
from fastmc.picks.search import best_items
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.reranking import reranked
from fastmc.ranking.scorer import ItemsByQuery, Queries, Scorer, ScoreRule
from fastmc.runtime.workers import Workers, spans, spans_of_size

# These two bound the memory of a batch: its lists, and its queries' vectors.
_ENTRIES_PER_BATCH = 1 << 20
_QUERIES_PER_BATCH = 1 << 16
_RATINGS_PER_BATCH = 1 << 20  # of its queries, which are copied; with fewer, threads would wait more often


class TopNRanker:
    """Finds the best items among those in `item_rows`, or among all of the model's if that is None."""

    def __init__(self, model: RankableModel, scorer: Scorer, item_rows: Array | None, workers: Workers) -> None:
        self._model = model
        self._scorer = scorer
        self._depth = np.size(scorer.item_vectors(np.zeros(1, np.intp)))
        n_items = len(model.items)

        def vectors_of(rows: Array) -> Array:
            return _checked_vectors(scorer.item_vectors(rows), (len(rows), self._depth), "item_vectors")

        def pack() -> PackedCatalogue:
            rows = np.arange(n_items) if item_rows is None else item_rows
            return pack_catalogue(rows, n_items, vectors_of, self._depth, scorer.edge_scales, workers.map)

        if item_rows is None and scorer.is_constant:
            self._catalogue = cached(scorer, "catalogue", pack)
        else:
            self._catalogue = pack()

    def top_lists(
        self,
        queries: Queries,
        n: int,
        workers: Workers,
        excluded: ItemsByQuery | None = None,
        allowed: ItemsByQuery | None = None,
    ) -> TopLists:
        """The best `n` items for each query, without those that it has seen and those that are `excluded`.

        If `allowed` is given, a query gets only its items there. They hold each item once.
        """
        n_queries = len(queries.rows)
        if n_queries == 0:
            return TopLists.empty(0, n)
        if excluded is None:
            excluded = ItemsByQuery(SparseRows.empty(0, 0), queries.rows)
        given_vectors, histories = self._scorer.query_parts(queries, workers)
        vectors = aligned_zeros(n_queries, padded_width(self._depth))
        vectors[:, : self._depth] = _checked_vectors(given_vectors, (n_queries, self._depth), "query_vectors")
        search = Search(vectors, histories, _plain(queries.seen), _plain(excluded), self._scoring(queries))
        allowed_items = None if allowed is None else _plain(allowed)
        model = self._model
        rule = self._scorer.rule
        if isinstance(model, Model) and model.is_corrected and rule != ScoreRule.DOT and queries.user_factors is None:
            whole_lists = best_items(search, self._catalogue, max(n, len(model.items)), workers, allowed_items)
            return reranked(whole_lists, n, model, queries.rows, rule, workers)
        return best_items(search, self._catalogue, n, workers, allowed_items)

    def _scoring(self, queries: Queries) -> Scoring:
        rule = self._scorer.rule
        if rule == ScoreRule.DOT or not isinstance(self._model, Model):
            return Scoring()
        user_factors, item_factors = self._model.like_factors
        if queries.user_factors is None:
            return Scoring.of(rule, queries.rows, user_factors, item_factors)
        return Scoring.of(rule, np.arange(len(queries.rows), dtype=np.uint32), queries.user_factors, item_factors)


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


def within_memory(batches: list[slice], n_ratings: Array) -> list[slice]:
    """These batches, cut further so that their queries' ratings take bounded memory."""
    cuts = sorted({batch.start for batch in [*batches, *spans_of_size(n_ratings, _RATINGS_PER_BATCH)]})
    return [slice(start, stop) for start, stop in itertools.pairwise([*cuts, len(n_ratings)])]


def _checked_vectors(vectors: Array, shape: tuple[int, int], method: str) -> Array:
    """The vectors as the kernel needs them. It checks no bounds, so a wrong shape must not reach it."""
    if np.shape(vectors) != shape:
        raise InputError(f"The scorer's {method} must return the shape {shape}, not {np.shape(vectors)}.")
    return np.require(vectors, np.float32, ["C", "W", "E"])


def _plain(items: ItemsByQuery) -> ItemsOfQueries:
    return ItemsOfQueries(items.table.indptr, items.table.columns, items.rows)

"""The scorer of the pick model."""

import copy

import numpy as np

from fastmc._typing import Array
from fastmc.factors.model_cache import cached
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.ranking.edge_sums import WeightedHistories, find_reasons
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.picks.events import Events, Histories
from fastmc.picks.holder import Picks
from fastmc.picks.newcomers import new_user_vectors
from fastmc.picks.spectrum import WIDTH
from fastmc.ranking.scorer import Queries, Scorer, ScoreRule
from fastmc.runtime.workers import Workers, row_blocks


def pick_scorer(picks: Picks, workers: Workers, times_like: bool = False) -> "PickScorer":
    """The scorer of these picks, which is kept with them. The first call builds their model."""
    rule = ScoreRule.DOT_TIMES_LIKE if times_like else ScoreRule.DOT
    return cached(picks, rule, lambda: PickScorer(picks, rule, workers))


class PickScorer(Scorer):
    """How likely the user is to pick the item next, perhaps times P(like)."""

    is_constant = True

    def __init__(self, picks: Picks, rule: ScoreRule, workers: Workers) -> None:
        self.rule = rule
        self._model = picks.model(workers)
        self._events = picks.events
        self._user_features = picks.features.get("user")
        self.edge_scales = self._model.item_scales

    def item_vectors(self, rows: Array) -> Array:
        return self._model.item_vectors(rows)

    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        return self.query_parts(queries, workers)[0]

    def query_parts(self, queries: Queries, workers: Workers) -> tuple[Array, WeightedHistories]:
        model = self._model
        histories = model.weighted(self._histories(queries))
        vectors = model.query_vectors(model.channel_sums(histories, workers))
        is_new = np.diff(histories.indptr) == 0
        if is_new.any() and queries.user_features is None:
            vectors[is_new] = new_user_vectors(model, self._user_features, queries.rows[is_new])
        elif is_new.any():
            vectors[is_new] = new_user_vectors(model, queries.user_features, np.flatnonzero(is_new))
        return vectors, histories

    def without_users(self) -> "PickScorer":
        scorer = copy.copy(self)
        scorer._events = None
        scorer._user_features = None
        return scorer

    def reasons(self, queries: Queries, lists: TopLists, workers: Workers) -> Array:
        model = self._model
        histories = model.weighted(self._histories(queries))
        reasons = np.full(lists.items.shape, -1)

        def find(part: slice) -> None:
            scratch = aligned_zeros(len(model.counts)), aligned_zeros(1, WIDTH), aligned_zeros(lists.items.shape[1])
            find_reasons(
                histories.part(part), model.filters, model.spectrum.vectors, lists.part(part), scratch, reasons[part]
            )

        workers.map(find, row_blocks(histories.indptr))
        return reasons

    def _histories(self, queries: Queries) -> Histories:
        if queries.events is not None:
            return queries.events.block(slice(0, len(queries.rows)))
        if self._events is None:
            return Events(queries.seen.table).histories(queries.seen.rows)
        return self._events.histories(queries.rows)

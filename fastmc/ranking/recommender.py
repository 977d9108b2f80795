"""Recommendations: the best unrated items for each user."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.factors.model import Model
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.history_check import check_excluded_pairs_cover_history
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import ItemsByQuery, Queries, Scorer, ScoreRule
from fastmc.ranking.top_n import ListEntries, TopNRanker, query_batches, within_memory
from fastmc.runtime.workers import Workers


class Recommender:
    """Ranks the candidates for a model's users, by a scorer."""

    def __init__(
        self, model: RankableModel, scorer: Scorer, candidates: Candidates, workers: Workers, explains: bool = False
    ) -> None:
        self.model = model
        self.scorer = scorer
        self.candidates = candidates
        self._ranker = TopNRanker(model, scorer, candidates.item_rows, workers)
        self.explains = explains

    def request(self, user_ids: Array, user_rows: Array, n: int) -> "ListRequest":
        """Check that these users can get lists, before the first is made."""
        if self.model.history is None:
            check_excluded_pairs_cover_history(self.model, self.candidates.excluded_pairs, user_ids, user_rows)
        return ListRequest(self, user_ids, user_rows, self.candidates.longest_list(n))

    def top_lists(self, user_ids: Array, user_rows: Array, n: int, workers: Workers) -> TopLists:
        """The best `n` items for each of these users."""
        return self._best_items(self._queries(user_ids, user_rows), n, workers)

    def frame(self, user_ids: Array, user_rows: Array, n: int, workers: Workers) -> pd.DataFrame:
        """The same lists as a table."""
        history = self.model.history
        if history is None or not history.is_stored:
            return self._frame(user_ids, user_rows, n, workers)
        batches = within_memory([slice(0, len(user_rows))], self.model.users.counts[user_rows])
        frames = [self._frame(user_ids[batch], user_rows[batch], n, workers) for batch in batches]
        return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)

    def _frame(self, user_ids: Array, user_rows: Array, n: int, workers: Workers) -> pd.DataFrame:
        model = self.model
        queries = self._queries(user_ids, user_rows)
        lists = self._best_items(queries, n, workers)
        entries = ListEntries.of(lists)
        entry_user_rows = user_rows[entries.queries]
        columns: dict[str, Any] = {
            "user": user_ids[entries.queries],
            "item": model.items.ids.ids[entries.items],
            "rank": entries.ranks,
            "score": entries.scores,
        }
        if isinstance(model, Model):
            columns["p_like"] = model.probabilities(entry_user_rows, entries.items, workers)
            if self.scorer.rule == ScoreRule.LIKE_LOGIT:
                columns["score"] = columns["p_like"].copy()
        columns["unseen_user"] = model.users.counts[entry_user_rows] == 0
        columns["unseen_item"] = model.items.counts[entries.items] == 0
        if self.explains:
            reasons = self.scorer.reasons(queries, lists, workers)[lists.is_filled]
            columns["because"] = _ids_or_missing(model.items.ids.ids, reasons)
        return pd.DataFrame(columns, copy=False)

    def _queries(self, user_ids: Array, user_rows: Array) -> Queries:
        history = self.model.history
        if history is None:  # the excluded pairs take its place
            return Queries(user_ids, user_rows, self.candidates.excluded_pairs.items_of(user_ids))
        return Queries(user_ids, user_rows, ItemsByQuery(*history.holding(user_rows)))

    def _best_items(self, queries: Queries, n: int, workers: Workers) -> TopLists:
        excluded = self.candidates.excluded_pairs.items_of(queries.ids)
        offered = self.candidates.offered_pairs
        allowed = None if offered is None else offered.items_of(queries.ids)
        return self._ranker.top_lists(queries, n, workers, excluded, allowed)


class ListRequest(NamedTuple):
    """A checked request for the lists of some users, which are made a batch at a time."""

    recommender: Recommender
    user_ids: Array
    user_rows: Array
    n: int

    @property
    def batches(self) -> list[slice]:
        return query_batches(len(self.user_rows), self.n)

    def frame(self, batch: slice, workers: Workers) -> pd.DataFrame:
        return self.recommender.frame(self.user_ids[batch], self.user_rows[batch], self.n, workers)


def _ids_or_missing(ids: Array, rows: Array) -> Any:
    """The id of each row, and a missing value for −1. Integers stay exact."""
    if ids.dtype == object:
        return pd.Series(np.where(rows < 0, np.array(None), ids[rows]), dtype=object)
    return pd.arrays.IntegerArray(ids[rows], rows < 0)

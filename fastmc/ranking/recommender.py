"""Recommendations: the best unrated items for each user."""

from typing import NamedTuple

import pandas as pd

from fastmc._typing import Array
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.history_check import check_excluded_pairs_cover_history
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import ItemsByQuery, Queries, Scorer, ScoreRule
from fastmc.ranking.top_n import ListEntries, TopNRanker, query_batches
from fastmc.runtime.workers import Workers


class Recommender:
    """Ranks the candidates for a model's users, by a scorer."""

    def __init__(self, model: RankableModel, scorer: Scorer, candidates: Candidates, workers: Workers) -> None:
        self._model = model
        self._scorer = scorer
        self._excluded_pairs = candidates.excluded_pairs
        self._ranker = TopNRanker(model, scorer, candidates.item_rows, workers)

    def request(self, user_ids: Array, user_rows: Array, n: int) -> "ListRequest":
        """Check that these users can get lists, before the first is made."""
        if self._model.history is None:
            check_excluded_pairs_cover_history(self._model, self._excluded_pairs, user_ids, user_rows)
        return ListRequest(self, user_ids, user_rows, n)

    def top_lists(self, user_ids: Array, user_rows: Array, n: int, workers: Workers) -> TopLists:
        """The best `n` items for each of these users."""
        excluded = self._excluded_pairs.items_of(user_ids)
        history = self._model.history
        if history is None:  # the excluded pairs take its place
            return self._ranker.top_lists(Queries(user_ids, user_rows, excluded), n, workers)
        rated = ItemsByQuery(*history.holding(user_rows))
        return self._ranker.top_lists(Queries(user_ids, user_rows, rated), n, workers, excluded)

    def frame(self, user_ids: Array, user_rows: Array, n: int, workers: Workers) -> pd.DataFrame:
        """The same lists as a table."""
        model = self._model
        entries = ListEntries.of(self.top_lists(user_ids, user_rows, n, workers))
        entry_user_rows = user_rows[entries.queries]
        p_like = model.probabilities(entry_user_rows, entries.items, workers)
        columns = {
            "user": user_ids[entries.queries],
            "item": model.items.ids.ids[entries.items],
            "rank": entries.ranks,
            "score": p_like.copy() if self._scorer.rule == ScoreRule.LIKE_LOGIT else entries.scores,
            "p_like": p_like,
            "unseen_user": model.users.counts[entry_user_rows] == 0,
            "unseen_item": model.items.counts[entries.items] == 0,
        }
        return pd.DataFrame(columns, copy=False)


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

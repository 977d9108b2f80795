"""How many of a user's held-out likes a list holds, and how much of the catalogue the lists use."""

import math
from typing import NamedTuple

import numpy as np

from fastmc import metrics
from fastmc._typing import Array
from fastmc.data.array_ops import pair_keys
from fastmc.estimators.held_out import HeldOut
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.rankable import RankableModel, list_length
from fastmc.ranking.recommender import Recommender
from fastmc.ranking.scorer import Scorer
from fastmc.ranking.top_n import query_batches
from fastmc.runtime.workers import Workers


class HeldOutLikes(NamedTuple):
    """What the lists should hold: the held-out likes, with each pair once."""

    user_ids: Array  # of the users who have such a like
    user_rows: Array
    counts: Array  # each user's number of likes
    keys: Array  # ascending: the `pair_keys` of each like's position in `user_ids` and its item's row

    @classmethod
    def of(cls, test: HeldOut) -> "HeldOutLikes":
        # Unknown ids share one row in the model, so pairs are told apart by their codes in the test.
        likes = np.flatnonzero(test.liked)
        pairs = pair_keys(test.users.codes[likes], test.items.codes[likes])
        order = np.argsort(pairs)
        likes = likes[order[_starts_of_runs(pairs[order])]]

        user_codes = test.users.codes[likes]
        first_likes = _starts_of_runs(user_codes)
        counts = np.diff(first_likes, append=len(likes))
        user_positions = np.arange(len(counts)).repeat(counts)
        return cls(
            user_ids=test.users.distinct[user_codes[first_likes]],
            user_rows=test.user_rows[likes[first_likes]],
            counts=counts,
            keys=np.sort(pair_keys(user_positions, test.item_rows[likes])),
        )

    def hits(self, users: slice, lists: TopLists) -> Array:
        """Marks the places on these users' lists that hold one of their likes."""
        start, stop = self.keys.searchsorted(pair_keys(np.array([users.start, users.stop]), 0))
        liked = self.keys[start:stop]
        listed = pair_keys(np.arange(users.start, users.stop)[:, None], lists.items)
        is_liked = liked.take(liked.searchsorted(listed), mode="clip") == listed
        return np.asarray(is_liked & lists.is_filled)


class ListFigures(NamedTuple):
    """They are NaN if the model cannot leave rated items out."""

    ndcg: Array  # of each user who has a held-out like
    recall: Array
    coverage: float  # the share of the items that are on any of their lists

    @classmethod
    def of(cls, model: RankableModel, scorer: Scorer, likes: HeldOutLikes, top: int, workers: Workers) -> "ListFigures":
        n_users = len(likes.counts)
        ndcg = np.full(n_users, np.nan)
        recall = np.full(n_users, np.nan)
        if model.history is None or n_users == 0:
            return cls(ndcg, recall, math.nan)
        recommender = Recommender(model, scorer, Candidates.everything(model), workers)
        n = list_length(model, top)
        is_listed = np.zeros(len(model.items), bool)
        for batch in query_batches(n_users, n):
            lists = recommender.top_lists(likes.user_ids[batch], likes.user_rows[batch], n, workers)
            hits = likes.hits(batch, lists)
            ndcg[batch] = metrics.ndcg(hits, likes.counts[batch])
            recall[batch] = metrics.recall(hits, likes.counts[batch])
            is_listed[lists.items[lists.is_filled]] = True
        return cls(ndcg, recall, float(is_listed.mean()))

    def means(self, users: Array | slice = slice(None)) -> dict[str, float]:
        """NDCG and recall over some of the users, and the coverage of all."""
        if len(self.ndcg[users]) == 0:
            return dict.fromkeys(self._fields, math.nan)
        ndcg = float(self.ndcg[users].mean())
        return {"ndcg": ndcg, "recall": float(self.recall[users].mean()), "coverage": self.coverage}


def _starts_of_runs(ascending: Array) -> Array:
    """The places where a new value begins."""
    return np.flatnonzero(np.diff(ascending, prepend=-1))

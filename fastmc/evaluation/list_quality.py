"""How many of a user's held-out likes a list holds, and how much of the catalogue the lists use."""

import math
from typing import NamedTuple

import numpy as np

from fastmc import metrics
from fastmc._typing import Array
from fastmc.data.array_ops import histogram, pair_keys
from fastmc.evaluation.held_out import HeldOut
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.rankable import RankableModel, list_length
from fastmc.ranking.recommender import Recommender
from fastmc.ranking.scorer import Scorer
from fastmc.ranking.top_n import query_batches, within_memory
from fastmc.runtime.workers import Workers


def users_with_likes(test: HeldOut, workers: Workers) -> Array:
    """The users of the test who get a list."""

    def has_likes(users: slice) -> Array:
        part = test.rows.part(users)
        return histogram(part.row_numbers()[part.codes.view(bool)], part.n_rows) > 0

    return np.flatnonzero(np.concatenate(workers.map(has_likes, test.rows.blocks)))


class HeldOutLikes(NamedTuple):
    """What some users' lists should hold: their held-out likes, with each pair once."""

    counts: Array  # each user's number of likes
    keys: Array  # ascending: the `pair_keys` of each like's position among the users and its item's row

    @classmethod
    def of(cls, test: HeldOut, users: Array) -> "HeldOutLikes":
        ratings = test.rows.take(users)
        likes = np.flatnonzero(ratings.codes)
        positions = ratings.row_numbers()[likes]
        items = ratings.columns[likes]
        is_first = np.diff(pair_keys(positions, items), prepend=-1) > 0
        positions = positions[is_first]
        return cls(histogram(positions, len(users)), np.sort(pair_keys(positions, test.item_rows[items[is_first]])))

    def hits(self, lists: TopLists) -> Array:
        """Marks the places on these users' lists that hold one of their likes."""
        listed = pair_keys(np.arange(len(self.counts))[:, None], lists.items)
        is_liked = self.keys.take(self.keys.searchsorted(listed), mode="clip") == listed
        return np.asarray(is_liked & lists.is_filled)


class ListFigures(NamedTuple):
    """They are NaN if the model cannot leave rated items out."""

    ndcg: Array  # of each user who has a held-out like
    recall: Array
    coverage: float  # the share of the items that are on any of their lists

    @classmethod
    def of(
        cls, model: RankableModel, scorer: Scorer, test: HeldOut, users: Array, top: int, workers: Workers
    ) -> "ListFigures":
        """`users` are those of the test who have a like."""
        n_users = len(users)
        ndcg = np.full(n_users, np.nan)
        recall = np.full(n_users, np.nan)
        if model.history is None or n_users == 0:
            return cls(ndcg, recall, math.nan)
        recommender = Recommender(model, scorer, Candidates.everything(model), workers)
        n = list_length(model, top)
        is_listed = np.zeros(len(model.items), bool)
        user_rows = test.user_rows[users]
        n_ratings = model.users.counts[user_rows] + test.rows.counts[users]
        for batch in within_memory(query_batches(n_users, n), n_ratings):
            lists = recommender.top_lists(test.user_ids[users[batch]], user_rows[batch], n, workers)
            likes = HeldOutLikes.of(test, users[batch])
            hits = likes.hits(lists)
            ndcg[batch] = metrics.ndcg(hits, likes.counts)
            recall[batch] = metrics.recall(hits, likes.counts)
            is_listed[lists.items[lists.is_filled]] = True
        return cls(ndcg, recall, float(is_listed.mean()))

    def means(self, users: Array | slice = slice(None)) -> dict[str, float]:
        """NDCG and recall over some of the users, and the coverage of all."""
        if len(self.ndcg[users]) == 0:
            return dict.fromkeys(self._fields, math.nan)
        ndcg = float(self.ndcg[users].mean())
        return {"ndcg": ndcg, "recall": float(self.recall[users].mean()), "coverage": self.coverage}

"""The scorers of a factor model, and the names by which `by=` chooses them."""

import copy
from typing import Literal, get_args

import numpy as np

from fastmc._typing import Array
from fastmc.errors import InputError, check_choice
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.ranking.pick_scorer import pick_scorer
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import Queries, Scorer, ScoreRule
from fastmc.runtime.workers import Workers

ScorerName = Literal["pick_and_like", "like"]


def scorer_for(model: RankableModel, by: ScorerName | Scorer, workers: Workers) -> Scorer:
    """The scorer that `by=` is, or names."""
    if not isinstance(by, Scorer):
        check_choice("by", by, get_args(ScorerName))
    if not isinstance(model, Model):
        if by == "like" or (isinstance(by, Scorer) and by.rule != ScoreRule.DOT):
            raise InputError("Implicit data has no dislikes, so by= (--by) cannot rank by the chance of a like.")
        return by if isinstance(by, Scorer) else pick_scorer(model.picks, workers)
    if isinstance(by, Scorer):
        return by
    if by == "like":
        return cached(model, by, lambda: LikeScorer(model))
    return pick_scorer(model.picks, workers, times_like=True)


class LikeScorer(Scorer):
    """P(like) alone."""

    rule = ScoreRule.LIKE_LOGIT
    is_constant = True

    def __init__(self, model: Model) -> None:
        self._users = model.users.side
        self._items = model.items.side

    def item_vectors(self, rows: Array) -> Array:
        return np.asarray(self._items.means[rows])

    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        if queries.user_factors is not None:
            return queries.user_factors[:, 0]
        return np.asarray(self._users.means[queries.rows])

    def without_users(self) -> "LikeScorer":
        scorer = copy.copy(self)
        scorer._users = self._users.view(slice(0))
        return scorer


class PopularityScorer(Scorer):
    """The item's number of ratings, times P(like). It is the baseline of `evaluate`."""

    rule = ScoreRule.DOT_TIMES_LIKE

    def __init__(self, item_counts: Array) -> None:
        self._item_counts = item_counts

    def item_vectors(self, rows: Array) -> Array:
        return np.asarray(self._item_counts[rows, None])

    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        return np.ones((len(queries.rows), 1))

"""The scorers of a factor model, and the names by which `by=` chooses them."""

from typing import Literal, get_args

import numpy as np

from fastmc._typing import Array
from fastmc.errors import check_choice
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.ranking.pick_scorer import pick_scorer
from fastmc.ranking.scorer import Queries, Scorer, ScoreRule
from fastmc.runtime.workers import Workers

ScorerName = Literal["pick_and_like", "like"]


def scorer_for(model: Model, by: ScorerName | Scorer, workers: Workers) -> Scorer:
    """The scorer that `by=` is, or names."""
    if isinstance(by, Scorer):
        return by
    check_choice("by", by, get_args(ScorerName))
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
        return np.asarray(self._users.means[queries.rows])


class PopularityScorer(Scorer):
    """The item's number of ratings, times P(like). It is the baseline of `evaluate`."""

    rule = ScoreRule.DOT_TIMES_LIKE

    def __init__(self, item_counts: Array) -> None:
        self._item_counts = item_counts

    def item_vectors(self, rows: Array) -> Array:
        return np.asarray(self._item_counts[rows, None])

    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        return np.ones((len(queries.rows), 1))

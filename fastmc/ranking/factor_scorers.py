"""The scorers of a factor model, and the names by which `by=` chooses them."""

from functools import cached_property
from typing import Literal

import numpy as np

from fastmc._typing import Array
from fastmc.errors import check_choice
from fastmc.factors.model import Model
from fastmc.factors.model_cache import cached
from fastmc.factors.pattern import damping
from fastmc.ranking.scorer import Queries, Scorer, ScoreRule
from fastmc.runtime.workers import Workers

ScorerName = Literal["pick_and_like", "like"]


def scorer_for(model: Model, by: ScorerName | Scorer, workers: Workers) -> Scorer:
    """The scorer that `by=` is, or names."""
    if isinstance(by, Scorer):
        return by
    makers = {
        "pick_and_like": lambda: PickAndLikeScorer(model, workers),
        "like": lambda: LikeScorer(model),
    }
    check_choice("by", by, tuple(makers))
    return cached(model, by, makers[by])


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


class PickAndLikeScorer(Scorer):
    """The chance that the user picks the item, times P(like).

    The first factor is an entry of the table of who rated what, as its truncated SVD rebuilds it.
    """

    rule = ScoreRule.DOT_TIMES_LIKE
    is_constant = True

    def __init__(self, model: Model, workers: Workers) -> None:
        self._pattern = model.pattern(workers)
        self._user_counts = model.users.counts
        self._item_counts = model.items.counts[:-1]
        self._strengths = self._pattern.denoised_strengths(self._user_counts, self._item_counts)
        # A model without history has no vectors for its users. They are placed by the items that they have seen.
        self._basis = model.basis(workers) if model.history is None else None

    def item_vectors(self, rows: Array) -> Array:
        vectors = self._pattern.items.take(rows, axis=0)
        vectors *= 1 / damping(self._item_counts[rows])
        return np.asarray(vectors)

    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        counts = self._user_counts[queries.rows]
        vectors = self._pattern.users.take(queries.rows, axis=0, mode="clip")
        if self._basis is not None:
            with_ratings = np.flatnonzero(counts)
            seen = queries.seen.to_sparse_rows().take(with_ratings)
            vectors[with_ratings] = self._basis.user_vectors(seen, self._item_counts, workers)
        vectors /= damping(counts)
        if not counts.all():
            vectors[counts == 0] = self._mean_user
        vectors *= self._strengths
        return np.asarray(vectors)

    @cached_property
    def _mean_user(self) -> Array:
        """The vector of a user who has no ratings."""
        return self._pattern.mean_user(self._user_counts, self._item_counts)


class PopularityScorer(Scorer):
    """The item's number of ratings, times P(like). It is the baseline of `evaluate`."""

    rule = ScoreRule.DOT_TIMES_LIKE

    def __init__(self, item_counts: Array) -> None:
        self._item_counts = item_counts

    def item_vectors(self, rows: Array) -> Array:
        return np.asarray(self._item_counts[rows, None])

    def query_vectors(self, queries: Queries, workers: Workers) -> Array:
        return np.ones((len(queries.rows), 1))

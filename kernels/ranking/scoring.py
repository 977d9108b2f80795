"""How a score follows from an item's raw score, which is a dot product plus a sum of edges."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined
from fastmc.kernels.factors.likelihood_terms import moderated_logit, sigmoid
from fastmc.kernels.factors.logits import logit_of
from fastmc.kernels.ranking.heaps import TopLists, offer

ROUNDING_MARGIN = 1e-4  # rounding must not push an item under a threshold that it reaches

_NO_FACTORS = np.empty((0, 2, 0), np.float32)


class ScoreRule(IntEnum):
    """How a score follows from the dot product of a query's vector and an item's, with any edges added to it."""

    DOT = 0  # the dot product itself
    DOT_TIMES_LIKE = 1  # the dot product, raised to `pick_floor` if it is lower, times P(like)
    LIKE_LOGIT = 2  # the logit of P(like); the dot product must be that logit before its moderation


class Scoring(NamedTuple):
    """A rule, and what it needs for P(like)."""

    rule: int = int(ScoreRule.DOT)
    user_rows: Array = np.empty(0, np.uint32)  # each query's row in `user_factors`
    user_factors: Array = _NO_FACTORS
    item_factors: Array = _NO_FACTORS
    pick_floor: float = 0.0

    @classmethod
    def of(cls, rule: ScoreRule, user_rows: Array, user_factors: Array, item_factors: Array) -> "Scoring":
        """`item_factors` has a last row for unknown ids."""
        return cls(int(rule), user_rows, user_factors, item_factors, pick_floor(len(item_factors) - 1))

    def part(self, queries: slice) -> "Scoring":
        return self._replace(user_rows=self.user_rows[queries])


def pick_floor(n_items: int) -> float:
    """The least score of a pick, so that items which nobody would pick still rank by P(like).

    It must stay below the scores that enter a list, or the kernel would score every item for that list.
    """
    return min(2.0**-20, 2.0**-7 / n_items)


@inlined
def offer_item(lists: TopLists, query: int, item: int, raw_score: float, scoring: Scoring, threshold: float) -> float:
    """Score an item, and offer it to a list. Returns the list's threshold, which was `threshold` before."""
    score = _score(raw_score, query, item, scoring)
    if not math.isnan(score) and offer(lists, query, item, score):
        return _threshold(lists.scores[query, 0], scoring)
    return threshold


@inlined
def _score(raw_score: float, query: int, item: int, scoring: Scoring) -> np.float32:
    if scoring.rule == ScoreRule.DOT:
        return np.float32(raw_score)
    mean, variance = logit_of(scoring.user_factors, scoring.user_rows[query], scoring.item_factors, item)
    logit = moderated_logit(mean, variance)
    if scoring.rule == ScoreRule.LIKE_LOGIT:
        return np.float32(logit)
    return np.float32(max(raw_score, scoring.pick_floor) * sigmoid(logit))


@inlined
def _threshold(worst_score: float, scoring: Scoring) -> float:
    """The least raw score with which an item could beat the worst score of a full list."""
    if scoring.rule == ScoreRule.DOT:
        return worst_score
    if scoring.rule == ScoreRule.LIKE_LOGIT:  # moderation shrinks a logit towards 0, so it raises a negative one
        return worst_score - ROUNDING_MARGIN if worst_score > 0 else -np.inf
    return worst_score if worst_score > scoring.pick_floor else -np.inf

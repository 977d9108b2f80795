"""Lists of a model with the neighbour correction. The top-N kernel knows only the factors' P(like)."""

import numpy as np

from fastmc._typing import Array
from fastmc.factors.model import Model
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.ranking.scorer import ScoreRule
from fastmc.runtime.workers import Workers


def reranked(lists: TopLists, n: int, model: Model, user_rows: Array, rule: ScoreRule, workers: Workers) -> TopLists:
    """The best `n` by the corrected P(like), from `lists` that hold every candidate. Such a model's table is small."""
    is_filled = lists.is_filled
    pairs = user_rows.repeat(lists.lengths), lists.items[is_filled]
    p_like = model.probabilities(*pairs, workers)
    scores = np.full(is_filled.shape, -np.inf, np.float32)
    if rule == ScoreRule.LIKE_LOGIT:
        scores[is_filled] = np.log(p_like / (1 - p_like))
    else:
        scores[is_filled] = lists.scores[is_filled] * (p_like / model.factor_probabilities(*pairs, workers))
    best = np.lexsort((lists.items, -scores))[:, :n]
    items, scores = (np.take_along_axis(column, best, axis=1) for column in (lists.items, scores))
    return TopLists(items, scores, np.minimum(lists.lengths, n))

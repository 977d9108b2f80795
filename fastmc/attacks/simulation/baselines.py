"""Trivial scores that anybody could compute, to compare a detector with."""

from functools import partial

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.attacks.rating_statistics import row_sums
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers


def baseline_metrics(ratings: Ratings, is_attacker: Array, n_jobs: int | None) -> pd.DataFrame:
    """Each trivial score's AUC and F1, with the direction and the threshold that suit the truth best."""
    with Workers(n_jobs) as workers:
        scores = _trivial_scores(ratings, workers)
        results = workers.map(partial(_best_auc_and_f1, is_attacker), list(scores.values()))
    return pd.DataFrame(results, pd.Index(scores, name="score"), columns=["AUC", "F1"])


def _trivial_scores(ratings: Ratings, workers: Workers) -> dict[str, Array]:
    by_user = ratings.by_user
    popularity = ratings.by_item.counts
    item_means = row_sums(ratings.by_item, ratings.values, workers) / popularity

    def largest_deviations(block: slice) -> Array:
        rows = by_user.part(block)
        deviations = np.abs(ratings.values[rows.codes] - item_means[rows.columns])
        return np.maximum.reduceat(deviations, rows.indptr[:-1])

    return {
        "profile length": by_user.counts,
        "item popularity": row_sums(by_user, np.ones(len(ratings.values)), workers, popularity) / by_user.counts,
        "largest deviation": np.concatenate(workers.map(largest_deviations, by_user.blocks)),
        "mean rating": row_sums(by_user, ratings.values, workers) / by_user.counts,
    }


def _best_auc_and_f1(is_attacker: Array, scores: Array) -> tuple[float, float]:
    auc = metrics.auc(is_attacker, scores)
    _, ranks = np.unique(scores, return_inverse=True)
    attackers_by_rank = np.bincount(ranks, is_attacker)
    users_by_rank = np.bincount(ranks)

    def best_f1(order: slice) -> float:
        """The best F1 of flagging the users up to some rank, in this order."""
        n_caught = attackers_by_rank[order].cumsum()
        n_flagged = users_by_rank[order].cumsum()
        return float((2 * n_caught / (n_flagged + is_attacker.sum())).max())

    return max(auc, 1 - auc), max(best_f1(np.s_[:]), best_f1(np.s_[::-1]))

"""Scores that anybody could compute, to set beside a detector's."""

from functools import partial

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.attacks.tallies import row_sums
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers


def trivial_figures(ratings: Ratings, attackers: Array, n_jobs: int | None) -> pd.DataFrame:
    """Each score's AUC and F1, with the direction and the threshold that suit the true `attackers` best."""
    rows, values, ones = ratings.by_user, ratings.values, np.ones(len(ratings.values))
    with Workers(n_jobs) as workers:
        item_means = row_sums(ratings.by_item, values, workers) / ratings.by_item.counts

        def largest_deviations(block: slice) -> Array:
            part = rows.part(block)
            return np.maximum.reduceat(np.abs(values[part.codes] - item_means[part.columns]), part.indptr[:-1])

        scores = {
            "profile length": rows.counts,
            "item popularity": row_sums(rows, ones, workers, ratings.by_item.counts) / rows.counts,
            "largest deviation": np.concatenate(workers.map(largest_deviations, rows.blocks)),
            "mean rating": row_sums(rows, values, workers) / rows.counts,
        }
        figures = dict(zip(scores, workers.map(partial(_best_figures, attackers), [*scores.values()]), strict=True))
    return pd.DataFrame.from_dict(figures, "index", columns=["AUC", "F1"]).rename_axis("score")


def _best_figures(attackers: Array, scores: Array) -> tuple[float, float]:
    auc, places = metrics.auc(attackers, scores), np.unique(scores, return_inverse=True)[1]
    tallies = np.array([np.bincount(places, attackers), np.bincount(places)])
    caught, flagged = np.hstack([tallies.cumsum(axis=1), tallies[:, ::-1].cumsum(axis=1)])
    return max(auc, 1 - auc), float((2 * caught / (flagged + attackers.sum())).max())

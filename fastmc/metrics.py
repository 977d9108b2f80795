"""Scores of plain arrays. `liked` holds booleans, and `p_like` probabilities."""

import math

import numpy as np

from fastmc.kernels.compiler import Array


def accuracy(liked: Array, p_like: Array) -> float:
    return float(np.mean((p_like > 0.5) == liked))


def log_loss(liked: Array, p_like: Array) -> float:
    """In nats."""
    return float(-np.log(np.where(liked, p_like, 1 - p_like).clip(1e-15)).mean())


def auc(liked: Array, p_like: Array) -> float:
    """The chance that a like scores above a dislike, ties counting half. NaN unless there are both."""
    likes, dislikes = np.sort(p_like[liked]), np.sort(p_like[~liked])
    if not len(likes) or not len(dislikes):
        return math.nan
    beaten = dislikes.searchsorted(likes, "left").mean() + dislikes.searchsorted(likes, "right").mean()
    return float(beaten / (2 * len(dislikes)))


def calibration_error(liked: Array, p_like: Array, n_bins: int = 10) -> float:
    """The gap between predicted and real like rates, averaged over equally wide bins by their size."""
    bins = np.minimum((p_like * n_bins).astype(np.intp), n_bins - 1)
    return float(np.abs(np.bincount(bins, p_like - liked)).sum() / len(liked))


def ndcg(hits: Array, n_relevant: Array) -> Array:
    """The NDCG of each list. `hits` marks the places that hold a relevant item, of which there are `n_relevant`."""
    worth = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return np.asarray(hits @ worth / np.cumsum(worth)[np.minimum(n_relevant, len(worth)) - 1])


def recall(hits: Array, n_relevant: Array) -> Array:
    """The share of its relevant items that each list holds."""
    return np.asarray(hits.sum(axis=1) / n_relevant)

"""Scores of plain arrays. `liked` holds booleans, and `p_like` probabilities."""

import math

import numpy as np

from fastmc._typing import Array


def accuracy(liked: Array, p_like: Array) -> float:
    return float(np.mean((p_like > 0.5) == liked))


def log_loss(liked: Array, p_like: Array) -> float:
    """In nats."""
    return float(losses(liked, p_like).mean())


def losses(liked: Array, p_like: Array) -> Array:
    """Each rating's log-loss."""
    p_answer = np.abs(p_like - np.logical_not(liked))  # p or 1 - p, without the branch of `np.where`
    return np.asarray(-np.log(p_answer.clip(1e-15)))


def auc(liked: Array, p_like: Array) -> float:
    """The chance that a like scores above a dislike, ties counting half. NaN unless there are both."""
    likes, dislikes = (np.sort(np.compress(among, np.asarray(p_like))) for among in (liked, np.logical_not(liked)))
    if not len(likes) or not len(dislikes):
        return math.nan
    n_below = dislikes.searchsorted(likes)
    tied = np.flatnonzero(dislikes.take(n_below, mode="clip") == likes)
    n_ties = (dislikes.searchsorted(likes[tied], "right") - n_below[tied]).sum(dtype=float)
    return float((n_below.sum(dtype=float) + n_ties / 2) / (len(likes) * len(dislikes)))


def calibration_error(liked: Array, p_like: Array, n_bins: int = 10) -> float:
    """The gap between predicted and real like rates, averaged over equally wide bins by their size."""
    sizes, predicted, real = calibration_bins(liked, p_like, n_bins)
    return float(np.average(np.abs(predicted - real), weights=sizes))


def calibration_bins(liked: Array, p_like: Array, n_bins: int = 10) -> tuple[Array, Array, Array]:
    """The size, mean prediction and real like rate of each equally wide bin that is not empty."""
    bins = np.minimum((p_like * n_bins).astype(np.intp), n_bins - 1)
    sizes = np.bincount(bins)
    predicted, real = (np.bincount(bins, weights)[sizes > 0] / sizes[sizes > 0] for weights in (p_like, liked))
    return sizes[sizes > 0], predicted, real


def ndcg(hits: Array, n_relevant: Array) -> Array:
    """The NDCG of each list. `hits` marks the places that hold a relevant item, of which there are `n_relevant`."""
    worth = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return np.asarray(hits @ worth / np.cumsum(worth)[np.minimum(n_relevant, len(worth)) - 1])


def recall(hits: Array, n_relevant: Array) -> Array:
    """The share of its relevant items that each list holds."""
    return np.asarray(hits.sum(axis=1) / n_relevant)

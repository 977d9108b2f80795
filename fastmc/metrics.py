"""Metrics of plain arrays. For each rating, `liked` says whether it is a like, and `p_like` is the predicted chance."""

import math

import numpy as np

from fastmc._typing import Array

N_CALIBRATION_BINS = 10
_LEAST_PROBABILITY = 1e-15  # keeps the loss of a certain but wrong prediction finite


def accuracy(liked: Array, p_like: Array) -> float:
    """The share of the ratings for which the likelier answer is right."""
    return float(is_right(liked, p_like).mean())


def is_right(liked: Array, p_like: Array) -> Array:
    """Whether the likelier answer is right, for each rating."""
    return np.asarray((p_like > 0.5) == liked)


def log_loss(liked: Array, p_like: Array) -> float:
    """The mean log-loss, in nats."""
    return float(losses(liked, p_like).mean())


def losses(liked: Array, p_like: Array) -> Array:
    """Each rating's log-loss."""
    p_answer = np.abs(p_like - np.logical_not(liked))  # p for a like and 1 - p for a dislike; faster than np.where
    return np.asarray(-np.log(p_answer.clip(_LEAST_PROBABILITY)))


def auc(liked: Array, p_like: Array) -> float:
    """The chance that a like scores above a dislike, where a tie counts half. It is NaN unless there are both."""
    scores = np.asarray(p_like)
    like_scores = np.sort(np.compress(liked, scores))
    dislike_scores = np.sort(np.compress(np.logical_not(liked), scores))
    n_pairs = len(like_scores) * len(dislike_scores)
    if n_pairs == 0:
        return math.nan
    n_below = dislike_scores.searchsorted(like_scores)
    # Few likes have a tie, and only those need a second search.
    tied = np.flatnonzero(dislike_scores.take(n_below, mode="clip") == like_scores)
    n_equal = dislike_scores.searchsorted(like_scores[tied], "right") - n_below[tied]
    return float((n_below.sum(dtype=float) + n_equal.sum(dtype=float) / 2) / n_pairs)


def auc_of_counts(n_likes: Array, n_dislikes: Array) -> float:
    """The same, from the numbers of likes and of dislikes that have each score, in ascending order of the scores."""
    n_pairs = int(n_likes.sum()) * int(n_dislikes.sum())
    return float(n_likes @ (n_dislikes.cumsum() - n_dislikes / 2) / n_pairs) if n_pairs else math.nan


def calibration_error(liked: Array, p_like: Array, n_bins: int = N_CALIBRATION_BINS) -> float:
    """The mean gap between predicted and real like rates, over equally wide bins that are weighted by their size."""
    return mean_gap(*calibration_bins(liked, p_like, n_bins))


def calibration_bins(liked: Array, p_like: Array, n_bins: int = N_CALIBRATION_BINS) -> tuple[Array, Array, Array]:
    """The size, the mean prediction and the real like rate of each equally wide bin that is not empty."""
    bins = bin_numbers(p_like, n_bins)
    return bin_rates(np.bincount(bins), np.bincount(bins, p_like), np.bincount(bins, liked))


def bin_numbers(p_like: Array, n_bins: int = N_CALIBRATION_BINS) -> Array:
    """The bin of each prediction."""
    return np.minimum((p_like * n_bins).astype(np.intp), n_bins - 1)


def bin_rates(sizes: Array, predicted_likes: Array, real_likes: Array) -> tuple[Array, Array, Array]:
    """What `calibration_bins` returns, from each bin's sums."""
    is_used = sizes > 0
    return sizes[is_used], predicted_likes[is_used] / sizes[is_used], real_likes[is_used] / sizes[is_used]


def mean_gap(sizes: Array, predicted: Array, real: Array) -> float:
    """The calibration error of these bins."""
    return float(np.average(np.abs(predicted - real), weights=sizes))


def standard_error(count: int, total: float, total_of_squares: float) -> float:
    """Of the mean of `count` values. It is NaN for fewer than two."""
    if count < 2:
        return math.nan
    variance = max(0.0, total_of_squares / count - (total / count) ** 2)
    return math.sqrt(variance / (count - 1))


def ndcg(hits: Array, n_relevant: Array) -> Array:
    """The NDCG of each list.

    `hits` has a row for each list, and marks the places that hold a relevant item. `n_relevant` counts all the
    relevant items of each list's user.
    """
    list_length = hits.shape[1]
    discounts = 1 / np.log2(np.arange(list_length) + 2)
    ideal_gains = np.cumsum(discounts)[np.minimum(n_relevant, list_length) - 1]
    return np.asarray(hits @ discounts / ideal_gains)


def recall(hits: Array, n_relevant: Array) -> Array:
    """The share of the relevant items that each list holds. The arguments are those of `ndcg`."""
    return np.asarray(hits.sum(axis=1) / n_relevant)

"""Measures whether groups of users are worth having: by how much they help to predict ratings that were held out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.opinion_fit import binary_job
from fastmc.clustering.opinion_space import OpinionSpace
from fastmc.clustering.sampling import sample_rows
from fastmc.data.rows import SparseRows
from fastmc.factors.passes import likes_and_dislikes
from fastmc.factors.training import Job, train
from fastmc.runtime.workers import Workers

# A sample of the users is enough. A larger one finds smaller gains, and takes longer.
_MAX_USERS = 8000
_MAX_RATINGS = 200_000
_N_FOLDS = 5
_ENOUGH_HELD_OUT = 10_000  # a small table needs several folds for a steady figure
_PRIOR_RATINGS = 4  # a group's like rate is shrunk to the item's, as if by so many further ratings

Cut = Callable[[OpinionSpace], Array]  # gives a label to each point


def held_out_gains(job: Job, cuts: Sequence[Cut], workers: Workers) -> Array:
    """For each cut, the share of the log-loss that like rates by item and group save, against rates by item alone.

    The groups come from a fit of their own, which has not seen the held-out ratings.
    """
    ratings = job.problem().by_user
    n_users = min(_MAX_USERS, 1 + ratings.n_rows * _MAX_RATINGS // ratings.n_cells)
    users = sample_rows(ratings.n_rows, n_users, seed=0)
    votes = likes_and_dislikes(ratings.take(users), job.conventions)
    folds = np.random.default_rng(0).permutation(votes.n_cells) % _N_FOLDS
    losses = np.zeros((len(cuts), 2))
    for fold in range(_N_FOLDS):
        seen = votes.select(folds != fold)
        if len(np.unique(seen.codes)) < 2:
            return np.zeros(len(cuts))
        model = train(binary_job(replace(job, attributes={"user": [], "item": []}), seen, workers, users), workers)
        space = OpinionSpace.of(model, "user", np.arange(len(model.users)))
        held_out = votes.select(folds == fold)
        labels = np.full(len(users), -1)
        for number, cut in enumerate(cuts):
            labels[seen.counts > 0] = cut(space)
            losses[number] += _losses(seen, held_out, labels + 1)
        if np.count_nonzero(folds <= fold) >= _ENOUGH_HELD_OUT:
            break
    with_groups, without_groups = losses.T
    return np.asarray(1 - with_groups / without_groups)


def _losses(seen: SparseRows, held_out: SparseRows, labels: Array) -> tuple[float, float]:
    """The summed log-loss on `held_out` of the like rates in `seen`: by item and group, and by item alone."""
    n_groups = labels.max() + 1

    def likes_and_ratings(seen_keys: Array, held_out_keys: Array) -> tuple[Array, Array]:
        likes = np.bincount(seen_keys, seen.codes, n_groups * seen.n_columns)
        return likes[held_out_keys], np.bincount(seen_keys, minlength=len(likes))[held_out_keys]

    def group_keys(rows: SparseRows) -> Array:
        return np.asarray(labels[rows.row_numbers()] * rows.n_columns + rows.columns)

    def loss(rates: Array) -> float:
        return float(-np.log(np.where(held_out.codes, rates, 1 - rates)).sum())

    likes, n_ratings = likes_and_ratings(seen.columns, held_out.columns)
    item_rates = (likes + 0.5) / (n_ratings + 1)
    likes, n_ratings = likes_and_ratings(group_keys(seen), group_keys(held_out))
    return loss((likes + _PRIOR_RATINGS * item_rates) / (n_ratings + _PRIOR_RATINGS)), loss(item_rates)

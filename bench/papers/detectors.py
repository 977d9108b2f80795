"""UMA and its rivals. Each scores the users of `Ratings`, in their order there; a higher score is more suspect."""

import numpy as np
import scipy.sparse
from sklearn.decomposition import PCA

from fastmc import UMA
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import sum_partners
from fastmc.runtime.workers import Workers

_SWEEPS = 10


def uma(ratings, strictness=1, **options):
    """A user's largest |Y|, with τ at `strictness` times the paper's."""
    detector = UMA(tau=strictness * 10 / np.sqrt(len(ratings.users)), **options, n_jobs=1).fit(ratings)
    return detector.users_.score.loc[ratings.users.ids].to_numpy()


def robust_pca(ratings, strictness=1):
    return uma(ratings, strictness, alpha=0, kappa=0)


def variable_selection(ratings, components, gaps):
    """Users are the variables, as z-scores. Those with the least weight in the leading components are suspect.

    With gaps="mean" an unrated cell counts as the user's mean, and with "zero" as a rating of 0.
    """
    rows = ratings.by_user
    users = rows.row_numbers()
    values = ratings.values[rows.codes].astype(np.float64)
    sizes = rows.counts if gaps == "mean" else rows.n_columns
    means = np.bincount(users, values) / sizes
    spreads = np.sqrt(np.maximum(np.bincount(users, values**2) / sizes - means**2, 1e-9))
    if gaps == "mean":  # otherwise PCA does the centring, zeros included
        values -= means[users]
    z_scores = _matrix(rows, values / spreads[users])
    weights = PCA(components, svd_solver="arpack", random_state=0).fit(z_scores.T).components_
    return -(weights**2).sum(axis=0)


def reputation(ratings, rank, penalty):
    """A user's mean squared error under a ridge factorisation of the ratings. The rank is a multiple of 4."""
    values = ratings.values - np.average(ratings.values, weights=ratings.value_counts)
    by_user = ratings.by_user
    by_item = ratings.by_item
    user_matrix = _matrix(by_user, values[by_user.codes])
    item_matrix = _matrix(by_item, values[by_item.codes])

    def solved(rows, matrix, partners):
        squares = aligned_copy((partners[:, :, None] * partners[:, None]).reshape(len(partners), -1))
        grams = sum_partners(rows, squares, Workers(1)).reshape(-1, rank, rank)
        return np.linalg.solve(grams + penalty * np.eye(rank), (matrix @ partners)[:, :, None])[:, :, 0]

    items = np.random.default_rng(0).normal(size=(len(ratings.items), rank))
    for _ in range(_SWEEPS):
        users = solved(by_user, user_matrix, items)
        items = solved(by_item, item_matrix, users)
    raters = by_user.row_numbers()
    errors = values[by_user.codes] - np.einsum("ij,ij->i", users[raters], items[by_user.columns])
    return np.bincount(raters, errors**2) / by_user.counts


def shortness(ratings):
    return -ratings.by_user.counts.astype(np.float64)


def _matrix(rows, values):
    return scipy.sparse.csr_array((values, rows.columns.astype(np.int64), rows.indptr), (rows.n_rows, rows.n_columns))

"""Made-up data with planted groups, to see what clustering can find."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.datasets.generators import check_room
from fastmc.errors import InputError, check_choice, check_number, check_seed, check_whole
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import spans

_BLOB_RANK = 5
_BLOB_SPREAD = 0.3
_SUBSPACE_RANK = 10
_SUBSPACE_DIMENSION = 2
_DEFAULT_N_CLUSTERS = {"blobs": 6, "subspaces": 5, "none": 1}
_LOGIT_DEVIATIONS = {"blobs": 2.5, "subspaces": 3.0, "none": 2.5}


class ClusteredRatings(NamedTuple):
    ratings: pd.DataFrame  # user, item and rating (1 or 0)
    user_clusters: Array  # by id: the ids count from 0
    item_clusters: Array


def generate_clustered_ratings(
    case: Literal["blobs", "subspaces", "none"] = "blobs",
    n_users: int = 1000,
    n_items: int = 500,
    *,
    observed: float = 0.2,
    n_clusters: int | None = None,
    random_state: int | None = 0,
) -> ClusteredRatings:
    """Generate likes and dislikes with planted clusters of equal size.

    Likes are drawn from σ(M), for a matrix M of logits, in cells that are chosen uniformly.

    Parameters
    ----------
    case : {"blobs", "subspaces", "none"}, default="blobs"
        "blobs" has rank 5. Each side has centres from N(0, I), to which members add 0.3 N(0, I). M has deviation 2.5.
        "subspaces" has rank 10. Users lie on random planes, and items come from N(0, I). M has deviation 3.
        "none" has rank 5, and both sides come from N(0, I).
    n_users, n_items : int, default=1000 and 500
        The size of the matrix. The ids count from 0.
    observed : float, default=0.2
        The share of the cells that get a rating.
    n_clusters : int, optional
        By default, 6 blobs on each side, or 5 subspaces.
    random_state : int or None, default=0
        The seed. None draws a new one.

    Returns
    -------
    ratings : pandas.DataFrame
        The columns user, item and rating (1 or 0).
    user_clusters, item_clusters : ndarray
        The true cluster of each id.
    """
    check_choice("case", case, tuple(_DEFAULT_N_CLUSTERS))
    n_users = check_whole("n_users", n_users, 1)
    n_items = check_whole("n_items", n_items, 1)
    observed = check_number("observed", observed, lambda share: 0 < share <= 1, "a share above 0 and up to 1")
    count = _cluster_count(case, n_clusters, n_users, n_items)
    n_cells = n_users * n_items
    n_ratings = max(1, round(observed * n_cells))
    n_shuffled = min(n_cells, 50 * n_ratings)  # to draw over a fiftieth of the cells, NumPy shuffles them all
    check_room(8 * n_shuffled + 40 * n_ratings, n_ratings, n_users, n_items, _SUBSPACE_RANK)
    random = np.random.default_rng(check_seed(random_state))
    user_clusters = _balanced_labels(n_users, count, random)
    item_clusters = _balanced_labels(n_items, count if case == "blobs" else 1, random)
    users, items = _draw_factors(case, count, user_clusters, item_clusters, random)
    rows, columns = np.divmod(random.choice(n_cells, n_ratings, replace=False), n_items)
    liked = np.empty(n_ratings, np.int8)
    for span in spans(n_ratings):
        logits = np.einsum("ij,ij->i", users[rows[span]], items[columns[span]])
        liked[span] = logits > random.logistic(size=len(logits))
    return ClusteredRatings(
        pd.DataFrame({"user": rows, "item": columns, "rating": liked}), user_clusters, item_clusters
    )


def generate_subspace_points(
    n_points: int = 2000,
    n_features: int = 16,
    *,
    n_subspaces: int = 5,
    dimension: int = 4,
    noise: float = 0.1,
    random_state: int | None = 0,
) -> tuple[Array, Array]:
    """Generate points of unit length on random subspaces, and move each by noise.

    Parameters
    ----------
    n_points, n_features : int, default=2000 and 16
        The number of points, and the dimension of the space.
    n_subspaces : int, default=5
        The number of subspaces. They get equal numbers of points.
    dimension : int, default=4
        The dimension of each subspace.
    noise : float, default=0.1
        How far each point is moved, in a random direction.
    random_state : int or None, default=0
        The seed. None draws a new one.

    Returns
    -------
    points : ndarray of shape (n_points, n_features)
    labels : ndarray of shape (n_points,)
        The subspace of each point.
    """
    n_points = check_whole("n_points", n_points, 1)
    n_features = check_whole("n_features", n_features, 1)
    n_subspaces = check_whole("n_subspaces", n_subspaces, 1, n_points)
    dimension = check_whole("dimension", dimension, 1, n_features)
    noise = check_number("noise", noise, lambda length: length >= 0, "a length of 0 or more")
    check_memory(32 * n_points * n_features, f"Generating {n_points:,} points", "Ask for fewer.")
    random = np.random.default_rng(check_seed(random_state))
    labels = _balanced_labels(n_points, n_subspaces, random)
    points = _on_subspaces(labels, dimension, n_features, random)
    moves = random.standard_normal((n_points, n_features))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points + noise / np.linalg.norm(moves, axis=1, keepdims=True) * moves, labels


def _draw_factors(
    case: str, n_clusters: int, user_clusters: Array, item_clusters: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """The users' and items' factors, scaled so that the logits have the case's deviation."""
    n_users = len(user_clusters)
    n_items = len(item_clusters)
    if case == "blobs":
        users = _in_blobs(user_clusters, n_clusters, random)
        items = _in_blobs(item_clusters, n_clusters, random)
    elif case == "subspaces":
        users = _on_subspaces(user_clusters, _SUBSPACE_DIMENSION, _SUBSPACE_RANK, random)
        items = random.standard_normal((n_items, _SUBSPACE_RANK))
    else:
        users = random.standard_normal((n_users, _BLOB_RANK))
        items = random.standard_normal((n_items, _BLOB_RANK))
    mean_square = ((users.T @ users) * (items.T @ items)).sum() / (n_users * n_items)
    variance = mean_square - (users.mean(0) @ items.mean(0)) ** 2
    users *= _LOGIT_DEVIATIONS[case] / np.sqrt(max(variance, 1e-12))
    return users, items


def _in_blobs(labels: Array, n_clusters: int, random: np.random.Generator) -> Array:
    centres = random.standard_normal((n_clusters, _BLOB_RANK))
    return centres[labels] + random.normal(0, _BLOB_SPREAD, (len(labels), _BLOB_RANK))


def _cluster_count(case: str, n_clusters: int | None, n_users: int, n_items: int) -> int:
    """The default number for the case, or the caller's if the case can have so many."""
    if n_clusters is None:
        return _DEFAULT_N_CLUSTERS[case]
    count = check_whole("n_clusters", n_clusters, 1, min(n_users, n_items) if case == "blobs" else n_users)
    if case == "none" and count > 1:
        raise InputError(f'The case "none" has no clusters. Leave n_clusters={count} out, or choose another case.')
    return count


def _balanced_labels(size: int, count: int, random: np.random.Generator) -> Array:
    return random.permutation(size) % count


def _on_subspaces(labels: Array, dimension: int, n_features: int, random: np.random.Generator) -> Array:
    points = np.empty((len(labels), n_features))
    for label in range(labels.max() + 1):
        basis, _ = np.linalg.qr(random.standard_normal((n_features, dimension)))
        members = labels == label
        points[members] = random.standard_normal((members.sum(), dimension)) @ basis.T
    return points

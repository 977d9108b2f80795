"""Made-up data with planted groups, to see what clustering can find."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.datasets.generators import check_room
from fastmc.errors import InputError, check_choice, check_number, check_seed, check_whole
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import spans

_BLOB_RANK, _BLOB_SPREAD, _SUBSPACE_RANK = 5, 0.3, 10
_USUAL_CLUSTERS = {"blobs": 6, "subspaces": 5, "none": 1}
_DEVIATIONS = {"blobs": 2.5, "subspaces": 3.0, "none": 2.5}


class Planted(NamedTuple):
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
) -> Planted:
    """Likes drawn from σ(M) in a uniform share of the cells, where M has clusters of equal size.

    "blobs": rank 5, with 6 centres a side from N(0, I), to which members add 0.3 N(0, I); M has deviation 2.5.
    "subspaces": rank 10, with users on 5 random planes and items from N(0, I); M has deviation 3.
    "none": rank 5, with both sides from N(0, I).
    """
    check_choice("case", case, tuple(_USUAL_CLUSTERS))
    n_users = check_whole("n_users", n_users, 1)
    n_items = check_whole("n_items", n_items, 1)
    observed = check_number("observed", observed, lambda share: 0 < share <= 1, "a share above 0 and up to 1")
    count = _cluster_count(case, n_clusters, n_users, n_items)
    n_cells = n_users * n_items
    n_ratings = max(1, round(observed * n_cells))
    n_shuffled = min(n_cells, 50 * n_ratings)  # to draw over a fiftieth of the cells, NumPy shuffles them all
    check_room(8 * n_shuffled + 40 * n_ratings, n_ratings, n_users, n_items, _SUBSPACE_RANK)
    random = np.random.default_rng(check_seed(random_state))
    user_clusters = _balanced(n_users, count, random)
    item_clusters = _balanced(n_items, count if case == "blobs" else 1, random)
    if case == "blobs":
        users, items = (
            random.standard_normal((count, _BLOB_RANK))[clusters]
            + random.normal(0, _BLOB_SPREAD, (len(clusters), _BLOB_RANK))
            for clusters in (user_clusters, item_clusters)
        )
    elif case == "subspaces":
        users = _on_subspaces(user_clusters, 2, _SUBSPACE_RANK, random)
        items = random.standard_normal((n_items, _SUBSPACE_RANK))
    else:
        users, items = (random.standard_normal((n, _BLOB_RANK)) for n in (n_users, n_items))

    variance = ((users.T @ users) * (items.T @ items)).sum() / n_cells - (users.mean(0) @ items.mean(0)) ** 2
    users *= _DEVIATIONS[case] / np.sqrt(max(variance, 1e-12))
    rows, columns = np.divmod(random.choice(n_cells, n_ratings, replace=False), n_items)
    liked = np.empty(n_ratings, np.int8)
    for at in spans(n_ratings):
        logits = np.einsum("ij,ij->i", users[rows[at]], items[columns[at]])
        liked[at] = logits > random.logistic(size=len(logits))
    return Planted(pd.DataFrame({"user": rows, "item": columns, "rating": liked}), user_clusters, item_clusters)


def generate_subspace_points(
    n_points: int = 2000,
    n_features: int = 16,
    *,
    n_subspaces: int = 5,
    dimension: int = 4,
    noise: float = 0.1,
    random_state: int | None = 0,
) -> tuple[Array, Array]:
    """Points of unit length on random subspaces, each moved by noise of length `noise`; and each one's subspace."""
    n_points = check_whole("n_points", n_points, 1)
    n_features = check_whole("n_features", n_features, 1)
    n_subspaces = check_whole("n_subspaces", n_subspaces, 1, n_points)
    dimension = check_whole("dimension", dimension, 1, n_features)
    noise = check_number("noise", noise, lambda length: length >= 0, "a length of 0 or more")
    check_memory(32 * n_points * n_features, f"Generating {n_points:,} points", "Ask for fewer.")
    random = np.random.default_rng(check_seed(random_state))
    labels = _balanced(n_points, n_subspaces, random)
    points, moves = _on_subspaces(labels, dimension, n_features, random), random.standard_normal((n_points, n_features))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points + noise / np.linalg.norm(moves, axis=1, keepdims=True) * moves, labels


def _cluster_count(case: str, n_clusters: int | None, n_users: int, n_items: int) -> int:
    """The usual number for the case, or the caller's if the case can have so many."""
    if n_clusters is None:
        return _USUAL_CLUSTERS[case]
    count = check_whole("n_clusters", n_clusters, 1, min(n_users, n_items) if case == "blobs" else n_users)
    if case == "none" and count > 1:
        raise InputError(f'The case "none" has no clusters. Leave n_clusters={count} out, or choose another case.')
    return count


def _balanced(size: int, count: int, random: np.random.Generator) -> Array:
    return random.permutation(size) % count


def _on_subspaces(labels: Array, dimension: int, depth: int, random: np.random.Generator) -> Array:
    points = np.empty((len(labels), depth))
    for label in range(labels.max() + 1):
        basis, members = np.linalg.qr(random.standard_normal((depth, dimension)))[0], labels == label
        points[members] = random.standard_normal((members.sum(), dimension)) @ basis.T
    return points

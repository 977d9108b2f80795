"""scikit-learn's k-means, on one thread: its OpenMP threads change the result, and do not survive a fork."""

import functools
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import ThreadpoolController

from fastmc.kernels.compiler import Array

_MOST_POINTS, _STARTS = 10_000, 10


def k_means(points: Array, count: int, seed: int) -> Array:
    """Each point's cluster. There are fewer than `count` only if the distinct points are."""
    sample = sample_rows(len(points), max(_MOST_POINTS, 20 * count), seed)
    if _count_distinct(points[sample[: 4 * count]]) < count:  # a few mostly settle it
        count = min(count, _count_distinct(points[sample]))
    if count == 1:
        return np.zeros(len(points), np.intp)
    with _openmp().limit(limits=1):
        means = KMeans(count, n_init=_STARTS, random_state=seed % 2**32).fit(points[sample])
        return np.asarray(means.predict(points), np.intp)


def sample_rows(n_rows: int, most: int, seed: int) -> Array:
    """All the rows or a random `most` of them, ascending."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, most, replace=False))


def by_size(sizes: Array) -> Array:
    """The clusters, from the largest down."""
    return np.argsort(-sizes, kind="stable")


def _count_distinct(points: Array) -> int:
    return len(np.unique(points.round(5), axis=0))


@functools.cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")

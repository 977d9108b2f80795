"""k-means with greedy k-means++ starts.

Choosing a mixture takes hundreds of small runs. With scikit-learn's `KMeans` or SciPy's `kmeans` in place of this
one, a default CDMC fit of MovieLens 100K or 1M takes 1.3 to 1.6 times as long. Here the starts also run on our own
threads, and the result does not depend on their number.

A point x is extended to [x, 1, ‖x‖²] and a centre c to [−2c, ‖c‖², 1]. Then one matrix product gives all the squared
distances.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.sampling import sample_rows
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.clustering.nearest_centre import reassign
from fastmc.linalg import row_spans
from fastmc.runtime.workers import Workers

# The centres are fitted to a sample of the larger of these two sizes. More points would hardly move them.
_SAMPLE_SIZE = 10_000
_SAMPLE_SIZE_PER_CLUSTER = 20

_N_STARTS = 10  # more starts avoid more poor local optima, and take longer
_MAX_ITERATIONS = 300
_TOLERANCE = 1e-5  # a run stops when an iteration lowers the inertia by less than this share


def k_means(points: Array, n_clusters: int, seed: int, workers: Workers, weights: Array | None = None) -> Array:
    """Each point's cluster, numbered without gaps. There are fewer clusters if there are too few distinct points."""
    sample_size = max(_SAMPLE_SIZE, _SAMPLE_SIZE_PER_CLUSTER * n_clusters)
    rows = sample_rows(len(points), sample_size, seed)
    sample = points[rows]
    origin = sample.mean(axis=0)  # far from the origin, differences of squares would lose their precision
    lloyd = _Lloyd(sample - origin, None if weights is None else weights[rows], workers)
    generators = np.random.default_rng(seed).spawn(_N_STARTS)
    runs = workers.map(lambda random: lloyd.run(lloyd.initial_centres(n_clusters, random)), generators)
    centres = _extend_centres(min(runs, key=lambda run: run.inertia).centres)

    def nearest_centres(rows: slice) -> Array:
        distances = _extend_points(points[rows] - origin) @ centres.T
        return np.asarray(distances.argmin(axis=1))

    labels = np.concatenate(workers.map(nearest_centres, row_spans(len(points))))
    new_numbers = np.cumsum(np.bincount(labels) > 0) - 1
    return np.asarray(new_numbers[labels])


def order_by_size(sizes: Array) -> Array:
    """The numbers of the clusters, from the largest to the smallest."""
    return np.argsort(-sizes, kind="stable")


class _KMeansRun(NamedTuple):
    centres: Array
    inertia: float  # the sum of the squared distances from the points to their centres


class _Lloyd:
    """Lloyd's algorithm on one set of points. Several threads may run it at once."""

    def __init__(self, points: Array, weights: Array | None, workers: Workers) -> None:
        self._workers = workers
        self._points = _extend_points(points)
        if weights is not None:  # this weights a point's distances, and its part in the sums
            self._points *= weights[:, None]
        self._points_as_centres = _extend_centres(points)
        self._transposed = aligned_zeros(self._points.shape[1], padded_width(len(points)))
        self._transposed[:, : len(points)] = self._points.T

    def initial_centres(self, n_clusters: int, random: np.random.Generator) -> Array:
        """Greedy k-means++: each centre is the best of a few points, drawn in proportion to their squared distance."""
        transposed = self._transposed[:, : len(self._points)]
        n_candidates = 2 + int(math.log(n_clusters))
        chosen = [int(random.integers(len(self._points)))]
        distances = self._points_as_centres[chosen[0]] @ transposed  # squared, to the nearest chosen point
        while len(chosen) < n_clusters and not self._workers.is_cancelled:
            cumulative = distances.clip(0).cumsum(dtype=np.float64)
            candidates = cumulative.searchsorted(random.random(n_candidates) * cumulative[-1])
            distances_with_candidate = np.minimum(self._points_as_centres[candidates] @ transposed, distances)
            best = distances_with_candidate.sum(axis=1).argmin()
            distances = distances_with_candidate[best]
            chosen.append(candidates[best])
        return np.asarray(self._points_as_centres[chosen, :-2] / -2)

    def run(self, centres: Array) -> _KMeansRun:
        """Move the `centres` until they converge. A centre without points stays where it is."""
        labels = np.full(len(self._points), -1)
        sums = np.zeros((len(centres), self._points.shape[1]))  # of each cluster's extended points
        coordinate_sums = sums[:, :-2]
        sizes = sums[:, -2:-1]
        scratch = aligned_zeros(padded_width(1))
        inertia = math.inf
        for _ in range(_MAX_ITERATIONS):
            previous_inertia = inertia
            inertia = reassign(_extend_centres(centres) @ self._transposed, self._points, labels, sums, scratch)
            np.divide(coordinate_sums, sizes, out=centres, where=sizes > 0)
            if previous_inertia - inertia <= _TOLERANCE * abs(inertia) or self._workers.is_cancelled:
                break
        return _KMeansRun(centres, inertia)


def _extend_points(points: Array) -> Array:
    return _append_two_columns(points, 1, np.vecdot(points, points))


def _extend_centres(centres: Array) -> Array:
    return _append_two_columns(-2 * centres, np.vecdot(centres, centres), 1)


def _append_two_columns(matrix: Array, first: Array | int, second: Array | int) -> Array:
    extended = np.empty((len(matrix), matrix.shape[1] + 2), np.float32)
    extended[:, :-2] = matrix
    extended[:, -2] = first
    extended[:, -1] = second
    return extended

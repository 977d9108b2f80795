"""k-means, for a search that makes hundreds of small runs. scikit-learn's has a high fixed cost for each.

A point is [x, 1, ‖x‖²] and a centre [−2c, ‖c‖², 1], so that one matrix product gives all squared distances.
"""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.clustering.sampling import sample_rows
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.clustering.nearest_centre import reassign
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Workers, spans

_MOST_POINTS, _POINTS_A_CLUSTER = 10_000, 20  # that the centres are fitted to: the larger of the two
_STARTS, _MOST_STEPS = 10, 300
_TOLERANCE = 1e-5  # of the cost
_POINTS_AT_ONCE = 4096


def k_means(points: Array, count: int, seed: int, workers: Workers) -> Array:
    """Each point's cluster, from the best of ten starts. There are fewer than `count` if the distinct points are."""
    some = points[sample_rows(len(points), max(_MOST_POINTS, _POINTS_A_CLUSTER * count), seed)]
    origin = some.mean(axis=0)  # near the points, the differences of squares stay exact enough
    sample = _Sample(some - origin, workers)
    randoms = np.random.default_rng(seed).spawn(_STARTS)
    fits = workers.map(lambda random: sample.refined(sample.seeds(count, random)), randoms)
    centres = _as_centres(min(fits, key=lambda fit: fit[0])[1])

    def nearest(at: slice) -> Array:
        return np.asarray((_as_points(points[at] - origin) @ centres.T).argmin(axis=1))

    labels = np.concatenate(workers.map(nearest, spans(len(points), _POINTS_AT_ONCE)))
    return np.asarray(np.cumsum(np.bincount(labels) > 0)[labels] - 1)


def order_by_size(sizes: Array) -> Array:
    """The clusters, from the largest down."""
    return np.argsort(-sizes, kind="stable")


class _Sample:
    def __init__(self, places: Array, workers: Workers) -> None:
        self._points, self._workers = _as_points(places), workers
        self._each_as_centre = _as_centres(places)
        self._columns = aligned_zeros(self._points.shape[1], padded_width(len(places)))
        self._columns[:, : len(places)] = self._points.T

    def seeds(self, count: int, random: np.random.Generator) -> Array:
        """Greedy k-means++: each is the best of a few points, drawn by their squared distance from the others."""
        columns, n_trials = self._columns[:, : len(self._points)], 2 + int(math.log(count))
        chosen = [int(random.integers(len(self._points)))]
        least = self._each_as_centre[chosen[0]] @ columns
        while len(chosen) < count and not self._workers.is_cancelled:
            shares = least.clip(0).cumsum(dtype=np.float64)
            trials = shares.searchsorted(random.random(n_trials) * shares[-1])
            outcomes = np.minimum(self._each_as_centre[trials] @ columns, least)
            best = outcomes.sum(axis=1).argmin()
            least = outcomes[best]
            chosen.append(trials[best])
        return np.asarray(self._points[chosen, :-2])

    def refined(self, centres: Array) -> tuple[float, Array]:
        """The cost and the centres after Lloyd's steps. A centre without points stays where it is."""
        labels, sums = np.full(len(self._points), -1), np.zeros((len(centres), self._points.shape[1]))
        places, sizes, cost, picks = sums[:, :-2], sums[:, -2:-1], math.inf, aligned_zeros(LANES)
        for _ in range(_MOST_STEPS):
            earlier, cost = cost, reassign(_as_centres(centres) @ self._columns, self._points, labels, sums, picks)
            np.divide(places, sizes, out=centres, where=sizes > 0)
            if earlier - cost <= _TOLERANCE * abs(cost) or self._workers.is_cancelled:
                break
        return cost, centres


def _as_points(places: Array) -> Array:
    return _extended(places, 1, np.vecdot(places, places))


def _as_centres(places: Array) -> Array:
    return _extended(-2 * places, np.vecdot(places, places), 1)


def _extended(rows: Array, one: Array | int, other: Array | int) -> Array:
    out = np.empty((len(rows), rows.shape[1] + 2), np.float32)
    out[:, :-2], out[:, -2], out[:, -1] = rows, one, other
    return out

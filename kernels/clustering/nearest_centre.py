"""The step of k-means that BLAS cannot do: each point goes to its nearest centre, 16 points at a time."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.vector import LANES, load, splat, store, total, where_above


@kernel
def reassign(distances: Array, points: Array, labels: Array, sums: Array, picks: Array) -> float:
    """Update `labels`, where −1 is none, and each cluster's `sums` of points. Returns the sum of the least distances.

    `distances` has a row a centre, padded with zeros to whole vectors. `picks` is scratch for one vector.
    """
    cost = 0.0
    for first in range(0, len(points), LANES):
        least, pick = load(distances, first), splat(0)
        for centre in range(1, len(distances)):
            its = load(distances, centre * distances.shape[1] + first)
            least, pick = where_above(least, its, its, least), where_above(least, its, splat(centre), pick)
        cost += total(least)
        store(picks, 0, pick)
        for point in range(first, min(first + LANES, len(points))):
            old, new = labels[np.uintp(point)], np.intp(picks[np.uintp(point - first)])
            if new != old:  # after the first steps, few move
                labels[point] = new
                for k in range(points.shape[1]):
                    sums[new, k] += points[point, k]
                    sums[max(old, 0), k] -= (old >= 0) * points[point, k]
    return cost

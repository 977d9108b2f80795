"""The assignment step of k-means: each point moves to its nearest centre. It handles 16 points at a time."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.vector import LANES, load, splat, store, total, where_above


@kernel
def reassign(distances: Array, points: Array, labels: Array, sums: Array, scratch: Array) -> float:
    """Update the `labels`, and the `sums` of each cluster's points. Returns the sum of the smallest distances.

    `distances` has a row for each centre, padded with zeros to whole vectors. A label of −1 means no cluster yet.
    `scratch` holds one vector.
    """
    inertia = 0.0
    for first in range(0, len(points), LANES):
        smallest = load(distances, first)
        nearest = splat(0)
        for centre in range(1, len(distances)):
            distance = load(distances, centre * distances.shape[1] + first)
            nearest = where_above(smallest, distance, splat(centre), nearest)
            smallest = where_above(smallest, distance, distance, smallest)
        inertia += total(smallest)
        store(scratch, 0, nearest)
        for point in range(first, min(first + LANES, len(points))):
            old_label = labels[np.uintp(point)]
            new_label = int(scratch[np.uintp(point - first)])
            if new_label != old_label:  # rare after the first iterations
                labels[point] = new_label
                _move_point(points, point, old_label, new_label, sums)
    return inertia


@inlined
def _move_point(points: Array, point: int, old_label: int, new_label: int, sums: Array) -> None:
    for k in range(points.shape[1]):
        sums[new_label, k] += points[point, k]
        if old_label >= 0:
            sums[old_label, k] -= points[point, k]

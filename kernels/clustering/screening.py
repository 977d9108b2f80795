"""The Lasso's check of optimality: every atom against the residuals of 16 targets at a time, a target a lane.

The products are reduced as they are made, to the strongest atom of each bucket, so none is written to memory.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.linalg.sparse_products import weighted_sum
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, store_tile, zero_tile
from fastmc.kernels.simd.vector import LANES, Vector, larger, load, magnitude, splat, store, where_above, without_lanes


class Points(NamedTuple):
    """Rows of float32 for the Lasso: sparse, or dense with `indptr` and `columns` empty."""

    values: Array  # flat
    indptr: Array  # int64
    columns: Array  # int32
    n_rows: int
    depth: int  # the number of columns, a multiple of 16


@kernel
def screen_dense(tiles: Array, residuals: Array, closed: Array, scores: Array, picks: Array, scratch: Array) -> None:
    """For each group, bucket and lane: the largest |atom·residual| among the atoms that are not closed, and that atom.

    `tiles` has the shape (tiles, depth, HEIGHT), `residuals` (groups, depth, 16), and `scores` and `picks`
    (groups, buckets, 16). `closed` has a bit a lane, for each group and atom.
    """
    depth, n_buckets = residuals.shape[1], scores.shape[1]
    for bucket in range(n_buckets):
        for group in range(len(residuals)):
            best = pick = splat(0)
            for at in range(len(tiles) * bucket // n_buckets, len(tiles) * (bucket + 1) // n_buckets):
                tile = zero_tile()
                for k in range(depth):
                    residual = load(residuals, (group * depth + k) * LANES)
                    tile = add_outer(tile, tiles, (at * depth + k) * HEIGHT, 1, residual)
                store_tile(scratch, 0, LANES, tile)
                atom = splat(at * HEIGHT)
                for row in range(HEIGHT):
                    bits = closed[np.uintp(group), np.uintp(at * HEIGHT + row)]
                    best, pick = _stronger(load(scratch, row * LANES), bits, atom + row, best, pick)
            store(scores, (group * n_buckets + bucket) * LANES, best)
            store(picks, (group * n_buckets + bucket) * LANES, pick)


@kernel
def screen_sparse(atoms: Points, residuals: Array, closed: Array, scores: Array, picks: Array) -> None:
    """As `screen_dense`."""
    n_buckets = scores.shape[1]
    for group in range(len(residuals)):
        for bucket in range(n_buckets):
            best = pick = splat(0)
            for atom in range(atoms.n_rows * bucket // n_buckets, atoms.n_rows * (bucket + 1) // n_buckets):
                products = weighted_sum(atoms.indptr, atoms.columns, atoms.values, atom, residuals[group], 0)
                best, pick = _stronger(products, closed[np.uintp(group), np.uintp(atom)], splat(atom), best, pick)
            store(scores, (group * n_buckets + bucket) * LANES, best)
            store(picks, (group * n_buckets + bucket) * LANES, pick)


@inlined
def _stronger(products: Vector, closed: int, atom: Vector, best: Vector, pick: Vector) -> tuple[Vector, Vector]:
    score = without_lanes(magnitude(products), closed)
    return larger(score, best), where_above(score, best, atom, pick)

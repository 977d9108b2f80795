"""Products of a tall matrix. BLAS would bring threads of its own, and results that depend on their number."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, load_tile, store_tile, zero_tile
from fastmc.kernels.simd.vector import LANES, add_to, load, splat, store

_ROWS_IN_CACHE = 64


@kernel
def tall_times_small(tall: Array, small: Array, out: Array) -> None:
    """out = tall @ small, whose width is a multiple of 16."""
    (depth, width), whole = small.shape, len(tall) - len(tall) % HEIGHT
    for row in range(0, whole, HEIGHT):
        for lane in range(0, width, LANES):
            tile = zero_tile()
            for k in range(depth):
                tile = add_outer(tile, tall, row * depth + k, depth, load(small, k * width + lane))
            store_tile(out, row * width + lane, width, tile)
    for row in range(whole, len(tall)):
        for lane in range(0, width, LANES):
            part = splat(0)
            for k in range(depth):
                part += tall[np.uintp(row), np.uintp(k)] * load(small, k * width + lane)
            store(out, row * width + lane, part)


@kernel
def add_inner(left: Array, right: Array, out: Array) -> None:
    """Add left.T @ right to `out`, for as many columns of `right` as `out` has. Its sides are multiples of 16."""
    depth, width = out.shape
    for first in range(0, len(left), _ROWS_IN_CACHE):
        for top in range(0, depth, HEIGHT):
            for lane in range(0, width, LANES):
                tile = load_tile(out, top * width + lane, width)
                for row in range(first, min(first + _ROWS_IN_CACHE, len(left))):
                    tile = add_outer(tile, left, row * depth + top, 1, load(right, row * right.shape[1] + lane))
                store_tile(out, top * width + lane, width, tile)


@kernel
def scale_rows(tall: Array, scales: Array, out: Array) -> None:
    """out = tall × scales[:, None]."""
    width = tall.shape[1]
    for row in range(len(tall)):
        for at in range(row * width, (row + 1) * width, LANES):
            store(out, at, scales[row] * load(tall, at))


@kernel
def subtract_multiples(out: Array, first: Array, first_share: float, second: Array, second_share: float) -> None:
    """out −= first_share × first + second_share × second."""
    for at in range(0, out.size, LANES):
        store(out, at, load(out, at) - first_share * load(first, at) - second_share * load(second, at))


@kernel
def add_moments(tall: Array, centre: Array, sums: Array) -> None:
    """Add each column's Σ (x − centre) and Σ (x − centre)² to the two rows of `sums`."""
    width = tall.shape[1]
    for row in range(len(tall)):
        for lane in range(0, width, LANES):
            deviation = load(tall, row * width + lane) - load(centre, lane)
            add_to(sums, lane, deviation)
            add_to(sums, width + lane, deviation * deviation)

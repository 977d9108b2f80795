"""Products of a tall matrix. BLAS would bring threads of its own, and results that depend on their number."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, load_tile, store_tile, zero_tile
from fastmc.kernels.simd.vector import LANES, add_to, load, splat, store

_ROWS_IN_CACHE = 64  # each tile of a result passes over so many rows; more would not stay in the first cache


@kernel
def tall_times_small(tall: Array, small: Array, out: Array) -> None:
    """out = tall @ small, whose width is a multiple of 16."""
    depth, width = small.shape
    tiles_end = len(tall) - len(tall) % HEIGHT
    for row in range(0, tiles_end, HEIGHT):
        for column in range(0, width, LANES):
            tile = zero_tile()
            for k in range(depth):
                tile = add_outer(tile, tall, row * depth + k, depth, load(small, k * width + column))
            store_tile(out, row * width + column, width, tile)
    for row in range(tiles_end, len(tall)):
        for column in range(0, width, LANES):
            sums = splat(0)
            for k in range(depth):
                sums += tall[np.uintp(row), np.uintp(k)] * load(small, k * width + column)
            store(out, row * width + column, sums)


@kernel
def add_inner(left: Array, right: Array, is_symmetric: bool, out: Array) -> None:
    """Add left.T @ right to `out`, for as many columns of `right` as `out` has. Both its sides are multiples of 16.

    Of a symmetric result, only the upper triangle is valid.
    """
    height, width = out.shape
    for first_row in range(0, len(left), _ROWS_IN_CACHE):
        end_row = min(first_row + _ROWS_IN_CACHE, len(left))
        for out_row in range(0, height, HEIGHT):
            first_column = out_row - out_row % LANES if is_symmetric else 0
            for column in range(first_column, width, LANES):
                tile = load_tile(out, out_row * width + column, width)
                for row in range(first_row, end_row):
                    tile = add_outer(tile, left, row * height + out_row, 1, load(right, row * right.shape[1] + column))
                store_tile(out, out_row * width + column, width, tile)


@kernel
def scale_rows(tall: Array, scales: Array, out: Array) -> None:
    """out = tall × scales[:, None]."""
    width = tall.shape[1]
    for row in range(len(tall)):
        for offset in range(row * width, (row + 1) * width, LANES):
            store(out, offset, scales[row] * load(tall, offset))


@kernel
def subtract_multiples(out: Array, first: Array, first_scale: float, second: Array, second_scale: float) -> None:
    """out −= first_scale × first + second_scale × second."""
    for offset in range(0, out.size, LANES):
        store(out, offset, load(out, offset) - first_scale * load(first, offset) - second_scale * load(second, offset))


@kernel
def add_moments(tall: Array, centre: Array, sums: Array) -> None:
    """Add each column's Σ (x − centre) and Σ (x − centre)² to the two rows of `sums`."""
    width = tall.shape[1]
    for row in range(len(tall)):
        for column in range(0, width, LANES):
            deviation = load(tall, row * width + column) - load(centre, column)
            add_to(sums, column, deviation)
            add_to(sums, width + column, deviation * deviation)

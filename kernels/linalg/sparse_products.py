"""Sparse rows times a dense matrix x, whose width is a multiple of 16.

A cell's column is a row of x. The word `start` is used for the first of some columns of x.
"""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.vector import LANES, Vector, add_to, load, prefetch, splat, store, total

_CELLS_AHEAD = 16  # far enough for a prefetch to arrive in time
_STRIP = 4 * LANES  # columns of x that are summed together, so that the cells are read a quarter as often


@kernel
def sum_partners(indptr: Array, columns: Array, x: Array, out: Array) -> None:
    """out[row] = Σ x[column], over the row's cells."""
    width = x.shape[1]
    strips_end = width - width % _STRIP
    last_cell = len(columns) - 1
    for row in range(len(out)):
        for start in range(0, strips_end, _STRIP):
            first = second = third = fourth = splat(0)
            for cell in range(indptr[row], indptr[row + 1]):
                offset = _row_offset(x, columns, cell) + start
                first += load(x, offset)
                second += load(x, offset + LANES)
                third += load(x, offset + 2 * LANES)
                fourth += load(x, offset + 3 * LANES)
                upcoming = _row_offset(x, columns, min(cell + _CELLS_AHEAD, last_cell)) + start
                prefetch(x, upcoming)
                prefetch(x, upcoming + 2 * LANES)
            for k, sums in enumerate((first, second, third, fourth)):
                store(out, row * width + start + k * LANES, sums)
        for start in range(strips_end, width, LANES):
            sums = splat(0)
            for cell in range(indptr[row], indptr[row + 1]):
                sums += load(x, _row_offset(x, columns, cell) + start)
            store(out, row * width + start, sums)


@kernel
def add_sparse_product(indptr: Array, columns: Array, values: Array, x: Array, out: Array) -> None:
    """Add Σ value × x[column] to each out[row]. It finishes one strip of x at a time, which stays in the cache."""
    width = x.shape[1]
    strips_end = width - width % _STRIP
    for start in range(0, strips_end, _STRIP):
        for row in range(len(out)):
            first = second = third = fourth = splat(0)
            for cell in range(indptr[row], indptr[row + 1]):
                offset = _row_offset(x, columns, cell) + start
                value = splat(values[np.uintp(cell)])
                first += value * load(x, offset)
                second += value * load(x, offset + LANES)
                third += value * load(x, offset + 2 * LANES)
                fourth += value * load(x, offset + 3 * LANES)
            for k, sums in enumerate((first, second, third, fourth)):
                add_to(out, row * width + start + k * LANES, sums)
    for start in range(strips_end, width, LANES):
        for row in range(len(out)):
            add_to(out, row * width + start, weighted_sum(indptr, columns, values, row, x, start))


@inlined
def weighted_sum(indptr: Array, columns: Array, values: Array, row: int, x: Array, start: int) -> Vector:
    """Σ value × x[column, start : start + 16], over the cells of one row."""
    sums = splat(0)
    for cell in range(indptr[row], indptr[row + 1]):
        sums += values[np.uintp(cell)] * load(x, _row_offset(x, columns, cell) + start)
    return sums


@kernel
def centred_sums(
    indptr: Array, columns: Array, levels: Array, level_values: Array, column_means: Array, out: Array
) -> None:
    """out[row] = Σ (level_values[level] − column_means[column])."""
    for row in range(len(out)):
        # Two sums take turns, so that an addition need not wait for the one before. They are vectors, because LLVM
        # would turn a sum of numbers into slow gathers.
        this_sum = other_sum = splat(0)
        for cell in range(indptr[row], indptr[row + 1]):
            this_sum += level_values[levels[np.uintp(cell)]] - column_means[columns[np.uintp(cell)]]
            this_sum, other_sum = other_sum, this_sum
        out[row] = total(this_sum + other_sum) / LANES


@kernel
def centred_product(
    indptr: Array,
    columns: Array,
    levels: Array,
    level_values: Array,
    row_means: Array,
    column_means: Array,
    x: Array,
    scales: Array,
    out: Array,
) -> None:
    """out[row] = scales[row] × Σ (level_values[level] − row_means[row] − column_means[column]) × x[column].

    The width of x is exactly 16.
    """
    for row in range(len(out)):
        row_mean = row_means[row]
        scale = scales[row]
        this_sum = other_sum = splat(0)  # they take turns, as in centred_sums
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[np.uintp(cell)]
            centred = level_values[levels[np.uintp(cell)]] - row_mean - column_means[column]
            this_sum += centred * load(x, LANES * np.intp(column))
            this_sum, other_sum = other_sum, this_sum
        store(out, row * LANES, scale * (this_sum + other_sum))


@kernel
def add_centred_rows(
    indptr: Array,
    columns: Array,
    levels: Array,
    level_values: Array,
    row_means: Array,
    column_means: Array,
    weights: Array,
    out: Array,
) -> None:
    """Add each centred row, times the columns' `weights`, to a column of `out`. The columns of `out` take turns."""
    for row in range(len(row_means)):
        target = np.uintp(row % out.shape[1])
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[np.uintp(cell)]
            centred = level_values[levels[np.uintp(cell)]] - row_means[row] - column_means[column]
            out[column, target] += centred * weights[column]


@inlined
def _row_offset(x: Array, columns: Array, cell: int) -> int:
    """Where the row of x that belongs to a cell starts."""
    return int(x.shape[1] * np.intp(columns[np.uintp(cell)]))

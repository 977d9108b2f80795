"""Sums over the cells of sparse rows."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.vector import LANES, load, splat, total


@kernel
def weighted_sums(indptr: Array, columns: Array, codes: Array, values: Array, weights: Array, out: Array) -> None:
    """out[row] = Σ values[code] × weights[column]."""
    for row in range(len(out)):
        row_sum = 0.0
        for cell in range(indptr[row], indptr[row + 1]):
            row_sum += values[codes[np.uintp(cell)]] * weights[columns[np.uintp(cell)]]
        out[row] = row_sum


@kernel
def count_levels(indptr: Array, codes: Array, levels: Array, out: Array) -> None:
    """Add to out[row] the histogram of levels[code]."""
    for row in range(len(out)):
        for cell in range(indptr[row], indptr[row + 1]):
            out[row, levels[codes[np.uintp(cell)]]] += 1


@kernel
def cell_products(indptr: Array, columns: Array, left: Array, right: Array, width: int, out: Array) -> None:
    """out[cell] = left[row, :width] · right[column, :width]. All widths are multiples of 16."""
    for row in range(len(left)):
        for cell in range(indptr[row], indptr[row + 1]):
            offset = np.int64(columns[np.uintp(cell)]) * right.shape[1]
            products = splat(0)
            for start in range(0, width, LANES):
                products += load(left, row * left.shape[1] + start) * load(right, offset + start)
            out[np.uintp(cell)] = total(products)

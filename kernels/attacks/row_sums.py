"""Sums over the cells of sparse rows."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel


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

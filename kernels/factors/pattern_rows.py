"""Loops over rows of the pattern: cutting out a part of the table, and turning singular vectors into covariates."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.vector import LANES, load, splat, store, total

LEFT_OUT = np.uint32(2**32 - 1)  # the new number of a column that is not kept


@kernel
def keep_cells(
    indptr: Array,
    columns: Array,
    codes: Array,
    rows: Array,
    new_columns: Array,
    out_indptr: Array,
    out_columns: Array,
    out_codes: Array,
) -> None:
    """Copy the cells of `rows` whose columns are kept, under their new numbers. There must be room for all cells."""
    n_kept = 0
    out_indptr[0] = 0
    for place, row in enumerate(rows):
        for cell in range(indptr[row], indptr[row + 1]):
            # Every cell is written, and the next one overwrites it if it is left out. A branch would be mispredicted.
            column = new_columns[columns[np.uintp(cell)]]
            out_columns[np.uintp(n_kept)] = column
            out_codes[np.uintp(n_kept)] = codes[np.uintp(cell)]
            n_kept += column != LEFT_OUT
        out_indptr[place + 1] = n_kept


@kernel
def root_lengths(vectors: Array, weights: Array, out: Array) -> None:
    """out[row] = x / √|x|, for x = vectors[row] × weights. `out` may be `vectors`."""
    width = vectors.shape[1]
    for row in range(len(vectors)):
        squares = splat(0)
        for column in range(0, width, LANES):
            x = load(vectors, row * width + column) * load(weights, column)
            squares += x * x
        scale = 1 / math.sqrt(math.sqrt(total(squares)) + 1e-12)
        for column in range(0, width, LANES):
            offset = row * width + column
            store(out, offset, scale * load(vectors, offset) * load(weights, column))

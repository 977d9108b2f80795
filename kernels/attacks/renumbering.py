"""New numbers for the cells of sparse rows: their places in another order, and their columns in a submatrix."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel


@kernel
def next_places(columns: Array, cursors: Array, out: Array) -> None:
    """Each cell takes the place at its column's cursor, and moves that cursor on."""
    for cell in range(len(columns)):
        out[cell] = cursors[columns[cell]]
        cursors[columns[cell]] += 1


@kernel
def select_cells(
    indptr: Array, columns: Array, rows: Array, new_columns: Array, n_kept: int, out_indptr: Array, out_columns: Array
) -> None:
    """Copy these rows with their `new_columns`, and without those from `n_kept` on. out_indptr[0] must be 0."""
    n_cells = 0
    for position in range(len(rows)):
        for cell in range(indptr[rows[position]], indptr[rows[position] + 1]):
            column = new_columns[columns[np.uintp(cell)]]
            out_columns[np.uintp(n_cells)] = column
            n_cells += column < n_kept
        out_indptr[position + 1] = n_cells

"""Merges two tables of sparse rows, as an appended store does for each block that is read."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel

Rows = tuple[Array, Array, Array]  # indptr, columns, and a value for each cell

_NO_COLUMN = np.uint32(2**32 - 1)  # above every column


@kernel
def merge_rows(older: Rows, column_map: Array, newer: Rows, out: Rows) -> None:
    """Fill `out` with the cells of both tables, in ascending order. Where both have a cell, the newer one stays.

    The older table's columns pass through the ascending `column_map`, unless that is empty.
    `out` needs room for all cells of both.
    """
    old_indptr, old_columns, old_values = older
    new_indptr, new_columns, new_values = newer
    indptr, columns, values = out
    size = 0
    indptr[0] = 0
    for row in range(len(indptr) - 1):
        old = old_indptr[row]
        old_stop = old_indptr[row + 1]
        new_stop = new_indptr[row + 1]
        for new in range(new_indptr[row], new_stop + 1):  # the last round copies the rest of the older row
            limit = new_columns[np.uintp(new)] if new < new_stop else _NO_COLUMN
            while old < old_stop:
                column = _mapped(old_columns[np.uintp(old)], column_map)
                if column >= limit:
                    old += column == limit
                    break
                columns[np.uintp(size)] = column
                values[np.uintp(size)] = old_values[np.uintp(old)]
                old += 1
                size += 1
            if new < new_stop:
                columns[np.uintp(size)] = limit
                values[np.uintp(size)] = new_values[np.uintp(new)]
                size += 1
        indptr[row + 1] = size


@inlined
def _mapped(column: np.uint32, column_map: Array) -> np.uint32:
    return column_map[column] if len(column_map) else column

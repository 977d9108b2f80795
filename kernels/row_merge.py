"""Merges two tables of sparse rows, as an appended store does for each block that is read."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.integers import copy_lanes, lanes_at_least
from fastmc.kernels.simd.vector import LANES, lowest_bit, prefetch

Rows = tuple[Array, Array, Array]  # indptr, columns, and a value for each cell

SPARE_CELLS = 2 * LANES  # a write reaches a vector ahead, and a search a vector back
_CELLS_AHEAD = 512  # the columns come from main memory, and are asked for so much earlier


@kernel
def renumber(columns: Array, column_map: Array, out: Array) -> None:
    """out = column_map[columns]. Nothing checks the columns."""
    n_whole = len(columns) // LANES * LANES
    for start in range(0, n_whole, LANES):
        prefetch(columns, start + _CELLS_AHEAD)
        prefetch(out, start + _CELLS_AHEAD)
        for lane in range(LANES):
            out[np.uintp(start + lane)] = column_map[columns[np.uintp(start + lane)]]
    for cell in range(n_whole, len(columns)):
        out[cell] = column_map[columns[cell]]


@kernel
def merge_rows(older: Rows, newer: Rows, out: Rows) -> None:
    """Fill `out` with the cells of both tables, in ascending order. Where both have a cell, the newer one stays.

    `out` needs room for all cells of both. If it has SPARE_CELLS more, the older columns may lie at its end.
    A newer cell is looked for in a window of the older row. The window moves by whole vectors, and not with each newer
    cell, so that one search need not wait for the one before.
    """
    old_indptr, old_columns, _ = older
    new_indptr, new_columns, new_values = newer
    indptr, columns, values = out
    n_added = 0
    indptr[0] = 0
    for row in range(len(indptr) - 1):
        old = old_indptr[row]  # the next cell to copy
        window = old
        old_stop = old_indptr[row + 1]
        for new in range(new_indptr[row], new_indptr[row + 1]):
            column = new_columns[np.uintp(new)]
            while window + LANES < old_stop and old_columns[np.uintp(window + LANES - 1)] < column:
                _copy_vector(older, old, out, n_added)
                window += LANES
                old = window
            _copy_vector(older, old, out, n_added)
            old = _first_at_least(column, old_columns, window, old_stop)
            columns[np.uintp(old + n_added)] = column
            values[np.uintp(old + n_added)] = new_values[np.uintp(new)]
            if old < old_stop and old_columns[np.uintp(old)] == column:
                old += 1
            else:
                n_added += 1
        for start in range(old, old_stop, LANES):
            _copy_vector(older, start, out, n_added)
        indptr[row + 1] = old_stop + n_added


@inlined
def _copy_vector(rows: Rows, start: int, out: Rows, shift: int) -> None:
    """Copy a vector of cells to their places plus `shift`. Later cells overwrite what was too much."""
    _, columns, values = rows
    _, out_columns, out_values = out
    if start + LANES <= len(columns):
        copy_lanes(columns, start, out_columns, start + shift)
        copy_lanes(values, start, out_values, start + shift)
    else:
        for cell in range(start, len(columns)):
            out_columns[cell + shift] = columns[cell]
            out_values[cell + shift] = values[cell]


@inlined
def _first_at_least(limit: np.uint32, columns: Array, start: int, stop: int) -> int:
    """The first of a vector of cells from `start` on whose column is at least `limit`, but at most `stop`."""
    bits = 1 << min(stop - start, LANES)
    if start + LANES <= len(columns):
        bits |= lanes_at_least(columns, start, limit)
    else:
        for lane in range(stop - start):
            bits |= (columns[start + lane] >= limit) << lane
    return start + lowest_bit(bits)  # type: ignore[no-any-return]

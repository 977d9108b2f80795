"""Merges two tables of sparse rows, as an appended store does for each block that is read."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.integers import copy_lanes, lanes_at_least
from fastmc.kernels.simd.vector import LANES, lowest_bit, prefetch

Rows = tuple[Array, Array, Array]  # indptr, columns, and a value for each cell

STEP = 2 * LANES  # cells that are copied at once; most runs between two newer cells should take one step

_NO_COLUMN = np.uint32(2**32 - 1)  # above every column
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

    `out` needs room for all cells of both. If it has STEP more, the older columns may lie at its end.
    """
    old_indptr, old_columns, _ = older
    new_indptr, new_columns, new_values = newer
    indptr, columns, values = out
    old = 0
    size = 0
    indptr[0] = 0
    for row in range(len(indptr) - 1):
        old_stop = old_indptr[row + 1]
        for new in range(new_indptr[row], new_indptr[row + 1]):
            column = new_columns[np.uintp(new)]
            n_copied = _copy_below(column, older, old, old_stop, out, size)
            old += n_copied
            size += n_copied
            columns[np.uintp(size)] = column
            values[np.uintp(size)] = new_values[np.uintp(new)]
            size += 1
            if old < old_stop and old_columns[np.uintp(old)] == column:
                old += 1
        size += _copy_below(_NO_COLUMN, older, old, old_stop, out, size)
        old = old_stop
        indptr[row + 1] = size


@inlined
def _copy_below(limit: np.uint32, rows: Rows, start: int, stop: int, out: Rows, out_start: int) -> int:
    """Copy the cells from `start` up to `stop` whose columns are below `limit`, and return their number.

    It copies whole steps, which saves a branch for each cell. Later cells overwrite what was too much.
    """
    _, columns, values = rows
    _, out_columns, out_values = out
    shift = out_start - start
    cell = start
    while cell + STEP <= len(columns):
        ends = 1 << min(stop - cell, STEP)
        for lane in range(0, STEP, LANES):
            ends |= lanes_at_least(columns, cell + lane, limit) << lane
            copy_lanes(columns, cell + lane, out_columns, cell + lane + shift)
            copy_lanes(values, cell + lane, out_values, cell + lane + shift)
        if lowest_bit(ends) < STEP:
            return cell + lowest_bit(ends) - start  # type: ignore[no-any-return]
        cell += STEP
    while cell < stop and columns[cell] < limit:
        out_columns[cell + shift] = columns[cell]
        out_values[cell + shift] = values[cell]
        cell += 1
    return cell - start

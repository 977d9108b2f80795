"""Replacing whole rows of a table in memory."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets, padded
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import read_only


def with_rows(table: ReadableRows, rows: Array, replacement: SparseRows, n_rows: int) -> SparseRows:
    """A copy of the table, grown to `n_rows`, with the ascending `rows` taken from `replacement`."""
    old_indptr = padded(table.indptr, n_rows)
    counts = np.diff(old_indptr)
    counts[rows] = replacement.counts
    indptr = offsets(counts)
    out = table.blank(indptr, replacement.n_columns, table.code_type)
    kept_starts = np.append(0, rows + 1)
    kept_stops = np.append(rows, n_rows)
    _copy_cells(table, old_indptr[kept_starts], old_indptr[kept_stops], out, indptr[kept_starts])
    _copy_cells(replacement, replacement.indptr[:-1], replacement.indptr[1:], out, indptr[rows])
    return out


def _copy_cells(source: ReadableRows, starts: Array, stops: Array, out: SparseRows, destinations: Array) -> None:
    """Copy each range of cells from `source` to its destination in `out`."""
    ranges = np.array([starts, stops, destinations])
    codes = source.codes.astype(out.codes.dtype, copy=False)
    for array, target in (source.columns, out.columns), (codes, out.codes):
        # As bytes, one compiled kernel serves every type.
        counting_sort.copy_ranges(read_only(array.view(np.uint8)), target.itemsize * ranges, target.view(np.uint8))

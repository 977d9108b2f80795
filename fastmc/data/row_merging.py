"""Tables that are merged as they are read: the parts of an appended store, and a store under folded-in ratings."""

from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import SparseRows
from fastmc.kernels import row_merge
from fastmc.kernels.arrays import read_only
from fastmc.runtime.workers import row_blocks

UNCHANGED = np.empty(0, np.uint32)  # the map of columns that keep their numbers

_GATHER_COST = 6  # picking a row's cells out of the files costs so many times more than merging all rows of a run

ReadRows = Callable[[slice | Array], SparseRows]


def merge_two(older: SparseRows, newer: SparseRows, column_map: Array = UNCHANGED) -> SparseRows:
    """Two tables with the same rows and type of codes as one. `column_map` renumbers the older, unless it is empty."""
    size = older.n_cells + newer.n_cells + row_merge.SPARE_CELLS
    columns = np.empty(size, np.uint32)
    old_columns = older.columns
    if len(column_map):
        old_columns = columns[size - older.n_cells :]  # the merge reads them before it writes there
        row_merge.renumber(read_only(older.columns), read_only(column_map), old_columns)
    old_rows = _kernel_rows(older.indptr, old_columns, older.codes)
    indptr = np.empty_like(older.indptr)
    codes = np.empty(size, old_rows[2].dtype)
    row_merge.merge_rows(old_rows, _kernel_rows(newer.indptr, newer.columns, newer.codes), (indptr, columns, codes))
    n_cells = indptr[-1]
    dtype = older.codes.dtype
    codes = codes[:n_cells].view(dtype) if codes.itemsize == dtype.itemsize else codes[:n_cells].astype(dtype)
    return SparseRows(indptr, columns[:n_cells], codes, newer.n_columns)


def _kernel_rows(indptr: Array, columns: Array, codes: Array) -> row_merge.Rows:
    """The kernel only moves codes, so it is compiled for their width. Codes of four bytes are too rare for that."""
    if codes.itemsize == 4:
        codes = codes.astype(np.int64)
    codes = np.ascontiguousarray(codes).view(f"u{codes.itemsize}")
    return read_only(indptr), read_only(np.ascontiguousarray(columns, np.uint32)), read_only(codes)


def read_cells(indptr: Array, places: slice | Array, read_rows: ReadRows) -> tuple[Array, Array]:
    """The columns and codes of some cells of a table. `read_rows` merges a run of its rows, or some ascending ones."""
    if isinstance(places, slice):
        columns, codes = _read_run(indptr, places, read_rows)
    else:
        columns, codes = _read_scattered(indptr, places, read_rows)
    return read_only(columns), read_only(codes)


def _read_run(indptr: Array, places: slice, read_rows: ReadRows) -> tuple[Array, Array]:
    start, stop, step = places.indices(int(indptr[-1]))
    if start >= stop or step != 1:
        return _read_scattered(indptr, np.arange(start, stop, step), read_rows)
    first_row = int(indptr.searchsorted(start, "right")) - 1
    rows = read_rows(slice(first_row, int(indptr.searchsorted(stop))))
    return rows.cells(slice(start - indptr[first_row], stop - indptr[first_row]))


def _read_scattered(indptr: Array, places: Array, read_rows: ReadRows) -> tuple[Array, Array]:
    """Merges only the rows that hold these cells, and so few at once that memory stays small."""
    empty = read_rows(slice(0, 0))
    columns = np.empty(len(places), np.uint32)
    codes = np.empty(len(places), empty.codes.dtype)
    order = np.argsort(places, kind="stable")
    places = places[order].astype(np.int64, copy=False)
    rows = indptr.searchsorted(places, "right") - 1
    first_cells = np.flatnonzero(np.diff(rows, prepend=-1, append=-1))  # of each row, and then the end
    rows = rows[first_cells[:-1]]
    n_before = offsets(indptr[rows + 1] - indptr[rows])
    for block in row_blocks(n_before):
        wanted = rows[block]
        cells = slice(first_cells[block.start], first_cells[block.stop])
        n_between = indptr[wanted[-1] + 1] - indptr[wanted[0]]
        if n_between <= _GATHER_COST * (n_before[block.stop] - n_before[block.start]):
            table = read_rows(slice(int(wanted[0]), int(wanted[-1]) + 1))
            shifts = indptr[wanted[0]]
        else:
            table = read_rows(wanted)
            shifts = np.repeat(indptr[wanted] - table.indptr[:-1], np.diff(first_cells[block.start : block.stop + 1]))
        columns[order[cells]], codes[order[cells]] = table.cells(places[cells] - shifts)
    return columns, codes

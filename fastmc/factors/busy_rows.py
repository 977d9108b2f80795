"""Reading a few cells of a table, and a start for an SVD from its busiest rows."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.factors.likelihood_terms import MAX_LEVELS
from fastmc.kernels.linalg import sparse_products
from fastmc.runtime.workers import Pass, Workers


def busiest_rows(rows: ReadableRows, n_rows: int, workers: Workers) -> tuple[Array, SparseRows]:
    """The numbers of the longest rows, in ascending order, and their cells. Of equally long rows, the first count."""
    counts = rows.counts
    n_rows = min(n_rows, len(counts))
    least = np.partition(counts, -n_rows)[-n_rows]
    longer = np.flatnonzero(counts > least)
    numbers = np.sort(np.append(longer, np.flatnonzero(counts == least)[: n_rows - len(longer)]))
    indptr, cells = rows.places_of(numbers)
    return numbers, SparseRows(indptr, *fetch_cells(rows, cells, workers), rows.n_columns)


def add_busy_rows(rows: ReadableRows, n_rows: int, start: Array, workers: Workers) -> None:
    """Add the 0/1 patterns of the longest rows to the columns of `start`, which take turns."""
    _, busy = busiest_rows(rows, n_rows, workers)
    zeros = np.zeros(max(busy.n_rows, busy.n_columns), np.float32)
    ones = np.ones(max(MAX_LEVELS, busy.n_columns), np.float32)
    levels = np.zeros(busy.n_cells, np.uint8)
    sparse_products.add_centred_rows(busy.indptr, busy.columns, levels, ones, zeros[: busy.n_rows], zeros, ones, start)


def fetch_cells(rows: ReadableRows, cells: Array, workers: Workers) -> tuple[Array, Array]:
    """The columns and codes of the ascending `cells`. A store is read only by the workers."""
    if not rows.is_stored:
        return rows.cells(cells)
    parts = workers.over(rows, Pass(_cells_in_block, (rows.indptr[:-1],), shared=(cells,)))
    columns, codes = map(np.concatenate, zip(*parts, strict=True))
    return columns, codes


def _cells_in_block(block: SparseRows, row_starts: Array, cells: Array) -> tuple[Array, Array]:
    first_cell = row_starts[0]
    start, stop = cells.searchsorted([first_cell, first_cell + block.n_cells])
    return block.cells(cells[start:stop] - first_cell)

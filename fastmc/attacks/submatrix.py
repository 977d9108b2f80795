"""Some rows and columns of the ratings, which are read from the whole table at each use."""

from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.blockwise import Result, small_blocks
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.attacks.renumbering import select_cells
from fastmc.kernels.linalg import dense_products, sparse_products
from fastmc.runtime.workers import PIECE, Workers


def new_numbers(kept: Array, size: int) -> Array:
    """For each of `size` rows: its position in `kept`. The other rows get the position after the last."""
    numbers = np.full(size, len(kept), np.uint32)
    numbers[kept] = np.arange(len(kept))
    return numbers


class Submatrix:
    """The pattern of the cells of `whole` that lie in these rows and columns. Both are in ascending order."""

    def __init__(self, whole: ReadableRows, rows: Array, columns: Array, workers: Workers) -> None:
        self._whole = whole
        self._blocks = small_blocks(whole.counts, work=PIECE)
        self._rows = rows
        self._new_columns = new_numbers(columns, whole.n_columns)
        self._n_columns = len(columns)
        self._workers = workers

    def counts(self) -> Array:
        """The number of cells in each row."""
        return np.concatenate(self._map(lambda _, indptr, __: np.diff(indptr)))

    def sum_partners(self, x: Array, scales: Array, out: Array) -> Array:
        """For each row, the sum of x[column] over its cells, times its scale."""

        def add_up(rows: slice, indptr: Array, columns: Array) -> None:
            sparse_products.sum_partners(indptr, columns, x, out[rows])
            dense_products.scale_rows(out[rows], scales[rows], out[rows])

        self._map(add_up)
        return out

    def _map(self, function: Callable[[slice, Array, Array], Result]) -> list[Result]:
        """For each block, `function` gets the positions of its rows, their `indptr` and their columns."""

        def of_block(block: slice) -> Result:
            rows = slice(*self._rows.searchsorted([block.start, block.stop]))
            return function(rows, *self._selected(self._whole.part(block), self._rows[rows] - block.start))

        return self._workers.map(of_block, self._blocks)

    def _selected(self, part: SparseRows, rows: Array) -> tuple[Array, Array]:
        indptr = np.zeros(len(rows) + 1, np.int64)
        columns = np.empty(part.n_cells, np.uint32)
        select_cells(part.indptr, read_only(part.columns), rows, self._new_columns, self._n_columns, indptr, columns)
        return indptr, columns[: indptr[-1]]

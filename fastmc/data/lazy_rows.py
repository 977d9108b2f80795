"""What the rows of a store have in common with the views of them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import ReadableRows, SparseRows, check_copy
from fastmc.runtime.scratch import check_scratch_space, scratch_array
from fastmc.runtime.workers import Workers, row_blocks, spans

_MOST_IN_MEMORY = 1 << 20  # cells; so few are not worth a temporary file


class LazyRows(ReadableRows):
    """Rows whose cells, and their times, stay on disk until they are read."""

    is_stored = True

    @abstractmethod
    def times(self, places: slice | Array = slice(None)) -> Array:
        """The times of some cells. Only rows by user can have them."""

    @abstractmethod
    def release(self) -> None:
        """Give the pages that were read back to the file cache."""

    @abstractmethod
    def recoded(self, table: Array) -> "LazyRows": ...

    @abstractmethod
    def grown(self, n_rows: int, n_columns: int) -> "LazyRows": ...

    @abstractmethod
    def transposed(self, workers: Workers) -> "LazyRows": ...

    @abstractmethod
    def opener(self, span: slice | None = None) -> "Callable[[], LazyRows]": ...

    @property
    def columns(self) -> Array:
        return self._gathered[0]

    @property
    def codes(self) -> Array:
        return self._gathered[1]

    def in_memory(self) -> SparseRows:
        """A copy of all the cells."""
        check_copy(self.n_cells, 5)
        columns, codes = (np.require(array, requirements="W") for array in self.cells(slice(None)))
        return SparseRows(self.indptr, columns, codes, self.n_columns)

    @cached_property
    def _gathered(self) -> tuple[Array, Array]:
        """All columns and codes, for the few kernels that jump about in a table. They lie in temporary files."""
        if self.n_cells <= _MOST_IN_MEMORY:
            copy = self.in_memory()
            return copy.columns, copy.codes
        types = [array.dtype for array in self.cells(slice(0, 0))]
        check_scratch_space(
            self.n_cells * sum(dtype.itemsize for dtype in types), f"Gathering {self.n_cells:,} ratings"
        )
        columns, codes = (scratch_array(self.n_cells, dtype) for dtype in types)
        for span in spans(self.n_cells):
            columns[span], codes[span] = self.cells(span)
        return columns, codes

    def holding(self, rows: Array) -> tuple[SparseRows, Array]:
        exists = rows < self.n_rows
        new_rows = np.where(exists, np.cumsum(exists) - 1, len(rows))
        return self.take(rows[exists]), new_rows.astype(np.uint32)

    def find(self, rows: Array, columns: Array) -> Array:
        """Only the rows of these pairs are read, a block of them at a time."""
        order = np.flatnonzero(rows < self.n_rows)
        order = order[np.argsort(rows[order], kind="stable")]
        distinct, n_pairs = np.unique(rows[order], return_counts=True)
        first_pairs = offsets(n_pairs)
        result = np.full(len(rows), -1)
        for block in row_blocks(offsets(self.counts[distinct])):
            pairs = order[first_pairs[block.start] : first_pairs[block.stop]]
            part = self.take(distinct[block])
            part_rows = np.arange(part.n_rows).repeat(n_pairs[block])
            places = part.find(part_rows, columns[pairs])
            result[pairs] = np.where(places < 0, -1, places - part.indptr[part_rows] + self.indptr[rows[pairs]])
        return result


@dataclass(frozen=True)
class LazyTimes:
    """The times of such rows. Like the rows, they are pickled as a reference to the store."""

    rows: LazyRows

    def __getitem__(self, places: slice | Array) -> Array:
        return self.rows.times(places)

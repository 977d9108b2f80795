"""What the rows of a store have in common with the views of them."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets, run_or_rows
from fastmc.data.rows import SparseRows, check_copy
from fastmc.data.spilled_rows import SpillingMixin
from fastmc.runtime.workers import Workers


class LazyRows(SpillingMixin):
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
        return self._gathered.columns

    @property
    def codes(self) -> Array:
        return self._gathered.codes

    def in_memory(self) -> SparseRows:
        """A copy of all the cells."""
        check_copy(self.n_cells, 5)
        columns, codes = (np.require(array, requirements="W") for array in self.cells(slice(None)))
        return SparseRows(self.indptr, columns, codes, self.n_columns)

    def gather(self, rows: Array) -> SparseRows:
        out = self.blank(offsets(self.counts[rows]), self.n_columns, self.code_type)
        for group in self.groups(rows):
            part = self.take(run_or_rows(rows[group]))
            _, cells = out.places_of(group)
            out.columns[cells] = part.columns
            out.codes[cells] = part.codes
        return out

    @cached_property
    def _gathered(self) -> SparseRows:
        """For the few kernels that jump about in a whole table."""
        return self.gather(np.arange(self.n_rows))

    def holding(self, rows: Array) -> tuple[SparseRows, Array]:
        exists = rows < self.n_rows
        new_rows = np.where(exists, np.cumsum(exists) - 1, len(rows))
        return self.take(rows[exists]), new_rows.astype(np.uint32)

    def find(self, rows: Array, columns: Array) -> Array:
        """Only the rows of these pairs are read, a group of them at a time."""
        order = np.flatnonzero(rows < self.n_rows)
        order = order[np.argsort(rows[order], kind="stable")]
        distinct, n_pairs = np.unique(rows[order], return_counts=True)
        first_pairs = offsets(n_pairs)
        result = np.full(len(rows), -1)
        for block in self.groups(distinct):
            pairs = order[first_pairs[block.start] : first_pairs[block.stop]]
            part = self.take(run_or_rows(distinct[block]))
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

"""Compressed sparse rows: the protocol that all of them meet, and the rows that lie in memory."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable
from typing import Protocol, overload

import numpy as np
from numpy.typing import DTypeLike

from fastmc._typing import Array
from fastmc.data.array_ops import checksums, histogram, offsets, padded, recoded
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import read_only
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import PIECE, Workers, row_blocks, spans, spans_of_size


class ReadableRows(Protocol):
    """Compressed sparse rows, in memory (`SparseRows`) or in a store (`LazyRows`). They are never changed.

    Row r holds the cells from `indptr[r]` up to `indptr[r + 1]`. A cell has a column and a code. The code is an
    index into a table of values. A class supplies the abstract methods, and inherits the others.
    """

    indptr: Array  # int64
    n_columns: int
    is_stored: bool  # whether the cells stay on disk until they are read

    @property
    @abstractmethod
    def columns(self) -> Array:
        """The column of each cell, as uint32."""

    @property
    @abstractmethod
    def codes(self) -> Array:
        """The code of each cell, as an unsigned integer."""

    @abstractmethod
    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        """The columns and codes of some cells."""

    @abstractmethod
    def recoded(self, table: Array) -> "ReadableRows":
        """These rows with `table[code]` in place of each code."""

    @abstractmethod
    def grown(self, n_rows: int, n_columns: int) -> "ReadableRows":
        """These rows with empty rows and columns at the end."""

    @abstractmethod
    def transposed(self, workers: Workers) -> "ReadableRows":
        """The columns as rows, each in ascending order."""

    @abstractmethod
    def holding(self, rows: Array) -> "tuple[SparseRows, Array]":
        """Rows in memory that include the given rows, and their numbers there. A row past the end stays past it."""

    @abstractmethod
    def find(self, rows: Array, columns: Array) -> Array:
        """The place of each pair's cell, or -1. Each row must be in ascending order. A row past the end is empty."""

    @abstractmethod
    def checksums(self) -> list[Array]:
        """Arrays that, together with `indptr`, identify the cells."""

    @abstractmethod
    def opener(self, span: slice | None = None) -> "Callable[[], ReadableRows] | None":
        """A function that opens these rows on another machine, or None if they are in memory.

        If that machine reads only the rows of `span`, the other rows may seem empty there.
        """

    def release(self) -> None:
        """Give the pages that were read from a store back to the file cache."""
        return

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_cells(self) -> int:
        return int(self.indptr[-1])

    @property
    def code_type(self) -> np.dtype:
        return self.cells(slice(0, 0))[1].dtype

    @functools.cached_property
    def counts(self) -> Array:
        """The number of cells in each row."""
        return np.diff(self.indptr)

    @functools.cached_property
    def blocks(self) -> list[slice]:
        """The rows in blocks of about equal work."""
        return row_blocks(self.indptr)

    def groups(self, rows: Array) -> list[slice]:
        """Cuts the array `rows` into groups whose cells are few enough to copy."""
        return spans_of_size(self.counts[rows], PIECE)

    def bounds(self, block: slice) -> Array:
        """The part of `indptr` that delimits a block of rows."""
        return self.indptr[block.start : block.stop + 1]

    def part(self, block: slice) -> "SparseRows":
        """A block of rows by itself, without a copy of its cells."""
        return self.take(block)

    def kernel_cells(self) -> tuple[Array, Array]:
        """The columns and the codes, read-only as a store's are. A kernel is then compiled once for both."""
        return read_only(self.columns), read_only(self.codes)

    def with_codes(self, codes: Array) -> "SparseRows":
        return SparseRows(self.indptr, self.columns, codes, self.n_columns)

    def row_numbers(self, cells: slice = slice(None)) -> Array:
        """The row of each cell."""
        start, stop, _ = cells.indices(self.n_cells)
        first_row = int(self.indptr.searchsorted(start, "right")) - 1
        out = np.empty(stop - start, np.uint32)
        counting_sort.spread_rows(self.indptr, first_row, start, out)
        return out

    def blank(self, indptr: Array, n_columns: int, code_type: DTypeLike) -> "SparseRows":
        """Room for a table that is worked out from this one. The caller fills its cells."""
        n_cells = int(indptr[-1])
        check_copy(n_cells, 4 + np.dtype(code_type).itemsize)
        return SparseRows(indptr, np.empty(n_cells, np.uint32), np.empty(n_cells, code_type), n_columns)

    def select(self, keep: Array) -> "SparseRows":
        """Only the cells that the mask `keep` marks."""
        check_copy(self.n_cells, 6)
        return SparseRows(self.indptr_of(keep), self.columns[keep], self.codes[keep], self.n_columns)

    def indptr_of(self, keep: Array) -> Array:
        """The `indptr` of the cells that the mask `keep` marks."""
        indptr = np.zeros_like(self.indptr)
        for block in self.blocks:
            new_bounds = indptr[block.start : block.stop + 1]
            counting_sort.count_kept(read_only(self.bounds(block)), read_only(keep), new_bounds)
        return indptr

    def compacted(self, is_used_column: Array) -> "ReadableRows":
        """Without the empty rows, and without the columns that hold no cell."""
        new_columns = (np.cumsum(is_used_column) - 1).astype(np.uint32)
        indptr = offsets(self.counts[self.counts > 0])
        return SparseRows(indptr, recoded(self.columns, new_columns), self.codes, int(is_used_column.sum()))

    def take(self, rows: slice | Array) -> "SparseRows":
        """The given rows, in the given order."""
        indptr, places = self.places_of(rows)
        columns, codes = self.cells(places)
        return SparseRows(indptr, columns, codes, self.n_columns)

    def gather(self, rows: Array) -> "SparseRows":
        """Like `take`, for rows that may be a large share of the table. Those of a store then stay out of memory."""
        return self.take(rows)

    @overload
    def places_of(self, rows: Array) -> tuple[Array, Array]: ...

    @overload
    def places_of(self, rows: slice) -> tuple[Array, slice]: ...

    def places_of(self, rows: slice | Array) -> tuple[Array, slice | Array]:
        """The `indptr` that these rows have by themselves, and where their cells lie."""
        if isinstance(rows, slice):
            bounds = self.bounds(rows)
            return bounds - bounds[0], slice(int(bounds[0]), int(bounds[-1]))
        counts = self.counts[rows]
        indptr = offsets(counts)
        return indptr, np.repeat(self.indptr[rows] - indptr[:-1], counts) + np.arange(indptr[-1])

    def column_counts(self) -> Array:
        """The number of cells in each column."""
        counts = np.zeros(self.n_columns, np.int64)
        for cells in spans(self.n_cells):
            counting_sort.count_keys(self.cells(cells)[0], counts)
        return counts

    def code_counts(self, n_codes: int, cells: slice = slice(None)) -> Array:
        """How often each code occurs."""
        start, stop, _ = cells.indices(self.n_cells)
        counts = np.zeros(n_codes, np.int64)
        for first in range(start, stop, PIECE):
            counts += histogram(self.cells(slice(first, min(first + PIECE, stop)))[1], n_codes)
        return counts


class SparseRows(ReadableRows):
    """Compressed sparse rows in memory."""

    is_stored = False

    def __init__(self, indptr: Array, columns: Array, codes: Array, n_columns: int) -> None:
        self.indptr = indptr
        self.n_columns = n_columns
        self._columns = columns
        self._codes = codes

    @staticmethod
    def from_cells(rows: Array, columns: Array, codes: Array, shape: tuple[int, int], workers: Workers) -> "SparseRows":
        """Group cells by row. Within a row they keep their order."""
        table = SparseRows(np.array([0, len(rows)]), rows, codes, shape[0])
        return _counting_sort(table, lambda piece: columns[piece], shape[1], workers)

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> "SparseRows":
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.uint8), n_columns)

    @classmethod
    def one_each(cls, columns: Array, n_columns: int) -> "SparseRows":
        """One cell in each row, in the given column."""
        return cls(np.arange(len(columns) + 1), columns.astype(np.uint32), np.zeros(len(columns), np.uint8), n_columns)

    @property
    def columns(self) -> Array:
        return self._columns

    @property
    def codes(self) -> Array:
        return self._codes

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        return self.columns[places], self.codes[places]

    def recoded(self, table: Array) -> "SparseRows":
        return self.with_codes(recoded(self.codes, table))

    def grown(self, n_rows: int, n_columns: int) -> "SparseRows":
        return SparseRows(padded(self.indptr, n_rows), self.columns, self.codes, n_columns)

    def transposed(self, workers: Workers) -> "SparseRows":
        return _counting_sort(self, self.row_numbers, self.n_rows, workers)

    def holding(self, rows: Array) -> "tuple[SparseRows, Array]":
        return self, rows

    def find(self, rows: Array, columns: Array) -> Array:
        places = np.empty(len(rows), np.int64)
        rows, columns = (read_only(np.ascontiguousarray(numbers, np.uint32)) for numbers in (rows, columns))
        counting_sort.find_cells(read_only(self.indptr), read_only(self.columns), rows, columns, places)
        return places

    def checksums(self) -> list[Array]:
        return [checksums(self.columns), checksums(self.codes)]

    def opener(self, span: slice | None = None) -> "Callable[[], ReadableRows] | None":
        return None

    def numbered(self) -> "SparseRows":
        """With each cell's place as its code."""
        return self.with_codes(np.arange(self.n_cells, dtype=np.uint32))

    def without_empty_rows(self) -> "SparseRows":
        return SparseRows(offsets(self.counts[self.counts > 0]), self.columns, self.codes, self.n_columns)

    def repeats(self) -> Array:
        """The places of the cells that the next cell repeats. Each row must be in ascending order."""
        earlier = self.columns[:-1]
        later = self.columns[1:]
        matches = [np.flatnonzero(earlier[span] == later[span]) + span.start for span in spans(len(later))]
        places = np.concatenate([np.empty(0, np.int64), *matches])
        is_last_in_row = self.indptr[self.indptr.searchsorted(places + 1)] == places + 1
        return np.asarray(places[~is_last_in_row])


def check_copy(n_cells: int, bytes_per_cell: int) -> None:
    check_memory(bytes_per_cell * n_cells, f"A copy of {n_cells:,} ratings", "Use fewer ratings, or a larger machine.")


def _counting_sort(
    table: SparseRows, columns_of: Callable[[slice], Array], n_columns: int, workers: Workers
) -> SparseRows:
    """A stable sort of cells by their columns, which become the rows. Each thread fills its own part of every row."""
    keys = table.columns
    codes = table.codes
    n_rows = table.n_columns
    thread_spans = workers.thread_spans(len(keys))
    counts = workers.map(lambda span: histogram(keys[span], n_rows), thread_spans)
    indptr = offsets(functools.reduce(np.add, counts))
    cursors = list(itertools.accumulate(counts[:-1], initial=indptr[:-1].copy()))
    out = table.blank(indptr, n_columns, codes.dtype)

    def fill(thread: int) -> None:
        for piece in workers.pieces(thread_spans[thread]):
            counting_sort.scatter(keys[piece], columns_of(piece), codes[piece], cursors[thread], out.columns, out.codes)

    workers.map(fill, range(len(thread_spans)))
    return out

"""Some of the cells of a store, as sparse rows of their own. Nothing is copied until it is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import checksums, padded, recoded
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.marks import Marks
from fastmc.data.rows import ReadableRows, SparseRows, check_copy
from fastmc.runtime.workers import PIECE, Workers

_Reader = Callable[[slice | Array], Sequence[Array]]


def subset(rows: ReadableRows, marks: Marks, workers: Workers) -> ReadableRows:
    """Only the marked cells: a copy of those in memory, and a view of those in a store."""
    if isinstance(rows, RowSubset):
        return replace(rows, marks=rows.marks.narrowed(marks, workers))
    if isinstance(rows, LazyRows):
        every_row = np.ones(rows.n_rows, bool)
        return RowSubset(rows, marks, every_row, np.ones(rows.n_columns, bool), (rows.n_rows, rows.n_columns))
    check_copy(marks.count, 4 + rows.code_type.itemsize)
    columns, codes = map(marks.chosen_from, (rows.columns, rows.codes))
    return SparseRows(marks.counts_before(rows.indptr), columns, codes, rows.n_columns)


@dataclass(eq=False, repr=False)
class RowSubset(LazyRows):
    """The marked cells of `whole`. Its rows and columns without a mark may be left out, and the others renumbered."""

    whole: LazyRows
    marks: Marks
    is_kept_row: Array
    is_kept_column: Array
    shape: tuple[int, int]  # any rows and columns past the kept ones are empty

    def __post_init__(self) -> None:
        starts = self.whole.indptr[np.append(self.is_kept_row, True)]
        self.indptr = padded(self.marks.counts_before(starts), self.shape[0])
        self.n_columns = self.shape[1]

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        columns, codes = self._read(self.whole.cells, places)
        return columns if self._new_columns is None else recoded(columns, self._new_columns), codes

    def times(self, places: slice | Array = slice(None)) -> Array:
        return self._read(lambda cells: [self.whole.times(cells)], places)[0]

    def recoded(self, table: Array) -> "RowSubset":
        return replace(self, whole=self.whole.recoded(table))

    def grown(self, n_rows: int, n_columns: int) -> "RowSubset":
        return replace(self, shape=(n_rows, n_columns))

    def transposed(self, workers: Workers) -> "RowSubset":
        whole = self.whole.transposed(workers)
        marks = self.marks.transposed(self.whole, whole.indptr)
        return RowSubset(whole, marks, self.is_kept_column, self.is_kept_row, (self.n_columns, self.n_rows))

    def compacted(self, is_used_column: Array) -> "RowSubset":
        is_kept_row = _narrowed(self.is_kept_row, self.counts > 0)
        is_kept_column = _narrowed(self.is_kept_column, is_used_column)
        shape = int(is_kept_row.sum()), int(is_kept_column.sum())
        return RowSubset(self.whole, self.marks, is_kept_row, is_kept_column, shape)

    def checksums(self) -> list[Array]:
        return [*self.whole.checksums(), checksums(self.marks.bits)]

    def opener(self, span: slice | None = None) -> "Callable[[], RowSubset]":
        """It carries the marks of the span only."""
        first, stop, _ = (span or slice(None)).indices(self.n_rows)
        rows_of_whole = np.flatnonzero(np.append(self.is_kept_row, True)).take([first, stop], mode="clip")
        open_marks = self.marks.opener(slice(*self.whole.indptr[rows_of_whole]))
        open_whole = self.whole.opener(span and slice(*rows_of_whole))
        return partial(_open, open_whole, open_marks, self.is_kept_row, self.is_kept_column, self.shape)

    def release(self) -> None:
        self.whole.release()

    def __reduce__(self) -> Any:
        return RowSubset, (self.whole, self.marks, self.is_kept_row, self.is_kept_column, self.shape)

    @cached_property
    def _new_columns(self) -> Array | None:
        """The number here of each column of the whole, or None if they all keep theirs."""
        if self.is_kept_column.all():
            return None
        return np.asarray((np.cumsum(self.is_kept_column) - 1).clip(0), np.uint32)

    def _read(self, read: _Reader, places: slice | Array) -> Sequence[Array]:
        """What `read` gives for the cells of the whole that lie at these places here."""
        if not isinstance(places, slice):
            return read(self.marks.cells_of(places))
        start, stop, step = places.indices(self.n_cells)
        if start >= stop or step != 1:
            return read(self.marks.cells_of(np.arange(start, stop, step)))
        first, last = self.marks.cells_of(np.array([start, stop - 1])).tolist()
        results = [np.empty(stop - start + 1, empty.dtype) for empty in read(slice(0, 0))]
        n_filled = 0
        for piece_start in range(first, last + 1, PIECE):
            sources = read(slice(piece_start, min(piece_start + PIECE, last + 1)))
            for source, result in zip(sources, results, strict=True):
                n_copied = self.marks.copy_marked(source, piece_start, result[n_filled:])
            n_filled += n_copied
        return [result[:-1] for result in results]  # the last entry was spare


def _narrowed(is_kept: Array, stays: Array) -> Array:
    """`stays` has an entry for each kept row, and perhaps more."""
    result = is_kept.copy()
    result[is_kept] = stays[: np.count_nonzero(is_kept)]
    return result


def _open(
    open_whole: Callable[[], LazyRows],
    open_marks: Callable[[], Marks],
    is_kept_row: Array,
    is_kept_column: Array,
    shape: tuple[int, int],
) -> RowSubset:
    return RowSubset(open_whole(), open_marks(), is_kept_row, is_kept_column, shape)

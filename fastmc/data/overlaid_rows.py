"""Stored rows with newer cells in memory: the history of a model of a store, after a fold-in."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets, padded
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.row_merging import merge_two, read_cells
from fastmc.data.rows import SparseRows
from fastmc.data.times import NO_TIME, comparable_times, times_as_read
from fastmc.errors import InputError
from fastmc.runtime.workers import Workers


@dataclass(eq=False, repr=False)
class OverlaidRows(LazyRows):
    """The two tables are merged as they are read. Where both have a cell, the newer one counts."""

    older: LazyRows
    newer: SparseRows  # of the same shape
    indptr: Array
    transposed_indptr: Array
    newer_times: Array | None = None  # as `comparable_times`
    older_has_times: bool = False
    older_unit: str | None = None

    def __post_init__(self) -> None:
        self.n_columns = self.older.n_columns

    @classmethod
    def over(cls, older: LazyRows, has_times: bool, unit: str | None, workers: Workers) -> "OverlaidRows":
        """The same cells as in `older`, whose times are described by the next two arguments."""
        newer = SparseRows.empty(older.n_rows, older.n_columns)
        newer_times = np.empty(0) if has_times else None
        return cls(older, newer, older.indptr, older.transposed(workers).indptr, newer_times, has_times, unit)

    def with_newer(self, newer: SparseRows, times: Array | None, new_rows: Array, new_columns: Array) -> "OverlaidRows":
        """With these newer cells in place of the present ones. The last two arguments are the pairs that this adds."""
        return replace(
            self,
            newer=newer,
            newer_times=times,
            indptr=self.indptr + offsets(np.bincount(new_rows, minlength=self.n_rows)),
            transposed_indptr=self.transposed_indptr + offsets(np.bincount(new_columns, minlength=self.n_columns)),
        )

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        return read_cells(self.indptr, places, self.take)

    def times(self, places: slice | Array = slice(None)) -> Array:
        """As `comparable_times`."""
        return read_cells(self.indptr, places, self._merged_times)[1]

    def take(self, rows: slice | Array) -> SparseRows:
        return self._checked(merge_two(self.older.take(rows), self.newer.take(rows)), rows)

    def recoded(self, table: Array) -> "OverlaidRows":
        return replace(self, older=self.older.recoded(table), newer=self.newer.recoded(table))

    def grown(self, n_rows: int, n_columns: int) -> "OverlaidRows":
        return replace(
            self,
            older=self.older.grown(n_rows, n_columns),
            newer=self.newer.grown(n_rows, n_columns),
            indptr=padded(self.indptr, n_rows),
            transposed_indptr=padded(self.transposed_indptr, n_columns),
        )

    def transposed(self, workers: Workers) -> "OverlaidRows":
        older = self.older.transposed(workers)
        return OverlaidRows(older, self.newer.transposed(workers), self.transposed_indptr, self.indptr)

    def column_counts(self) -> Array:
        return np.diff(self.transposed_indptr)

    def checksums(self) -> list[Array]:
        return [*self.older.checksums(), self.newer.indptr, *self.newer.checksums()]

    def opener(self, span: slice | None = None) -> "Callable[[], OverlaidRows]":
        return partial(_open, self.older.opener(span), self._arguments()[1:])

    def release(self) -> None:
        self.older.release()

    def __reduce__(self) -> Any:
        return OverlaidRows, self._arguments()

    def _arguments(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def _merged_times(self, rows: slice | Array) -> SparseRows:
        """The same rows, with times in place of their codes."""
        assert self.newer_times is not None
        indptr, places = self.older.places_of(rows)
        columns, _ = self.older.cells(places)
        times = np.full(len(columns), NO_TIME)
        if self.older_has_times:
            times = comparable_times(times_as_read(self.older.times(places), self.older_unit))
        older = SparseRows(indptr, columns, times, self.n_columns)
        indptr, places = self.newer.places_of(rows)
        newer = SparseRows(indptr, self.newer.columns[places], self.newer_times[places], self.n_columns)
        return self._checked(merge_two(older, newer), rows)

    def _checked(self, merged: SparseRows, rows: slice | Array) -> SparseRows:
        """The counts may come from a file, and kernels rely on them."""
        if not np.array_equal(merged.counts, self.counts[rows]):
            raise InputError("The ratings that were folded into this model do not fit its store. Fit it again.")
        return merged


def _open(open_older: Callable[[], LazyRows], other_arguments: tuple[Any, ...]) -> OverlaidRows:
    return OverlaidRows(open_older(), *other_arguments)

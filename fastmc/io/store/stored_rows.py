"""Sparse rows whose cells stay in a store."""

import contextlib
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import is_identity, padded, pair_keys, recoded
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.row_subset import RowSubset
from fastmc.data.rows import ReadableRows
from fastmc.data.spilled_rows import spilled_array
from fastmc.errors import InputError
from fastmc.io.store.index import OPPOSITE, Address, Direction, Index, PlainIndex
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.opening import index_at, index_on_worker
from fastmc.kernels.arrays import read_only
from fastmc.runtime.locations import as_place, remote_path
from fastmc.runtime.workers import Workers, spans

Result = TypeVar("Result")

_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits well spread


class StoredRows(LazyRows):
    """Rows that read only the blocks that are asked for. The store is opened when the first block is.

    Rows and columns past those of the store are empty. `recoding` maps the store's codes to those of these rows.
    """

    def __init__(
        self,
        address: Address,
        direction: Direction,
        indptr: Array,
        n_columns: int,
        recoding: Array | None = None,
        index: Index | None = None,
    ) -> None:
        self.address = address
        self.direction = direction
        self.indptr = indptr
        self.n_columns = n_columns
        self.recoding = recoding
        self._index = index

    @classmethod
    def from_index(cls, index: Index, direction: Direction, recoding: Array | None = None) -> "StoredRows":
        return cls(index.address, direction, index.indptr(direction), index.n_columns(direction), recoding, index)

    @property
    def index(self) -> Index:
        if self._index is None:
            self._index = self._open_index()
        return self._index

    @property
    def columns(self) -> Array:
        return self._stored_cells(slice(None))[0] if self._try_to_map() else super().columns

    @property
    def codes(self) -> Array:
        if not self._try_to_map():
            return super().codes
        return self.cells(slice(None))[1] if self.recoding is None or is_identity(self.recoding) else self._all_codes

    def times(self, places: slice | Array = slice(None)) -> Array:
        if isinstance(places, slice) and places == slice(None) and not isinstance(self.index, PlainIndex):
            return self._all_times
        return self._read(lambda index: index.times(places))

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        columns, codes = self._stored_cells(places)
        return columns, codes if self.recoding is None else recoded(codes, self.recoding)

    def recoded(self, table: Array) -> "StoredRows":
        recoding = table if self.recoding is None else table.take(self.recoding, mode="clip")
        return StoredRows(self.address, self.direction, self.indptr, self.n_columns, recoding, self._index)

    def grown(self, n_rows: int, n_columns: int) -> "StoredRows":
        indptr = padded(self.indptr, n_rows)
        return StoredRows(self.address, self.direction, indptr, n_columns, self.recoding, self._index)

    def transposed(self, workers: Workers) -> "StoredRows":
        rows = StoredRows.from_index(self.index, OPPOSITE[self.direction], self.recoding)
        return rows.grown(self.n_columns, self.n_rows)

    def checksums(self) -> list[Array]:
        sums = self.index.checksums(self.direction)
        return sums if self.recoding is None else [*sums, self.recoding]

    def opener(self, span: slice | None = None) -> "Callable[[], StoredRows]":
        shape = self.n_rows, self.n_columns
        return partial(_open_on_worker, self.address, self.direction, self.recoding, shape, span)

    def prefetch(self, rows: slice) -> None:
        """Fetch these rows from object storage, which is faster than block by block."""
        start, stop, _ = rows.indices(self.index.n_rows(self.direction))
        self._read(lambda index: index.prefetch(self.direction, slice(start, stop)))

    def release(self) -> None:
        self.index.release()

    def __reduce__(self) -> Any:
        """The open files are not pickled."""
        return StoredRows, (self.address, self.direction, self.indptr, self.n_columns, self.recoding)

    def __repr__(self) -> str:
        return f"<StoredRows: {self.address.folder}, {self.direction}>"

    @cached_property
    def _all_codes(self) -> Array:
        return self._spilled(lambda cells: self.cells(cells)[1])

    @cached_property
    def _all_times(self) -> Array:
        return self._spilled(self.times)

    def _spilled(self, read: Callable[[slice], Array]) -> Array:
        """What `read` gives for all cells, gathered in a temporary file."""
        result = spilled_array(self.n_cells, read(slice(0, 0)).dtype)
        for span in spans(self.n_cells):
            result[span] = read(span)
        return read_only(result)

    def _stored_cells(self, places: slice | Array) -> tuple[Array, Array]:
        return self._read(lambda index: index.cells(self.direction, places))

    def _try_to_map(self) -> bool:
        return self._read(lambda index: index.try_to_map(self.direction))

    def _read(self, read: Callable[[Index], Result]) -> Result:
        """After a failure, the store is opened again. Appends may have merged its files away on another machine, or
        it may have been restored since a worker opened it for an earlier job.
        """
        index = self.index
        try:
            return read(index)
        except (InputError, FileNotFoundError):
            with contextlib.suppress(InputError):
                self._index = self._open_index()
            if self._index is index:
                raise
        return read(self.index)

    def _open_index(self) -> Index:
        index = index_at(self.address)
        rows_fit = np.array_equal(padded(index.indptr(self.direction), self.n_rows), self.indptr)
        columns_fit = index.n_columns(self.direction) <= self.n_columns
        codes_fit = self.recoding is None or len(self.recoding) == index.n_values
        if not (rows_fit and columns_fit and codes_fit):
            raise InputError(f"The model does not fit its store, {self.address.folder}. Fit it again.")
        return index


def is_on_object_storage(rows: ReadableRows | None) -> bool:
    return isinstance(rows, StoredRows) and remote_path(rows.address.folder) is not None


def check_copies_agree(by_user: ReadableRows, by_item: ReadableRows, workers: Workers) -> None:
    """Refuse a store whose ratings by item are not its ratings by user. This reads both completely."""
    if isinstance(by_user, RowSubset) and isinstance(by_item, RowSubset):
        by_user, by_item = by_user.whole, by_item.whole
    if not isinstance(by_user, StoredRows):
        return
    if _digest(by_user, "by_user", workers) != _digest(by_item, "by_item", workers):
        raise damaged_store(as_place(by_user.address.folder), "its ratings by user and by item differ")


def _digest(rows: ReadableRows, direction: Direction, workers: Workers) -> int:
    """The sum of a hash of each rating. It does not depend on their order."""

    def block_digest(block: slice) -> int:
        part = rows.part(block)
        row_numbers = part.row_numbers() + block.start
        keys = pair_keys(row_numbers, part.columns) if direction == "by_user" else pair_keys(part.columns, row_numbers)
        hashes = keys.view(np.uint64)
        for _ in range(2):
            hashes *= _HASH_FACTOR
            hashes ^= (hashes >> 32) + part.codes
        return int(hashes.sum())

    return sum(workers.map(block_digest, rows.blocks)) % 2**64


def _open_on_worker(
    address: Address, direction: Direction, recoding: Array | None, shape: tuple[int, int], span: slice | None
) -> StoredRows:
    rows = StoredRows.from_index(index_on_worker(address), direction, recoding)
    if span is not None:
        rows.prefetch(span)
    return rows.grown(*shape)

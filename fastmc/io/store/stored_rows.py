"""Sparse rows whose cells stay in a store."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows, padded, pair_keys, recoded
from fastmc.errors import InputError
from fastmc.io.store.index import Address, Direction, Index, index_at, shared_index
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits well spread


class StoredRows(SparseRows):
    """Reads only the blocks that are asked for, and the store itself only once some are.

    Rows and columns past those of the store are empty. `recoding` maps the store's codes to those of these rows.
    """

    address: Address
    direction: Direction
    recoding: Array | None

    def __init__(
        self,
        address: Address,
        direction: Direction,
        indptr: Array,
        n_columns: int,
        recoding: Array | None = None,
        index: Index | None = None,
    ) -> None:
        vars(self).update(address=address, direction=direction, indptr=indptr, n_columns=n_columns, recoding=recoding)
        if index is not None:
            vars(self)["index"] = index

    @classmethod
    def of(cls, index: Index, direction: Direction, recoding: Array | None = None) -> "StoredRows":
        n_columns = len(index.indptrs[_opposite(direction)]) - 1
        return cls(index.address, direction, index.indptrs[direction], n_columns, recoding, index)

    @cached_property
    def index(self) -> Index:
        index = index_at(self.address)
        stored, n_columns = index.indptrs[self.direction], len(index.indptrs[_opposite(self.direction)]) - 1
        fits = len(stored) <= len(self.indptr) and np.array_equal(padded(stored, self.n_rows), self.indptr)
        if (
            not fits
            or n_columns > self.n_columns
            or (self.recoding is not None and len(self.recoding) != index.n_values)
        ):
            raise InputError(f"The model does not fit its store, {self.address.folder}. Fit it again.")
        return index

    @property
    def columns(self) -> Array:
        return self.index.files[f"{self.direction}.columns"][:]

    @property
    def codes(self) -> Array:
        if self.recoding is None or _keeps_codes(self.recoding):
            return self.cells(slice(None))[1]
        return self._recoded_codes

    @cached_property
    def _recoded_codes(self) -> Array:
        """A copy, which unlike a view of the file is safe to keep."""
        check_memory(self.n_cells, f"Recoding {self.n_cells:,} ratings", "Use a larger machine.")
        return self.cells(slice(None))[1]

    @property
    def has_times(self) -> bool:
        return f"{self.direction}.times" in self.index.files

    def times(self) -> Array:
        return self.index.files[f"{self.direction}.times"][:]

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        columns, codes = (self.index.files[f"{self.direction}.{name}"][places] for name in ("columns", "codes"))
        return columns, codes if self.recoding is None else recoded(codes, self.recoding)

    def recoded(self, table: Array) -> "StoredRows":
        return self._like(self.indptr, self.n_columns, table if self.recoding is None else table[self.recoding])

    def grown(self, n_rows: int, n_columns: int) -> "StoredRows":
        return self._like(padded(self.indptr, n_rows), n_columns, self.recoding)

    def transposed(self, workers: Workers) -> "StoredRows":
        return StoredRows.of(self.index, _opposite(self.direction), self.recoding).grown(self.n_columns, self.n_rows)

    def holding(self, rows: Array) -> tuple[SparseRows, Array]:
        is_held = rows < self.n_rows
        return self.take(rows[is_held]), np.where(is_held, np.cumsum(is_held) - 1, len(rows)).astype(np.uint32)

    def checksums(self) -> list[Array]:
        sums = [self.index.files[f"{self.direction}.{name}"].checksums for name in ("columns", "codes")]
        return sums if self.recoding is None else [*sums, self.recoding]

    def opener(self) -> "Callable[[], StoredRows]":
        return partial(_opened_on_a_worker, self.address, self.direction, self.recoding, self.n_rows, self.n_columns)

    def release(self) -> None:
        for file in self.index.files.values():
            file.release()

    def __reduce__(self) -> Any:
        return StoredRows, (self.address, self.direction, self.indptr, self.n_columns, self.recoding)

    def __repr__(self) -> str:
        return f"<StoredRows: {self.address.folder}, {self.direction}>"

    def _like(self, indptr: Array, n_columns: int, recoding: Array | None) -> "StoredRows":
        return StoredRows(self.address, self.direction, indptr, n_columns, recoding, vars(self).get("index"))


def check_copies_agree(by_user: SparseRows, by_item: SparseRows, workers: Workers) -> None:
    """Refuse a store whose ratings by item are not its ratings by user. This reads both whole."""
    if isinstance(by_user, StoredRows) and _digest(by_user, True, workers) != _digest(by_item, False, workers):
        raise damaged_store(Path(by_user.address.folder), "its ratings by user and by item differ")


def _digest(rows: SparseRows, is_by_user: bool, workers: Workers) -> int:
    """A sum of a hash of each rating, which does not depend on their order."""

    def of_block(block: slice) -> int:
        part = rows.part(block)
        numbers = part.row_numbers() + block.start
        hashes = (pair_keys(numbers, part.columns) if is_by_user else pair_keys(part.columns, numbers)).view(np.uint64)
        for _ in range(2):
            hashes *= _MIXER
            hashes ^= (hashes >> 32) + part.codes
        return int(hashes.sum())

    return sum(workers.map(of_block, rows.blocks)) % 2**64


def _opened_on_a_worker(
    address: Address, direction: Direction, recoding: Array | None, n_rows: int, n_columns: int
) -> StoredRows:
    return StoredRows.of(shared_index(address), direction, recoding).grown(n_rows, n_columns)


def _keeps_codes(recoding: Array) -> bool:
    return np.array_equal(recoding, np.arange(len(recoding)))


def _opposite(direction: Direction) -> Direction:
    return "by_item" if direction == "by_user" else "by_user"

"""A version of an appended store. Its parts are merged as they are read, a block of rows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets, recoded
from fastmc.data.rows import SparseRows
from fastmc.data.validation import rows_ascend
from fastmc.io.store.index import Address, Direction, Field, Index
from fastmc.io.store.layers import Layer, merged_rows
from fastmc.io.store.manifest import STAMP_FILES
from fastmc.io.store.mapped_columns import CheckedColumn, damaged_store
from fastmc.io.store.parts import StorePart
from fastmc.io.store.store_folder import Archive
from fastmc.io.store.versions import Versions
from fastmc.kernels.arrays import read_only
from fastmc.runtime.locations import Place
from fastmc.runtime.workers import row_blocks

_GATHER_COST = 6  # picking a row's cells out of the files costs so many times more than merging all rows of a run

_ReadRows = Callable[[slice | Array], SparseRows]


class MergedIndex(Index):
    def __init__(
        self, folder: Place, parts: Sequence[StorePart], versions: Versions, version: int, contents: Archive
    ) -> None:
        self.address = Address(str(folder), versions.fingerprints[version])
        self.n_values = len(versions.values_at(version))
        self.has_times = bool(versions.time_types)
        self.contents = contents
        self._folder = folder
        self._versions = versions
        self._version = version
        parts = [part for part in parts if part.entry.first <= version]
        self._all_layers = [Layer(_with_needed_files(part, version), versions, version) for part in parts]
        self._layers = [layer for layer in self._all_layers if layer.part.files]
        self._indptrs: dict[Direction, Array] = {}

    def n_rows(self, direction: Direction) -> int:
        return self._versions.n_rows(direction, self._version)

    def indptr(self, direction: Direction) -> Array:
        if direction not in self._indptrs:
            counts = np.zeros(self.n_rows(direction))
            for layer in self._all_layers:
                counts += np.bincount(layer.row_numbers[direction].clip(0), layer.n_added(direction), len(counts))
            if not counts.all():
                raise damaged_store(self._folder, "a user or an item has no rating")
            self._indptrs[direction] = offsets(counts.astype(np.int64))
        return self._indptrs[direction]

    def cells(self, direction: Direction, places: slice | Array, recoding: Array | None) -> tuple[Array, Array]:
        return self._read(direction, places, lambda rows: self._merged(direction, rows, "codes", recoding))

    def times(self, places: slice | Array) -> Array:
        return self._read("by_user", places, lambda rows: self._merged("by_user", rows, "times"))[1]

    def checksums(self, direction: Direction) -> list[Array]:
        return [np.frombuffer(f"{direction} {self.address.fingerprint}".encode(), np.uint8)]

    def prefetch(self, direction: Direction, rows: slice) -> None:
        for layer in self._layers:
            _, places = layer.locate(direction, rows)
            for field in "columns", "codes":
                layer.part.files[f"{direction}.{field}"].prefetch(places)

    def open_files(self) -> list[CheckedColumn]:
        return [file for layer in self._layers for file in layer.part.files.values()]

    def _merged(
        self, direction: Direction, rows: slice | Array, field: Field, recoding: Array | None = None
    ) -> SparseRows:
        """Some rows, with the `field` in place of their codes. An array of rows must ascend."""
        tables = []
        for layer in self._layers:
            table = layer.read(direction, rows, field)
            if field == "codes":
                table = table.recoded(layer.code_map if recoding is None else recoded(layer.code_map, recoding))
            tables.append(table)
        merged = merged_rows(direction, self._layers, tables)
        indptr = self.indptr(direction)
        is_sound = np.array_equal(merged.counts, indptr[1:][rows] - indptr[:-1][rows])
        if is_sound and self._layers[-1].has_later_cells:  # only these have cells whose order is not checked yet
            is_sound = not merged.n_cells or rows_ascend(merged.indptr, merged.columns, slice(None))
        if not is_sound:
            raise damaged_store(self._folder, "its parts do not fit together")
        return merged

    def _read(self, direction: Direction, places: slice | Array, read_rows: _ReadRows) -> tuple[Array, Array]:
        indptr = self.indptr(direction)
        if isinstance(places, slice):
            columns, codes = _read_run(indptr, places, read_rows)
        else:
            columns, codes = _read_scattered(indptr, places, read_rows)
        return read_only(columns), read_only(codes)


def _with_needed_files(part: StorePart, version: int) -> StorePart:
    """Stamps and replaced ratings serve only a version that the part has outlived. Open files are scarce."""
    if version < part.entry.last:
        return part
    needed = {name: file for name, file in part.files.items() if name not in STAMP_FILES}
    return replace(part, files={} if part.entry.is_replaced else needed)


def _read_run(indptr: Array, places: slice, read_rows: _ReadRows) -> tuple[Array, Array]:
    start, stop, step = places.indices(int(indptr[-1]))
    if start >= stop or step != 1:
        return _read_scattered(indptr, np.arange(start, stop, step), read_rows)
    first_row = int(indptr.searchsorted(start, "right")) - 1
    rows = read_rows(slice(first_row, int(indptr.searchsorted(stop))))
    return rows.cells(slice(start - indptr[first_row], stop - indptr[first_row]))


def _read_scattered(indptr: Array, places: Array, read_rows: _ReadRows) -> tuple[Array, Array]:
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

"""A part of an appended store: the ratings of one append, or of several that have been merged.

A part numbers users and items as its last version does, and lists only the rows in which it has cells. Each cell has
a stamp: twice the version that brought it, plus 1 if it replaced an earlier rating.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.io.store import index
from fastmc.io.store.index import DIRECTIONS, OPPOSITE, Direction
from fastmc.io.store.manifest import STAMP_FILES, PartEntry
from fastmc.io.store.mapped_columns import BlockCheck, CheckedColumn, ColumnWriter, damaged_store
from fastmc.io.store.store_folder import CELL_FILES, Archive
from fastmc.io.store.versions import Versions
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import read_only
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import write_archive
from fastmc.runtime.locations import Place
from fastmc.runtime.schema import checked_array, require

_DOCUMENT: rules.Schema = {"files": {**index.FILE_TYPES, **{f"{name}?": index.UNSIGNED for name in STAMP_FILES}}}


class PartRows(NamedTuple):
    """The rows of one direction in which a part has cells."""

    numbers: Array  # uint32, ascending
    indptr: Array
    n_added: Array  # uint32: for each, the cells that replace no earlier rating

    @classmethod
    def of(cls, numbers: Array, counts: Array, n_added: Array) -> "PartRows":
        """Those of the given rows that have cells."""
        kept = np.flatnonzero(counts)
        return cls(numbers[kept].astype(np.uint32), offsets(counts[kept]), n_added[kept].astype(np.uint32))


@dataclass(frozen=True)
class StorePart:
    entry: PartEntry
    values: Array  # float64; its codes are indices into these
    rows: Mapping[Direction, PartRows]
    files: Mapping[str, CheckedColumn]  # by names such as "by_user.columns"; version 0 has no stamps

    @property
    def n_cells(self) -> int:
        return int(self.rows["by_user"].indptr[-1])

    def release(self) -> None:
        for file in self.files.values():
            file.release()


def stamps_of(version: int, is_replacement: Array) -> Array:
    return np.asarray(is_replacement.astype(stamp_type(version)) + 2 * version)


def stamp_type(version: int) -> np.dtype:
    return np.min_scalar_type(2 * version + 1)


def count_added(indptr: Array, stamps: Array, version: int) -> Array:
    """The number of pairs that these rows have added, up to a version."""
    is_added = ((stamps & 1) == 0) & (stamps <= 2 * version)
    n_before = np.zeros_like(indptr)
    counting_sort.count_kept(read_only(indptr), read_only(is_added), n_before)
    return np.diff(n_before)


def write_part_archive(
    file: Path, values: Array, rows: Mapping[Direction, PartRows], files: Mapping[str, ColumnWriter | CheckedColumn]
) -> Archive:
    arrays = {
        f"{direction}.{name}": array for direction in DIRECTIONS for name, array in rows[direction]._asdict().items()
    }
    arrays |= {f"{name}.checksums": files[name].checksums for name in sorted(files)}
    document = {"files": {name: files[name].dtype.str for name in sorted(files)}}
    write_archive(file, document, arrays | {"values": values.astype(np.float64)})
    return Archive.of(file)


def open_part(folder: Place, entry: PartEntry, versions: Versions) -> StorePart:
    document, arrays = entry.archive.read(folder)
    with rules.refusing(lambda cause: damaged_store(folder, f"{entry.archive.name}: {cause}")):
        rules.check_document(document, _DOCUMENT)
        return _checked_part(folder, entry, versions, document["files"], arrays)


def _checked_part(
    folder: Place, entry: PartEntry, versions: Versions, types: Mapping[str, Any], arrays: Mapping[str, Array]
) -> StorePart:
    require(entry.last <= versions.latest, "it is newer than the store")
    values = checked_array(arrays, "values", np.float64, None)
    require(np.isfinite(values).all(), "values is not finite")
    rows = {}
    checks: dict[str, BlockCheck] = {"by_user.times": index.are_times}
    for direction, indptr in index.checked_indptrs(arrays).items():
        rows[direction] = _checked_rows(direction, indptr, versions.n_rows(direction, entry.last), arrays)
        n_columns = versions.n_rows(OPPOSITE[direction], entry.last)
        if entry.is_replaced:  # a pair may have been replaced several times
            checks[f"{direction}.columns"] = functools.partial(index.are_below, n_columns)
        else:
            checks[f"{direction}.columns"] = functools.partial(index.are_columns, indptr, n_columns)
        checks[f"{direction}.codes"] = functools.partial(index.are_below, len(values))
        checks[f"{direction}.stamps"] = functools.partial(index.are_below, 2 * entry.last + 2)

    names = [*CELL_FILES, *(STAMP_FILES if entry.last else ())]
    time_type = versions.time_type(entry.last)
    if time_type is None:
        names.remove("by_user.times")
    else:
        require(types["by_user.times"] == ("<i8" if time_type.kind == "M" else time_type.str), "its times do not fit")
    files = index.open_cell_files(folder, entry.prefix, {name: types[name] for name in names}, arrays, checks)
    return StorePart(entry, values, rows, files)


def _checked_rows(direction: Direction, indptr: Array, n_rows: int, arrays: Mapping[str, Array]) -> PartRows:
    numbers = checked_array(arrays, f"{direction}.numbers", np.uint32, len(indptr) - 1)
    require((numbers[1:] > numbers[:-1]).all() and numbers[-1] < n_rows, f"{direction}.numbers is out of order")
    n_added = checked_array(arrays, f"{direction}.n_added", np.uint32, len(numbers))
    require((n_added <= np.diff(indptr)).all(), f"{direction}.n_added has a value out of range")
    return PartRows(numbers, indptr, n_added)

"""The index of a store: where each row lies in the files, and their checksums. A worker needs nothing more."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.validation import rows_ascend
from fastmc.io.store.fetched_columns import open_column
from fastmc.io.store.mapped_columns import BlockCheck, CheckedColumn, ColumnWriter, count_blocks
from fastmc.io.store.store_folder import CELL_FILES, CONTENTS, INDEX, Archive, file_digest
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import write_archive
from fastmc.runtime.locations import Place
from fastmc.runtime.schema import checked_array, require

FORMAT = 3  # the index is a manifest
FORMAT_OF_CLICKS = 2
FORMAT_OF_RATINGS = 1  # so that older releases still open a plain store of ratings

Direction = Literal["by_user", "by_item"]
DIRECTIONS: tuple[Direction, Direction] = "by_user", "by_item"
OPPOSITE: dict[Direction, Direction] = {"by_user": "by_item", "by_item": "by_user"}

Field = Literal["columns", "codes", "times", "stamps"]  # what a file holds for each cell

UNSIGNED = rules.one_of("|u1", "<u2", "<u4")
FILE_TYPES: rules.Schema = {
    "by_user.columns": rules.one_of("<u4"),
    "by_user.codes": UNSIGNED,
    "by_user.times?": rules.one_of("<i8", "<u8", "<f8"),
    "by_item.columns": rules.one_of("<u4"),
    "by_item.codes": UNSIGNED,
}
_DOCUMENT: rules.Schema = {
    "fingerprint": rules.is_text,
    "contents": rules.is_text,
    "n_values": rules.whole(1, 2**32 - 1),
    "files": FILE_TYPES,
}


class Address(NamedTuple):
    """Where a store lies, and which of its versions is meant."""

    folder: str  # absolute
    fingerprint: str


class Index(ABC):
    """The open files of one version of a store."""

    address: Address
    n_values: int
    has_times: bool
    contents: Archive  # of the latest version
    n_appends: int = 0
    n_parts: int = 1

    @abstractmethod
    def n_rows(self, direction: Direction) -> int: ...

    @abstractmethod
    def indptr(self, direction: Direction) -> Array: ...

    @abstractmethod
    def cells(self, direction: Direction, places: slice | Array) -> tuple[Array, Array]:
        """The columns of some cells, and their codes."""

    @abstractmethod
    def try_to_map(self, direction: Direction) -> bool:
        """Bring all cells into a mapped file, in their order, so that `cells` copies none. False without room."""

    @abstractmethod
    def times(self, places: slice | Array) -> Array: ...

    @abstractmethod
    def checksums(self, direction: Direction) -> list[Array]:
        """Arrays that identify the columns and the codes."""

    @abstractmethod
    def prefetch(self, direction: Direction, rows: slice) -> None:
        """Bring the columns and codes of these rows to this machine, several blocks at a time."""

    @abstractmethod
    def release(self) -> None:
        """Leave the pages that were read to the file cache."""

    def n_columns(self, direction: Direction) -> int:
        return self.n_rows(OPPOSITE[direction])


class PlainIndex(Index):
    """A store whose cells lie in one set of files, in their order."""

    def __init__(
        self,
        address: Address,
        n_values: int,
        indptrs: Mapping[Direction, Array],
        files: Mapping[str, CheckedColumn],
        contents: Archive,
    ) -> None:
        self.address = address
        self.n_values = n_values
        self.has_times = "by_user.times" in files
        self.contents = contents
        self.files = files  # by names such as "by_user.columns"
        self._indptrs = indptrs

    def n_rows(self, direction: Direction) -> int:
        return len(self._indptrs[direction]) - 1

    def indptr(self, direction: Direction) -> Array:
        return self._indptrs[direction]

    def cells(self, direction: Direction, places: slice | Array) -> tuple[Array, Array]:
        return self.files[f"{direction}.columns"][places], self.files[f"{direction}.codes"][places]

    def try_to_map(self, direction: Direction) -> bool:
        return True

    def times(self, places: slice | Array) -> Array:
        return self.files["by_user.times"][places]

    def checksums(self, direction: Direction) -> list[Array]:
        return [self.files[f"{direction}.{field}"].checksums for field in ("columns", "codes")]

    def prefetch(self, direction: Direction, rows: slice) -> None:
        cells = slice(*self._indptrs[direction][[rows.start, rows.stop]])
        for field in "columns", "codes":
            self.files[f"{direction}.{field}"].prefetch(cells)

    def release(self) -> None:
        for file in self.files.values():
            file.release()


def write_index(
    folder: Path, version: int, n_values: int, indptrs: Mapping[Direction, Array], files: Mapping[str, ColumnWriter]
) -> None:
    """The last file of a plain store to be written. The fingerprint covers all the others, the contents among them."""
    arrays = {f"{direction}.indptr": indptrs[direction] for direction in DIRECTIONS}
    arrays |= {f"{name}.checksums": files[name].checksums for name in sorted(files)}
    contents_digest = file_digest(folder / CONTENTS)
    document = {
        "format": version,
        "fingerprint": fingerprint(contents_digest, arrays.values()),
        "contents": contents_digest,
        "n_values": n_values,
        "files": {name: files[name].dtype.str for name in sorted(files)},
    }
    write_archive(folder / INDEX, document, arrays)


def fingerprint(contents_digest: str, arrays: Iterable[Array]) -> str:
    digest = hashlib.sha256(contents_digest.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def checked_plain_index(folder: Place, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> PlainIndex:
    """Raises ValueError where the parts do not fit together."""
    rules.check_document(document, _DOCUMENT)
    indptrs = checked_indptrs(arrays)
    checks: dict[str, BlockCheck] = {"by_user.times": are_times}
    for direction, indptr in indptrs.items():
        n_columns = len(indptrs[OPPOSITE[direction]]) - 1
        checks[f"{direction}.columns"] = functools.partial(are_columns, indptr, n_columns)
        checks[f"{direction}.codes"] = functools.partial(are_below, document["n_values"])
    require(fingerprint(document["contents"], arrays.values()) == document["fingerprint"], "its fingerprint is wrong")
    types = {name: document["files"][name] for name in CELL_FILES if name in document["files"]}
    files = open_cell_files(folder, "", types, arrays, checks)
    address = Address(str(folder), document["fingerprint"])
    return PlainIndex(address, document["n_values"], indptrs, files, Archive(CONTENTS, document["contents"]))


def checked_indptrs(arrays: Mapping[str, Array]) -> dict[Direction, Array]:
    """Both directions have the same number of cells, and no empty row."""
    indptrs = {direction: checked_array(arrays, f"{direction}.indptr", np.int64, None) for direction in DIRECTIONS}
    for direction, indptr in indptrs.items():
        is_valid = indptr[0] == 0 and indptr[-1] == indptrs["by_user"][-1] > 0 and (indptr[1:] > indptr[:-1]).all()
        require(is_valid, f"{direction}.indptr is out of order")
    return indptrs


def open_cell_files(
    folder: Place, prefix: str, types: Mapping[str, str], arrays: Mapping[str, Array], checks: Mapping[str, BlockCheck]
) -> dict[str, CheckedColumn]:
    """The files that `types` names. `arrays` has their checksums, and an `indptr` that has been checked."""
    n_cells = int(arrays["by_user.indptr"][-1])
    files = {}
    for name, dtype in types.items():
        checksums = checked_array(arrays, f"{name}.checksums", np.uint32, count_blocks(n_cells))
        files[name] = open_column(folder / (prefix + name), np.dtype(dtype), n_cells, checksums, checks[name])
    return files


def are_below(limit: int, numbers: Array, first: int) -> bool:
    return int(numbers.max()) < limit


def are_columns(indptr: Array, n_columns: int, numbers: Array, first: int) -> bool:
    row_starts = indptr[indptr.searchsorted(first) : indptr.searchsorted(first + len(numbers))] - first
    return are_below(n_columns, numbers, first) and rows_ascend(row_starts, numbers, slice(None))


def are_times(numbers: Array, first: int) -> bool:
    return numbers.dtype.kind != "f" or not np.isnan(numbers.max())

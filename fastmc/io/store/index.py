"""The index of a store: where each row lies in the files, and their checksums. A worker needs nothing more."""

import functools
import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.validation import rows_ascend
from fastmc.errors import InputError
from fastmc.io.store.mapped_columns import BlockCheck, ColumnWriter, MappedColumn, count_blocks, damaged_store
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import read_archive, write_archive
from fastmc.runtime.locations import FilePath, Place, resolved
from fastmc.runtime.schema import checked_array, require

FORMAT = 2
FORMAT_OF_RATINGS = 1  # format 2 only adds implicit data, so older releases still open a store of ratings
INDEX = "index.npz"
CONTENTS = "contents.npz"
CELL_FILES = "by_user.columns", "by_user.codes", "by_user.times", "by_item.columns", "by_item.codes"
FILES = INDEX, CONTENTS, *CELL_FILES

Direction = Literal["by_user", "by_item"]
DIRECTIONS: tuple[Direction, Direction] = "by_user", "by_item"
OPPOSITE: dict[Direction, Direction] = {"by_user": "by_item", "by_item": "by_user"}
_COLUMNS = rules.one_of("<u4")
_CODES = rules.one_of("|u1", "<u2", "<u4")
_DOCUMENT: rules.Schema = {
    "fingerprint": rules.is_text,
    "contents": rules.is_text,
    "n_values": rules.whole(1, 2**32 - 1),
    "files": {
        "by_user.columns": _COLUMNS,
        "by_user.codes": _CODES,
        "by_user.times?": rules.one_of("<i8", "<u8", "<f8"),
        "by_item.columns": _COLUMNS,
        "by_item.codes": _CODES,
    },
}


class Address(NamedTuple):
    """Where a store lies, and which one is meant."""

    folder: str  # absolute
    fingerprint: str


@dataclass(frozen=True)
class Index:
    address: Address
    n_values: int
    indptrs: dict[Direction, Array]
    files: dict[str, MappedColumn]  # such as "by_user.columns"

    def n_columns(self, direction: Direction) -> int:
        return len(self.indptrs[OPPOSITE[direction]]) - 1


def write_index(
    folder: Path, version: int, n_values: int, indptrs: Mapping[Direction, Array], files: Mapping[str, ColumnWriter]
) -> None:
    """The last file of a store to be written. The fingerprint covers all the others, the contents among them."""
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


def file_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def is_store(path: Place) -> bool:
    """Whether a folder is a store, or what is left of one."""
    present = {name for name in FILES if os.path.isfile(path / name)}  # noqa: PTH113 (Path's can raise)
    return len(present) > 1 or bool(present - {INDEX, CONTENTS})


def check_outside_stores(path: FilePath) -> None:
    """Refuse to write inside a store. It holds only its own files, and the next `prepare` replaces it whole."""
    for folder in resolved(path).parents:
        if is_store(folder):
            raise InputError(f"{path} lies in the store {folder}. Name a place outside it.")


def read_store_archive(folder: Path, name: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The document and arrays of a store's index, or of its contents."""
    if not (folder / name).is_file():
        raise damaged_store(folder, f"{name} is missing")
    try:
        return read_archive(folder / name)
    except MemoryError:  # a refusal for lack of memory is an InputError too, but no sign of damage
        raise
    except InputError as error:
        raise damaged_store(folder, f"{name}: {error.__cause__ or error}") from error


def read_index(folder: Path) -> tuple[Index, dict[str, Any]]:
    """The index, and its document."""
    if not is_store(folder):
        problem = "is not a store" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Make one with fastmc.prepare (fastmc prepare).")
    document, arrays = read_store_archive(folder, INDEX)
    with rules.refusing(lambda cause: damaged_store(folder, f"{INDEX}: {cause}")):
        rules.check_document(document, {"format": rules.whole(1)})
        version = document["format"]
        if version > FORMAT:
            raise InputError(f"The store {folder} has format {version}, which needs a newer release. Upgrade fastmc.")
        rules.check_document(document, _DOCUMENT)
        return _checked_index(folder, document, arrays), document


@functools.lru_cache(maxsize=2)
def index_on_worker(address: Address) -> Index:
    """The index for the tasks of a cluster's worker. They share it, so that each block is checked only once."""
    if not Path(address.folder).exists():
        raise InputError(
            f"The ratings are in the store {address.folder}, which a worker cannot see. Every worker needs it at "
            "that path. If it has moved, load the model with store= (--store)."
        )
    return index_at(address)


def index_at(address: Address) -> Index:
    """The index of the store that a model, or a pickled copy of some ratings, refers to."""
    folder = Path(address.folder)
    if not folder.exists():
        raise InputError(
            f"The ratings are in the store {folder}, which this machine cannot see. If it has moved, load the model "
            "with store= (--store). If it was deleted, prepare it again from the same files, or fit a new model."
        )
    index, _ = read_index(folder)
    if index.address != address:
        raise InputError(
            f"The store {folder} now holds other ratings than those of this model. Load the model with the store "
            "that it was fitted to, with store= (--store), or fit it again."
        )
    return index


def _checked_index(folder: Path, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Index:
    indptrs = {direction: checked_array(arrays, f"{direction}.indptr", np.int64, None) for direction in DIRECTIONS}
    n_ratings = int(indptrs["by_user"][-1])
    n_values = document["n_values"]
    block_checks: dict[str, BlockCheck] = {"by_user.times": _are_times}
    for direction, indptr in indptrs.items():
        is_valid = indptr[0] == 0 and indptr[-1] == n_ratings > 0 and (indptr[1:] > indptr[:-1]).all()
        require(is_valid, f"{direction}.indptr is out of order")
        n_columns = len(indptrs[OPPOSITE[direction]]) - 1
        block_checks[f"{direction}.columns"] = functools.partial(_are_columns, indptr, n_columns)
        block_checks[f"{direction}.codes"] = functools.partial(_are_below, n_values)
    require(fingerprint(document["contents"], arrays.values()) == document["fingerprint"], "its fingerprint is wrong")
    files = {}
    for name in CELL_FILES:
        if name in document["files"]:
            checksums = checked_array(arrays, f"{name}.checksums", np.uint32, count_blocks(n_ratings))
            dtype = np.dtype(document["files"][name])
            files[name] = MappedColumn(folder / name, dtype, n_ratings, checksums, block_checks[name])
    return Index(Address(str(folder), document["fingerprint"]), n_values, indptrs, files)


def _are_below(limit: int, numbers: Array, cells: slice) -> bool:
    return int(numbers[cells].max()) < limit


def _are_columns(indptr: Array, n_columns: int, numbers: Array, cells: slice) -> bool:
    return _are_below(n_columns, numbers, cells) and rows_ascend(indptr, numbers, cells)


def _are_times(numbers: Array, cells: slice) -> bool:
    return numbers.dtype.kind != "f" or not np.isnan(numbers[cells].max())

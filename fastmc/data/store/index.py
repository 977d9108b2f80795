"""The index of a store: where each row lies in the files, and their checksums. A worker needs nothing more."""

import functools
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fastmc.data.rows import BLOCK
from fastmc.data.store.columns import ColumnWriter, MappedColumn, damaged_store
from fastmc.errors import InputError
from fastmc.kernels.compiler import Array
from fastmc.runtime.archive import checked_array, read_archive, require, write_archive
from fastmc.runtime.atomic import FilePath

FORMAT = 1
INDEX, CONTENTS = "index.npz", "contents.npz"
_CELL_FILES = "by_user.columns", "by_user.codes", "by_user.times", "by_item.columns", "by_item.codes"
FILES = INDEX, CONTENTS, *_CELL_FILES

Direction = Literal["by_user", "by_item"]
DIRECTIONS: tuple[Direction, Direction] = "by_user", "by_item"
_TYPES = {"columns": ("<u4",), "codes": ("|u1", "<u2", "<u4"), "times": ("<i8", "<u8", "<f8")}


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


def write_index(
    folder: Path, n_values: int, indptrs: Mapping[Direction, Array], files: Mapping[str, ColumnWriter], contents: Path
) -> None:
    """The last file of a store to be written. The fingerprint covers all the others, the `contents` among them."""
    arrays = {f"{direction}.indptr": indptrs[direction] for direction in DIRECTIONS}
    arrays |= {f"{name}.checksums": files[name].checksums for name in sorted(files)}
    digest = hashlib.sha256(edition := file_digest(contents).encode())
    for array in arrays.values():
        digest.update(array.data)
    document = {"format": FORMAT, "fingerprint": digest.hexdigest(), "contents": edition.decode(), "n_values": n_values}
    write_archive(folder / INDEX, document | {"files": {name: files[name].dtype.str for name in sorted(files)}}, arrays)


def file_digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def is_store(path: Path) -> bool:
    """Whether a folder is one, or what is left of one."""
    found = {name for name in FILES if os.path.isfile(path / name)}  # noqa: PTH113 (Path's can raise)
    return len(found) > 1 or bool(found - {INDEX, CONTENTS})


def check_outside_stores(path: FilePath) -> None:
    """Refuse to write there. A store holds its own files alone, and the next `prepare` replaces it whole."""
    if store := next(filter(is_store, Path(path).expanduser().resolve().parents), None):
        raise InputError(f"{path} lies in the store {store}. Name a place outside it.")


def read_index(folder: Path) -> tuple[Index, dict[str, Any]]:
    """The index, and its document."""
    if not is_store(folder):
        trouble = "is no store" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {trouble}. Make one with fastmc.prepare (fastmc prepare).")
    try:
        document, arrays = read_archive(folder / INDEX)
    except InputError as error:
        raise damaged_store(folder, f"{INDEX}: {error.__cause__ or 'it is missing'}") from error
    try:
        if (version := document["format"]) > FORMAT:
            raise InputError(f"The store {folder} has format {version}, which needs a newer release. Upgrade fastmc.")
        return _checked(folder, document, arrays), document
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged_store(folder, repr(error)) from error


@functools.lru_cache(maxsize=2)
def shared_index(address: Address) -> Index:
    """For the tasks of a cluster's worker, which would otherwise each check their blocks again."""
    return index_at(address)


def index_at(address: Address) -> Index:
    folder = Path(address.folder)
    if not folder.exists():
        raise InputError(
            f"The ratings are in the store {folder}, which this machine cannot see. Every worker needs it at that "
            "path. If it has moved, load the model with store= (--store)."
        )
    index = read_index(folder)[0]
    if index.address != address:
        raise InputError(
            f"The store {folder} now holds other ratings than those of this model. Load the model with the store "
            "that it was fitted to, with store= (--store), or fit it again."
        )
    return index


def _checked(folder: Path, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Index:
    indptrs = {
        way: checked_array(arrays, f"{way}.indptr", np.int64, len(arrays[f"{way}.indptr"])) for way in DIRECTIONS
    }
    size, n_values, files = int(indptrs["by_user"][-1]), int(document["n_values"]), {}
    for way, other in DIRECTIONS, DIRECTIONS[::-1]:
        indptr = indptrs[way]
        require(indptr[0] == 0 and indptr[-1] == size and (np.diff(indptr) > 0).all(), f"the rows {way} are amiss")
        limits = {"columns": len(indptrs[other]) - 1, "codes": n_values}
        for part in *limits, *["times"] * (f"{way}.times" in document["files"]):
            name = f"{way}.{part}"
            require(document["files"][name] in _TYPES[part], f"{name} has an unknown type")
            sums = checked_array(arrays, f"{name}.checksums", np.uint32, -(-size // BLOCK))
            files[name] = MappedColumn(folder / name, np.dtype(document["files"][name]), size, sums, limits.get(part))
    return Index(Address(str(folder), str(document["fingerprint"])), n_values, indptrs, files)

"""A file of arrays and one JSON document: an uncompressed .npz, with a checksum for each member and no pickles."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from fastmc._typing import Array
from fastmc.errors import InputError
from fastmc.runtime.atomic import replacing
from fastmc.runtime.locations import FilePath, resolved
from fastmc.runtime.memory import check_memory
from fastmc.runtime.remote_path import RemotePath

_DOCUMENT = "fastmc.json"
_DIGEST_BYTES = 1 << 20  # that are hashed at once
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def write_archive(path: FilePath, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write the file atomically. Equal contents give equal bytes."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def read_archive(path: FilePath, sha256: str | None = None) -> tuple[Any, dict[str, Array]]:
    """The document and the arrays. With `sha256`, a file that has another digest counts as damaged."""
    file = resolved(path)
    if not file.is_file():
        raise InputError(f"{path}: there is no such file.")
    size = file.stat().st_size
    check_memory(2 * size, f"Loading {path}", "Use a larger machine.")
    # One request fetches a remote file, and its failure cannot pass for damage.
    with io.BytesIO(file.read_bytes()) if isinstance(file, RemotePath) else file.open("rb") as stream:
        try:
            if sha256 is not None and _digest(stream) != sha256:
                raise ValueError("it has changed")
            with zipfile.ZipFile(stream) as archive:
                return _read_members(archive, size)
        except MemoryError:  # no member is larger than the file, so this is no sign of damage
            raise
        except Exception as error:  # zipfile, NumPy and json report damage with a dozen types of error
            raise damaged(path, error) from error


def damaged(path: FilePath, cause: object) -> InputError:
    return InputError(f"{path} is damaged, or is not a fastmc model ({cause}). Restore it, or fit the model again.")


def _digest(stream: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := stream.read(_DIGEST_BYTES):
        digest.update(block)
    return digest.hexdigest()


def _read_members(archive: zipfile.ZipFile, file_size: int) -> tuple[Any, dict[str, Array]]:
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("a member is compressed")
    if sum(max(member.file_size, member.compress_size) for member in members) > file_size:
        raise ValueError("its members claim more bytes than it has")
    document = json.loads(archive.read(_DOCUMENT), parse_constant=_refuse_constant)
    names = [name for name in archive.namelist() if name != _DOCUMENT]
    return document, {name.removesuffix(".npy"): _read_array(archive, name) for name in names}


def _refuse_constant(name: str) -> None:
    raise ValueError(f"its document holds {name}")


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        read_header = _HEADER_READERS[np.lib.format.read_magic(member)]
        shape, _, dtype = read_header(member)
        # NumPy allocates whatever a header claims, and zipfile tests the checksum only at the very end of a member.
        claimed_size = member.tell() + math.prod(shape) * dtype.itemsize
        if not dtype.hasobject and claimed_size != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not as long as its array")
        if not dtype.itemsize:
            raise ValueError(f"{name} has entries of no size")
        member.seek(0)
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
    return array

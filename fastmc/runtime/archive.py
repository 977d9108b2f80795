"""A file of arrays and one JSON document: an uncompressed .npz, which checksums each member. Never pickle."""

import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.errors import InputError
from fastmc.runtime.atomic import replacing
from fastmc.runtime.locations import FilePath, local_path
from fastmc.runtime.memory import check_memory

_DOCUMENT = "fastmc.json"
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def write_archive(path: FilePath, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Equal contents give equal bytes."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def read_archive(path: FilePath) -> tuple[Any, dict[str, Array]]:
    """The document and the arrays."""
    file = local_path(path)
    if not file.is_file():
        raise InputError(f"{path}: there is no such file.")
    check_memory(2 * (size := file.stat().st_size), f"Loading {path}", "Use a larger machine.")
    with file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("a member is compressed")
                if sum(max(member.file_size, member.compress_size) for member in archive.infolist()) > size:
                    raise ValueError("its members claim more bytes than it has")
                names = [name for name in archive.namelist() if name != _DOCUMENT]
                document = json.loads(archive.read(_DOCUMENT), parse_constant=_refuse_constant)
                return document, {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
        except MemoryError:  # no claim is believed beyond the file's size, so this is the machine's fault
            raise
        except Exception as error:  # damage surfaces from zipfile, NumPy and json as a dozen types
            raise damaged(path, error) from error


def damaged(path: FilePath, cause: object) -> InputError:
    return InputError(f"{path} is damaged, or is not a fastmc model ({cause}). Restore it, or fit the model again.")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"its document holds {name}")


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        shape, _, dtype = _HEADER_READERS[np.lib.format.read_magic(member)](member)
        # NumPy allocates what a header claims. And only a read to the very end checks the sum.
        if not dtype.hasobject and member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not as long as its array")
        if not dtype.itemsize:
            raise ValueError(f"{name} has entries of no size")
        member.seek(0)
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
    return array

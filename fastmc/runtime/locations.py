"""From a name to its place: a local path, or an address on object storage such as s3://bucket/name."""

import glob
import itertools
import os
import posixpath
import re
from pathlib import Path
from typing import Any

from fastmc.errors import InputError
from fastmc.runtime.remote_path import SCHEMES, RemotePath

FilePath = str | os.PathLike[str]
Place = Path | RemotePath

# One slash is enough, since Path("s3://bucket") drops the other. A scheme of one letter is a Windows drive.
_ADDRESS = re.compile(r"([A-Za-z][\w+.:-]+):/+(.*)", re.DOTALL)
_BUCKET = re.compile(r"\w[\w.-]*", re.ASCII)
_QUERY = re.compile(r"\?[\w.-]+=")  # any other question mark is a wildcard
_TABLE_NAME = re.compile(r".+\.(csv|tsv|txt|parquet|jsonl|xlsx)", re.IGNORECASE)


def remote_path(path: FilePath) -> RemotePath | None:
    """None for a local path. An address that may hold a secret is refused, and its message does not quote it."""
    if isinstance(path, RemotePath):
        return path
    address = _ADDRESS.match(str(path)) or _ADDRESS.match(os.fspath(path))
    if not address:
        return None
    scheme = address[1].lower()
    if scheme not in SCHEMES:
        known = " and ".join(f"{name}://" for name in SCHEMES)
        raise InputError(f"fastmc takes local paths, {known}, but not {scheme}://. Copy the data, or mount it.")
    bucket_and_key = posixpath.normpath(address[2])
    if not _BUCKET.fullmatch(bucket_and_key.partition("/")[0]) or _QUERY.search(address[2]):
        raise InputError(
            f"An address must have the form {scheme}://bucket/name, without credentials, a port or a query. "
            "Set those in the environment, such as in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    return RemotePath(scheme, bucket_and_key)


def as_place(path: FilePath) -> Place:
    """The place as it is spelled."""
    return remote_path(path) or Path(path)


def resolved(path: FilePath) -> Place:
    """An address, or else the absolute path without links and with "~" expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file or a folder, not {type(path).__name__}.")
    if path == "":
        raise InputError("The path is empty. Name a file or a folder.")
    if remote := remote_path(path):
        return remote
    try:
        expanded = Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"{path}: {Path(path).parts[0]} is nobody's home folder. Name another place.") from None
    return Path(os.path.realpath(expanded))


def local_path(path: FilePath) -> Path:
    """As `resolved`, where object storage will not do."""
    place = resolved(path)
    if isinstance(place, RemotePath):
        raise InputError(f"{place} is on object storage. Name a local path.")
    return place


def exists(name: FilePath) -> bool:
    """Unlike `Path.exists`, it raises no error for a local name that is too long or out of reach."""
    remote = remote_path(name)
    return remote.exists() if remote else os.path.exists(name)  # noqa: PTH110


def fixed_part(pattern: str) -> Place:
    """The folder that stands before a pattern's first wildcard."""
    place = as_place(pattern)
    folders = itertools.chain(place.parents, [place.parent])
    return next(folder for folder in folders if glob.escape(str(folder)) == str(folder))


def find(pattern: str) -> dict[str, Place]:
    """The files and folders that match, by name. `**` stands for any number of folders."""
    base = fixed_part(pattern)
    if isinstance(base, RemotePath):
        return {str(match): match for match in base.glob(pattern.removeprefix(f"{base}/"))}
    return {name: Path(name) for name in glob.glob(pattern, recursive=True)}  # noqa: PTH207 (it skips hidden files)


def arrow_source(source: Any) -> Any:
    """What `pyarrow.input_stream` takes in place of `source`. A local path or a buffer serves as it is."""
    return source.open_in_arrow() if isinstance(source, RemotePath) else source


def check_no_file_names(**arguments: object) -> None:
    """Refuse the name of a file where ids belong. It would pass for one unknown id, and be ignored."""
    for name, value in arguments.items():
        if isinstance(value, os.PathLike) or (isinstance(value, str) and _TABLE_NAME.fullmatch(value)):
            file = "at an address" if _ADDRESS.match(str(value)) else value  # an address may hold a secret
            raise InputError(f"{name} takes ids, not the file {file}. Read it first. Put such an id in a list.")

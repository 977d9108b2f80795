"""Paths of local files. Addresses such as s3://bucket/name are refused."""

import os
import re
from pathlib import Path

from fastmc.errors import InputError

FilePath = str | os.PathLike[str]

# One slash is enough, since Path("s3://bucket") drops the other. A scheme of one letter is a Windows drive.
_ADDRESS = re.compile(r"([A-Za-z][\w+.:-]+):/+(.*)", re.DOTALL)
_TABLE_NAME = re.compile(r".+\.(csv|tsv|txt|parquet|jsonl|xlsx)", re.IGNORECASE)


def check_local(path: FilePath) -> None:
    """Refuse an address such as s3://bucket/name, which would be taken for a folder called "s3:"."""
    address = _ADDRESS.match(str(path)) or _ADDRESS.match(os.fspath(path))
    if address:
        raise InputError(
            f"{address[1]}://{address[2]} is an address, and fastmc reads and writes only local files. "
            "Name a local path and copy the data, or mount the storage."
        )


def check_no_file_names(**arguments: object) -> None:
    """Refuse the name of a file where ids belong. It would pass for one unknown id, and be ignored."""
    for name, value in arguments.items():
        if isinstance(value, os.PathLike) or (isinstance(value, str) and _TABLE_NAME.fullmatch(value)):
            raise InputError(f"{name} takes ids, not the file {value}. Read it first. Put such an id in a list.")


def local_path(path: FilePath) -> Path:
    """The absolute path, without links and with "~" expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file or a folder, not {type(path).__name__}.")
    if path == "":
        raise InputError("The path is empty. Name a file or a folder.")
    check_local(path)
    try:
        expanded = Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"{path}: {Path(path).parts[0]} is nobody's home folder. Name another place.") from None
    return Path(os.path.realpath(expanded))

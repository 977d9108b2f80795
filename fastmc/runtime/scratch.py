"""Arrays that lie in temporary files, for work that needs more room than memory has."""

import mmap
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fastmc._typing import Array
from fastmc.errors import InputError
from fastmc.runtime.memory import check_memory
from fastmc.runtime.mounts import is_in_memory

_WAY_OUT = "Set TMPDIR to a folder on a disk with more room."


def has_scratch_folder() -> bool:
    """Whether any folder takes temporary files. In a read-only container, none may."""
    try:
        temporary_folder()
    except InputError:
        return False
    return True


def check_scratch_space(needed: int, job: str) -> None:
    """Raise if the temporary folder has no room for `needed` more bytes. The message starts with `job`."""
    folder = temporary_folder()
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.2f} GB of temporary files, and {free / 1e9:,.2f} GB are free in "
            f"{folder}. {_WAY_OUT}"
        )
    if is_in_memory(folder):
        check_memory(needed, f"{job}, with temporary files in the RAM disk {folder},", _WAY_OUT)


def scratch_array(size: int, dtype: DTypeLike, folder: Path | None = None) -> Array:
    """An array in a mapped file. The file has no name, so it goes with the array, or with a killed process."""
    way_out = _WAY_OUT if folder is None else "Make room there."
    folder = folder or temporary_folder()
    n_bytes = size * np.dtype(dtype).itemsize
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(n_bytes)
            if hasattr(os, "posix_fallocate"):  # on a full disk, a later write to the mapping would kill the process
                os.posix_fallocate(file.fileno(), 0, n_bytes)
            return np.frombuffer(mmap.mmap(file.fileno(), n_bytes), dtype)
    except OSError as error:
        raise InputError(
            f"A temporary file of {n_bytes / 1e9:,.2f} GB cannot be made in {folder}: {error.strerror}. {way_out}"
        ) from error


def temporary_folder() -> Path:
    try:
        return Path(tempfile.gettempdir()).resolve()
    except FileNotFoundError as error:
        raise InputError("This job needs temporary files, and no folder takes them. Name one in TMPDIR.") from error

"""The folder of a store: the names of its files, and every way in which they are read, added and removed."""

import contextlib
import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastmc._typing import Array
from fastmc.errors import AccessDeniedError, InputError
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.runtime.archive import read_archive
from fastmc.runtime.atomic import folder_entries, scratch_folder
from fastmc.runtime.file_system import copy_owner_and_mode, exclusive_lock, sync_folder
from fastmc.runtime.leases import leased
from fastmc.runtime.locations import FilePath, Place, resolved
from fastmc.runtime.remote_path import RemotePath
from fastmc.runtime.scratch import temporary_folder

INDEX = "index.npz"
CONTENTS = "contents.npz"
CELL_FILES = "by_user.columns", "by_user.codes", "by_user.times", "by_item.columns", "by_item.codes"
FILES = INDEX, CONTENTS, *CELL_FILES  # of a plain store

PREFIX = r"(\d{6,})-[0-9a-f]{12}\."  # of the files that a commit adds: its number, and a random word
_ADDED_FILE = re.compile(
    PREFIX + r"((contents|versions|part)\.npz|by_user\.times|by_(user|item)\.(columns|codes|stamps))"
)
_LOCK = ".fastmc-lock.part"  # named as a scratch file, so that it is no entry of the folder


class Archive(NamedTuple):
    """One of a store's archives, as its index names it."""

    name: str
    digest: str

    @classmethod
    def of(cls, file: Path) -> "Archive":
        return cls(file.name, file_digest(file))

    def read(self, folder: Place) -> tuple[dict[str, Any], dict[str, Array]]:
        return read_store_archive(folder, self.name, self.digest)


def new_prefix(commit: int) -> str:
    return f"{commit:06d}-{secrets.token_hex(6)}."


def commit_of(name: str) -> int | None:
    """The commit that added a file. It is 0 for the data of a plain store, and None for any other file."""
    if match := _ADDED_FILE.fullmatch(name):
        return int(match[1])
    return 0 if name == CONTENTS or name in CELL_FILES else None


def file_digest(file: Place) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def index_digest(folder: Place) -> str | None:
    """Changes with every commit. It is None before the first."""
    return file_digest(folder / INDEX) if (folder / INDEX).is_file() else None


def is_store(path: Place) -> bool:
    """Whether a folder is a store, or what is left of one."""
    if isinstance(path, RemotePath):  # one request, in place of several for each name
        present = {file.name for file in path.iterdir() if file.name in FILES and file.is_file()}
    else:
        present = {name for name in FILES if os.path.isfile(path / name)}  # noqa: PTH113 (Path's can raise)
    if present == {INDEX}:
        return has_data_files(path)
    return bool(present - {CONTENTS})


def has_data_files(folder: Place) -> bool:
    """Anybody may call a file contents.npz, so that one does not count."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return any(commit_of(file.name) is not None and file.name != CONTENTS for file in folder.iterdir())
    return False


def check_outside_stores(path: FilePath) -> None:
    """Refuse to write inside a store. It holds only its own files, and the next `prepare` replaces it whole."""
    with contextlib.suppress(AccessDeniedError):  # a permission may end below the bucket
        for folder in resolved(path).parents:
            if is_store(folder):
                raise InputError(f"{path} lies in the store {folder}. Name a place outside it.")


def read_store_archive(folder: Place, name: str, digest: str | None = None) -> tuple[dict[str, Any], dict[str, Array]]:
    """The document and arrays of one of a store's archives."""
    if not (folder / name).is_file():
        raise damaged_store(folder, f"{name} is missing")
    try:
        return read_archive(folder / name, digest)
    except MemoryError:  # a refusal for lack of memory is an InputError too, but no sign of damage
        raise
    except InputError as error:
        raise damaged_store(folder, f"{name}: {error.__cause__ or error}") from error


@contextlib.contextmanager
def writing(folder: Place) -> Iterator[Path]:
    """Wait for other writers, and yield a local scratch folder. A folder that is made here and stays empty goes."""
    if isinstance(folder, RemotePath):
        with leased(folder), scratch_folder(temporary_folder(), "store-") as scratch:
            yield scratch
        return
    is_new = not folder.exists()
    try:
        with exclusive_lock(folder / _LOCK), scratch_folder(folder) as scratch:
            yield scratch
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()
            sync_folder(folder.parent)


def commit_files(folder: Place, files: Iterable[Path], index: Path, replaced_digest: str | None) -> None:
    """Move new files into the store, and then its new index. Until that last step, readers see the old store.

    `replaced_digest` is the `index_digest` of the state that the new one builds on.
    """
    _move_in(files, folder)
    if index_digest(folder) != replaced_digest:
        raise concurrent_commit_error(folder)
    _move_in([index], folder)


def concurrent_commit_error(folder: Place) -> InputError:
    """Only where the lock is not honoured, or `prepare` has replaced the whole store."""
    return InputError(f"Another job has changed the store {folder} meanwhile. Run this one again.")


def remove_unused(folder: Place, used: set[str], commit: int) -> None:
    """Remove what earlier commits have replaced or abandoned. Files for a later commit are another job's."""
    for file in folder_entries(folder):
        number = commit_of(file.name)
        if number is not None and number <= commit and file.name not in used:
            with contextlib.suppress(OSError):  # the commit stands, and the next one tries again
                file.unlink()


def _move_in(files: Iterable[Path], folder: Place) -> None:
    if isinstance(folder, RemotePath):
        for file in files:
            (folder / file.name).upload(file)
        return
    for file in files:
        if (folder / INDEX).exists():
            copy_owner_and_mode(folder / INDEX, file)
        file.replace(folder / file.name)
    sync_folder(folder)

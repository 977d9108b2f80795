"""The one rule for every output: it replaces an older one of its kind, and anything else only if the caller says so."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from fastmc.errors import InputError, check_choice
from fastmc.io.store.index import check_outside_stores
from fastmc.io.writers.output_kinds import STORE, OutputKind
from fastmc.runtime.atomic import check_destination, check_folder_destination, folder_entries, replacing_folder
from fastmc.runtime.locations import FilePath, local_path

_HOW_TO_FORCE = "or pass overwrite=True (--force) to replace it."


def check_output(path: FilePath, kind: OutputKind, overwrite: bool, inputs: Iterable[Path] = ()) -> Path:
    """Refuse an output that would replace the wrong thing, and return its real path.

    Call it before the work. No option allows replacing one of the `inputs`.
    """
    check_choice("overwrite", overwrite, (True, False))
    check_outside_stores(local_path(path))
    target = check_folder_destination(path) if kind.is_folder else check_destination(path)
    replaced = replaced_files(target)
    for file in inputs:
        if identity(file.stat()) in replaced:
            raise InputError(f"The results would replace {path}, which holds their input {file}. Name another place.")
    if kind.is_folder:
        _check_folder(path, target, kind, overwrite)
    elif not overwrite and target.exists() and target.stat().st_size and not _is_ours(target, kind):
        raise InputError(f"{path} exists, and is not {kind.name}. Name another file, {_HOW_TO_FORCE}")
    return target


def output_folder(
    path: FilePath, kind: OutputKind, overwrite: bool, inputs: Iterable[Path] = ()
) -> AbstractContextManager[Path]:
    """A scratch folder for a `with` block, after which it takes the place of `path`."""
    check_output(path, kind, overwrite, inputs)
    return replacing_folder(path, lambda: check_output(path, kind, overwrite))


def identity(status: os.stat_result) -> tuple[int, int]:
    """The device and inode, which all names and links of one file share."""
    return status.st_dev, status.st_ino


def replaced_files(target: Path) -> set[tuple[int, int]]:
    """The identities of the files that are lost if `target` is replaced."""
    files = folder_entries(target) if target.is_dir() else [target]
    return {identity(file.stat()) for file in files if file.exists()}


def _check_folder(path: FilePath, target: Path, kind: OutputKind, overwrite: bool) -> None:
    entries = folder_entries(target)
    foreign = next((entry for entry in entries if not _is_ours(entry, kind)), None)
    if foreign is None:
        return
    problem = f"{path} holds {foreign.name}, so it is not {kind.name}."
    # A mistake in a script that passes --force must not delete a tree of folders, or the ratings behind a model.
    if not all(entry.is_file() for entry in entries) or target.samefile(os.curdir):
        raise InputError(f"{problem} fastmc never empties the current folder or deletes subfolders. Name a new folder.")
    if kind is not STORE and any(_is_ours(entry, STORE) for entry in entries):
        raise InputError(f"{path} is a store, which only another store may replace. Name a new folder.")
    if not overwrite:
        raise InputError(f"{problem} Name a new folder, {_HOW_TO_FORCE}")


def _is_ours(file: Path, kind: OutputKind) -> bool:
    try:
        return file.is_file() and kind.recognises(file)
    except OSError:  # what cannot be read cannot be recognised
        return False

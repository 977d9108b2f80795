"""The one rule for every output: it replaces an older one of its kind, and anything else only if the caller says so."""

import os
from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from fastmc.errors import InputError, StorageError, check_choice
from fastmc.io.store.store_folder import check_outside_stores
from fastmc.io.writers.output_kinds import PARTS, STORE, OutputKind
from fastmc.runtime.atomic import check_destination, check_folder_destination, folder_entries, replacing_folder
from fastmc.runtime.locations import FilePath, Place, resolved
from fastmc.runtime.remote_outputs import replacing_parts
from fastmc.runtime.remote_path import RemotePath, at_once

_HOW_TO_FORCE = "or pass overwrite=True (--force) to replace it."


def check_output(path: FilePath, kind: OutputKind, overwrite: bool, inputs: Iterable[Place] = ()) -> Place:
    """Refuse an output that would replace the wrong thing, and return its real path.

    Call it before the work. No option allows replacing one of the `inputs`.
    """
    check_choice("overwrite", overwrite, (True, False))
    check_outside_stores(resolved(path))
    target = check_folder_destination(path) if kind.is_folder else check_destination(path)
    check_keeps_inputs(path, inputs)
    if kind.is_folder:
        _check_folder(path, target, kind, overwrite)
    elif not overwrite and target.exists() and target.stat().st_size and not _is_ours(target, kind):
        raise InputError(f"{path} exists, and is not {kind.name}. Name another file, {_HOW_TO_FORCE}")
    return target


def check_keeps_inputs(path: FilePath, inputs: Iterable[Place]) -> None:
    replaced = replaced_files(resolved(path))
    for file in inputs:
        if identity(file) in replaced:
            raise InputError(f"The results would replace {path}, which holds their input {file}. Name another place.")


def output_folder(
    path: FilePath, kind: OutputKind, overwrite: bool, inputs: Iterable[Place] = ()
) -> AbstractContextManager[Path]:
    """A scratch folder for a `with` block, after which it takes the place of `path`."""
    check_output(path, kind, overwrite, inputs)
    return replacing_folder(path, lambda: check_output(path, kind, overwrite))


def output_parts(path: FilePath, overwrite: bool, inputs: Iterable[Place] = ()) -> AbstractContextManager[Place]:
    """The same for Parquet parts. If `path` is on object storage, so is the scratch folder."""
    target = resolved(path)
    if not isinstance(target, RemotePath):
        return output_folder(path, PARTS, overwrite, inputs)
    check_output(path, PARTS, overwrite, inputs)
    return replacing_parts(target, lambda: _check_folder(path, target, PARTS, overwrite))


def identity(file: Place | int) -> Hashable:
    """What all names and links of one file share: its device and inode, or its address. An int is a descriptor."""
    if isinstance(file, RemotePath):
        return file
    status = os.stat(file)  # noqa: PTH116
    return status.st_dev, status.st_ino


def replaced_files(target: Place) -> set[Hashable]:
    """The identities of the files that are lost if `target` is replaced."""
    files = folder_entries(target) if target.is_dir() else [target]
    return {identity(file) for file in files if file.exists()}


def _check_folder(path: FilePath, target: Place, kind: OutputKind, overwrite: bool) -> None:
    entries = folder_entries(target)
    map_entries = at_once if isinstance(target, RemotePath) else map
    are_ours = map_entries(lambda entry: _is_ours(entry, kind), entries)
    foreign = next((entry for entry, is_ours in zip(entries, are_ours, strict=True) if not is_ours), None)
    if foreign is None:
        return
    problem = f"{path} holds {foreign.name}, so it is not {kind.name}."
    # A mistake in a script that passes --force must not delete a tree of folders, or the ratings behind a model.
    if not all(entry.is_file() for entry in entries) or identity(target) == identity(Path()):
        raise InputError(f"{problem} fastmc never empties the current folder or deletes subfolders. Name a new folder.")
    if kind is not STORE and any(_is_ours(entry, STORE) for entry in entries):
        raise InputError(f"{path} is a store, which only another store may replace. Name a new folder.")
    if not overwrite:
        raise InputError(f"{problem} Name a new folder, {_HOW_TO_FORCE}")


def _is_ours(file: Place, kind: OutputKind) -> bool:
    try:
        return file.is_file() and kind.recognises(file)
    except StorageError:
        raise
    except OSError:  # what cannot be read cannot be recognised
        return False

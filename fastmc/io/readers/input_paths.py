"""The files behind a path, a folder, a pattern or a list of them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fastmc.data.streams import is_stream
from fastmc.errors import InputError
from fastmc.io.readers.folders import (
    check_not_versioned,
    empty_output,
    folder_parts,
    is_parquet_name,
    is_passed_over,
    is_writers_file,
    partition_keys,
)
from fastmc.io.store.store_folder import is_store
from fastmc.runtime.atomic import folder_entries
from fastmc.runtime.locations import FilePath, Place, as_place, exists, find, fixed_part, remote_path
from fastmc.runtime.remote_outputs import INCOMPLETE

Paths = FilePath | Iterable[FilePath]

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Part:
    """One file of a table. It serves as a path too, and is then read as it would be among the others."""

    name: str
    keys: Mapping[str, str | None] = field(default_factory=dict)  # of the partition folders above it
    outer_keys: frozenset[str] = frozenset()  # those that do not divide this table, such as seed=1
    n_skipped_bytes: int = 0  # of text, whose rows are left out; its header still counts

    def __fspath__(self) -> str:
        return self.name


def are_paths(source: Any) -> bool:
    """Whether it names files or a store, and is not a table in memory."""
    parts = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(part, str | os.PathLike) for part in parts)


def input_files(path: Paths) -> list[Place]:
    """The files behind a path, a pattern, a list of them or a store, each once. Standard input is not among them."""
    if store := named_store(path):
        return folder_entries(store)
    return [as_place(name) for name in expanded(path) if name != STANDARD_INPUT]


def named_store(path: Paths) -> Place | None:
    """The folder of a store, if that is all that `path` names."""
    first, *others = _as_path_list(path)
    folder = as_place(os.path.expanduser(first))  # noqa: PTH111 (Path's would raise)
    return folder if not others and is_store(folder) else None


def expanded(path: Paths) -> list[str]:
    """The names of the inputs, in the order of reading."""
    return [part.name for part in table_parts(path)]


def table_parts(path: Paths) -> list[Part]:
    """The inputs, in the order of reading. A name is a pattern only if no file has that name."""
    if isinstance(path, Part):
        return [path]
    if isinstance(path, list) and path and all(isinstance(part, Part) for part in path):
        return path
    given = [os.path.expanduser(name) for name in _as_path_list(path)]  # noqa: PTH111 (Path would turn "./-" into "-")
    if len(given) > 1:  # a shell may have expanded a pattern
        base = os.path.commonpath([Path(name).absolute().parent for name in given])
        given = [name for name in given if not is_writers_file(name, base)] or given
    parts: dict[str, Part] = {}
    for entry in given:
        matches = sorted(_matching_files(entry), key=_natural_order)
        _check_complete(matches)
        outer_keys = frozenset(partition_keys(str(Path(_base_of(entry), "file"))))
        for name in matches:
            part = Part(name) if name == STANDARD_INPUT else Part(name, partition_keys(name), outer_keys)
            parts.setdefault(os.path.realpath(name), part)
    dividing_keys = _dividing_keys([part.keys for part in parts.values()])
    return [replace(part, outer_keys=part.outer_keys - dividing_keys) for part in parts.values()]


def _dividing_keys(keys_by_file: list[Mapping[str, str | None]]) -> set[str]:
    """The keys that all files have, with more than one value."""
    shared = set.intersection(*map(set, keys_by_file))
    return {key for key in shared if len({keys[key] for keys in keys_by_file}) > 1}


def _as_path_list(path: Paths) -> list[FilePath]:
    parts: list[Any] = [path]
    if isinstance(path, Sequence | Iterator | set) and not isinstance(path, str) and not is_stream(path):
        parts = list(path)
    if not parts:
        raise InputError("The list of files is empty.")
    for part in parts:
        if not isinstance(part, str | os.PathLike):
            raise InputError(
                f"Expected the path of a file, not {type(part).__name__}. For a frame, use Ratings.from_frame."
            )
    return [remote_path(part) or part for part in parts]


def _matching_files(name: str) -> list[str]:
    is_there = exists(name)
    if is_there and as_place(name).is_dir():
        if is_store(as_place(name)):
            raise InputError(f"{name} is a store, which can stand only for ratings, and only by itself. Name files.")
        return folder_parts(name)
    if is_there or name == STANDARD_INPUT:
        return [name]
    base = str(fixed_part(name))
    matches = {match: place for match, place in find(name).items() if not is_passed_over(match, base)}
    if not matches:
        is_pattern = glob.escape(name) != name
        if is_pattern and (empty_files := empty_output(base)):
            return empty_files
        raise InputError(f"{name}: {'no file matches' if is_pattern else 'there is no such file'}.")
    files = [match for match, place in matches.items() if place.is_file()]
    if any(map(is_parquet_name, files)):
        check_not_versioned(as_place(base))
    return files or [file for folder in matches for file in folder_parts(folder)]


def _base_of(name: str) -> str:
    """The folder that a name spells out: itself, a file's folder, or what stands before a pattern's first wildcard."""
    if not exists(name):
        return str(fixed_part(name))
    place = as_place(name)
    return name if place.is_dir() else str(place.parent)


def _check_complete(files: list[str]) -> None:
    for name in files:
        if name.endswith(f"/{INCOMPLETE}"):
            folder = as_place(name).parent
            raise InputError(f"{folder} is incomplete. Wait for the job that writes it, or run that job again.")


def _natural_order(name: str) -> tuple[str, str]:
    """Sort part-9 before part-10. The order of the files decides between repeated pairs."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name

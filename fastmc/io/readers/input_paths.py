"""The files behind a path, a pattern or a list of them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fastmc.errors import InputError, shown
from fastmc.io.store.index import is_store
from fastmc.runtime.atomic import folder_entries
from fastmc.runtime.locations import FilePath, check_local

Paths = FilePath | Iterable[FilePath]

STANDARD_INPUT = "-"


def are_paths(source: Any) -> bool:
    """Whether it names files or a store, and is not a table in memory."""
    parts = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(part, str | os.PathLike) for part in parts)


def input_files(path: Paths) -> list[Path]:
    """The files behind a path, a pattern, a list of them or a store, each once. Standard input is not among them."""
    if store := named_store(path):
        return folder_entries(store)
    return [Path(name) for name in expanded(path) if name != STANDARD_INPUT]


def named_store(path: Paths) -> Path | None:
    """The folder of a store, if that is all that `path` names."""
    first, *others = _as_path_list(path)
    folder = Path(os.path.expanduser(first))  # noqa: PTH111 (Path's would raise)
    return folder if not others and is_store(folder) else None


def expanded(path: Paths) -> list[str]:
    """The names of the inputs, in the order of reading. A name is a pattern only if no file has that name."""
    names: dict[str, str] = {}
    for part in _as_path_list(path):
        for name in _matching_files(os.path.expanduser(part)):  # noqa: PTH111 (Path would turn "./-" into "-")
            names.setdefault(os.path.realpath(name), name)
    return list(names.values())


def _as_path_list(path: Paths) -> list[FilePath]:
    parts: list[Any] = [path]
    if isinstance(path, Sequence | Iterator | set) and not isinstance(path, str):
        parts = list(path)
    if not parts:
        raise InputError("The list of files is empty.")
    for part in parts:
        if not isinstance(part, str | os.PathLike):
            raise InputError(
                f"Expected the path of a file, not {type(part).__name__}. For a frame, use Ratings.from_frame."
            )
        check_local(part)
    return parts


def _matching_files(name: str) -> list[str]:
    if os.path.isdir(name):  # noqa: PTH112
        if is_store(Path(name)):
            raise InputError(f"{name} is a store, which can stand only for ratings, and only by itself. Name files.")
        raise InputError(f"{name} is a folder. Name a file, or a pattern such as {shown(str(Path(name, '*.csv')))}.")
    if name == STANDARD_INPUT or os.path.exists(name):  # noqa: PTH110
        return [name]
    matches = [match for match in glob.glob(name, recursive=True) if Path(match).is_file()]  # noqa: PTH207
    if not matches:
        is_pattern = glob.escape(name) != name
        raise InputError(f"{name}: {'no file matches' if is_pattern else 'there is no such file'}.")
    return sorted(matches, key=_natural_order)


def _natural_order(name: str) -> tuple[str, str]:
    """Sort part-9 before part-10. The order of the files decides between repeated pairs."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name

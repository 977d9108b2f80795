"""Checks the files that a command names, before its work begins.

A path is an input, unless its annotation has a `PathRole`: `Annotated[Path, typer.Option(...), PathRole.MODEL]`.
"""

import contextlib
import enum
import itertools
import os
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import fastmc

if TYPE_CHECKING:
    from fastmc.runtime.locations import FilePath, Place

STANDARD_STREAM = Path("-")


class PathRole(enum.Enum):
    """Each output has the name of its kind in `fastmc.io.writers.output_kinds`, which is too slow to import here."""

    MODEL = enum.auto()
    PAGE = enum.auto()
    STORE = enum.auto()
    PARTS = enum.auto()
    PREDICTIONS = enum.auto()
    LISTS = enum.auto()
    USER_CLUSTERS = enum.auto()
    ITEM_CLUSTERS = enum.auto()
    VOTE_SHARES = enum.auto()
    USER_SCORES = enum.auto()
    ITEM_SCORES = enum.auto()
    SUSPECT_USERS = enum.auto()
    SUSPECT_RATINGS = enum.auto()
    ATTACKED_ITEMS = enum.auto()
    ROBUST_MEANS = enum.auto()
    CHANGED_USERS = enum.auto()
    ATTACK_LABELS = enum.auto()
    RATINGS = enum.auto()
    CHECKPOINT = enum.auto()  # a folder that is added to, and never replaced
    OLD_MODEL = enum.auto()  # an input that a new model may replace


class NamedPath(NamedTuple):
    flag: str
    path: "FilePath"  # a folder stays a str, because Path("") would mean the current folder
    role: PathRole | None = None

    @property
    def is_input(self) -> bool:
        return self.role in (None, PathRole.OLD_MODEL)


class _FileToRead(NamedTuple):
    path: "Place"
    identity: Hashable
    role: PathRole | None


def flag_of(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def with_addresses(value: Any) -> Any:
    """Typer makes a `Path` even of s3://bucket/name. A command gets a `RemotePath` instead, which it uses alike."""
    from fastmc.runtime.locations import as_place

    if isinstance(value, list | tuple):
        return type(value)(map(with_addresses, value))
    return as_place(value) if isinstance(value, Path) else value


def named_paths(options: Mapping[str, Any], annotations: Mapping[str, Any]) -> Iterator[NamedPath]:
    """Every path among the values of a command's options."""
    for name, value in options.items():
        role = _role_of(annotations[name])
        entries = value if isinstance(value, list | tuple) else [value]
        for entry in entries:
            if isinstance(entry, os.PathLike) or (role and entry is not None):
                yield NamedPath(flag_of(name), entry, role)


def check_paths(paths: list[NamedPath], force: bool, append: bool = False) -> None:
    """Refuse an output that cannot be written, or that would replace an input, another output or the user's file."""
    targets = {output: _target_of(output) for output in paths if not output.is_input}
    for first, second in itertools.combinations(targets, 2):
        if targets[first] == targets[second]:
            raise fastmc.InputError(f"{first.flag} and {second.flag} both name {first.path}. Name a place for each.")
    input_files = list(_input_files(paths))
    for output, target in targets.items():
        if output.role is not PathRole.CHECKPOINT:
            _check_replaces_no_input(output, target, input_files)
            if not append:  # it replaces nothing, and checks the folder itself
                _check_kind(output, force)


def _role_of(annotation: Any) -> PathRole | None:
    return next((argument for argument in get_args(annotation) if isinstance(argument, PathRole)), None)


def _target_of(output: NamedPath) -> "Place":
    from fastmc.runtime.locations import resolved

    if Path(output.path) == STANDARD_STREAM:
        raise fastmc.InputError(f"{output.flag} needs the name of a file. A table is printed if you leave out --out.")
    return resolved(output.path)


def _input_files(paths: list[NamedPath]) -> Iterator[_FileToRead]:
    """Each file that the inputs stand for. That includes a file that the shell has opened as standard input."""
    from fastmc.io.readers.input_paths import input_files
    from fastmc.io.writers.outputs import identity

    for named in paths:
        if not named.is_input:
            continue
        if named.path == STANDARD_STREAM:
            with contextlib.suppress(OSError):
                yield _FileToRead(STANDARD_STREAM, identity(0), named.role)
        for file in input_files(named.path):
            yield _FileToRead(file, identity(file), named.role)


def _check_replaces_no_input(output: NamedPath, target: "Place", input_files: list[_FileToRead]) -> None:
    from fastmc.io.writers.outputs import replaced_files

    replaced = replaced_files(target)
    for file in input_files:
        may_replace = output.role is PathRole.MODEL and file.role is PathRole.OLD_MODEL
        if file.identity in replaced and not may_replace:
            raise fastmc.InputError(
                f"{output.flag} {output.path} would overwrite the input {file.path}. Name another place."
            )


def _check_kind(output: NamedPath, force: bool) -> None:
    """Check the name's suffix, and that an existing file is an older output of the same kind."""
    from fastmc.io.writers import output_kinds
    from fastmc.io.writers.outputs import check_output
    from fastmc.io.writers.result_tables import table_format

    assert output.role is not None
    kind = getattr(output_kinds, output.role.name)
    if kind.is_table:
        table_format(output.path)  # refuses an unknown suffix
    if output.role is PathRole.PAGE and Path(output.path).suffix.lower() not in (".html", ".htm"):
        raise fastmc.InputError(f"{output.flag} {output.path}: the report is a web page. End its name in .html.")
    check_output(output.path, kind, force)

"""The files that a command names, checked before its work begins.

Any path is an input, unless its annotation carries a `Role`: `Annotated[Path, typer.Option(...), Role.MODEL]`.
"""

import contextlib
import enum
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import fastmc

STANDARD_STREAM = Path("-")


class Role(enum.Enum):
    """The outputs are named as in `fastmc.io.writers.output_kinds`, which the help must not wait for."""

    MODEL = enum.auto()
    PAGE = enum.auto()
    STORE = enum.auto()
    PARTS = enum.auto()
    PREDICTIONS = enum.auto()
    LISTS = enum.auto()
    USER_CLUSTERS = enum.auto()
    ITEM_CLUSTERS = enum.auto()
    SUSPECT_USERS = enum.auto()
    SUSPECT_RATINGS = enum.auto()
    ATTACKED_ITEMS = enum.auto()
    ATTACK_LABELS = enum.auto()
    RATINGS = enum.auto()
    CHECKPOINT = enum.auto()  # a folder that is added to, and never replaced
    OLD_MODEL = enum.auto()  # an input that a new model may replace


class NamedPath(NamedTuple):
    flag: str
    path: Path | str  # text where an empty one must not pass for the current folder
    role: Role | None = None


def flag_of(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def named_paths(options: Mapping[str, Any], annotations: Mapping[str, Any]) -> Iterator[NamedPath]:
    for name, value in options.items():
        role = next((mark for mark in get_args(annotations[name]) if isinstance(mark, Role)), None)
        for path in value if isinstance(value, list | tuple) else [value]:
            if isinstance(path, Path) or (role and path is not None):
                yield NamedPath(flag_of(name), path, role)


def check_paths(paths: list[NamedPath], force: bool) -> None:
    """Refuse an output that cannot be written, or that would replace an input, another output or the user's file."""
    inputs = [named for named in paths if named.role in (None, Role.OLD_MODEL)]
    targets = {named: _target(named) for named in paths if named not in inputs}
    for first, second in itertools.combinations(targets, 2):
        if targets[first] == targets[second]:
            raise fastmc.InputError(f"{first.flag} and {second.flag} both name {first.path}. Name a place for each.")
    files = [(source, file, status) for source in inputs for file, status in _files_read(Path(source.path))]
    for output, target in targets.items():
        if output.role is not Role.CHECKPOINT:
            _check_no_input(output, target, files)
            _check_kind(output, force)


def _target(output: NamedPath) -> Path:
    from fastmc.runtime.locations import local_path

    if Path(output.path) == STANDARD_STREAM:
        raise fastmc.InputError(f"{output.flag} needs the name of a file. A table is printed if you leave out --out.")
    return local_path(output.path)


def _check_no_input(output: NamedPath, target: Path, files: list[tuple[NamedPath, Path, os.stat_result]]) -> None:
    from fastmc.io.writers.outputs import identity, replaced_files

    replaced = replaced_files(target)
    for source, file, status in files:
        if identity(status) in replaced and (output.role, source.role) != (Role.MODEL, Role.OLD_MODEL):
            raise fastmc.InputError(
                f"{output.flag} {output.path} would overwrite the input {file}. Name another place."
            )


def _check_kind(output: NamedPath, force: bool) -> None:
    from fastmc.io.writers import output_kinds
    from fastmc.io.writers.outputs import check_output
    from fastmc.io.writers.result_tables import table_format

    assert output.role is not None
    kind = getattr(output_kinds, output.role.name)
    if kind.is_table:
        table_format(output.path)
    if output.role is Role.PAGE and Path(output.path).suffix.lower() not in (".html", ".htm"):
        raise fastmc.InputError(f"{output.flag} {output.path}: the report is a web page. End its name in .html.")
    check_output(output.path, kind, force)


def _files_read(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Each file behind an input, also one that the shell has opened as standard input."""
    from fastmc.io.readers.input_files import input_files

    if path == STANDARD_STREAM:
        with contextlib.suppress(OSError):
            yield path, os.fstat(0)
    yield from ((file, file.stat()) for file in input_files(path))

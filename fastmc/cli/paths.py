"""The files that a command names, checked before its work begins.

Any path is an input, unless its annotation carries a `Role`: `Annotated[Path, typer.Option(...), Role.TABLE]`.
"""

import contextlib
import enum
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import fastmc

STANDARD_STREAM = Path("-")
_DATA_SUFFIXES = ".csv", ".tsv", ".txt", ".gz", ".parquet", ".jsonl", ".xlsx"


class Role(enum.Enum):
    MODEL = enum.auto()  # these four are written
    TABLE = enum.auto()
    PAGE = enum.auto()
    STORE = enum.auto()
    OLD_MODEL = enum.auto()  # an input that a new model may replace


def check_paths(options: Mapping[str, Any], annotations: Mapping[str, Any]) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    inputs: list[tuple[Path, Role | None]] = []
    outputs: dict[str, tuple[Path, Role]] = {}
    for name, value in options.items():
        role = next((mark for mark in get_args(annotations[name]) if isinstance(mark, Role)), None)
        for path in value if isinstance(value, list | tuple) else [value]:
            if not isinstance(path, Path):
                continue
            if role is None or role is Role.OLD_MODEL:
                inputs.append((path, role))
            else:
                outputs[f"--{name.replace('_', '-')}"] = path, role

    targets = {option: _target(option, *output) for option, output in outputs.items()}
    for (first, one), (second, other) in itertools.combinations(targets.items(), 2):
        if one == other:
            raise fastmc.InputError(f"{first} and {second} both name {outputs[first][0]}. Name a file for each.")
    for path, its_role in inputs:
        for file, read in _files_read(path):
            for option, (output, role) in outputs.items():
                may_replace = (role, its_role) == (Role.MODEL, Role.OLD_MODEL)
                if not may_replace and targets[option].exists() and os.path.samestat(targets[option].stat(), read):
                    raise fastmc.InputError(f"{option} {output} would overwrite the input {file}. Name another file.")


def _target(option: str, path: Path, role: Role) -> Path:
    from fastmc.data.files.writing import table_format
    from fastmc.data.store.index import check_outside_stores
    from fastmc.runtime.atomic import check_destination

    if path == STANDARD_STREAM:
        raise fastmc.InputError(f"{option} needs the name of a file. A table is printed if you leave out --out.")
    if str(path).startswith("~") and os.path.expanduser(path) == str(path):  # noqa: PTH111 (Path's would raise)
        raise fastmc.InputError(f"{option} {path}: {path.parts[0]} is nobody's home folder. Name another file.")
    if role is Role.STORE:
        from fastmc.data.output_kinds import STORE
        from fastmc.data.outputs import check_output

        return check_output(path, STORE, overwrite=False)
    check_outside_stores(path)
    target = check_destination(path)
    if role is Role.TABLE:
        table_format(path)
    # In `fit --out *.csv`, the shell hands --out the first of the ratings.
    if role is Role.MODEL and target.exists() and path.suffix.lower() in _DATA_SUFFIXES:
        raise fastmc.InputError(f"{option} {path} would overwrite a table with a model. Name another file.")
    if role is Role.PAGE and path.suffix.lower() not in (".html", ".htm"):
        raise fastmc.InputError(f"{option} {path}: the report is a web page. End its name in .html.")
    return target


def _files_read(path: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Each file behind an input, also one that the shell has opened as standard input."""
    from fastmc.data.files.inputs import input_files

    if path == STANDARD_STREAM:
        with contextlib.suppress(OSError):
            yield path, os.fstat(0)
    yield from ((file, file.stat()) for file in input_files(path))

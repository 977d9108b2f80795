"""Folders as Spark, Hive and pandas write them: which files are parts, and what the folders' names say."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

from fastmc.errors import InputError, shown
from fastmc.runtime.locations import Place, as_place, find

_PARQUET_SUFFIXES = ".parquet", ".pq", ".parq"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_HIDDEN = re.compile(r"\..*|_[^=]*|.*_\$folder\$")
_WRITER_FILES = re.compile(
    r"_(temporary|SUCCESS|(common_|spark_)?metadata|(started|committed)_\w+)|\..*\.crc|.*_\$folder\$"
)
_PART = re.compile(r"part-\d.*|\d{6}_\d+")  # as Spark and Hive name them, in any format
_TABLE_LOGS = "_delta_log", ".hoodie"


def folder_parts(folder: str) -> list[str]:
    """The files of a table that was written as a folder. Any other folder is refused."""
    root = as_place(glob.escape(folder))
    found = find(str(root / "**" / "*"))
    files = [name for name, place in found.items() if place.is_file() and not _is_hidden(_below(name, folder))]
    check_not_versioned(as_place(folder))
    others = [name for name in files if not is_parquet_name(name) and not _PART.fullmatch(Path(name).name)]
    if not files and (empty_files := empty_output(folder)):
        return empty_files
    if others or not files:
        ending = "**/*.parquet" if any(name.endswith(".parquet") for name in files) else "*.csv"
        content = f"that holds {shown(os.path.relpath(min(others), folder))}" if others else "without parts"
        raise InputError(
            f"{folder} is a folder {content}. Name a file, or a pattern such as {shown(str(root / ending))}."
        )
    return files


def empty_output(folder: str) -> list[str]:
    """A job that wrote no row leaves only its marker of success. That then stands for the table, as an empty file."""
    marker = as_place(folder) / "_SUCCESS"
    if not marker.is_file() or marker.stat().st_size:
        return []
    is_alone = all(_HIDDEN.fullmatch(entry.name) for entry in marker.parent.iterdir())
    return [str(marker)] if is_alone else []


def is_passed_over(name: str, base: str) -> bool:
    """Whether a match of a pattern is no part. `base` is the folder that the pattern spells out."""
    return is_writers_file(name, base) or (is_parquet_name(name) and _is_hidden(_below(name, base)))


def is_writers_file(name: str, base: str) -> bool:
    """Whether it is, or lies in, something below `base` that a writer keeps for itself, such as _temporary."""
    return any(map(_WRITER_FILES.fullmatch, _below(name, base).parts))


def check_not_versioned(folder: Place) -> None:
    """Delta Lake and Hudi keep the parts that they have replaced, and only their logs tell which those are."""
    for log in _TABLE_LOGS:
        if (folder / log).is_dir():
            raise InputError(
                f"{folder} is a versioned table (it has {log}), so its files may hold deleted rows. "
                "Export it as plain Parquet, or pass the dataset or LazyFrame that its own library opens."
            )


def partition_keys(name: str) -> dict[str, str | None]:
    """The keys and values of the folders such as item=7 that stand directly above a file, outermost first."""
    keys: list[tuple[str, str | None]] = []
    for folder in reversed(Path(os.path.abspath(name)).parent.parts):  # noqa: PTH100 (resolve would follow links)
        key, equals, value = folder.partition("=")
        if not key or not equals:
            break
        keys.insert(0, (unquote(key), None if value == _NULL_PARTITION else unquote(value)))
    return dict(keys)


def is_parquet_name(name: str) -> bool:
    return name.lower().endswith(_PARQUET_SUFFIXES)


def _below(name: str, base: str) -> Path:
    return Path(os.path.relpath(name or os.curdir, base or os.curdir))


def _is_hidden(path: Path) -> bool:
    return any(_HIDDEN.fullmatch(part) for part in path.parts if part != os.pardir)

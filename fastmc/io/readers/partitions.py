"""Hive partitions: a folder such as item=7 holds a column that the files in it leave out."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from fastmc.data.columns import Request, options_for, role_of
from fastmc.data.ids import PLAIN_INTEGER
from fastmc.data.meaning import as_list
from fastmc.errors import InputError, shown
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.input_paths import Part
from fastmc.io.readers.source import Convert, Dialect, Source
from fastmc.io.readers.spelled_ids import plainly_spelled
from fastmc.runtime.workers import Workers


class PartitionSource:
    """A file's columns, and after them a column for each key."""

    def __init__(self, source: Source, keys: Mapping[str, str | None]) -> None:
        self._source = source
        self._values = list(keys.values())
        self.keys = list(keys)
        self.name = source.name
        self.names = [*source.names, *keys]
        self.is_text = source.is_text

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        n_stored = len(self._source.names)
        stored = [position for position in positions if position < n_stored] or [0]  # one tells the number of rows
        cells = {position: self._cell(position - n_stored) for position in positions if position >= n_stored}

        def add_keys(batch: Columns) -> Columns:
            columns = dict(zip(stored, batch, strict=True))
            columns |= {position: pa.repeat(cell, len(batch[0])) for position, cell in cells.items()}
            return convert([columns[position] for position in positions])

        return self._source.read(stored, add_keys, workers)

    def place(self, row: int) -> str:
        return self._source.place(row)

    def _cell(self, key: int) -> Any:
        """Each value has its own type. One type for all folders would turn "007" into 7."""
        text = pa.array([self._values[key]], pa.string())
        if self.is_text:
            return text[0]
        plain = plainly_spelled(text)[0]
        is_integer = plain.is_valid and re.fullmatch(PLAIN_INTEGER, plain.as_py()) and abs(int(plain.as_py())) < 2**63
        return plain.cast(pa.int64()) if is_integer else plain


def with_partition_keys(source: Source, part: Part, request: Request, dialect: Dialect) -> Source:
    """The source, with those keys of its folders that belong to the table."""
    keys = {key: value for key, value in part.keys.items() if _is_column(key, source, part, request, dialect)}
    return PartitionSource(source, keys) if keys else source


def check_no_key_by_position(source: Source, names: Mapping[str, Hashable], by_position: Sequence[str]) -> None:
    """Keys come after a file's own columns, whatever their order was. So a key's position says nothing of its role."""
    if not isinstance(source, PartitionSource):
        return
    for role in by_position:
        if names[role] in source.keys:
            raise InputError(
                f"{source.name}: the partition key {shown(names[role])} would become the {role} column. "
                f"If that is right, or to choose others, name the columns with {options_for(by_position)}."
            )


def _is_column(key: str, source: Source, part: Part, request: Request, dialect: Dialect) -> bool:
    """A folder such as seed=1 may only say where a file is kept. It must not become an item, or shift the roles."""
    if key in source.names:
        return False
    if key.casefold() in _named_columns(request, dialect):
        return True
    role = role_of(key)
    is_role_free = role is not None and role not in map(role_of, source.names)
    if dialect.layout == "wide":
        return role == "user" and is_role_free
    if len(source.names) < len(request.roles):
        return is_role_free or key not in part.outer_keys
    if source.is_text:
        return is_role_free and isinstance(source.names[0], str)  # without a header, the roles go by position
    if role == "time":  # the file's own times are finer
        return is_role_free
    return is_role_free or key not in part.outer_keys


def _named_columns(request: Request, dialect: Dialect) -> set[str]:
    names: list[Hashable] = [*request.given.values(), *request.hints.values()]
    if dialect.skip is not None:
        names += as_list(dialect.skip)
    return {str(name).casefold() for name in names}

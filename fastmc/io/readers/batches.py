"""Several files as one table, a batch of rows at a time."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastmc.data.columns import OTHER_TIME, Request, listed
from fastmc.data.shape import check_long
from fastmc.data.tables import Table, encode
from fastmc.errors import InputError, check_choice
from fastmc.io.readers.formats import open_source
from fastmc.io.readers.input_files import Columns, InputFile, Paths, expanded
from fastmc.io.readers.long import Part, read_long
from fastmc.io.readers.matrices import MatrixSource
from fastmc.io.readers.source import Dialect, Source, on_threads
from fastmc.io.readers.spelled_ids import spelled_ids
from fastmc.io.readers.totals import ends_in_a_sum, is_total, total_row
from fastmc.io.readers.wide import read_wide
from fastmc.runtime.workers import Workers


class Batches:
    """Go through it once, keep the columns in memory or on disk, and hand them to `table`.

    With a `spool` folder, what can be read only once waits there, and no file is refused for its length.
    """

    def __init__(
        self, path: Paths, request: Request, dialect: Dialect, workers: Workers, spool: Path | None = None
    ) -> None:
        check_choice("layout", dialect.layout, ("long", "wide"))
        self._files, self._request, self._dialect = expanded(path), request, dialect
        self._workers, self._spool = workers, spool
        self._parts: list[Part] = []

    @property
    def names(self) -> Mapping[str, Hashable]:
        """Of a batch's columns, by role."""
        return self._parts[0].names

    def __iter__(self) -> Iterator[Columns]:
        """Among several files, an empty one is passed over."""
        request, parts = self._request, self._parts
        for name in self._files:
            file = InputFile.named(name, self._dialect.encoding, self._spool)
            with file.naming_faults():
                if not file.start() and (parts or name != self._files[-1]):
                    continue
                parts.append(self._part(open_source(file, request, self._dialect), request))
                if name == self._files[-1]:
                    _check_text_options(self._dialect, parts)
                for columns in parts[-1].batches:
                    if len(columns[0]):
                        _check_alike(parts[0], parts[-1])
                        yield columns
            if len(parts) == 1 and all(isinstance(one, str) for one in self.names.values()):
                request = replace(request, hints={role: self.names[role] for role in request.roles})

    def table(self, columns: list[Any]) -> tuple[Table, Request]:
        """The table of the whole columns, with the ids as their files mean them, and the request for that table."""
        parts, request, names, workers = self._parts, self._request, self.names, self._workers
        sizes = np.cumsum([0, *map(len, parts)])

        def place(row: int) -> str:
            at = int(sizes.searchsorted(row, "right")) - 1
            return f"{parts[at].source.name}, " * (len(parts) > 1) + parts[at].place(row - int(sizes[at]))

        source = parts[0].source.name if len(parts) == 1 else f"{len(parts):,} files"
        table = Table(list(names.values()), columns, source, place, f"{source}: {parts[0].taken}")
        # The table holds this very list, so each coded column frees the one that it replaces.
        columns[:2] = on_threads(lambda at, threads: encode(columns[at], threads), columns[:2], workers)
        for at, kind in enumerate(request.roles[:2]):
            if any(part.source.is_text for part in parts) or (kind == "item" and self._dialect.layout == "wide"):
                columns[at] = spelled_ids(columns[at], kind, table.where)
        if "rating" in request.roles and request.is_guess(names):
            columns[2] = encode(columns[2], workers)
            check_long(source, table.names, *columns[:3])
        if "rating" in request.roles and len(table):
            last_user = columns[0].distinct[columns[0].codes[-1]]
            if is_total(last_user) and ends_in_a_sum(encode(columns[2], workers)):
                raise total_row(table.where(len(table) - 1), last_user)
        named = {role: name for role, name in names.items() if role in request.roles or OTHER_TIME not in names}
        return table, Request(request.roles, named, request.meaning)

    def _part(self, source: Source, request: Request) -> Part:
        is_matrix = isinstance(source, MatrixSource)
        if self._dialect.layout == "wide" and not is_matrix:
            first_number = sum(part.n_numbered for part in self._parts)
            return read_wide(source, request, self._dialect, first_number, self._workers)
        part = read_long(source, request, self._dialect, self._workers)
        return replace(part, taken="a matrix; user = the row, item = the column") if is_matrix else part


def _check_text_options(dialect: Dialect, parts: list[Part]) -> None:
    """Files may differ in format, so these options are ignored only if none of them is text."""
    if dialect.is_shared or any(part.source.is_text for part in parts):
        return
    if dialect.sep is not None or dialect.header is False:
        option = "header=False (--no-header)" if dialect.sep is None else "sep= (--sep)"
        raise InputError(f"{parts[0].source.name} is not delimited text, so {option} does not apply. Leave it out.")


def _check_alike(first: Part, other: Part) -> None:
    """A file without the header, or the times, of the others could be misread unnoticed."""

    def shape(part: Part) -> tuple[object, ...]:
        return list(part.names), any(isinstance(name, str) and name for name in part.source.names), not part.n_numbered

    if shape(first) != shape(other):
        raise InputError(
            f"{other.source.name} has the columns {listed(other.source.names)}, and {first.source.name} has "
            f"{listed(first.source.names)}. Files that are read together need the same columns, and each its header."
        )

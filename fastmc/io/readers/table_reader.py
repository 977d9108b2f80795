"""Several files as one table, a batch of rows at a time."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastmc.data.coding import encode
from fastmc.data.column_choice import ColumnChoice
from fastmc.data.columns import OTHER_TIME, Request, listed
from fastmc.data.shape import check_long
from fastmc.data.tables import Table
from fastmc.errors import InputError, check_choice
from fastmc.io.readers.arrow_columns import Columns, map_columns
from fastmc.io.readers.formats import open_source
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.input_paths import Paths, expanded
from fastmc.io.readers.long import read_long
from fastmc.io.readers.matrices import MatrixSource
from fastmc.io.readers.source import Dialect, FileTable, locate
from fastmc.io.readers.spelled_ids import spelled_ids
from fastmc.io.readers.totals import ends_in_a_sum, is_total, total_row_error
from fastmc.io.readers.wide import read_wide
from fastmc.runtime.workers import Workers


class TableReader:
    """Iterate over it once, keep the columns in memory or on disk, and then pass them to `table`.

    With a `spool` folder, an input that can be read only once is copied there, and no file is too long.
    """

    def __init__(
        self, path: Paths, request: Request, dialect: Dialect, workers: Workers, spool: Path | None = None
    ) -> None:
        check_choice("layout", dialect.layout, ("long", "wide"))
        self._file_names = expanded(path)
        self._request = request
        self._dialect = dialect
        self._workers = workers
        self._spool = spool
        self._tables: list[FileTable] = []

    @property
    def names(self) -> Mapping[str, Hashable]:
        """The names of a batch's columns, by role."""
        return self._tables[0].names

    def __iter__(self) -> Iterator[Columns]:
        """Yield the batches of all files. Among several files, an empty one is skipped."""
        for name in self._file_names:
            is_last = name == self._file_names[-1]
            file = InputFile.from_name(name, self._dialect.encoding, self._spool)
            with file.naming_errors():
                if not file.first_bytes() and (self._tables or not is_last):
                    continue
                table = self._open(file)
                self._tables.append(table)
                if is_last:
                    _check_text_options(self._dialect, self._tables)
                for batch in table.batches:
                    if len(batch[0]):
                        _check_alike(self._tables[0], table)
                        yield batch

    def table(self, columns: list[Any]) -> tuple[Table, Request]:
        """The table of the whole columns, with the ids as their files mean them, and the request for that table."""
        first = self._tables[0]
        source = first.source.name if len(self._tables) == 1 else f"{len(self._tables):,} files"
        # The table holds this same list, so each encoded column frees the one that it replaces.
        table = Table(
            list(self.names.values()), columns, source, self._place, f"{source}: {first.description}", first.choice
        )
        self._encode_ids(columns, table)
        roles = self._request.roles
        if "rating" in roles:
            self._check_ratings(columns, table)
        named = {role: name for role, name in self.names.items() if role in roles or OTHER_TIME not in self.names}
        return table, replace(self._request, named=named, hints={})

    def _open(self, file: InputFile) -> FileTable:
        request = self._request
        if self._tables and all(isinstance(name, str) for name in self.names.values()):
            # Later files use the first one's columns, in whatever order they have them.
            request = replace(request, hints=request.hints | {role: self.names[role] for role in request.roles})
        source = open_source(file, request, self._dialect)
        if isinstance(source, MatrixSource):
            table = read_long(source, request, self._dialect, self._workers)
            return replace(table, description="a matrix; user = the row, item = the column", choice=ColumnChoice())
        if self._dialect.layout == "wide":
            first_number = sum(table.n_numbered for table in self._tables)
            return read_wide(source, request, self._dialect, first_number, self._workers)
        return read_long(source, request, self._dialect, self._workers)

    def _place(self, row: int) -> str:
        number, row_in_file = locate(row, [len(table) for table in self._tables])
        table = self._tables[number]
        place = table.place(row_in_file)
        return place if len(self._tables) == 1 else f"{table.source.name}, {place}"

    def _encode_ids(self, columns: list[Any], table: Table) -> None:
        columns[:2] = map_columns(
            lambda position, threads: encode(columns[position], threads), columns[:2], self._workers
        )
        has_text_file = any(file_table.source.is_text for file_table in self._tables)
        for position, kind in enumerate(self._request.roles[:2]):
            is_from_header = kind == "item" and self._dialect.layout == "wide"
            if has_text_file or is_from_header:
                columns[position] = spelled_ids(columns[position], kind, table.where)

    def _check_ratings(self, columns: list[Any], table: Table) -> None:
        """Refuse a wide table that was read as a long one, and a last row of totals."""
        if self._request.could_be_wide(self.names):
            columns[2] = encode(columns[2], self._workers)
            check_long(table.source, table.names, *columns[:3])
        if len(table):
            last_user = columns[0].distinct[columns[0].codes[-1]]
            if is_total(last_user) and ends_in_a_sum(encode(columns[2], self._workers)):
                raise total_row_error(table.where(len(table) - 1), last_user)


def _check_text_options(dialect: Dialect, tables: list[FileTable]) -> None:
    """Refuse options for text that no file uses. The files may differ in format."""
    if dialect.is_shared or any(table.source.is_text for table in tables):
        return
    if dialect.sep is not None or dialect.header is False:
        option = "header=False (--no-header)" if dialect.sep is None else "sep= (--sep)"
        raise InputError(f"{tables[0].source.name} is not delimited text, so {option} does not apply. Leave it out.")


def _check_alike(first: FileTable, other: FileTable) -> None:
    """A file without the header, or the times, of the others could be misread unnoticed."""

    def structure(table: FileTable) -> tuple[list[str], bool, bool]:
        has_header = any(isinstance(name, str) and name for name in table.source.names)
        has_id_column = not table.n_numbered
        return list(table.names), has_header, has_id_column

    if structure(first) != structure(other):
        raise InputError(
            f"{other.source.name} has the columns {listed(other.source.names)}, and {first.source.name} has "
            f"{listed(first.source.names)}. Files that are read together need the same columns, and each its header."
        )

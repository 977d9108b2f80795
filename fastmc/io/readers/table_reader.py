"""Several files, or a stream, as one table, a batch of rows at a time."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fastmc.data.coding import encode
from fastmc.data.column_choice import ColumnChoice
from fastmc.data.columns import OTHER_TIME, Request, listed
from fastmc.data.shape import check_long
from fastmc.data.streams import is_stream
from fastmc.data.tables import Table
from fastmc.data.totals import ends_in_a_sum, is_total, total_row_error
from fastmc.errors import InputError, NoRatingsError, check_choice
from fastmc.io.readers.arrow_columns import Columns, map_columns
from fastmc.io.readers.formats import check_has_columns, has_no_rows, open_source
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.input_paths import Part, table_parts
from fastmc.io.readers.long import read_long
from fastmc.io.readers.matrices import MatrixSource
from fastmc.io.readers.parquet import ParquetSource
from fastmc.io.readers.partitions import with_partition_keys
from fastmc.io.readers.source import Dialect, FileTable, Source, locate
from fastmc.io.readers.spelled_ids import plainly_spelled, spelled_ids
from fastmc.io.readers.stream_source import StreamSource
from fastmc.io.readers.wide import AxisNames, read_wide
from fastmc.runtime.workers import Workers


class TableReader:
    """Iterate over it once, keep the columns in memory or on disk, and then pass them to `table`.

    `path` names files, or is a table that `is_stream`.
    With a `spool` folder, an input that can be read only once is copied there, and no file is too long.
    """

    def __init__(
        self, path: Any, request: Request, dialect: Dialect, workers: Workers, spool: Path | None = None
    ) -> None:
        check_choice("layout", dialect.layout, ("long", "wide"))
        self._stream = StreamSource(path) if is_stream(path) else None
        self._parts = table_parts(path) if self._stream is None else []
        # Respelling a whole column is faster, but would also change the ids of files that are not text.
        self._respells_batches = len({Path(part).suffix for part in self._parts}) > 1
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
        if self._stream is not None:
            yield from self._batches(read_long(self._stream, self._request, self._dialect, self._workers))
        for part in self._parts:
            is_last = part is self._parts[-1]
            file = InputFile.from_name(part.name, self._dialect.encoding, self._spool)
            file = replace(file, n_skipped_bytes=part.n_skipped_bytes)
            with file.naming_errors():
                table = self._open(file, part, may_skip=bool(self._tables) or not is_last)
                if table is not None:
                    if is_last:
                        _check_text_options(self._dialect, [*self._tables, table])
                    yield from self._batches(table)

    def table(self, columns: list[Any]) -> tuple[Table, Request]:
        """The table of the whole columns, with the ids as their files mean them, and the request for that table."""
        first = self._tables[0]
        source = first.source.name if len(self._tables) == 1 else f"{len(self._tables):,} files"
        # The table holds this same list, so each encoded column frees the one that it replaces.
        table = Table(
            list(self.names.values()), columns, source, self._place, f"{source}: {first.description}", first.choice
        )
        self._encode_ids(columns, table)
        roles = self._request.roles_with_value(self.names)
        if "rating" in self._request.roles:
            self._check_ratings(columns, table)
        elif self._request.is_implicit:
            _check_no_second_header(table)
        named = {role: name for role, name in self.names.items() if role in roles or OTHER_TIME not in self.names}
        return table, replace(self._request, named=named, hints={})

    def _batches(self, table: FileTable) -> Iterator[Columns]:
        self._tables.append(table)
        for batch in table.batches:
            if len(batch[0]):
                _check_alike(self._tables[0], table)
                if self._respells_batches:
                    for position in self._spelled_positions(table.source.is_text):
                        batch[position] = plainly_spelled(batch[position])
                yield batch

    def _open(self, file: InputFile, part: Part, may_skip: bool) -> FileTable | None:
        """None for an empty file that may be skipped."""
        if may_skip and not file.first_bytes():
            return None
        request = self._request
        if self._tables and all(isinstance(name, str) for name in self.names.values()):
            # Later files use the first one's columns, in whatever order they have them.
            roles = request.roles_with_value(self.names)
            request = replace(request, hints=request.hints | {role: self.names[role] for role in roles})
        first_number = self._dialect.first_number + sum(table.n_numbered for table in self._tables)
        try:
            source = open_source(file, request, self._dialect, first_number)
        except NoRatingsError:
            if may_skip:
                return None
            raise
        if may_skip and has_no_rows(source):
            return None
        check_has_columns(source)
        if isinstance(source, MatrixSource):
            table = read_long(source, request, self._dialect, self._workers)
            return replace(table, description="a matrix; user = the row, item = the column", choice=ColumnChoice())
        keyed = with_partition_keys(source, part, request, self._dialect)
        if self._dialect.layout == "wide":
            return read_wide(keyed, request, self._dialect, first_number, _axis_names(source), self._workers)
        return read_long(keyed, request, self._dialect, self._workers)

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
        for position in self._spelled_positions(has_text_file):
            kind = self._request.roles[position]
            columns[position] = spelled_ids(columns[position], kind, table.where, self._respells_batches)

    def _spelled_positions(self, is_text: bool) -> list[int]:
        """The columns of ids that had no types in their file. Nor has the header of a wide table."""
        in_header = {table.header_role for table in self._tables}
        kinds = self._request.roles[:2]
        return [position for position, kind in enumerate(kinds) if is_text or kind in in_header]

    def _check_ratings(self, columns: list[Any], table: Table) -> None:
        """Refuse a wide table that was read as a long one, and a last row of totals."""
        if self._request.could_be_wide(self.names):
            columns[2] = encode(columns[2], self._workers)
            check_long(table.source, table.names, *columns[:3])
        if len(table):
            last_user = columns[0].distinct[columns[0].codes[-1]]
            if is_total(last_user) and ends_in_a_sum(encode(columns[2], self._workers)):
                raise total_row_error(table.where(len(table) - 1), last_user)


def _axis_names(source: Source) -> AxisNames:
    if not isinstance(source, ParquetSource):
        return AxisNames()
    return AxisNames(source.index_names[0] if len(source.index_names) == 1 else None, source.columns_name)


def _check_no_second_header(table: Table) -> None:
    """Files that were joined keep their headers. Without a column of ratings, such a row would pass for a click."""
    users, items = table.columns[:2]
    if users.distinct.dtype != object or items.distinct.dtype != object:
        return
    row = users.first_row(users.distinct == table.names[0])
    if row is not None and items.distinct[items.codes[row]] == table.names[1]:
        raise InputError(f"{table.where(row)}: this row repeats the header. Remove it, or name the files one by one.")


def _check_text_options(dialect: Dialect, tables: list[FileTable]) -> None:
    """Refuse options for text that no file uses. The files may differ in format."""
    if dialect.is_shared or any(table.source.is_text for table in tables):
        return
    is_set = {
        "sep= (--sep)": dialect.sep is not None,
        "header=False (--no-header)": dialect.header is False,
        "skip_rows= (--skip-rows)": dialect.skip_rows > 0,
    }
    for option in filter(is_set.get, is_set):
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

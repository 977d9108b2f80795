"""A table with one row for each id, in one file or in the parts of a Parquet folder."""

from collections.abc import Iterator, Sequence

from fastmc.data.columns import Request, listed
from fastmc.errors import InputError
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.formats import check_has_columns, has_no_rows, open_source
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.input_paths import Part, table_parts
from fastmc.io.readers.parquet import ParquetSource
from fastmc.io.readers.partitions import with_partition_keys
from fastmc.io.readers.source import Convert, Dialect, Source, locate
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers


class JoinedParts:
    """The parts as one `Source`. An error in the bytes of one names that file."""

    def __init__(self, path: FilePath, kind: str, dialect: Dialect) -> None:
        parts = table_parts(path)
        opened = [_OpenPart(part, Request((kind,)), dialect) for part in parts]
        if len(parts) > 1 and not all(part.is_parquet for part in opened):
            raise InputError(f"{path} matches {len(parts):,} files. Give the {kind}s in one, or in Parquet.")
        self._parts = [part for part in opened if not part.is_empty] or opened[:1]
        first = self._parts[0].source
        check_has_columns(first)
        self.name = first.name if len(parts) == 1 else str(path)
        self.names = first.names
        self.is_text = first.is_text
        for part in self._parts:
            if list(part.source.names) != list(first.names):
                raise InputError(
                    f"{part.source.name} has the columns {listed(part.source.names)}, and {first.name} has "
                    f"{listed(first.names)}. The parts of a table need the same columns, in the same order."
                )

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        for part in self._parts:
            with part.file.naming_errors():
                yield from part.source.read(positions, convert, workers)

    def place(self, row: int) -> str:
        if len(self._parts) == 1:
            return self._parts[0].source.place(row)
        number, row_in_part = locate(row, [part.n_rows for part in self._parts])
        source = self._parts[number].source
        return f"{source.name}, {source.place(row_in_part)}"


class _OpenPart:
    def __init__(self, part: Part, request: Request, dialect: Dialect) -> None:
        self.file = InputFile.from_name(part.name, dialect.encoding)
        with self.file.naming_errors():
            stored = open_source(self.file, request, dialect)
        self.source: Source = with_partition_keys(stored, part, request, dialect)
        self.is_parquet = isinstance(stored, ParquetSource)
        self.is_empty = has_no_rows(stored)
        self.n_rows = stored.n_rows if isinstance(stored, ParquetSource) else 0  # only Parquet has several parts

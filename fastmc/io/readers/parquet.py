"""Parquet, of which only the wanted columns are read."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from fastmc.data.building import USE_A_STORE
from fastmc.data.columns import check_distinct_names
from fastmc.data.tables import row_place
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.source import Convert
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_CELLS_PER_BATCH = 1 << 22  # more would delay Ctrl-C
_MIN_BATCH_ROWS = 64
_BUFFER_BYTES = 1 << 20  # without a buffer, Arrow reads a whole row group at once, however large


class ParquetSource:
    is_text = False

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.name = file.name
        with file.seekable() as stream:
            self.names = pyarrow.parquet.read_schema(stream).names

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        names = [self.names[position] for position in positions]
        wanted = set(names)
        # Parquet finds a column by its name alone.
        check_distinct_names((name for name in self.names if name in wanted), self.name)
        with (
            self.file.seekable() as stream,
            pyarrow.parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False) as parquet,
        ):
            if self.file.spool is None:
                n_rows = parquet.metadata.num_rows
                bytes_per_row = 8 * min(len(names), 4) + 16  # for the columns, and to sort them
                check_memory(bytes_per_row * n_rows, f"Reading {n_rows:,} rows of {self.name}", USE_A_STORE)
            batch_size = max(_MIN_BATCH_ROWS, _CELLS_PER_BATCH // len(names))
            for batch in parquet.iter_batches(batch_size, columns=names, use_threads=workers.count > 1):
                yield convert(list(map(_with_usual_type, batch.select(names).columns)))

    def place(self, row: int) -> str:
        return row_place(row)


def _with_usual_type(column: Any) -> Any:
    """Databases export their integers as decimals, and few of Arrow's functions accept string views."""
    if pa.types.is_decimal(column.type) and column.type.scale == 0:
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:  # too long
            return column.cast(pa.string())
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column

"""Parquet, of which only the wanted columns are read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from fastmc.errors import InputError, shown
from fastmc.io.readers.input_files import TOO_LARGE, Columns, InputFile
from fastmc.io.readers.source import Convert
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_CELLS_A_BATCH = 1 << 22
_BUFFER = 1 << 20  # without one, Arrow reads a whole row group at once, however large


class ParquetSource:
    is_text = False

    def __init__(self, file: InputFile) -> None:
        self.file, self.name = file, file.name
        with file.seekable() as stream:
            self.names = pyarrow.parquet.read_schema(stream).names

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        names = [self.names[at] for at in positions]
        counts = Counter(self.names)
        if twice := [name for name in names if counts[name] > 1]:  # Parquet finds a column by its name alone
            raise InputError(f"{self.name}: several columns are called {shown(twice[0])}. Give each its own name.")
        with (
            self.file.seekable() as stream,
            pyarrow.parquet.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False) as parquet,
        ):
            if self.file.spool is None:
                n_rows = parquet.metadata.num_rows
                needed = (8 * min(len(names), 4) + 16) * n_rows
                check_memory(needed, f"Reading {n_rows:,} rows of {self.name}", TOO_LARGE)
            size = max(64, _CELLS_A_BATCH // len(names))
            for batch in parquet.iter_batches(size, columns=names, use_threads=workers.count > 1):
                yield convert(list(map(_plain, batch.select(names).columns)))

    def place(self, row: int) -> str:
        return f"row {row:,} (counting from 0)"


def _plain(column: Any) -> Any:
    """Databases export their integers as decimals, and few of Arrow's functions take its views of text."""
    if pa.types.is_decimal(column.type) and column.type.scale == 0:
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:  # too long
            return column.cast(pa.string())
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.large_binary()) if pa.types.is_binary_view(column.type) else column

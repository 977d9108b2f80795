"""An Arrow dataset or stream, or a Polars LazyFrame, read as a file is."""

from collections.abc import Iterator, Sequence
from typing import Any

from fastmc.data.columns import check_distinct_names
from fastmc.data.streams import BatchStream
from fastmc.data.tables import row_place
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.source import Convert
from fastmc.runtime.workers import Workers


class StreamSource:
    name = "the table"
    is_text = False

    def __init__(self, data: Any) -> None:
        self._stream = BatchStream(data)
        self.names = self._stream.names

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        names = [self.names[position] for position in positions]
        check_distinct_names((name for name in self.names if name in names), self.name)
        for batch in self._stream.batches(names):
            yield convert(batch.columns)

    def place(self, row: int) -> str:
        return row_place(row)

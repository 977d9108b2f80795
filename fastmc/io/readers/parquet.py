"""Parquet, of which only the wanted columns are read."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fastmc.data.arrow_types import with_usual_type
from fastmc.data.building import USE_A_STORE
from fastmc.data.columns import PAIR, check_distinct_names, is_unnamed, role_of
from fastmc.data.matrix_tables import one_level
from fastmc.data.tables import row_place
from fastmc.errors import InputError, shown
from fastmc.io.readers.arrow_columns import Columns
from fastmc.io.readers.input_file import InputFile
from fastmc.io.readers.source import Convert
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_CELLS_PER_BATCH = 1 << 22  # more would delay Ctrl-C
_MIN_BATCH_ROWS = 64
_BUFFER_BYTES = 1 << 20  # without a buffer, Arrow reads a whole row group at once, however large
_UNNAMED_INDEX = "__index_level_0__"  # as pandas calls it


class ParquetSource:
    """The columns of a pandas index that has names come first, as in the frame."""

    is_text = False

    def __init__(self, file: InputFile, first_number: int = 0, is_wide: bool = False) -> None:
        """An unnamed index that only counts the rows, from 0 or from `first_number`, is no column."""
        self.file = file
        self.name = file.name
        with file.seekable() as stream, pyarrow.parquet.ParquetFile(stream) as parquet:
            self._metadata = parquet.metadata
            schema = parquet.schema_arrow
        self.n_rows: int = self._metadata.num_rows
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._ranges = self._index_ranges(index, schema.names, first_number)
        names = [*schema.names, *self._ranges]
        self.index_names = [name for name in [*index, *self._ranges] if name in names and not is_unnamed(name)]
        self._stored_names = self.index_names + [name for name in names if name not in self.index_names]
        levels = (schema.pandas_metadata or {}).get("column_indexes", [])
        self.columns_name = levels[0]["name"] if len(levels) == 1 else None
        labels = self._labels(schema, index) if is_wide and len(levels) > 1 else {}
        self.names = [labels.get(name, name) for name in self._stored_names]

    def read(self, positions: Sequence[int], convert: Convert, workers: Workers) -> Iterator[Columns]:
        names = [self._stored_names[position] for position in positions]
        wanted = set(names)
        # Parquet finds a column by its name alone.
        check_distinct_names((name for name in self._stored_names if name in wanted), self.name)
        if self.file.spool is None:
            bytes_per_row = 8 * min(len(names), 4) + 16  # for the columns, and to sort them
            check_memory(bytes_per_row * self.n_rows, f"Reading {self.n_rows:,} rows of {self.name}", USE_A_STORE)
        start = 0
        for batch in self._batches([name for name in names if name not in self._ranges], workers):
            rows = slice(start, start + batch.num_rows)
            start = rows.stop
            yield convert([self._column(name, batch, rows) for name in names])

    def place(self, row: int) -> str:
        return row_place(row)

    def _labels(self, schema: Any, index: list[Any]) -> dict[str, str]:
        """The ids in a header of several levels, by the names under which pandas stored them: "('rating', '7')"."""
        columns = schema.empty_table().to_pandas().columns
        is_id = columns.get_level_values(-1) != ""  # `reset_index` fills only the first level
        ids = one_level(columns[is_id], "columns")
        self.columns_name = ids.name
        labels = columns.get_level_values(0).to_numpy(object, copy=True)
        labels[is_id] = ids
        return dict(zip([name for name in schema.names if name not in index], map(str, labels), strict=True))

    def _batches(self, names: list[str], workers: Workers) -> Iterator[Any]:
        with self.file.seekable() as stream:
            parquet = pyarrow.parquet.ParquetFile(
                stream,
                metadata=self._metadata,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # nanoseconds would wrap around outside the years 1677 to 2262
                page_checksum_verification=True,
            )
            batch_size = max(_MIN_BATCH_ROWS, _CELLS_PER_BATCH // max(len(names), 1))
            yield from parquet.iter_batches(batch_size, columns=names, use_threads=workers.count > 1)

    def _column(self, name: str, batch: Any, rows: slice) -> Any:
        if name not in self._ranges:
            return with_usual_type(batch[name])
        numbers = self._ranges[name][rows]
        return pa.array(np.arange(numbers.start, numbers.stop, numbers.step))

    def _index_ranges(self, index: list[Any], stored_names: list[str], first_number: int) -> dict[str, range]:
        """A RangeIndex by its name, if there is one. pandas keeps it only in the metadata."""
        if not index or not isinstance(index[0], dict):
            return {}
        name = _UNNAMED_INDEX if index[0]["name"] is None else str(index[0]["name"])
        numbers = range(index[0]["start"], index[0]["stop"], index[0]["step"])
        only_counts = name == _UNNAMED_INDEX and numbers.step == 1 and numbers.start in (0, first_number)
        if only_counts or name in stored_names:
            return {}
        if len(numbers) == self.n_rows:
            return {name: numbers}
        # The metadata is that of a whole frame, and the file has only some of the rows.
        if self.n_rows and role_of(name) in PAIR and role_of(name) not in map(role_of, stored_names):
            raise InputError(
                f"{self.name}: the index {shown(name)} was lost when the table was split into parts. "
                "Write it again with to_parquet(index=True)."
            )
        return {}

"""A table too long for memory. Its columns wait in scratch files, and only their distinct values stay in memory."""

import bisect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.building import two_time_columns_message, unclear_time_message
from fastmc.data.coding import Coded, dictionary_of, encode
from fastmc.data.columns import OTHER_TIME, TRIPLE, Request
from fastmc.data.spreadsheet_dates import UnclearTimeError
from fastmc.data.tables import Table
from fastmc.data.times import TimeReader
from fastmc.io.readers.arrow_columns import Columns, concatenate, map_columns, whole_columns
from fastmc.io.readers.table_reader import TableReader
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

RUN_SIZE = 1 << 24  # rows that are encoded at once; each run also passes over all distinct values
_BYTES_PER_ROW = 32  # wider rows make a shorter run
_TEXT_ROW_COST = 2  # so do text ids, which are hashed in one call for which Ctrl-C waits
_TIMES_AT_ONCE = 1 << 20  # dates in text are slow to read, and Ctrl-C waits for them


def append_to(file: Path, numbers: Array) -> None:
    with file.open("ab") as stream:
        stream.write(np.ascontiguousarray(numbers).view(np.uint8).data)


class SpilledColumn:
    """Encodes the values as they come. They stay in Arrow's types, which thus merge as those of a whole column do."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._known = pa.array([], pa.int64())

    def append(self, column: Any, workers: Workers) -> None:
        distinct, codes = _encode_in_arrow(column, workers)
        lookup = self._add_to_known(distinct)
        for piece in workers.map(lambda span: recoded(codes[span], lookup), workers.thread_spans(len(codes))):
            append_to(self._file, piece)

    def coded(self, workers: Workers) -> Coded:
        """The whole column. Its codes stay on disk."""
        known = encode(self._known, workers)
        codes = np.memmap(self._file, np.uint32, "r") if self._file.exists() else np.empty(0, np.uint32)
        return Coded(known.distinct[known.codes], np.asarray(codes))

    def _add_to_known(self, distinct: Any) -> Array:
        """Append the new values to the known ones. Return the index of each given value among them."""
        n_known = len(self._known)
        combined = concatenate([self._known, distinct]).combine_chunks()  # in one type
        check_memory(8 * combined.nbytes, f"Numbering {n_known:,} distinct values", "Use a larger machine.")
        known = combined[:n_known]
        distinct = combined[n_known:]
        # Arrow cannot look up half floats.
        lookup_type = pa.float32() if pa.types.is_float16(combined.type) else combined.type
        matches = pc.index_in(distinct.cast(lookup_type), known.cast(lookup_type))
        is_new = matches.is_null()
        indices = matches.fill_null(0).to_numpy().astype(np.uint32)
        indices[is_new.to_numpy(zero_copy_only=False)] = np.arange(n_known, n_known + is_new.true_count)
        self._known = pa.concat_arrays([known, distinct.filter(is_new)])
        return np.asarray(indices)


class SpilledTimes:
    """A column of times in a scratch file. Append all of it, and call `settle`, before it is sliced."""

    def __init__(self, file: Path, reader: TimeReader) -> None:
        self._file = file
        self._starts = [0]  # each piece's first row, and then the number of rows
        self._dtypes: list[np.dtype | None] = []  # of each piece, with 8 bytes; None for empty pieces at the start
        self.reader = reader
        self.dtype: np.dtype = np.dtype(np.int64)  # the type that holds all pieces, once settled
        self.error: UnclearTimeError | None = None

    def append(self, column: Any) -> None:
        try:
            for span in spans(len(column), _TIMES_AT_ONCE):
                if self.error is None:
                    self._append_piece(column[span])
        except UnclearTimeError as error:
            self.error = error

    def settle(self) -> None:
        dtypes = [dtype for dtype in self._dtypes if dtype is not None]
        self.dtype = np.result_type(*dtypes) if dtypes else self.dtype
        if self.dtype.kind != "M" and len(dtypes) < len(self._dtypes):
            self.dtype = np.dtype(np.float64)  # an empty time among numbers is minus infinity
        try:
            if self.error is None:
                self.reader.settle()
        except UnclearTimeError as error:
            self.error = error

    def __getitem__(self, rows: slice) -> Array:
        first_piece = bisect.bisect_right(self._starts, rows.start) - 1
        parts = []
        for piece in range(first_piece, bisect.bisect_left(self._starts, rows.stop)):
            start = max(rows.start, self._starts[piece])
            stop = min(rows.stop, self._starts[piece + 1])
            dtype = self._dtypes[piece]
            if dtype is None:
                parts.append(np.full(stop - start, "NaT" if self.dtype.kind == "M" else -np.inf, self.dtype))
            else:
                parts.append(np.fromfile(self._file, dtype, stop - start, offset=8 * start))
        return self.reader.final(np.concatenate(parts, dtype=self.dtype))

    def _append_piece(self, column: Any) -> None:
        times = self.reader.read(column)
        if times.itemsize < 8:
            times = times.astype(np.int64)
        append_to(self._file, times)
        self._starts.append(self._starts[-1] + len(times))
        self.dtype = times.dtype
        self._dtypes.append(None if self.reader.is_blank else times.dtype)


class SpilledTable(NamedTuple):
    table: Table  # its ids and ratings are Coded, and its times are left out
    request: Request
    times: SpilledTimes | None
    time_error: str  # why a time column cannot be used


def spill_table(reader: TableReader, request: Request, folder: Path, workers: Workers) -> SpilledTable:
    """Read all files into scratch files in `folder`."""
    columns = [SpilledColumn(folder / role) for role in TRIPLE]
    times = SpilledTimes(folder / "time", TimeReader(request.time_format, request.day_first))

    def spill(run: Columns) -> None:
        map_columns(lambda position, threads: columns[position].append(run[position], threads), run[:2], workers)
        n_coded = len(request.roles_with_value(reader.names))
        if n_coded == len(columns):
            columns[2].append(run[2], workers)
        if "time" in reader.names and OTHER_TIME not in reader.names:
            times.append(run[n_coded])

    for run in _runs(reader):
        spill(run)
        run.clear()  # before the next one is read
    coded = [column.coded(workers) for column in columns[: len(request.roles_with_value(reader.names))]]
    n_time_columns = len(reader.names) - len(coded)
    table, request = reader.table([*coded, *[None] * n_time_columns])
    if OTHER_TIME in reader.names:
        return SpilledTable(table, request, None, two_time_columns_message(table, table.find(request)))
    times.settle()
    if times.error is not None:
        return SpilledTable(table, request, None, unclear_time_message(times.error, table, request))
    return SpilledTable(table, request, times if n_time_columns else None, "")


def _encode_in_arrow(column: Any, workers: Workers) -> tuple[Any, Array]:
    """The distinct values as an Arrow array, with a null for empty cells, and each row's code."""
    if pa.types.is_integer(column.type) and not column.null_count:
        coded = encode(column, workers)
        return pa.array(coded.distinct), coded.codes
    distinct, codes = dictionary_of(column)
    is_empty = codes < 0
    if not is_empty.any():
        return distinct, codes
    return pa.concat_arrays([distinct, pa.nulls(1, distinct.type)]), np.where(is_empty, len(distinct), codes)


def _runs(batches: Iterable[Columns]) -> Iterator[Columns]:
    """Join the batches into runs of about `RUN_SIZE` rows."""
    waiting: list[Columns] = []
    size = 0

    def take_run() -> Columns:
        run = whole_columns(waiting, len(waiting[0]))
        waiting.clear()
        return run

    for batch in batches:
        waiting.append(batch)
        row_cost = 1 if all(pa.types.is_integer(ids.type) for ids in batch[:2]) else _TEXT_ROW_COST
        n_bytes = sum(column.nbytes for column in batch)
        size += max(row_cost * len(batch[0]), n_bytes // _BYTES_PER_ROW)
        if size >= RUN_SIZE:
            size = 0
            yield take_run()
    if waiting:
        yield take_run()

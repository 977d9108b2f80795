"""A table too long for memory: its columns wait in scratch files, and only their distinct values stay."""

import bisect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.building import unclear_time_column
from fastmc.data.columns import OTHER_TIME, TRIPLE, Request
from fastmc.data.tables import Coded, Table, dictionary_of, encode
from fastmc.data.values import TELLING_TIMES, read_times
from fastmc.errors import InputError
from fastmc.io.readers.batches import Batches
from fastmc.io.readers.input_files import Columns
from fastmc.io.readers.source import joined, on_threads
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

RUN = 1 << 24  # rows that are numbered at once
_BYTES_A_ROW = 32  # wider rows make a shorter run
_COST_OF_TEXT = 2  # so do ids that must be hashed, in one call for which Ctrl-C waits
_TIMES_AT_ONCE = 1 << 20  # dates in text are slow to read, and Ctrl-C waits for them


def append_to(file: Path, numbers: Array) -> None:
    with file.open("ab") as stream:
        stream.write(np.ascontiguousarray(numbers).view(np.uint8).data)


class SpilledColumn:
    """Numbers the values as they come. They stay in Arrow's types, which thus merge as those of a whole column do."""

    def __init__(self, file: Path) -> None:
        self._file, self._known = file, pa.array([], pa.int64())

    def append(self, column: Any, workers: Workers) -> None:
        if pa.types.is_integer(column.type) and not column.null_count:
            coded = encode(column, workers)
            distinct, codes = pa.array(coded.distinct), coded.codes
        else:
            distinct, codes = dictionary_of(column)
            if (is_empty := codes < 0).any():
                codes = np.where(is_empty, len(distinct), codes)
                distinct = pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])
        numbers = self._numbered(distinct)
        pieces = workers.map(lambda lane: recoded(codes[lane], numbers), workers.thread_spans(len(codes)))
        for piece in pieces:
            append_to(self._file, piece)

    def coded(self, workers: Workers) -> Coded:
        known = encode(self._known, workers)
        codes = np.memmap(self._file, np.uint32, "r") if self._file.exists() else np.empty(0, np.uint32)
        return Coded(known.distinct[known.codes], np.asarray(codes))

    def _numbered(self, distinct: Any) -> Array:
        n_known, both = len(self._known), joined([self._known, distinct]).combine_chunks()
        check_memory(8 * both.nbytes, f"Numbering {n_known:,} distinct values", "Use a larger machine.")
        known, distinct = both[:n_known], both[n_known:]
        comparable = pa.float32() if pa.types.is_float16(both.type) else both.type  # Arrow looks up no halves
        found = pc.index_in(distinct.cast(comparable), known.cast(comparable))
        numbers, is_new = found.fill_null(0).to_numpy().astype(np.uint32), found.is_null()
        numbers[is_new.to_numpy(zero_copy_only=False)] = np.arange(n_known, n_known + is_new.true_count)
        self._known = pa.concat_arrays([known, distinct.filter(is_new)])
        return np.asarray(numbers)


class SpilledTimes:
    """Each piece is read behind the first cells of the column, which tell numbers from dates."""

    def __init__(self, file: Path) -> None:
        self._file, self._head = file, pa.chunked_array([], pa.int64())
        self._starts = [0]  # each piece's first row, and last the number of rows
        self._types: list[np.dtype] = []  # of each piece
        self.dtype = np.dtype(np.int64)  # that holds them all
        self.unclear: tuple[int, str] | None = None  # a row, and what a message says after its place

    def append(self, column: Any) -> None:
        for span in spans(len(column), _TIMES_AT_ONCE):
            if not self.unclear:
                self._append_piece(column[span])

    def __getitem__(self, rows: slice) -> Array:
        pieces = []
        for at in range(bisect.bisect_right(self._starts, rows.start) - 1, bisect.bisect_left(self._starts, rows.stop)):
            start, stop = max(rows.start, self._starts[at]), min(rows.stop, self._starts[at + 1])
            pieces.append(np.fromfile(self._file, self._types[at], stop - start, offset=8 * start))
        return np.concatenate(pieces, dtype=self.dtype)

    def _append_piece(self, column: Any) -> None:
        rows, n_ahead, size = [], len(self._head), self._starts[-1]

        def note(row: int) -> str:
            rows.append(row if row < n_ahead else size + row - n_ahead)
            return ""

        cells = joined([*self._head.chunks, *column.chunks])
        try:
            times = read_times(cells, note)[n_ahead:]
        except InputError as error:
            self.unclear = rows[0], str(error)
            return
        if size and (times.dtype.kind == "M") != (self.dtype.kind == "M"):
            self.unclear = size, ": the times turn from numbers to dates, or back. Write all in one way."
            return
        if times.itemsize < 8:
            times = times.astype(np.int64)
        append_to(self._file, times)
        self._starts.append(size + len(times))
        self._types.append(times.dtype)
        self.dtype = np.result_type(self.dtype, times.dtype) if size else times.dtype
        if n_ahead < TELLING_TIMES:
            self._head = cells.take(np.arange(min(len(cells), TELLING_TIMES)))  # a slice would hold on to the run


class SpilledTable(NamedTuple):
    table: Table  # whose ids and ratings are Coded, and whose times are left out
    request: Request
    times: SpilledTimes | None
    trouble: str | None  # why a time column cannot be used


def spilled(batches: Batches, folder: Path, workers: Workers) -> SpilledTable:
    columns, times = [SpilledColumn(folder / role) for role in TRIPLE], SpilledTimes(folder / "time")

    def spill(run: Columns) -> None:
        on_threads(lambda at, threads: columns[at].append(run[at], threads), run[:2], workers)
        columns[2].append(run[2], workers)
        if len(run) == 4:  # with two columns of times, neither is used
            times.append(run[3])

    for run in _runs(batches):
        spill(run)
        run.clear()  # before the next is read
    coded: list[Any] = [column.coded(workers) for column in columns]
    table, request = batches.table(coded + [None] * (len(batches.names) - len(coded)))
    if OTHER_TIME in batches.names:
        return SpilledTable(table, request, None, str(unclear_time_column(table, table.find(request))))
    if times.unclear:
        return SpilledTable(table, request, None, table.where(times.unclear[0]) + times.unclear[1])
    return SpilledTable(table, request, times if "time" in batches.names else None, None)


def _runs(batches: Iterable[Columns]) -> Iterator[Columns]:
    waiting: list[Columns] = []
    n_rows = 0

    def run() -> Columns:
        columns = [joined(chunks) for chunks in zip(*waiting, strict=True)]
        waiting.clear()
        return columns

    for columns in batches:
        waiting.append(columns)
        cost = 1 if all(pa.types.is_integer(ids.type) for ids in columns[:2]) else _COST_OF_TEXT
        n_rows += max(cost * len(columns[0]), sum(column.nbytes for column in columns) // _BYTES_A_ROW)
        if n_rows >= RUN:
            n_rows = 0
            yield run()
    if waiting:
        yield run()

"""A table with one row for each rating, or pair."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.data.column_choice import SAMPLE_ROWS, ColumnChoice, python_cells
from fastmc.data.columns import OTHER_TIME, Request, skipped_columns
from fastmc.data.implicit_columns import find_columns
from fastmc.errors import InputError
from fastmc.io.readers.arrow_columns import Columns, compacted, is_blank
from fastmc.io.readers.partitions import check_no_key_by_position
from fastmc.io.readers.source import Dialect, FileTable, Source, locate
from fastmc.io.readers.text import TextSource
from fastmc.runtime.workers import Workers


def read_long(source: Source, request: Request, dialect: Dialect, workers: Workers) -> FileTable:
    """Read the request's columns, and with ratings also the times. Drop the rows whose requested cells are empty."""
    skipped = skipped_columns(source.names, dialect.skip, source.name)
    visible_names = ["" if position in skipped else name for position, name in enumerate(source.names)]
    first_cells = functools.partial(_first_cells, source)
    positions = find_columns(request, visible_names, first_cells, source.name)
    roles = request.roles_with_value(positions)
    n_requested = len(roles)
    if request.has_values:
        roles += [role for role in ("time", OTHER_TIME) if role in positions]

    def compact(columns: Columns) -> Columns:
        if not source.is_text:
            return columns
        return [compacted(column, may_encode=number < n_requested) for number, column in enumerate(columns)]

    def convert(columns: Columns) -> Columns:
        """The columns, and then the numbers of the dropped rows. They are rare, and cheap to find once compact."""
        compact_columns = compact(columns)
        is_dropped = _blank_rows(compact_columns[:n_requested])
        if is_dropped is None:
            return [*compact_columns, pa.array([], pa.uint64())]
        kept = [column.filter(pc.invert(is_dropped)) for column in columns]
        return [*compact(kept), pc.indices_nonzero(is_dropped)]

    batch_sizes: list[int] = []
    dropped_rows: list[Array] = []

    def batches() -> Iterator[Columns]:
        for batch in source.read([positions[role] for role in roles], convert, workers):
            batch_sizes.append(len(batch[0]))
            dropped_rows.append(batch.pop().to_numpy())
            yield batch

    def place(row: int) -> str:
        return source.place(_row_in_file(row, batch_sizes, dropped_rows))

    names = {role: source.names[positions[role]] for role in roles}
    description = f"long; {request.describe(source.names, positions)}"
    choice = ColumnChoice.of(source.names, positions, request, first_cells, frozenset(skipped))
    check_no_key_by_position(source, names, choice.by_position)
    return FileTable(source, names, batches(), batch_sizes, place, description, choice=choice)


def _first_cells(source: Source, position: int) -> list[Any]:
    if isinstance(source, TextSource):  # a whole block of text is slow to parse
        records = itertools.islice(source.layout.records(), SAMPLE_ROWS)
        return [cells[position] for _, cells in records if position < len(cells)]
    # A column that cannot be read, such as one of lists, holds neither ratings nor times.
    with Workers(1) as workers, contextlib.suppress(InputError):
        for (column,) in source.read([position], lambda columns: columns, workers):
            return python_cells(column[:SAMPLE_ROWS])
    return []


def _row_in_file(row: int, batch_sizes: list[int], dropped_rows: list[Array]) -> int:
    """A kept row's number among all rows, the dropped ones included."""
    batch, row_in_batch = locate(row, batch_sizes)
    n_earlier = sum(batch_sizes[:batch]) + sum(map(len, dropped_rows[:batch]))
    all_rows = np.arange(batch_sizes[batch] + len(dropped_rows[batch]))
    return n_earlier + int(np.delete(all_rows, dropped_rows[batch])[row_in_batch])


def _blank_rows(columns: Columns) -> "pa.BooleanArray | None":
    """Mark the rows whose cells are all blank. None if there is no such row."""
    blank = None
    for column in reversed(columns):
        blank = is_blank(column) if blank is None else pc.and_(blank, is_blank(column))
        if not blank.true_count:
            return None
    return blank

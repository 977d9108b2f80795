"""A table with a row for each user and a column for each item."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.data.columns import TRIPLE, Request, column_name, is_filler, listed, role_of, skipped
from fastmc.data.tables import encode
from fastmc.errors import InputError
from fastmc.io.readers import wide_columns
from fastmc.io.readers.input_files import Columns, held
from fastmc.io.readers.long import Part
from fastmc.io.readers.source import Dialect, Source, is_blank, joined
from fastmc.io.readers.totals import is_total, total_row
from fastmc.runtime.workers import Workers


def read_wide(source: Source, request: Request, dialect: Dialect, first_number: int, workers: Workers) -> Part:
    """The filled cells as a long table. Without an id column, the rows are numbered from `first_number`."""
    names, left_out = source.names, skipped(source.names, dialect.skip, source.name)
    if {"item", "rating"} <= set(map(role_of, names)) and len(names) < 10:
        raise InputError(f'{source.name} has a row a rating: its columns are {listed(names)}. Leave out layout="wide".')
    keeps_all = dialect.skip is not None and not left_out
    ids_at = wide_columns.id_position(source, request, left_out, workers)
    items_at = wide_columns.item_positions(source, left_out | {ids_at}, keeps_all)
    batches = _melted(source, ids_at, items_at, workers)
    if not keeps_all and any(len(values) for *_, values in batches):
        values = encode(joined([batch[3] for batch in batches]), workers)
        columns = joined([batch[2] for batch in batches])
        cells = wide_columns.FilledCells(source, items_at, columns.to_numpy(), values, request.meaning)
        cells.check_one_scale()
        if remarks := cells.remarks(has_ids=ids_at is not None):
            items_at = [at for at in items_at if at not in remarks]
            batches = _melted(source, ids_at, items_at, workers)

    starts = np.cumsum([0, *(len(ids) for ids, *_ in batches)]).tolist()
    if ids_at is not None and starts[-1]:
        last_id = next(ids[-1].as_py() for ids, *_ in reversed(batches) if len(ids))
        if is_total(last_id):
            raise total_row(f"{source.name}, {source.place(starts[-1] - 1)}", last_id)

    def place(cell: int) -> str:
        with Workers(1) as alone:  # read again, as only a message needs this
            again = _melted(source, ids_at, items_at, alone)
        for start, (_, rows, columns, _) in zip(starts, again, strict=False):
            if cell < len(rows):
                row, column = start + rows[cell].as_py(), items_at[columns[cell].as_py()]
                return f"{source.place(row)}, column {listed([names[column]])}"
            cell -= len(rows)
        raise IndexError(cell)

    item_ids = pa.array([str(names[at]) for at in items_at])
    long = [
        [
            pc.add(rows, first_number + start) if ids_at is None else ids.dictionary_encode().take(rows),
            pa.DictionaryArray.from_arrays(columns, item_ids),
            values,
        ]
        for start, (ids, rows, columns, values) in zip(starts, batches, strict=False)
    ]
    taken, n_numbered = _described(source, ids_at, items_at), starts[-1] if ids_at is None else 0
    sizes = [len(values) for *_, values in long]
    return Part(source, dict(zip(TRIPLE, TRIPLE, strict=True)), iter(long), sizes, place, taken, n_numbered)


def _melted(source: Source, ids_at: int | None, items_at: list[int], workers: Workers) -> list[Columns]:
    """For each batch: the ids, and each filled cell's row, item and value. Empty cells are gone once it is parsed."""

    def melt(columns: Columns) -> Columns:
        ids = pa.nulls(len(columns[0])) if ids_at is None else columns.pop()
        cells = joined(columns).combine_chunks()
        filled = pc.indices_nonzero(pc.invert(is_blank(cells)))
        items, rows = np.divmod(filled.to_numpy(), max(len(ids), 1))
        values = cells.take(filled)
        values = values.dictionary_encode() if pa.types.is_string(values.type) else values
        return [ids, pa.array(rows.astype(np.int32)), pa.array(items.astype(np.int32)), values]

    return held(source.read(items_at if ids_at is None else [*items_at, ids_at], melt, workers), source.name)


def _described(source: Source, ids_at: int | None, items_at: Sequence[int]) -> str:
    names, used = source.names, {ids_at, *items_at}
    users = "the row number from 0" if ids_at is None else column_name(names, ids_at)
    ends = " to ".join(column_name(names, at) for at in (items_at[0], items_at[-1]))
    others = [column_name(names, at) for at, name in enumerate(names) if at not in used and not is_filler(name)]
    left_out = f"; left out {', '.join(others[:12])}{', ...' * (len(others) > 12)}" if others else ""
    return f"wide; user = {users}, {len(items_at):,} items from {ends}{left_out}"

"""A table with one row for each user and one column for each item."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmc.data.coding import encode
from fastmc.data.column_choice import ColumnChoice
from fastmc.data.columns import (
    MAX_LISTED,
    PAIR,
    Request,
    column_name,
    is_unnamed,
    listed,
    matrix_roles,
    role_of,
    skipped_columns,
)
from fastmc.data.matrix_tables import has_items_as_rows
from fastmc.data.meaning import Meaning
from fastmc.data.totals import N_LAST, are_margins, find_totals, named_as_totals, total_row_error
from fastmc.errors import InputError, shown
from fastmc.io.readers.arrow_columns import Columns, concatenate, is_blank, load_batches
from fastmc.io.readers.source import Dialect, FileTable, Source, locate
from fastmc.io.readers.wide_columns import (
    FilledCells,
    find_id_column,
    find_item_columns,
    is_an_item,
    item_name,
    not_items_error,
)
from fastmc.runtime.workers import Workers

_MIN_WIDE_COLUMNS = 10  # among so many columns, "item" and "rating" may be the names of two items


class AxisNames(NamedTuple):
    """What a saved frame called the index and the header."""

    rows: Hashable | None = None
    columns: Hashable | None = None


class _MeltedBatch(NamedTuple):
    """Some rows of a wide table, as Arrow arrays."""

    ids: Any  # one for each row; the others have an entry for each filled cell
    rows: Any
    items: Any  # indices into the item columns
    values: Any


def read_wide(
    source: Source, request: Request, dialect: Dialect, first_number: int, axes: AxisNames, workers: Workers
) -> FileTable:
    """The filled cells as a long table. Without an id column, the rows are numbered from `first_number`."""
    names = source.names
    skipped = skipped_columns(names, dialect.skip, source.name)
    _check_not_long(source, request, workers)
    keeps_all = dialect.skip is not None and not skipped
    id_column = find_id_column(source, _with_index_as_ids(request, source, axes), skipped, workers)
    rows_name = None if id_column is None else names[id_column]
    is_turned = "user" not in request.given and has_items_as_rows(rows_name, axes.columns)
    roles = PAIR[::-1] if is_turned else PAIR
    filled = _filled_columns(source, id_column, workers)
    item_columns = find_item_columns(
        source, [column for column in filled if column not in skipped], keeps_all, request.meaning, workers
    )
    batches = _melt(source, id_column, item_columns, workers)
    _check_no_margins(source, batches, names[filled[-1]])
    _check_no_totals(source, batches, item_columns, keeps_all, request.meaning, workers)
    if not keeps_all and any(len(batch.values) for batch in batches):
        items = concatenate([batch.items for batch in batches]).to_numpy()
        values = encode(concatenate([batch.values for batch in batches]), workers)
        cells = FilledCells(source, item_columns, items, values, request.meaning)
        cells.check_one_scale()
        if remarks := cells.remark_columns(has_ids=id_column is not None):
            item_columns = [column for column in item_columns if column not in remarks]
            batches = _melt(source, id_column, item_columns, workers)

    row_counts = [len(batch.ids) for batch in batches]
    cell_counts = [len(batch.values) for batch in batches]

    def place(cell: int) -> str:
        number, cell_in_batch = locate(cell, cell_counts)
        with Workers(1) as one_thread:  # read again, since only a message needs this
            batch = _melt(source, id_column, item_columns, one_thread)[number]
        row = sum(row_counts[:number]) + batch.rows[cell_in_batch].as_py()
        column = item_columns[batch.items[cell_in_batch].as_py()]
        return f"{source.place(row)}, column {listed([names[column]])}"

    item_ids = pa.array([item_name(names, column) for column in item_columns])
    long_batches = _as_long(batches, item_ids, first_number if id_column is None else None)
    return FileTable(
        source,
        names={role: role for role in matrix_roles(request.meaning)},
        batches=(
            [columns, rows, values] if is_turned else [rows, columns, values] for rows, columns, values in long_batches
        ),
        batch_sizes=cell_counts,
        place=place,
        description=_describe(source, id_column, item_columns, filled, roles),
        n_numbered=sum(row_counts) if id_column is None else 0,
        header_role=roles[1],
        choice=ColumnChoice(is_wide=True),
    )


def _with_index_as_ids(request: Request, source: Source, axes: AxisNames) -> Request:
    """The named index of a wide frame holds the ids, unless a column is named for users."""
    if axes.rows is None or "user" in request.given or any(role_of(name) == "user" for name in source.names):
        return request
    return replace(request, named={**request.named, "user": axes.rows})


def _check_not_long(source: Source, request: Request, workers: Workers) -> None:
    roles = list(map(role_of, source.names))
    if len(roles) >= _MIN_WIDE_COLUMNS or not {"item", "rating"} <= set(roles):
        return
    if not is_an_item(source, roles.index("item"), request.meaning, workers):
        raise InputError(
            f'{source.name} has a row a rating: its columns are {listed(source.names)}. Leave out layout="wide".'
        )


def _filled_columns(source: Source, id_column: int | None, workers: Workers) -> list[int]:
    """The columns that have a name or a filled cell, except that of the ids. Spreadsheets save many others."""
    others = [column for column in range(len(source.names)) if column != id_column]
    unnamed = [column for column in others if is_unnamed(source.names[column])]
    if not unnamed:
        return others
    batches = source.read(
        unnamed, lambda columns: [pc.all(is_blank(column), min_count=0) for column in columns], workers
    )
    empty = {column for column, *flags in zip(unnamed, *batches, strict=True) if all(flag.as_py() for flag in flags)}
    return [column for column in others if column not in empty]


def _melt(source: Source, id_column: int | None, item_columns: list[int], workers: Workers) -> list[_MeltedBatch]:
    """Read the table. Each batch loses its empty cells as soon as it is parsed."""

    def melt(columns: Columns) -> Columns:
        ids = pa.nulls(len(columns[0])) if id_column is None else columns.pop()
        cells = concatenate(columns).combine_chunks()
        filled = pc.indices_nonzero(pc.invert(is_blank(cells)))
        items, rows = np.divmod(filled.to_numpy(), max(len(ids), 1))
        values = cells.take(filled)
        if pa.types.is_string(values.type):
            values = values.dictionary_encode()
        return [ids, pa.array(rows.astype(np.int32)), pa.array(items.astype(np.int32)), values]

    positions = item_columns if id_column is None else [*item_columns, id_column]
    return [_MeltedBatch(*batch) for batch in load_batches(source.read(positions, melt, workers), source.name)]


def _last_ids(batches: list[_MeltedBatch]) -> list[Any]:
    return [label for batch in batches for label in batch.ids[-N_LAST:].to_pylist()][-N_LAST:]


def _check_no_margins(source: Source, batches: list[_MeltedBatch], last_name: Hashable) -> None:
    last_ids = _last_ids(batches)
    ids = (label for batch in batches for label in batch.ids.to_pylist())
    if last_ids and are_margins(ids, last_ids[-1], source.names, last_name):
        raise InputError(
            f"{source.name}: the last row and column, {shown(last_name)}, sum up the table. "
            "Remove both, or save the table without margins=True."
        )


def _check_no_totals(
    source: Source, batches: list[_MeltedBatch], columns: list[int], keeps_all: bool, meaning: Meaning, workers: Workers
) -> None:
    starts = np.cumsum([0, *(len(batch.ids) for batch in batches)]).tolist()
    last_names = [source.names[column] for column in columns[-N_LAST:]]
    named = named_as_totals(_last_ids(batches), starts[-1]), named_as_totals(last_names, len(columns))
    if not any(named) or not any(len(batch.values) for batch in batches):
        return
    rows = np.concatenate([batch.rows.to_numpy() + start for batch, start in zip(batches, starts[:-1], strict=True)])
    items = concatenate([batch.items for batch in batches]).to_numpy()
    values = encode(concatenate([batch.values for batch in batches]), workers)
    total_rows, total_items = find_totals(named, (rows, items), values, meaning)
    if total_items and not keeps_all:
        raise not_items_error(source, [columns[item] for item in total_items], "the ratings seem to be summed up in")
    if total_rows:
        raise total_row_error(f"{source.name}, {source.place(total_rows[-1])}", named[0][total_rows[-1]])


def _as_long(batches: list[_MeltedBatch], item_ids: Any, next_number: int | None) -> list[Columns]:
    """Columns of users, items and ratings. With `next_number`, the users are row numbers that count from it."""
    long_batches = []
    for batch in batches:
        if next_number is None:
            users = batch.ids.dictionary_encode().take(batch.rows)
        else:
            users = pc.add(batch.rows, next_number)
            next_number += len(batch.ids)
        long_batches.append([users, pa.DictionaryArray.from_arrays(batch.items, item_ids), batch.values])
    return long_batches


def _describe(
    source: Source, id_column: int | None, item_columns: Sequence[int], filled: Sequence[int], roles: Sequence[str]
) -> str:
    names = source.names
    users = "the row number from 0" if id_column is None else column_name(names, id_column)
    first_item = column_name(names, item_columns[0])
    last_item = column_name(names, item_columns[-1])
    description = f"wide; {roles[0]} = {users}, {len(item_columns):,} {roles[1]}s from {first_item} to {last_item}"
    others = sorted(set(filled) - set(item_columns))
    if others:
        description += "; left out " + ", ".join(column_name(names, column) for column in others[:MAX_LISTED])
    return description + (", ..." if len(others) > MAX_LISTED else "")

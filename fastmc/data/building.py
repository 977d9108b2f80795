"""From a table or a matrix to checked, sorted cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.cells import RatingCells
from fastmc.data.columns import OTHER_TIME, TRIPLE, Request, ambiguous, role_of
from fastmc.data.ids import IdMap, checked_ids
from fastmc.data.rows import SparseRows
from fastmc.data.shape import check_long
from fastmc.data.tables import Coded, Table, encode
from fastmc.data.values import read_times, read_values, time_numbers
from fastmc.errors import InputError, shown
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_BYTES_TO_SORT = 16


def cells_of_table(table: Table, request: Request, workers: Workers) -> RatingCells:
    """Check and sort a table of ratings."""
    found = rating_columns(table, request, workers)
    way_out = "Make a store of them with fastmc.prepare (fastmc prepare), or use a larger machine."
    check_memory(_BYTES_TO_SORT * len(table), f"Sorting {len(table):,} ratings", way_out)
    values, codes, labels = read_values(encode(table.columns[found["rating"]], workers), request.meaning, table.where)
    rated = codes < len(values) if codes.max() == len(values) else None
    if rated is not None:
        codes = codes[rated]
    if not len(codes):
        raise all_empty(table)

    timed = "time" in found
    carried = np.arange(len(codes), dtype=np.min_scalar_type(max(len(codes), 1 << 16))) if timed else codes
    users, items, by_item = _group_by_item(table, found, rated, carried, workers)
    items, by_item = _without_unused(items, by_item)
    users, by_user = _without_unused(users, by_item.transposed(workers))
    del by_item
    repeats = by_user.repeats()

    times, unit, trouble = None, None, None
    if timed:
        positions, by_user = by_user.codes, by_user.with_codes(recoded(by_user.codes, codes))
        try:
            if OTHER_TIME in found:
                raise unclear_time_column(table, found)
            times, unit = time_numbers(read_times(table.columns[found["time"]], table.where))
            times = recoded(positions, times if rated is None else times[rated])
        except InputError as error:
            trouble = str(error)
    by_user, times = settled(by_user, repeats, times, trouble)
    cells = RatingCells(users, items, by_user, values, labels, times, unit, trouble or "")
    return described(replace(cells, n_repeated=len(repeats), n_empty=len(table) - len(codes)), table, request, found)


def rating_columns(table: Table, request: Request, workers: Workers) -> dict[str, int]:
    """The position of each role's column, in a table that has rows and is not wide."""
    if not len(table):
        raise InputError(f"There are no ratings in {table.source}.")
    found = table.find(request)
    chosen = {role: table.names[found[role]] for role in TRIPLE}
    if isinstance(chosen["item"], str) and request.is_guess(chosen):
        check_long(table.source, list(chosen.values()), *(encode(table.columns[found[r]], workers) for r in TRIPLE))
    return found


def all_empty(table: Table) -> InputError:
    return InputError(f"There are no ratings in {table.source}: every rating is empty or missing.")


def unclear_time_column(table: Table, found: Mapping[str, int]) -> InputError:
    return ambiguous(table.source, "time", [table.names[found[role]] for role in ("time", OTHER_TIME)])


def settled(
    by_user: SparseRows, repeats: Array, times: Array | None, trouble: str | None
) -> tuple[SparseRows, Array | None]:
    """Sorted rows and their times, with each pair once. `trouble` with the times is an error only where they matter."""
    if not len(repeats):
        return by_user, times
    if trouble and (by_user.codes[repeats] != by_user.codes[repeats + 1]).any():
        raise InputError(f"{trouble} The times decide which of a pair's ratings counts.")
    keep = _latest(repeats, by_user.n_cells, times)
    return by_user.select(keep), None if times is None else times[keep]


def described(cells: RatingCells, table: Table, request: Request, found: Mapping[str, int]) -> RatingCells:
    """With what they were taken from, and by which codes."""
    is_plain = all(table.names[at] == role for role, at in found.items())
    taken = table.taken or ("" if is_plain else f"{table.source}: {request.described(table.names, found)}")
    names = table.names[found["user"]], table.names[found["item"]]
    return replace(cells, names=names, origin=taken, meaning=request.meaning)


def table_of_sparse(matrix: Any) -> Table:
    """Every stored entry of a SciPy matrix, zeros included."""
    if matrix.ndim != 2:
        raise InputError(f"Expected a users-by-items matrix, but the shape is {matrix.shape}.")
    cells = matrix.tocoo(copy=False)
    return Table(
        TRIPLE, [cells.row, cells.col, cells.data], "the matrix", lambda at: f"cell ({cells.row[at]}, {cells.col[at]})"
    )


def table_of_dense(matrix: Any) -> Table:
    """The filled cells of a users-by-items frame or array.

    The user ids are in a first column that is named for them, or else in the index.
    """
    frame = nw.from_native(matrix, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame) and np.ndim(matrix) != 2:
        raise InputError(f"Expected a users-by-items matrix, but the shape is {np.shape(matrix)}.")
    matrix = frame.to_pandas() if isinstance(frame, nw.DataFrame) else pd.DataFrame(matrix)
    if matrix.shape[1] and role_of(matrix.columns[0]) == "user":
        matrix = matrix.set_index(matrix.columns[0])
    rows, columns = np.nonzero(matrix.notna().to_numpy())
    return Table(
        TRIPLE,
        [pd.Series(matrix.index[rows]), pd.Series(matrix.columns[columns]), matrix.to_numpy()[rows, columns]],
        "the matrix",
        lambda at: f"row {shown(matrix.index[rows[at]])}, column {shown(matrix.columns[columns[at]])}",
    )


def id_column(
    table: Table, found: Mapping[str, int], kind: str, rated: Array | None, workers: Workers, with_gaps: bool = False
) -> Coded:
    """The checked user or item ids of a table: of all rows, or of those that `rated` marks."""

    def where(row: int) -> str:
        return table.where(row if rated is None else int(np.flatnonzero(rated)[row]))

    column = encode(table.columns[found[kind]], workers, with_gaps)
    return checked_ids(column if rated is None else Coded(column.distinct, column.codes[rated]), kind, where)


def _group_by_item(
    table: Table, found: Mapping[str, int], rated: Array | None, carried: Array, workers: Workers
) -> tuple[IdMap, IdMap, SparseRows]:
    """The first pass of the sort. The row numbers, 8 bytes a rating, are freed when it returns."""

    def numbered(kind: str) -> tuple[IdMap, Array]:
        column = id_column(table, found, kind, rated, workers, with_gaps=True)
        ids, rows = IdMap.of(column.distinct)
        return ids, recoded(column.codes, rows)

    (users, user_rows), (items, item_rows) = numbered("user"), numbered("item")
    return (users, items, SparseRows.from_cells(item_rows, user_rows, carried, (len(items), len(users)), workers))


def _without_unused(ids: IdMap, rows: SparseRows) -> tuple[IdMap, SparseRows]:
    """Without the empty rows. Between two sorts, no cell has to change for that."""
    used = rows.counts > 0
    return IdMap(ids.ids[used]), SparseRows(
        rows.indptr[np.append(True, used)], rows.columns, rows.codes, rows.n_columns
    )


def _latest(repeats: Array, n_cells: int, times: Array | None) -> Array:
    """A mask that keeps one cell of each run of repeats: the last by time, then by position."""
    keep = np.ones(n_cells, bool)
    keep[repeats] = False
    if times is not None:
        cells = np.union1d(repeats, repeats + 1)
        ends_run = keep[cells]
        run = np.cumsum(ends_run) - ends_run
        keep[cells[np.lexsort((times[cells], run))]] = ends_run
    return keep

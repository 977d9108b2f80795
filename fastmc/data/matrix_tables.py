"""A matrix of users by items as a table with one row for each rating."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from fastmc._typing import Array
from fastmc.data.coding import encode
from fastmc.data.columns import TRIPLE, holds_ids, is_unnamed, listed, matrix_roles, role_of
from fastmc.data.frame_index import may_be_row_numbers
from fastmc.data.meaning import MAX_STEPS, WORDS, Meaning, cell_key
from fastmc.data.tables import Table, as_pandas
from fastmc.data.totals import N_LAST, are_margins, find_totals, named_as_totals
from fastmc.errors import InputError, shown
from fastmc.runtime.workers import Workers

_MAX_USUAL_RATING = 10


def stored_entries(matrix: Any) -> tuple[Array, Array, Array]:
    """The row, column and value of each entry of a SciPy matrix. A stored zero counts, unless it may be padding."""
    _check_is_matrix(matrix.shape)
    entries = matrix.tocoo(copy=False)
    keep = entries.data != 0 if matrix.format in ("bsr", "dia") else slice(None)
    return entries.row[keep], entries.col[keep], entries.data[keep]


def table_of_sparse_matrix(matrix: Any, meaning: Meaning) -> Table:
    rows, columns, values = stored_entries(matrix)
    return Table(
        matrix_roles(meaning), [rows, columns, values], "the matrix", lambda k: f"cell ({rows[k]}, {columns[k]})"
    )


def table_of_matrix(matrix: Any, meaning: Meaning, workers: Workers) -> Table:
    """The filled cells of a frame, an array or a SciPy matrix."""
    if scipy.sparse.issparse(matrix):
        return table_of_sparse_matrix(matrix, meaning)
    frame = as_pandas(matrix)
    if frame is None:
        _check_is_matrix(np.shape(matrix))
        frame = pd.DataFrame(matrix)
    return _table_of_frame(frame, meaning, workers)


def has_items_as_rows(rows_name: Any, columns_name: Any) -> bool:
    """Whether the names of a wide table's axes say that it is turned."""
    return (role_of(rows_name), role_of(columns_name)) in (("item", "user"), ("item", None), (None, "user"))


def _table_of_frame(frame: pd.DataFrame, meaning: Meaning, workers: Workers) -> Table:
    if set(map(role_of, frame.columns)) >= set(TRIPLE) and frame.shape[1] <= len(TRIPLE) + 1:
        raise InputError(
            f"The columns {listed(list(frame.columns))} are those of a table with one row for each rating. "
            "Use Ratings.from_frame."
        )
    frame = _with_ids_as_index(frame)
    users = one_level(frame.index, "rows")
    items = one_level(frame.columns, "columns")
    _check_no_margins(users, items)
    rows, columns, values = _filled_cells(frame)
    named = named_as_totals(users[-N_LAST:], len(users)), named_as_totals(items[-N_LAST:], len(items))
    if any(named):
        total_rows, total_columns = find_totals(named, (rows, columns), encode(values, workers), meaning)
        _check_no_totals(list(frame.columns[total_columns]), "columns")
        _check_no_totals(list(frame.index[total_rows]), "index")

    def place(cell: int) -> str:
        return f"row {shown(frame.index[rows[cell]])}, column {shown(frame.columns[columns[cell]])}"

    ids = [pd.Series(users[rows]), pd.Series(items[columns])]
    is_turned = has_items_as_rows(users.name, items.name)
    return Table(matrix_roles(meaning), [*(ids[::-1] if is_turned else ids), values], "the matrix", place)


def _with_ids_as_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Where the index only numbers the rows, a column may hold the ids."""
    names = list(frame.columns.get_level_values(0))  # `reset_index` puts the name of the ids there
    position = _id_position(frame, names)
    if position is None:
        return frame
    others = [column for column, name in enumerate(names) if column != position and not is_unnamed(name)]
    return frame.iloc[:, others].set_axis(pd.Index(frame.iloc[:, position], name=names[position]))


def _id_position(frame: pd.DataFrame, names: list[Any]) -> int | None:
    if not names:
        return None
    first = str(names[0]).casefold()
    if first == "user" or (role_of(first) == "user" and first.endswith("id")):
        return 0
    if not may_be_row_numbers(frame.index):
        return None
    for position, name in enumerate(names):
        if holds_ids(name, "user") and _may_be_ids(frame.iloc[:, position], name):
            return position
    return 0 if isinstance(names[0], str) and _are_ids(frame.iloc[:, 0], names[0]) else None


def _may_be_ids(column: "pd.Series[Any]", name: str) -> bool:
    """For a column that is named for users. An item may be called "Judge", and then holds small numbers in no order."""
    if column.hasnans or not column.is_unique:
        return False
    if name.casefold() == "user" or name.casefold().endswith("id") or not pd.api.types.is_numeric_dtype(column):
        return True
    return bool(column.is_monotonic_increasing or column.max() > _MAX_USUAL_RATING)


def _are_ids(column: "pd.Series[Any]", name: str) -> bool:
    """Whether the cells all differ, and are not what ratings could be."""
    if column.hasnans or not column.is_unique:
        return False
    if name.casefold() in ("item", "index") or name.endswith(("_id", "Id", "ID")) or is_unnamed(name):
        return True
    if pd.api.types.is_integer_dtype(column):
        return len(column) > MAX_STEPS
    is_text = pd.api.types.infer_dtype(column) == "string"
    keys = list(map(cell_key, column)) if is_text else []
    return is_text and (len(keys) > MAX_STEPS or all(isinstance(key, str) and key not in WORDS for key in keys))


def one_level(labels: "pd.Index[Any]", axis: str) -> "pd.Index[Any]":
    """The ids along one axis. `unstack` and `pivot_table` add levels that only say what the values are."""
    levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
    varying = [level for level in levels if level.nunique() > 1] if len(levels) > 1 else []
    if len(varying) > 1:
        example = shown(varying[0][0])
        selection = f"frame[{example}]" if axis == "columns" else f"frame.loc[{example}]"
        raise InputError(
            f"The {axis} of the matrix have {len(varying)} levels of labels, such as {labels[0]}. Select the ratings, "
            f"as in {selection}, or join the levels into one id."
        )
    return varying[0] if varying else levels[-1]


def _check_no_margins(users: "pd.Index[Any]", items: "pd.Index[Any]") -> None:
    if len(users) and len(items) and are_margins(users, users[-1], items, items[-1]):
        raise InputError(
            f"The last row and column, {shown(users[-1])}, sum up the matrix. "
            "Leave out margins=True, or pass frame.iloc[:-1, :-1]."
        )


def _check_no_totals(labels: list[Any], axis: str) -> None:
    if labels:
        raise InputError(
            f"The ratings seem to be summed up in {listed(labels)}. Pass frame.drop({axis}={labels!r}). "
            "If those are ratings, give them another name."
        )


def _filled_cells(frame: pd.DataFrame) -> tuple[Array, Array, Array]:
    """The row, column and value of each cell that is neither empty nor the fill value of a sparse column."""
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes):
        rows, columns = np.nonzero(frame.notna().to_numpy())
        return rows, columns, frame.to_numpy()[rows, columns]
    rows_by_column, values_by_column = zip(*(_filled_rows(column) for _, column in frame.items()), strict=True)
    columns = np.repeat(np.arange(frame.shape[1]), list(map(len, rows_by_column)))
    return np.concatenate(rows_by_column), columns, np.concatenate(values_by_column)


def _filled_rows(column: "pd.Series[Any]") -> tuple[Array, Array]:
    cells: Any = column.array
    if isinstance(column.dtype, pd.SparseDtype):
        rows = cells.sp_index.to_int_index().indices
        values = cells.sp_values
    else:
        rows = np.arange(len(column))
        values = column.to_numpy()
    is_filled = pd.notna(values)
    return rows[is_filled], values[is_filled]


def _check_is_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"Expected a users-by-items matrix, but the shape is {shape}.")

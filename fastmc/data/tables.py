"""Any frame, array or matrix as a table of named columns."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastmc.data.column_choice import SAMPLE_ROWS, ColumnChoice, python_cells
from fastmc.data.columns import TRIPLE, Request, role_of
from fastmc.data.streams import in_memory
from fastmc.errors import InputError, shown


def row_place(row: int) -> str:
    """Where a row stands, in a table that has no lines."""
    return f"row {row:,} (counting from 0)"


@dataclass(frozen=True)
class Table:
    """Named columns of one length, and how to point at a row of them in a message."""

    names: Sequence[Hashable]
    columns: Sequence[Any]  # NumPy or Arrow arrays, pandas or Narwhals series, or already Coded
    source: str = "the table"
    place: Callable[[int], str] = field(default=row_place)
    origin: str = ""  # the file, sheet and columns, for the summary
    choice: ColumnChoice | None = None  # if these columns were already chosen from others

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def where(self, row: int) -> str:
        return f"{self.source}, {self.place(row)}"

    def find(self, request: Request) -> dict[str, int]:
        """The position of each role's column."""
        return request.find(self.names, self.source)

    def first_cells(self, position: int) -> list[Any]:
        column = self.columns[position]
        cells = column.head(SAMPLE_ROWS) if isinstance(column, pd.Series) else column[:SAMPLE_ROWS]
        return python_cells(cells)


def as_table(data: Any) -> Table:
    """A pandas, Polars or Arrow table, an array with one column for each role, or a list of rows."""
    if isinstance(data, Table):
        return data
    if isinstance(data, list | tuple):
        data = np.array(data, dtype=object) if data else np.empty((0, 2), object)
    if isinstance(data, pd.DataFrame):
        return Table(list(data.columns), [column for _, column in data.items()])
    if isinstance(data, np.ndarray):
        if data.ndim != 2 or not 2 <= data.shape[1] <= 4:
            raise InputError(
                f"Expected an array with the columns user, item and, for ratings, rating; its shape is {data.shape}. "
                "For a users-by-items matrix, use Ratings.from_matrix."
            )
        array = data if np.ma.is_masked(data) else np.asarray(data)
        return Table(range(array.shape[1]), list(array.T))
    frame = nw.from_native(in_memory(data), pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"Expected a pandas, Polars or Arrow table, or an array, not {type(data).__name__}. "
            "For a file, use fastmc.read_ratings."
        )
    return Table(frame.columns, list(frame.iter_columns()))


def as_column(values: Any) -> Any:
    """Any one-dimensional collection as a column of a `Table`."""
    if isinstance(values, pd.Series | pd.Index):
        return pd.Series(values)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    if not isinstance(values, np.ndarray | list):
        values = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(values, nw.Series):
            return values
    if not isinstance(values, np.ndarray):
        values = np.array(values if hasattr(values, "__array__") else list(values), object)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise InputError(f"Expected one column of values, but the shape is {values.shape}.")
    return values.reshape(-1)


def table_of_sparse(matrix: Any) -> Table:
    """Every stored entry of a SciPy matrix, zeros included."""
    _check_is_matrix(matrix.shape)
    entries = matrix.tocoo(copy=False)

    def place(entry: int) -> str:
        return f"cell ({entries.row[entry]}, {entries.col[entry]})"

    return Table(TRIPLE, [entries.row, entries.col, entries.data], "the matrix", place)


def table_of_dense(matrix: Any) -> Table:
    """The filled cells of a users-by-items frame or array.

    The user ids are in a first column that is named for them, or else in the index.
    """
    native = nw.from_native(in_memory(matrix), eager_only=True, pass_through=True)
    if isinstance(native, nw.DataFrame):
        frame = native.to_pandas()
    else:
        _check_is_matrix(np.shape(matrix))
        frame = pd.DataFrame(matrix)
    if frame.shape[1] and role_of(frame.columns[0]) == "user":
        frame = frame.set_index(frame.columns[0])
    rows, columns = np.nonzero(frame.notna().to_numpy())

    def place(cell: int) -> str:
        return f"row {shown(frame.index[rows[cell]])}, column {shown(frame.columns[columns[cell]])}"

    users = pd.Series(frame.index[rows])
    items = pd.Series(frame.columns[columns])
    return Table(TRIPLE, [users, items, frame.to_numpy()[rows, columns]], "the matrix", place)


def _check_is_matrix(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"Expected a users-by-items matrix, but the shape is {shape}.")

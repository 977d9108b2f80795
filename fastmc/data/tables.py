"""Any frame or array as a table of named columns."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastmc.data.column_choice import SAMPLE_ROWS, ColumnChoice, python_cells
from fastmc.data.columns import Request
from fastmc.data.frame_index import with_index_columns
from fastmc.data.implicit_columns import find_columns
from fastmc.data.streams import LONG_INTEGERS, in_memory
from fastmc.errors import InputError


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
        return find_columns(request, self.names, self.first_cells, self.source)

    def first_cells(self, position: int) -> list[Any]:
        column = self.columns[position]
        cells = column.head(SAMPLE_ROWS) if isinstance(column, pd.Series) else column[:SAMPLE_ROWS]
        return python_cells(cells)


def as_table(data: Any, request: Request | None = None) -> Table:
    """A pandas, Polars or Arrow table, an array with one column for each role, or a list of rows.

    With a `request`, the ids may be in the index of a pandas frame or Series.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, list | tuple):
        data = np.array(data, dtype=object) if data else np.empty((0, 2), object)
    if isinstance(data, pd.Series) and data.index.nlevels > 1:
        is_counted = request is not None and request.is_implicit
        data = data.to_frame(data.name if isinstance(data.name, str) else "count" if is_counted else "rating")
    if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame):
        data = data if request is None else with_index_columns(data, request)
        return Table(list(data.columns), [column for _, column in data.items()])
    if isinstance(data, np.ndarray):
        if data.ndim != 2 or not 2 <= data.shape[1] <= 4:
            raise InputError(
                f"Expected an array with the columns user, item and, for ratings, rating; its shape is {data.shape}. "
                "For a users-by-items matrix, use Ratings.from_matrix."
            )
        array = data if np.ma.is_masked(data) else np.asarray(data)
        return Table(range(array.shape[1]), list(array.T))
    frame = _eager_frame(data)
    if frame is None:
        raise InputError(
            f"Expected a pandas, Polars or Arrow table, or an array, not {type(data).__name__}. "
            "For a file, use fastmc.read_ratings."
        )
    return Table(frame.columns, [_plain_series(frame[name]) for name in frame.columns])


def as_column(values: Any) -> Any:
    """Any one-dimensional collection as a column of a `Table`."""
    if isinstance(values, pd.Series | pd.Index):
        return pd.Series(values)
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    if not isinstance(values, np.ndarray | list):
        values = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(values, nw.Series):
            return _plain_series(values)
    if not isinstance(values, np.ndarray):
        values = np.array(values if hasattr(values, "__array__") else list(values), object)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise InputError(f"Expected one column of values, but the shape is {values.shape}.")
    return values.reshape(-1)


def as_pandas(data: Any) -> pd.DataFrame | None:
    """A table of any library as a pandas frame. None if this is no table."""
    frame = _eager_frame(data)
    if frame is None:
        return None
    if frame.implementation.is_pandas():
        return frame.to_pandas()
    long_integers = {name: frame[name].to_list() for name, dtype in frame.schema.items() if dtype in LONG_INTEGERS}
    table = frame.with_columns(nw.col(name).cast(nw.String) for name in long_integers).to_pandas()
    return table.assign(**{name: pd.Series(cells, dtype=object) for name, cells in long_integers.items()})


def _eager_frame(data: Any) -> "nw.DataFrame[Any] | None":
    frame = nw.from_native(in_memory(data), pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def _plain_series(series: "nw.Series[Any]") -> Any:
    if series.implementation.is_pyarrow():  # Narwhals would join the chunks, which fails for some dictionaries
        return series.to_native()
    return np.array(series.to_list(), object) if series.dtype in LONG_INTEGERS else series

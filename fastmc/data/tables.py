"""Any frame or array as a table, whose columns are read as distinct values and a code for each row."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fastmc._typing import Array
from fastmc.data.columns import Request
from fastmc.errors import InputError
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import read_only
from fastmc.runtime.workers import Workers, spans

Place = Callable[[int], str]

_HASHED_AT_ONCE = 1 << 21
_LEAST_TABLE = 1 << 16
_ROWS_A_GAP = 16  # an unused value costs as much as the passes over this many rows


@dataclass(frozen=True)
class Coded:
    """A column that equals `distinct[codes]`. Checks and casts then cost one step a distinct value."""

    distinct: Array  # empty cells are among them, as None or NaN; an entry may be unused, or stand twice
    codes: Array  # uint32

    def __len__(self) -> int:
        return len(self.codes)

    def first_row(self, marked: Array) -> int | None:
        """The first row that holds one of the marked distinct values."""
        for span in spans(len(self)) if marked.any() else ():
            if (rows := self.marks(marked, span)).any():
                return int(span.start + rows.argmax())
        return None

    def marks(self, marked: Array, rows: slice) -> Array:
        return np.asarray(marked[self.codes[rows]])


@dataclass(frozen=True)
class Table:
    """Named columns of one length, and how to point at a row of them in a message."""

    names: Sequence[Hashable]
    columns: Sequence[Any]  # NumPy or Arrow arrays, pandas or Narwhals series, or already Coded
    source: str = "the table"
    place: Place = field(default=lambda row: f"row {row:,} (counting from 0)")
    taken: str = ""  # from which file, sheet and columns

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def where(self, row: int) -> str:
        return f"{self.source}, {self.place(row)}"

    def find(self, request: Request) -> dict[str, int]:
        """The position of each role's column."""
        return request.find(self.names, self.source)


def as_table(data: Any) -> Table:
    """A pandas, Polars or Arrow table, an array with a column a role, or a list of rows."""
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
        return Table(range(data.shape[1]), list((data if np.ma.is_masked(data) else np.asarray(data)).T))
    frame = nw.from_native(data, pass_through=True)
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


def encode(column: Any, workers: Workers, with_gaps: bool = False) -> Coded:
    """A column's distinct values, and each row's place among them.

    `with_gaps` saves two passes over small integers: they are their own codes, and all up to the last are listed.
    """
    if isinstance(column, Coded):
        return column
    if isinstance(column, np.ma.MaskedArray):
        column = np.where(np.ma.getmaskarray(column), np.array(None), column.data)
    if isinstance(column, nw.Series):
        column = column.to_numpy() if column.dtype == nw.Object else column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            return _encode_arrow(column)
        column = column.to_numpy()
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.CategoricalDtype):
            return _encode_categories(np.asarray(column.cat.categories), column.cat.codes.to_numpy())
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if isinstance(column, np.ndarray) and len(column) == 1 and type(column[0]) in (int, str, np.int64):
        return Coded(column, np.zeros(1, np.uint32))
    if (
        isinstance(column, np.ndarray)
        and column.dtype.kind in "biu"
        and (coded := _encode_dense(column, with_gaps, workers))
    ):
        return coded
    return _encode_by_hash(column, workers)


def dictionary_of(column: Any) -> tuple[Any, Array]:
    """An Arrow column's distinct values, still in Arrow, and each row's place among them: -1 for an empty cell."""
    try:
        coded = column.dictionary_encode()
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"A column holds values that are neither numbers nor text ({column.type}).") from error
    return coded.dictionary, coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()


def _encode_dense(column: Array, with_gaps: bool, workers: Workers) -> Coded | None:
    """Integers that lie close together index a table, which is several times faster than hashing them."""
    size = 1 << max(len(column) // 2, _LEAST_TABLE).bit_length()
    if not (some := column[:: len(column) // 8 + 1].tolist()) or max(some) - min(some) >= size:
        return None
    codes, pieces = np.empty(len(column), np.uint32), spans(len(column))

    def wrap(span: slice) -> tuple[int, int]:
        return counting_sort.wrap_around(read_only(np.ascontiguousarray(column[span], np.int64)), size, codes[span])

    ends = workers.map(wrap, pieces)
    low, high = min(ends)[0], max(high for _, high in ends)
    if (extent := high - low + 1) > size or (low < 0 and column.dtype.kind == "u"):
        return None
    if with_gaps and low >= 0 and high < len(column) // _ROWS_A_GAP and column.dtype != bool:
        return Coded(np.arange(high + 1), codes)
    present, first = np.zeros(size, np.uint8), low % size
    workers.map(lambda span: counting_sort.mark_present(codes[span], present), pieces)
    from_low_on = np.append(present[first : first + extent], present[: max(0, first + extent - size)])
    distinct = np.flatnonzero(from_low_on.view(bool)) + low
    if low or len(distinct) <= high:
        places = np.empty(size, np.uint32)
        places[distinct & (size - 1)] = np.arange(len(distinct))
        workers.map(lambda span: counting_sort.recode(read_only(codes[span]), places, codes[span]), pieces)
    return Coded(distinct.astype(column.dtype, copy=False), codes)


def _encode_by_hash(column: Any, workers: Workers) -> Coded:
    codes = np.empty(len(column), np.uint32)

    def factorize(span: slice) -> Array:
        try:
            places, distinct = pd.factorize(column[span])
        except TypeError as error:
            raise InputError(f"A column holds values that are neither numbers nor text ({error}).") from error
        piece = _encode_categories(np.asarray(distinct), places)
        codes[span] = piece.codes
        return piece.distinct

    pieces = spans(len(column), _HASHED_AT_ONCE)
    found = workers.map(factorize, pieces)
    if len(found) <= 1:
        return Coded(found[0] if found else np.empty(0, np.int64), codes)
    merged, distinct = pd.factorize(np.concatenate(found), use_na_sentinel=False)
    for span, places in zip(pieces, np.split(merged, np.cumsum([len(part) for part in found])), strict=False):
        codes[span] = places[codes[span]]
    return Coded(distinct, codes)


def _encode_categories(distinct: Array, places: Array) -> Coded:
    """`places` holds -1 for an empty cell."""
    codes = places.astype(np.uint32)
    if (empty := places < 0).any():
        codes[empty] = len(distinct)
        distinct = np.append(distinct.astype(object), np.array([None]))
    return Coded(distinct, codes)


def _encode_arrow(column: Any) -> Coded:
    """Text is hashed where it lies, without a Python string a row; integers with gaps do not become floats."""
    distinct, places = dictionary_of(column)
    listed = (
        np.fromiter(distinct.to_pylist(), object) if distinct.null_count else distinct.to_numpy(zero_copy_only=False)
    )
    return _encode_categories(listed, places)

"""What the cells of a rating column and a time column say."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.meaning import WORDS, Meaning, cell_key
from fastmc.data.tables import Coded
from fastmc.errors import InputError, shown

TELLING_TIMES = 100  # the first cells of a column of text, which say whether it holds numbers or dates


class RatingColumn(NamedTuple):
    """A column of ratings that equals `values[codes]`. The code len(values) marks an empty cell."""

    values: Array  # ascending
    codes: Array
    labels: Array | None  # the caller's dislike and like, where the column holds just these two


def read_values(column: Coded, meaning: Meaning, where: Callable[[int], str]) -> RatingColumn:
    """The numbers that a column of ratings stands for."""
    values, table, labels = value_table(column, meaning, where)
    return RatingColumn(values, recoded(column.codes, table), labels)


def value_table(column: Coded, meaning: Meaning, where: Callable[[int], str]) -> RatingColumn:
    """As `read_values`, with a code for each of the column's distinct cells."""
    distinct, named = column.distinct, meaning.table()
    if distinct.dtype.kind in "biuf" and meaning.likes is None:
        # By way of its shortest spelling, a float32 0.1 equals a float64 0.1.
        short = distinct.dtype.kind == "f" and distinct.itemsize < 8 and len(distinct) < 10_000
        numbers = (distinct.astype(str) if short else distinct).astype(np.float64)
        for code in named:
            numbers[numbers == code] = np.nan
    else:
        numbers = _numbers(column, named, meaning.likes is not None, where)
    if (row := column.first_row(np.isinf(numbers))) is not None:
        raise InputError(f"{where(row)}: the rating is infinite. Fix it, or leave it empty.")

    rated = np.isfinite(numbers)
    values = np.unique(numbers[rated])
    places = np.where(rated, values.searchsorted(numbers), len(values))
    labels = None
    if len(values) == 2 and (meaning.likes is None or len(set(map(cell_key, distinct[rated].tolist()))) == 2):
        spellings = [min(distinct[places == place].tolist(), key=str) for place in (0, 1)]
        labels = np.array(spellings, object) if isinstance(spellings[0], str) else np.array(spellings)
        if all(isinstance(cell_key(label), float) for label in spellings) and labels.dtype == object:
            labels = _plainest(np.array([cell_key(label) for label in spellings]))
    return RatingColumn(_plainest(values), places.astype(np.min_scalar_type(len(values))), labels)


def read_times(column: Any, where: Callable[[int], str]) -> Array:
    """Numbers, or dates in UTC."""
    column = column.to_arrow() if isinstance(column, nw.Series) else column
    if isinstance(column, pa.Array | pa.ChunkedArray):
        if pa.types.is_string(column.type):
            with contextlib.suppress(pa.ArrowInvalid):  # the usual case, and many times faster than pandas
                column = column.cast(pa.int64())
        column = column.to_pandas()
    cells = pd.Series(column).reset_index(drop=True)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iu":
        return cells.to_numpy()
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(np.float64, na_value=-np.inf)
    if cells.dtype.kind != "M":
        cells = cells.astype("string").str.strip().replace("", None)
        numbers = pd.to_numeric(cells.head(TELLING_TIMES).dropna(), errors="coerce")
        if len(numbers) and numbers.notna().all():
            parsed = pd.to_numeric(cells, errors="coerce")
        else:
            parsed = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        if (unread := parsed.isna() & cells.notna()).any():
            row = int(unread.argmax())
            raise InputError(
                f"{where(row)}: the time {shown(cells[row])} is not clear. "
                "Write all times as numbers, or all in ISO 8601 (2024-01-31 09:30)."
            )
        return read_times(parsed, where)
    return np.asarray(pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy())


def time_numbers(times: Array) -> tuple[Array, str | None]:
    """Numbers that sort as the times do, with an empty time the oldest; and their unit, if they were dates."""
    return (times.view(np.int64), np.datetime_data(times.dtype)[0]) if times.dtype.kind == "M" else (times, None)


def _numbers(
    column: Coded, named: dict[float | str | None, float], only_named: bool, where: Callable[[int], str]
) -> Array:
    keys = [cell_key(cell) for cell in column.distinct.tolist()]
    known: dict[float | str | None, float] = {None: math.nan}
    if not only_named:
        known |= {key: key for key in keys if isinstance(key, float)}
        if not known.keys() - named.keys() - {None}:  # among stars, a "yes" has no place on the scale
            known.update(WORDS.items())
    known |= named
    if (row := column.first_row(np.array([key not in known for key in keys], bool))) is not None:
        rating = shown(column.distinct[column.codes[row]])
        if only_named:
            raise InputError(f"{where(row)}: the rating {rating} is in none of likes, dislikes and missing. Add it.")
        raise InputError(
            f"{where(row)}: the rating {rating} is not a number. Fix it, name another column with rating= "
            "(--rating), or say what it means with likes=, dislikes= and missing=."
        )
    return np.array([known.get(key, math.nan) for key in keys], np.float64)


def _plainest(numbers: Array) -> Array:
    whole = (numbers == np.rint(numbers)).all() and (np.abs(numbers) < 2**53).all()
    return numbers.astype(np.int64) if whole else numbers

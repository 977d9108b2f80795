"""What the cells of a time column say."""

import contextlib
import re
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fastmc._typing import Array
from fastmc.data.spreadsheet_dates import (
    SpreadsheetDates,
    UnclearTimeError,
    are_compact_dates,
    is_day_first,
    parsed_times,
)
from fastmc.errors import ArgumentError, shown

NO_TIME = -np.inf  # among `comparable_times`
SAMPLED_TIMES = 1 << 16  # enough to find the present
_STRAY_SHARE = 5e-4  # so many of the times may be wrong, and lie in the future

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_CLOCK_CODE = re.compile("%[HIXc]")
_N_SAMPLED = 1000


class TimeReader:
    """Reads one column of times, whole or in pieces. The first filled cell tells how all are written.

    Call `read` with each piece, then `settle`, and then `final` with what `read` gave.
    `day_first` decides only where day and month could be swapped throughout.
    """

    def __init__(self, time_format: str | None = None, day_first: bool | None = None) -> None:
        if time_format is not None:
            _check_format(time_format)
        self._format = time_format
        self._spelling: Literal["numbers", "ISO 8601", "given", "spreadsheet"] | None = None
        self._dates = SpreadsheetDates(time_format)
        self._n_rows = 0
        self.day_first = day_first  # once settled, what this column has shown, if anything

    def read(self, column: Any) -> Array:
        """The next piece as numbers, or as dates in UTC."""
        cells = _as_series(column, may_be_numbers=self._format is None)
        if self._spelling is None and self._format is None and cells.dtype.kind != "M":
            sample = cells.iloc[:: 1 + len(cells) // _N_SAMPLED]
            self._spelling = "spreadsheet" if are_compact_dates(_as_texts(sample)) else None
        is_typed = cells.dtype.kind == "M" or (cells.dtype.kind in "iuf" and self._format is None)
        spelling: Literal["numbers", "ISO 8601"] = "ISO 8601" if cells.dtype.kind == "M" else "numbers"
        if is_typed and self._spelling in (None, spelling):
            self._spelling = spelling if cells.notna().any() else self._spelling
        else:
            cells = self._parse_text(cells)
        self._n_rows += len(cells)
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iu":
            return cells.to_numpy()
        if cells.dtype.kind in "iuf":
            return cells.to_numpy(np.float64, na_value=-np.inf)
        return np.asarray(pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy())

    @property
    def is_blank(self) -> bool:
        """Whether all cells so far were empty."""
        return self._spelling is None

    def settle(self) -> None:
        formats = [self._format] if self._format else []
        if self._spelling == "spreadsheet":
            formats = self._dates.settle(self.day_first)
        orders = set(map(is_day_first, formats))
        self.day_first = orders.pop() if len(orders) == 1 else None

    def final(self, times: Array) -> Array:
        return self._dates.final(times) if self._spelling == "spreadsheet" else times

    def _parse_text(self, cells: "pd.Series[Any]") -> "pd.Series[Any]":
        texts = _as_texts(cells)
        is_filled = texts.notna()
        if self._spelling is None and is_filled.any():
            self._spelling = self._spelling_of(texts[int(is_filled.argmax())])
        parsed: pd.Series[Any]
        if self._spelling == "numbers":
            parsed = pd.to_numeric(texts, errors="coerce")
        elif self._spelling == "spreadsheet":
            parsed = pd.Series(self._dates.read(texts, self._n_rows))
        else:
            pattern = self._format if self._spelling == "given" else "ISO8601"
            parsed = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True)
        is_unclear = parsed.isna() & is_filled
        if is_unclear.any():
            row = int(is_unclear.argmax())
            raise UnclearTimeError(self._n_rows + row, self._problem_with(texts[row]))
        return parsed

    def _spelling_of(self, text: str) -> Literal["numbers", "ISO 8601", "given", "spreadsheet"]:
        if self._format is not None:  # the format of a date alone allows any time of day after it
            return "given" if _CLOCK_CODE.search(self._format) else "spreadsheet"
        if pd.notna(pd.to_numeric(text, errors="coerce")):
            return "numbers"
        return "spreadsheet" if np.isnat(parsed_times([text], "ISO8601")[0]) else "ISO 8601"

    def _problem_with(self, text: str) -> str:
        if self._format is not None:
            return f"the time {shown(text)} does not fit the time_format= (--time-format) {shown(self._format)}."
        return (
            f"the time {shown(text)} is not clear. Write all times in one way. "
            "If that is an unusual way, give it with time_format= (--time-format), in the codes of strptime."
        )


def read_times(column: Any, reader: TimeReader | None = None) -> Array:
    """A whole column of times as numbers, or as dates in UTC."""
    reader = reader or TimeReader()
    times = reader.read(column)
    reader.settle()
    return reader.final(times)


def time_numbers(times: Array) -> Array:
    """Numbers that sort as the times do. An empty time is the oldest."""
    return times.view(np.int64) if times.dtype.kind == "M" else times


def times_as_read(numbers: Array, unit: str | None) -> Array:
    """A copy that undoes `time_numbers`."""
    return np.array(numbers if unit is None else numbers.view(f"M8[{unit}]"))


def comparable_times(times: Array) -> Array:
    """As float64, so that the times of different tables compare. Dates become Unix times, and an empty one −∞."""
    if times.dtype.kind != "M":
        return times.astype(np.float64, copy=False)
    return np.where(np.isnat(times), -np.inf, times.view(np.int64) * SECONDS_IN[np.datetime_data(times.dtype)[0]])


def time_unit(dtype: np.dtype) -> str | None:
    """What the numbers of dates count, such as "s" or "ns". None for times that are no dates."""
    return np.datetime_data(dtype)[0] if dtype.kind == "M" else None


def _as_series(column: Any, may_be_numbers: bool) -> "pd.Series[Any]":
    if isinstance(column, nw.Series):
        column = column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        if may_be_numbers and pa.types.is_string(column.type):
            with contextlib.suppress(pa.ArrowInvalid):  # the usual case, and many times faster than pandas
                column = column.cast(pa.int64())
        column = column.to_pandas()
    series: pd.Series[Any] = pd.Series(column).reset_index(drop=True)
    return series


def _as_texts(cells: "pd.Series[Any]") -> "pd.Series[str]":
    if cells.dtype.kind == "f":
        cells = cells.convert_dtypes()  # so that 20240131.0 loses its ending
    return cells.astype("string").str.strip().replace("", None)


def _check_format(time_format: object) -> None:
    with contextlib.suppress(ValueError, re.error):
        if isinstance(time_format, str) and "%" in time_format:
            parsed_times(["1"], time_format)
            return
    raise ArgumentError("time_format", f'must hold codes of strptime, such as "%d/%m/%Y", not {shown(time_format)}.')


def present(times: Array) -> float:
    """The latest of these comparable times, apart from a few strays. It is 0 if none is known."""
    known = times[np.isfinite(times)]
    return float(np.quantile(known, 1 - _STRAY_SHARE, method="higher")) if len(known) else 0.0

"""What the cells of a time column say."""

import contextlib
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fastmc._typing import Array
from fastmc.errors import shown

SAMPLE_SIZE = 100  # the first cells of a text column decide whether it holds numbers or dates


class UnclearTimeError(ValueError):
    """A time cannot be read. The caller decides whether that matters, and knows where the row stands in its file."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row
        self.problem = problem

    def message(self, where: Callable[[int], str]) -> str:
        return f"{where(self.row)}: {self.problem}"


def read_times(column: Any) -> Array:
    """A column of times as numbers, or as dates in UTC."""
    cells = _as_series(column)
    if cells.dtype.kind not in "iufM":
        cells = _parse_text(cells)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iu":
        return cells.to_numpy()
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(np.float64, na_value=-np.inf)
    return np.asarray(pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy())


def time_numbers(times: Array) -> Array:
    """Numbers that sort as the times do. An empty time is the oldest."""
    return times.view(np.int64) if times.dtype.kind == "M" else times


def time_unit(dtype: np.dtype) -> str | None:
    """What the numbers of dates count, such as "s" or "ns". None for times that are no dates."""
    return np.datetime_data(dtype)[0] if dtype.kind == "M" else None


def _as_series(column: Any) -> "pd.Series[Any]":
    if isinstance(column, nw.Series):
        column = column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        if pa.types.is_string(column.type):
            with contextlib.suppress(pa.ArrowInvalid):  # the usual case, and many times faster than pandas
                column = column.cast(pa.int64())
        column = column.to_pandas()
    series: pd.Series[Any] = pd.Series(column).reset_index(drop=True)
    return series


def _parse_text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    texts = cells.astype("string").str.strip().replace("", None)
    sample = pd.to_numeric(texts.head(SAMPLE_SIZE).dropna(), errors="coerce")
    parsed: pd.Series[Any]
    if len(sample) and sample.notna().all():
        parsed = pd.to_numeric(texts, errors="coerce")
    else:
        parsed = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    is_unclear = parsed.isna() & texts.notna()
    if is_unclear.any():
        row = int(is_unclear.argmax())
        raise UnclearTimeError(
            row,
            f"the time {shown(texts[row])} is not clear. "
            "Write all times as numbers, or all in ISO 8601 (2024-01-31 09:30).",
        )
    return parsed

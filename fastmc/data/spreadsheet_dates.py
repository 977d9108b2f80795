"""Dates as spreadsheets save them, such as 13/01/2024 or Jan 13, 2024 9:30 AM. One format must fit a whole column."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastmc._typing import Array
from fastmc.errors import shown

_DATE_AND_CLOCK = r"(?s)^(?P<date>.*?)(?:(?:,? +|T)(?P<clock>\d{1,2}:\d\d.*))?$"
_COMPACT_FORMATS = "%d%m%Y", "%m%d%Y"
_COMPACT_WIDTHS = {"%d%m%Y": 8, "%m%d%Y": 8, "%d%m%y": 6, "%m%d%y": 6, "%y%m%d": 6}
_COMPACT_DATE = r"[0-3]?\d[0-3]\d(?:19|20)\d\d"  # never 20240131, since no month is 19 or 20
_DATE_FORMATS = [
    *_COMPACT_FORMATS,
    *(
        order.replace(" ", separator)
        for order in ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m %d", "%y %m %d")
        for separator in ("/", ".", "-", ". ")
    ),
    *(
        weekday + order.replace("%b", month).replace("%Y", year)
        for weekday in ("", "%a, ", "%A, ")
        for order in ("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d. %b %Y", "%b %d, %Y", "%b %d %Y")
        for month, year in itertools.product(("%b", "%B"), ("%Y", "%y"))
    ),
]
# No text fits two of these with different results, so they may be mixed in a column.
_CLOCK_FORMATS = [
    clock + zone
    for zone in ("", " %z", "%z", " %Z")
    for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I:%M:%S%p", "%I:%M%p", "%H:%M:%S.%f")
]
_EPOCH = np.datetime64(0, "us")
_SLOT = np.timedelta64(4, "D")  # wide enough for any time of day in any zone
_YEAR_FIRST_FACTOR = 4  # 24/01/13 may begin with the year if the dates then span a time so many times shorter


class UnclearTimeError(ValueError):
    """A time cannot be read. The caller decides whether that matters, and knows where the row stands in its file."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row
        self.problem = problem

    def message(self, where: Callable[[int], str]) -> str:
        return f"{where(self.row)}: {self.problem}"


class SpreadsheetDates:
    """Reads a column in pieces. Only the last piece may tell the day from the month.

    So `read` gives each distinct date a slot on a made-up calendar, and `final` moves the times to the real dates.
    """

    def __init__(self, date_format: str | None) -> None:
        self._formats = _DATE_FORMATS if date_format is None else [date_format]  # those that fit so far
        self._slots: dict[str, int] = {}
        self._first_rows: list[int] = []  # by slot
        self._dates = np.empty(0, "M8[us]")  # by slot, once the format is settled

    def read(self, texts: "pd.Series[str]", first_row: int) -> Array:
        """Provisional times. They are NaT from the first text on that no format fits, and where a text is empty."""
        parts = pc.extract_regex(pa.array(texts.fillna(""), pa.string()), _DATE_AND_CLOCK)
        date_codes, dates = pd.factorize(pc.struct_field(parts, "date").to_pandas().replace("", None))
        clock_codes, clocks = pd.factorize(pc.struct_field(parts, "clock").to_pandas())
        first_rows = pd.Series(date_codes).drop_duplicates().loc[lambda codes: codes >= 0].index + first_row
        starts = np.full(len(dates) + 1, np.datetime64("NaT", "us"))  # the last serves the empty texts
        for code in range(self._narrow_formats(dates)):
            if dates[code] not in self._slots:
                self._slots[dates[code]] = len(self._slots)
                self._first_rows.append(first_rows[code])
            starts[code] = _EPOCH + self._slots[dates[code]] * _SLOT
        return np.asarray(starts[date_codes] + _times_of_day(clocks)[clock_codes])

    def settle(self, day_first: bool | None) -> list[str]:
        """Choose the format, with `day_first` to decide a tie. Return those that give the same dates."""
        texts = pd.Index(list(self._slots))
        readings = _without_unlikely_years({pattern: parsed_times(texts, pattern) for pattern in self._formats})
        if day_first is not None:
            readings = {key: dates for key, dates in readings.items() if is_day_first(key) == day_first} or readings
        self._dates, *others = readings.values()
        for other in others:
            if (other != self._dates).any():
                slot = int((other != self._dates).argmax())
                dates = " or ".join(str(dates[slot].astype("M8[D]")) for dates in readings.values())
                options = " or ".join(f'time_format="{key}" (--time-format "{key}")' for key in readings)
                problem = f"the date {shown(texts[slot])} is not clear: it could be {dates}."
                raise UnclearTimeError(self._first_rows[slot], f"{problem} Read the ratings with {options}.")
        return list(readings)

    def final(self, times: Array) -> Array:
        """The real times for those that `read` gave."""
        is_empty = np.isnat(times)
        slots = (np.where(is_empty, _EPOCH, times) - _EPOCH + _SLOT / 2) // _SLOT
        return np.asarray(self._dates[slots] + (times - _EPOCH - slots * _SLOT))

    def _narrow_formats(self, dates: "pd.Index[str]") -> int:
        """Keep the formats that fit the longest run of these dates, and return the length of that run."""
        n_fitting = {}
        for pattern in self._formats:
            if not np.isnat(parsed_times(dates[:1], pattern)).any():
                n_fitting[pattern] = int(np.append(np.isnat(parsed_times(dates, pattern)), True).argmax())
        longest = max(n_fitting.values(), default=0)
        self._formats = [pattern for pattern, count in n_fitting.items() if count == longest]
        return longest


def parsed_times(texts: Any, pattern: str) -> Array:
    """Times in UTC, and NaT where the format does not fit."""
    if pattern in _COMPACT_WIDTHS:  # as a number, 01022024 has lost the first digit
        texts = [text.zfill(_COMPACT_WIDTHS[pattern]) for text in texts]
    times = pd.to_datetime(pd.Index(texts), format=pattern, errors="coerce", utc=True)
    return np.asarray(times.tz_localize(None).to_numpy("M8[us]"))


def are_compact_dates(texts: "pd.Series[str]") -> bool:
    """Whether most of the distinct texts are dates such as 31012024, which do not sort as numbers."""
    distinct = texts.dropna().drop_duplicates()
    candidates = distinct[distinct.str.fullmatch(_COMPACT_DATE)]
    n_dates = max(np.count_nonzero(~np.isnat(parsed_times(candidates, pattern))) for pattern in _COMPACT_FORMATS)
    return bool(2 * n_dates > len(distinct))


def is_day_first(pattern: str) -> bool | None:
    """Whether a format puts the day before the month's number. None unless it begins with one of the two."""
    return pattern.startswith("%d") if pattern.startswith(("%d", "%m")) and "%m" in pattern else None


def _times_of_day(clocks: "pd.Index[str]") -> Array:
    """The time since midnight in UTC. It is zero for an empty text, and NaT for one that is no time of day."""
    texts = clocks.str.replace("\u202f", " ")  # the narrow space that newer systems write before AM
    times = np.where(texts == "", np.timedelta64(0, "us"), np.timedelta64("NaT", "us"))
    for pattern in _CLOCK_FORMATS:
        is_open = np.isnat(times)
        if is_open.any():
            times[is_open] = parsed_times("1970 " + texts[is_open], "%Y " + pattern) - _EPOCH
    return times


def _without_unlikely_years(readings: dict[str, Array]) -> dict[str, Array]:
    """Nearly every 13/01/24 could also begin with the year. That is rare, so it needs a sign in the dates."""
    usual = {pattern: dates for pattern, dates in readings.items() if not pattern.startswith("%y")}
    if not usual:
        return readings
    shortest = min(np.ptp(dates) for dates in usual.values())
    return usual | {
        pattern: dates for pattern, dates in readings.items() if _YEAR_FIRST_FACTOR * np.ptp(dates) < shortest
    }

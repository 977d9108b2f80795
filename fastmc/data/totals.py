"""The rows and columns that people add to a spreadsheet to sum it up."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.coding import Coded
from fastmc.data.meaning import MAX_STEPS, Meaning, cell_key, is_number
from fastmc.errors import InputError, shown

_STATISTICS = {
    **dict.fromkeys(("total", "totals", "grand total", "sum"), "sum"),
    **dict.fromkeys(("average", "avg", "mean"), "mean"),
    "count": "count",
    "median": "median",
}
_ROUNDING = 0.5  # a spreadsheet may show a mean as a whole number
_TOLERANCE = 0.05  # for a statistic that the name does not promise
_MARGINS = "all"  # as pandas calls them
N_LAST = 3  # so many last rows and columns may be totals


def is_total(name: object) -> bool:
    return _plain(name) in _STATISTICS


def total_row_error(where: str, name: object) -> InputError:
    return InputError(f"{where}: {shown(name)} sums up the table. Remove that row.")


def ends_in_a_sum(ratings: Coded) -> bool:
    """Whether the last rating is far above all others. A real user may be called "Total", but has no such rating."""
    keys = list(map(cell_key, ratings.distinct.tolist()))
    last = keys[ratings.codes[-1]]
    counts = histogram(ratings.codes[:-1], len(keys))
    others = [key for key, count in zip(keys, counts, strict=True) if count and isinstance(key, float)]
    return isinstance(last, float) and len(others) > 1 and last > max(others) + (max(others) - min(others))


def are_margins(rows: Iterable[Any], last_row: object, columns: Iterable[Any], last_column: object) -> bool:
    """Margins are a last row and a last column of one name. Where users rate each other, other names recur too."""
    if not isinstance(last_row, str) or last_row != last_column or is_number(last_row):
        return False
    shared = (set(rows) & set(columns)) - {last_row}
    return _may_be_total(last_row) or all(map(is_number, shared))


def named_as_totals(last_labels: Iterable[Any], count: int) -> dict[int, Any]:
    """Of the last few among `count` rows or columns, those with a name such as "Total", by position."""
    labels = list(last_labels)
    return {position: label for position, label in enumerate(labels, count - len(labels)) if _may_be_total(label)}


def find_totals(
    named: tuple[Mapping[int, Any], Mapping[int, Any]], positions: tuple[Array, Array], values: Coded, meaning: Meaning
) -> tuple[list[int], list[int]]:
    """Which of the rows and columns that are `named_as_totals` do sum up the table. "Total" is a brand too.

    `positions` holds the row and the column of each filled cell.
    """
    codes = meaning.table()
    keys = map(cell_key, values.distinct.tolist())
    distinct = np.array([key if isinstance(key, float) and key not in codes else np.nan for key in keys], float)
    numbers = distinct[values.codes]
    is_plain = [~np.isin(positions[axis], list(named[axis])) & np.isfinite(numbers) for axis in (0, 1)]

    def totals_along(axis: int) -> list[int]:
        cells = pd.Series(numbers, positions[1 - axis])
        body = cells[is_plain[0] & is_plain[1]]
        return [
            position
            for position, name in named[axis].items()
            if _sums_up(name, cells[(positions[axis] == position) & is_plain[1 - axis]], body)
        ]

    return totals_along(0), totals_along(1)


def _sums_up(name: object, line: "pd.Series[float]", body: "pd.Series[float]") -> bool:
    """Whether the numbers of a row or column are unlike the ratings in the `body`, or are a statistic of them."""
    if line.empty or body.empty:
        return not line.empty  # numbers beside words
    margin = (body.max() - body.min()) / 2
    if not line.between(body.min() - margin, body.max() + margin).all():
        return True
    steps = body.unique()
    if len(steps) <= MAX_STEPS and line.isin(steps).mean() < 0.5:
        return True
    promised = _STATISTICS.get(_plain(name), "mean")
    kinds: list[Any] = sorted({"sum", "mean", "count", promised})
    statistics = body.groupby(level=0).agg(kinds)
    errors = statistics.sub(line, axis=0).abs().max()
    is_mean = is_total(name) and promised == "mean"
    return bool(errors.min() <= _TOLERANCE or (is_mean and errors["mean"] <= _ROUNDING))


def _may_be_total(name: object) -> bool:
    return is_total(name) or _plain(name) == _MARGINS


def _plain(name: object) -> str:
    return str(name).strip(" :").casefold()

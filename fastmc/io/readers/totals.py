"""The rows and columns that people add to a spreadsheet to sum it up."""

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.coding import Coded
from fastmc.data.meaning import cell_key
from fastmc.errors import InputError, shown

_STATISTICS = {
    **dict.fromkeys(("total", "totals", "grand total", "sum"), "sum"),
    **dict.fromkeys(("average", "avg", "mean"), "mean"),
    "count": "count",
}
_ROUNDING = 0.5  # a spreadsheet may show a mean as a whole number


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


def sums_up(name: object, items: Array, values: Coded, is_last: Array) -> bool:
    """Whether the last row of a wide table holds what its name says, and not the ratings of a user called "Sum"."""
    keys = map(cell_key, values.distinct.tolist())
    numbers = pd.Series(np.array([key if isinstance(key, float) else np.nan for key in keys])[values.codes], items)
    last = numbers[is_last].dropna()
    others = numbers[~is_last].dropna()
    if last.empty or others.empty:
        return not last.empty  # numbers below words
    margin = (others.max() - others.min()) / 2
    if not last.between(others.min() - margin, others.max() + margin).all():
        return True
    statistic = _STATISTICS[_plain(name)]
    expected = others.groupby(level=0).agg(statistic).reindex(last.index).fillna(last)
    return bool(((last - expected).abs() <= (_ROUNDING if statistic == "mean" else 0.01)).all())


def _plain(name: object) -> str:
    return str(name).strip(" :").casefold()

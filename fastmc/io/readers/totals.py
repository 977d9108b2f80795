"""The rows and columns that people add to a spreadsheet to sum it up."""

from fastmc.data.array_ops import histogram
from fastmc.data.coding import Coded
from fastmc.data.meaning import cell_key
from fastmc.errors import InputError, shown

_TOTAL_NAMES = {"total", "totals", "grand total", "sum", "average", "avg", "mean", "count"}


def is_total(name: object) -> bool:
    return str(name).strip(" :").casefold() in _TOTAL_NAMES


def total_row_error(where: str, name: object) -> InputError:
    return InputError(f"{where}: {shown(name)} sums up the table. Remove that row.")


def ends_in_a_sum(ratings: Coded) -> bool:
    """Whether the last rating is far above all others. A real user may be called "Total", but has no such rating."""
    keys = list(map(cell_key, ratings.distinct.tolist()))
    last = keys[ratings.codes[-1]]
    counts = histogram(ratings.codes[:-1], len(keys))
    others = [key for key, count in zip(keys, counts, strict=True) if count and isinstance(key, float)]
    return isinstance(last, float) and len(others) > 1 and last > max(others) + (max(others) - min(others))

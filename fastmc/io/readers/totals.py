"""The rows and columns that people add to a spreadsheet to sum it up."""

from fastmc.data.array_ops import histogram
from fastmc.data.meaning import cell_key
from fastmc.data.tables import Coded
from fastmc.errors import InputError, shown

_NAMES = {"total", "totals", "grand total", "sum", "average", "avg", "mean", "count"}


def is_total(name: object) -> bool:
    return str(name).strip(" :").casefold() in _NAMES


def total_row(where: str, name: object) -> InputError:
    return InputError(f"{where}: {shown(name)} sums up the table. Remove that row.")


def ends_in_a_sum(ratings: Coded) -> bool:
    """Whether the last rating is far above all the others. Any name could be a real user's, but not with that."""
    keys = list(map(cell_key, ratings.distinct.tolist()))
    counts, last = histogram(ratings.codes[:-1], len(keys)), keys[ratings.codes[-1]]
    others = [key for key, count in zip(keys, counts, strict=True) if count and isinstance(key, float)]
    return isinstance(last, float) and len(others) > 1 and last > max(others) + (max(others) - min(others))

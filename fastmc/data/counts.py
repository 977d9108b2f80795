"""Implicit data: how many clicks the cells of a column stand for."""

from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.coding import Coded, encode
from fastmc.data.meaning import WORDS, CellKey, Meaning, cell_key
from fastmc.data.values import RatingColumn, integers_if_whole
from fastmc.errors import InputError, shown
from fastmc.runtime.workers import Workers

MAX_COUNT = 1e15  # sums of larger counts would not be exact

_ANSWERS = WORDS | {-1.0: 0.0, 0.0: 0.0, 1.0: 1.0}  # a column of these alone says yes or no


def one_click_each(n_rows: int) -> Coded:
    """The counts of a table that has no column for them."""
    return Coded(np.ones(1, np.int64), np.zeros(n_rows, np.uint32))


def read_distinct_counts(column: Coded, role: str, meaning: Meaning, where: Callable[[int], str]) -> RatingColumn:
    """As `read_distinct_values`, for the column of this role: "count" or "rating". A count of 0 is as an empty cell."""
    counts = _stated_counts(column, meaning, where) if role == "count" else _counts_of_ratings(column.distinct)
    is_click = counts > 0
    values = np.unique(counts[is_click])
    codes = np.where(is_click, values.searchsorted(counts), len(values)).astype(np.min_scalar_type(len(values)))
    return RatingColumn(integers_if_whole(values), codes, None, None, meaning)


def plain_counts(codes: Array, values: Array) -> Array:
    """The count of each code, in a type that is quick to sort."""
    fits_a_byte = values.dtype.kind == "i" and values[-1] <= np.iinfo(np.uint8).max
    return recoded(codes, values.astype(np.uint8 if fits_a_byte else np.float64))


def coded_counts(counts: Array, workers: Workers) -> tuple[Array, Array]:
    """The distinct counts, ascending, and the code of each count."""
    column = encode(counts, workers)
    values, codes = np.unique(column.distinct.astype(np.float64), return_inverse=True)
    return integers_if_whole(values), recoded(column.codes, codes.astype(np.min_scalar_type(len(values))))


def _stated_counts(column: Coded, meaning: Meaning, where: Callable[[int], str]) -> Array:
    """A word such as "yes" counts 1, and an empty or missing cell 0."""
    missing = meaning.table()
    if column.distinct.dtype.kind in "biuf":
        counts = column.distinct.astype(np.float64)
        counts[np.isnan(counts) | np.isin(counts, [code for code in missing if isinstance(code, float)])] = 0
    else:
        keys = map(cell_key, column.distinct.tolist())
        counts = np.array([0.0 if key is None or key in missing else _count_of(key) for key in keys], np.float64)
    row = column.first_row(~((counts >= 0) & (counts <= MAX_COUNT)))
    if row is not None:
        raise InputError(
            f"{where(row)}: the count {shown(column.distinct[column.codes[row]])} is not a number from 0 to "
            f"{MAX_COUNT:g}. Fix or remove such rows, or name that value in missing= (--missing). "
            "To count each row once, drop the column, or leave it out with skip= (--skip)."
        )
    return counts


def _count_of(key: CellKey) -> float:
    if isinstance(key, float):
        return key
    return float(WORDS[key] == 1) if key in WORDS else np.nan


def _counts_of_ratings(cells: Array) -> Array:
    """A rating is one click, whatever its value. But in a column that only says yes or no, a no is none."""
    answers = []
    for key in map(cell_key, cells.tolist()):
        if key is not None and key not in _ANSWERS:
            return np.ones(len(cells))
        answers.append(key is None or _ANSWERS[key] == 1)
    return np.array(answers, np.float64)

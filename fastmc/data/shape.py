"""Tell a wide table with few items from a long table, where no column name says which it is."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from fastmc.data.array_ops import histogram, pair_keys
from fastmc.data.coding import Coded
from fastmc.data.columns import WIDE_HINT, listed
from fastmc.data.meaning import WORDS, cell_key
from fastmc.errors import InputError

_SAMPLE_ROWS = 500
_MAX_DISTINCT_PAIRS = 0.75  # as a share of the rows; a long table rarely repeats more of its pairs
_MIN_DISTINCT_USERS = 0.9  # as a share of the rows; above it, each user has about one row
_MIN_MARGIN = 4  # a sample may show only one of five stars


def check_long(source: str, names: Sequence[Hashable], users: Coded, items: Coded, ratings: Coded) -> None:
    """Refuse a table whose items look like its ratings, if its users do so too or each user has one row."""
    if len(users) < 2 or not _looks_like(items, ratings):
        return
    is_matrix = _looks_like(users, ratings) and (_repeats_pairs(users, items) or _has_fractions(users))
    if is_matrix or _has_one_row_each(users):
        raise InputError(
            f"{source} looks wide: the columns {listed(names[1:3])} both hold what could be ratings.{WIDE_HINT} "
            "If it has a row a rating, name the item column with item= (--item)."
        )


def plausible_range(keys: Iterable[object]) -> tuple[float, float]:
    """How far the ratings of a table may run, given some of its cells. Without numbers, the range is empty."""
    numbers = [key for key in keys if isinstance(key, float)]
    if not numbers:
        return 0, -1
    margin = max(max(numbers) - min(numbers), _MIN_MARGIN)
    return min(numbers) - margin, max(numbers) + margin


def _sample_keys(column: Coded) -> list[float | str]:
    """What the filled cells say, in rows from all over the table."""
    step = max(1, len(column) // _SAMPLE_ROWS)
    cells = column.distinct[column.codes[::step]]
    return [key for key in map(cell_key, cells.tolist()) if key is not None]


def _repeats_pairs(users: Coded, items: Coded) -> bool:
    pairs = pair_keys(users.codes[:_SAMPLE_ROWS], items.codes[:_SAMPLE_ROWS])
    return len(np.unique(pairs)) <= _MAX_DISTINCT_PAIRS * len(pairs)


def _has_one_row_each(users: Coded) -> bool:
    n_distinct = np.count_nonzero(histogram(users.codes, len(users.distinct)))
    return bool(n_distinct > _MIN_DISTINCT_USERS * len(users))


def _has_fractions(column: Coded) -> bool:
    return any(isinstance(key, float) and not key.is_integer() for key in _sample_keys(column))


def _looks_like(column: Coded, ratings: Coded) -> bool:
    """Whether the cells are words for ratings, or numbers near those of the ratings."""
    rating_keys = _sample_keys(ratings)
    low, high = plausible_range(rating_keys)
    words = {*rating_keys, *WORDS}

    def is_like_a_rating(key: float | str) -> bool:
        return low <= key <= high if isinstance(key, float) else key in words

    keys = _sample_keys(column)
    n_unlike = sum(not is_like_a_rating(key) for key in keys)
    n_allowed = max(len(keys) // 10, 1) if len(keys) > 2 else 0  # a header or a typing error may stand among them
    return n_unlike <= n_allowed

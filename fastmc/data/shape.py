"""Tells a narrow wide table from a long one, where no name says which it is."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from fastmc.data.array_ops import histogram
from fastmc.data.columns import WIDE_HINT, listed
from fastmc.data.meaning import WORDS, cell_key
from fastmc.data.tables import Coded
from fastmc.errors import InputError

_LOOKED_AT = 500  # rows


def check_long(source: str, names: Sequence[Hashable], users: Coded, items: Coded, ratings: Coded) -> None:
    """Refuse a table whose items look like its ratings, if each user has one row or the users do so too."""
    if len(users) < 2 or not _looks_like(items, ratings):
        return
    user_codes, item_codes = users.codes[:_LOOKED_AT], items.codes[:_LOOKED_AT]
    pairs = np.unique(user_codes.astype(np.int64) << 32 | item_codes)
    is_matrix = _looks_like(users, ratings) and (4 * len(pairs) <= 3 * len(user_codes) or _has_fractions(users))
    if is_matrix or np.count_nonzero(histogram(users.codes, len(users.distinct))) > 0.9 * len(users):
        raise InputError(
            f"{source} looks wide: the columns {listed(names[1:3])} both hold what could be ratings.{WIDE_HINT} "
            "If it has a row a rating, name the item column with item= (--item)."
        )


def reach_of(keys: Iterable[object]) -> tuple[float, float]:
    """How far the ratings of a table may run, given some of its cells. Without numbers the range is empty."""
    numbers = [key for key in keys if isinstance(key, float)]
    if not numbers:
        return 0, -1
    margin = max(max(numbers) - min(numbers), 4)  # at least the rest of five stars
    return min(numbers) - margin, max(numbers) + margin


def _keys(column: Coded) -> list[float | str]:
    """What the filled cells say, in rows from all over the table."""
    cells = column.distinct[column.codes[:: max(1, len(column) // _LOOKED_AT)]]
    return [key for key in map(cell_key, cells.tolist()) if key is not None]


def _has_fractions(column: Coded) -> bool:
    return any(isinstance(key, float) and not key.is_integer() for key in _keys(column))


def _looks_like(column: Coded, ratings: Coded) -> bool:
    """Whether the cells are words for ratings, or numbers near those of the ratings."""
    keys, rating_keys = _keys(column), _keys(ratings)
    (low, high), words = reach_of(rating_keys), {*rating_keys, *WORDS}
    strangers = [key for key in keys if not (low <= key <= high if isinstance(key, float) else key in words)]
    return len(strangers) <= max(len(keys) // 10, len(keys) > 2)  # a header or a slip may stand among them

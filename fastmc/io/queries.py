"""The tables that a fitted model is asked about: pairs to predict, and ratings to test on."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.building import id_column, read_time_column
from fastmc.data.coding import Coded, encode
from fastmc.data.columns import PAIR
from fastmc.data.conventions import Conventions, TableHabits
from fastmc.data.conversion import as_ratings, rating_table
from fastmc.data.ratings import Ratings
from fastmc.data.times import comparable_times, times_as_read
from fastmc.data.values import read_values
from fastmc.errors import InputError
from fastmc.runtime.workers import Workers


class RatedPairs(NamedTuple):
    """The rows of a table that hold a rating, in their order. Repeated pairs all count."""

    users: Coded
    items: Coded
    liked: Array
    is_rated: Array  # marks these among all rows of the table
    times: Callable[[], Array | None]  # reads them as `comparable_times`, if there are any that can be read


def read_pairs(pairs: Any, conventions: TableHabits, workers: Workers) -> tuple[Coded, Coded]:
    """The checked users and items of any table of pairs."""
    if isinstance(pairs, Ratings):
        rows = pairs.by_user
        return Coded(pairs.users.ids, rows.row_numbers()), Coded(pairs.items.ids, rows.columns)
    request = conventions.pair_request()
    table = rating_table(pairs, None, request)
    positions = table.find(request)
    users, items = (id_column(table, positions, kind, None, workers) for kind in PAIR)
    return users, items


def read_rated_pairs(data: Any, y: Any, conventions: Conventions, workers: Workers) -> RatedPairs:
    """From ratings in any form that `fit` takes."""
    request = conventions.request()
    if y is None and isinstance(data, Ratings):
        ratings = as_ratings(data, y, request, workers)
        users, items = read_pairs(ratings, conventions, workers)
        liked = conventions.scale.liked(ratings.values)[ratings.by_user.codes]
        return RatedPairs(users, items, liked, np.ones(len(ratings), bool), partial(_times_of_ratings, ratings))

    table = rating_table(data, y, request)
    positions = table.find(request)
    column = read_values(encode(table.columns[positions["rating"]], workers), request.meaning, table.where)
    is_rated = column.codes < len(column.values)
    if not is_rated.any():
        raise InputError(f"There are no ratings in {table.source}.")
    users, items = (id_column(table, positions, kind, is_rated, workers) for kind in PAIR)
    liked = conventions.scale.liked(column.values)[column.codes[is_rated]]

    def read_times() -> Array | None:
        times, _, _ = read_time_column(table, request, positions, is_rated)
        return None if times is None else comparable_times(times)

    return RatedPairs(users, items, liked, is_rated, read_times)


def _times_of_ratings(ratings: Ratings) -> Array | None:
    times = ratings.cells.times
    return None if times is None else comparable_times(times_as_read(times, ratings.cells.time_unit))

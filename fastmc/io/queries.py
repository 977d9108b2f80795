"""The tables that a fitted model is asked about: pairs to predict, and ratings to test on."""

from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.building import id_column
from fastmc.data.coding import Coded, encode
from fastmc.data.columns import PAIR
from fastmc.data.conventions import Conventions
from fastmc.data.conversion import rating_table
from fastmc.data.ratings import Ratings
from fastmc.data.values import read_values
from fastmc.errors import InputError
from fastmc.runtime.workers import Workers


class RatedPairs(NamedTuple):
    """The rows of a table that hold a rating, in their order. Repeated pairs all count."""

    users: Coded
    items: Coded
    liked: Array
    is_rated: Array  # marks these among all rows of the table


def read_pairs(pairs: Any, conventions: Conventions, workers: Workers) -> tuple[Coded, Coded]:
    """The checked users and items of any table of pairs."""
    if isinstance(pairs, Ratings):
        rows = pairs.by_user
        return Coded(pairs.users.ids, rows.row_numbers()), Coded(pairs.items.ids, rows.columns)
    request = conventions.request(PAIR)
    table = rating_table(pairs, None, request)
    positions = table.find(request)
    users, items = (id_column(table, positions, kind, None, workers) for kind in PAIR)
    return users, items


def read_rated_pairs(data: Any, y: Any, conventions: Conventions, workers: Workers) -> RatedPairs:
    """From ratings in any form that `fit` takes."""
    request = conventions.request()
    if y is None and isinstance(data, Ratings):
        ratings = data.with_meaning(request.meaning)
        users, items = read_pairs(ratings, conventions, workers)
        liked = conventions.scale.liked(ratings.values)[ratings.by_user.codes]
        return RatedPairs(users, items, liked, np.ones(len(ratings), bool))

    table = rating_table(data, y, request)
    positions = table.find(request)
    column = read_values(encode(table.columns[positions["rating"]], workers), request.meaning, table.where)
    is_rated = column.codes < len(column.values)
    if not is_rated.any():
        raise InputError(f"There are no ratings in {table.source}.")
    users, items = (id_column(table, positions, kind, is_rated, workers) for kind in PAIR)
    return RatedPairs(users, items, conventions.scale.liked(column.values)[column.codes[is_rated]], is_rated)

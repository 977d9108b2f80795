"""Whatever `fit` takes, as ratings or as a table."""

from dataclasses import replace
from typing import Any

import scipy

from fastmc.data.building import cells_of_table
from fastmc.data.column_choice import ColumnChoice
from fastmc.data.columns import OTHER_TIME, PAIR, Request, matrix_roles
from fastmc.data.matrix_tables import table_of_sparse_matrix
from fastmc.data.ratings import Ratings
from fastmc.data.tables import Table, as_column, as_table
from fastmc.errors import InputError
from fastmc.runtime.workers import Workers


def as_ratings(data: Any, y: Any, request: Request, workers: Workers) -> Ratings:
    """Sorted ratings, with each pair once. If `y` is given, it holds the ratings of two columns of ids."""
    if y is None and isinstance(data, Ratings):
        return data.with_meaning(request.meaning)
    return Ratings(cells_of_table(rating_table(data, y, request), request, workers), workers)


def rating_table(data: Any, y: Any, request: Request) -> Table:
    """A table whose rows keep their order. If `y` is given, it holds the ratings of two columns of ids."""
    if isinstance(data, Ratings) or scipy.sparse.issparse(data):
        if y is not None:
            raise InputError("y goes with two columns of ids. Ratings and sparse matrices hold their own ratings.")
        if isinstance(data, Ratings):
            table = as_table(data.with_meaning(request.meaning).to_frame() if request.has_values else data.to_frame())
        else:
            table = table_of_sparse_matrix(data, request.meaning)
        return replace(table, choice=ColumnChoice())
    if y is None:
        return as_table(data, request)
    return _with_rating_column(as_table(data, replace(request, roles=PAIR)), as_column(y), request)


def _with_rating_column(pairs: Table, ratings: Any, request: Request) -> Table:
    *_, value_role = matrix_roles(request.meaning)
    request = replace(request, roles=PAIR)
    positions = pairs.find(request)
    if len(ratings) != len(pairs):
        raise InputError(f"There are {len(pairs):,} pairs but {len(ratings):,} ratings in y.")
    names = []
    columns = []
    for role in (*PAIR, "time", OTHER_TIME):
        if role in positions:
            name = pairs.names[positions[role]]
            names.append(name if isinstance(name, str) else role)
            columns.append(pairs.columns[positions[role]])
    choice = ColumnChoice.of(pairs.names, positions, request, pairs.first_cells)
    return Table([*names, value_role], [*columns, ratings], choice=choice)

"""Items for everybody, or by user, from any collection, table or file."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from fastmc.data.building import id_column
from fastmc.data.coding import Coded
from fastmc.data.columns import PAIR, role_of
from fastmc.data.conventions import TableHabits
from fastmc.data.ids import IdMap, id_list
from fastmc.data.ratings import Ratings
from fastmc.data.streams import is_stream
from fastmc.data.tables import Table, as_column, as_table
from fastmc.errors import InputError, shown
from fastmc.io.item_sets.item_files import read_item_files
from fastmc.io.item_sets.item_tables import id_positions
from fastmc.io.pair_files import PairFiles
from fastmc.io.queries import read_pairs
from fastmc.runtime.locations import check_no_file_names
from fastmc.runtime.workers import Workers


class ItemSet(NamedTuple):
    """Checked ids."""

    users: Coded | None  # the user of each item; None if the items are meant for everybody
    items: Coded
    is_plain_list: bool = False  # the caller gave only ids, so no column can have been misread


def read_item_set(
    given: Any, name: str, conventions: TableHabits, known_users: IdMap, known_items: IdMap, workers: Workers
) -> ItemSet:
    """Read the argument called `name`, for a model with these conventions and ids."""
    check_no_file_names(**{name: given})
    if isinstance(given, Ratings) or scipy.sparse.issparse(given):
        return ItemSet(*read_pairs(given, conventions, workers))
    if isinstance(given, PairFiles):
        given = read_item_files(given, conventions, known_users, known_items, workers)
    given = _table_or_ids(given, name, conventions)
    if not isinstance(given, Table):
        return ItemSet(None, id_list(given, "item", name, workers), is_plain_list=True)

    positions = id_positions(given, conventions.pair_request(), known_users, workers)
    users = id_column(given, positions, "user", None, workers) if "user" in positions else None
    return ItemSet(users, id_column(given, positions, "item", None, workers))


def _table_or_ids(given: Any, name: str, conventions: TableHabits) -> Any:
    """A `Table`, or else one column of ids."""
    if isinstance(given, Mapping):
        if {"user", "item"} <= given.keys():
            raise InputError(f"A mapping as {name}= gives the items of each user. For columns of pairs, pass a frame.")
        return _table_of_lists(given.items())
    if isinstance(given, pd.MultiIndex):
        return _table_of_frame(given.to_frame(index=False))
    if isinstance(given, pd.DataFrame):
        return _table_of_frame(given)
    if isinstance(given, pd.Series):
        return _series_as_table_or_ids(given, name, conventions)
    if isinstance(given, np.ndarray) and given.shape[1:] == (1,):
        return given.ravel()
    if is_stream(given) or hasattr(given, "columns") or getattr(given, "ndim", 1) == 2:
        return as_table(given)
    is_one_id = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    is_typed_array = hasattr(given, "__array__") and getattr(given, "dtype", None) is not np.dtype(object)
    if is_one_id or is_typed_array:
        return given
    return _entries_as_table_or_ids(list(given), name)


def _entries_as_table_or_ids(entries: list[Any], name: str) -> Any:
    """The entries are ids, or they are rows such as (user, item)."""
    if not entries or not _is_collection(entries[0]):
        return entries
    for number, entry in enumerate(entries):
        if not _is_collection(entry) or len(entry) != len(entries[0]):
            raise InputError(
                f"{name}, entry {number:,} (counting from 0): {shown(entry)} has another form than the first entry. "
                "Give only ids, or only pairs of user and item, or a mapping from each user to items."
            )
    if len(entries[0]) == 1:  # as a database returns one column
        return [item for (item,) in entries]
    if len(entries[0]) == 2 and _is_collection(list(entries[0])[1]):  # the entries of a mapping
        return _table_of_lists(entries)
    return as_table(entries)


def _series_as_table_or_ids(series: "pd.Series[Any]", name: str, conventions: TableHabits) -> Any:
    index = series.index
    if len(series) > 0 and _is_collection(series.iloc[0]):
        if _is_row_numbers(index) and isinstance(series.iloc[0], tuple):  # each value is a pair
            return _entries_as_table_or_ids(list(series), name)
        return _table_of_lists(series.items())
    if _is_row_numbers(index):
        return series

    index_roles = {_role(level, conventions) for level in index.names}
    if "item" not in index_roles or _role(series.name, conventions) == "item":
        return _table_of_frame(series.to_frame(conventions.column_names.get("item", "item")))
    if "user" in index_roles and series.dtype != bool:  # the values are ratings, counts or the like
        return _table_of_frame(index.to_frame(index=False))
    raise InputError(
        f"{name} is a Series whose index is named for the items, so its values are not items. "
        "Select the rows that you mean, and pass their index."
    )


def _table_of_frame(frame: pd.DataFrame) -> Table:
    """The frame's columns, after the levels of its index if that may hold ids."""
    table = as_table(frame)
    index = frame.index
    if _is_row_numbers(index) or not any(isinstance(name, str) for name in table.names):
        return table
    names = []
    columns = []
    for level, level_name in enumerate(index.names):
        name = "index" if level_name is None else level_name
        if name not in table.names:
            names.append(name)
            columns.append(as_column(index.get_level_values(level)))
    return Table([*names, *table.names], [*columns, *table.columns])


def _table_of_lists(items_by_user: Iterable[Any]) -> Table:
    """From each user with that user's items."""
    pairs = [(user, item) for user, items in items_by_user for item in as_column(items)]
    return as_table(pd.DataFrame(pairs, columns=list(PAIR), dtype=object))


def _is_row_numbers(index: "pd.Index[Any]") -> bool:
    """Whether the index only numbers the rows, and so holds no ids."""
    return index.name is None and index.dtype.kind in "iu"


def _role(name: Any, conventions: TableHabits) -> str | None:
    """The role of the model's column of that name, or else the role that the name suggests."""
    roles = {column_name: role for role, column_name in conventions.column_names.items()}
    return roles.get(name) or role_of(name)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)

"""The items that `exclude=` bars for each user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.ids import IdMap
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.data.tables import as_column
from fastmc.errors import InputError, shown
from fastmc.factors.model import Model, locate
from fastmc.io.queries import read_pairs
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class ExcludedPairs:
    """The users keep their own ids, for they may be strangers. Items that the model does not know are left out."""

    users: IdMap
    items: SparseRows  # a row a user, with each item once

    @classmethod
    def none(cls, model: Model) -> "ExcludedPairs":
        return cls(IdMap(np.empty(0, np.int64)), SparseRows.empty(0, len(model.items)))

    @classmethod
    def of(cls, model: Model, pairs: Any, allow_unknown: bool, workers: Workers) -> "ExcludedPairs":
        """From a table of pairs, or a mapping from each user to items."""
        users, items = read_pairs(_as_pairs(pairs) if isinstance(pairs, Mapping) else pairs, model.conventions, workers)
        ids, rows = IdMap.of(users.distinct)
        columns = locate(model.items, items, allow_unknown)
        is_known = columns < len(model.items)
        user_rows = recoded(users.codes, rows)[is_known]
        no_codes = np.zeros(len(user_rows), np.uint8)
        by_item = SparseRows.from_cells(columns[is_known], user_rows, no_codes, (len(model.items), len(ids)), workers)
        return cls(ids, by_item.transposed(workers).without_repeats())

    def rows_of(self, ids: Array) -> Array:
        """Each user's row, or one past the end."""
        rows = self.users.rows_of(ids) if len(self.users) else np.full(len(ids), -1)
        return np.where(rows < 0, len(self.users), rows).astype(np.uint32)

    def check_stands_in_for_history(self, model: Model, ids: Array, user_rows: Array) -> None:
        """Refuse pairs that cannot be all that these users rated. The model knows only how many those were."""
        rated = self.items.select(recoded(self.items.columns, model.items.counts > 0))
        n_excluded = np.append(rated.counts, 0)[self.rows_of(ids)]
        n_rated = model.users.counts[user_rows]
        if (is_short := n_excluded < n_rated).any():
            first = is_short.argmax()
            raise _incomplete(f"user {shown(ids[first])}", n_rated[first], n_excluded[first])
        if n_rated.sum() == model.users.counts.sum():  # then the items' counts are a second check
            n_excluded = histogram(rated.columns, len(model.items.counts))
            if (is_short := n_excluded < model.items.counts).any():
                first = is_short.argmax()
                raise _incomplete(
                    f"item {shown(model.items.ids.ids[first])}", model.items.counts[first], n_excluded[first]
                )


def is_by_user(argument: Any) -> bool:
    """Whether this is a table of pairs or a mapping, and not a list of items."""
    if isinstance(argument, list | tuple):
        return bool(argument) and isinstance(argument[0], list | tuple)
    is_table = hasattr(argument, "columns") or getattr(argument, "ndim", 1) == 2
    return is_table or isinstance(argument, Ratings | Mapping)


def _as_pairs(items_by_user: Mapping[Any, Any]) -> pd.DataFrame:
    if {"user", "item"} <= items_by_user.keys():
        raise InputError("A mapping as exclude= gives the items of each user. For columns of pairs, pass a frame.")
    pairs = [(user, item) for user, items in items_by_user.items() for item in as_column(items)]
    return pd.DataFrame(pairs, columns=["user", "item"], dtype=object)


def _incomplete(who: str, n_rated: int, n_excluded: int) -> InputError:
    return InputError(
        "The model was saved without who rated what (history=False), so it would recommend items already rated: "
        f"{who} has {n_rated:,} ratings, and {n_excluded:,} of them are excluded. Pass all the rated pairs of the "
        "users that you ask for as exclude= (--exclude)."
    )

"""Which items each user may get: what `candidates=` and `exclude=` leave."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.coding import Coded
from fastmc.data.ids import IdMap
from fastmc.data.rows import SparseRows
from fastmc.data.sorting import last_of_each_pair
from fastmc.errors import InputError
from fastmc.factors.id_matching import mismatch
from fastmc.factors.model import locate
from fastmc.factors.population import Population
from fastmc.io.item_sets.item_set import ItemSet, read_item_set
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import ItemsByQuery
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class ExcludedPairs:
    """The items that some users must not get. The users keep their own ids, since the model may not know them."""

    users: IdMap
    items: SparseRows  # a row for each of those users, with each item once

    @classmethod
    def none(cls, n_items: int) -> "ExcludedPairs":
        return cls(IdMap(np.empty(0, np.int64)), SparseRows.empty(0, n_items))

    @classmethod
    def of(cls, users: Coded, item_rows: Array, n_items: int, workers: Workers) -> "ExcludedPairs":
        """From a user and an item's row for each pair. Pairs with an unknown item are left out."""
        user_ids, rows_of_distinct = IdMap.of(users.distinct)
        is_known = item_rows < n_items
        user_rows = recoded(users.codes, rows_of_distinct)[is_known]
        no_codes = np.zeros(len(user_rows), np.uint8)
        shape = len(user_ids), n_items
        return cls(user_ids, last_of_each_pair(user_rows, item_rows[is_known], no_codes, shape, workers))

    def items_of(self, user_ids: Array) -> ItemsByQuery:
        rows = np.full(len(user_ids), -1) if len(self.users) == 0 else self.users.rows_of(user_ids)
        rows = np.where(rows < 0, len(self.users), rows)
        return ItemsByQuery(self.items, rows.astype(np.uint32))


@dataclass(frozen=True)
class Candidates:
    """The items that lists are drawn from, and the pairs that are excluded."""

    item_rows: Array | None  # ascending; None stands for all items
    excluded_pairs: ExcludedPairs

    @classmethod
    def everything(cls, model: RankableModel) -> "Candidates":
        return cls(None, ExcludedPairs.none(len(model.items)))

    @classmethod
    def of(
        cls, model: RankableModel, user_ids: Array, candidates: Any, exclude: Any, allow_unknown: bool, workers: Workers
    ) -> "Candidates":
        """From the arguments of `recommend`. `user_ids` are the users who are to get lists."""
        n_items = len(model.items)
        item_rows = None if candidates is None else _candidate_rows(model, candidates, allow_unknown, workers)
        if exclude is None:
            return cls(item_rows, ExcludedPairs.none(n_items))

        excluded = _read(model, exclude, "exclude", workers)
        if not excluded.is_plain_list and not allow_unknown:
            _check_knows_an_item(model.items, excluded.items, "exclude= (--exclude)")
        excluded_rows = locate(model.items, excluded.items, allow_unknown)
        if excluded.users is None:
            item_rows = np.arange(n_items) if item_rows is None else item_rows
            return cls(np.setdiff1d(item_rows, excluded_rows), ExcludedPairs.none(n_items))

        if not allow_unknown:
            _check_knows_a_user(model.users, excluded.users, user_ids)
        return cls(item_rows, ExcludedPairs.of(excluded.users, excluded_rows, n_items, workers))


def _read(model: RankableModel, given: Any, name: str, workers: Workers) -> ItemSet:
    return read_item_set(given, name, model.conventions, model.users.ids, model.items.ids, workers)


def _candidate_rows(model: RankableModel, candidates: Any, allow_unknown: bool, workers: Workers) -> Array:
    """The rows of the candidates that the model knows."""
    offered = _read(model, candidates, "candidates", workers)
    if offered.users is not None:
        raise InputError(
            "candidates is one list of items for all users, and this gives items by user. "
            "Pass one column of items, and make a call for each list."
        )
    if not allow_unknown:
        _check_knows_an_item(model.items, offered.items, "candidates=")
    rows = np.unique(locate(model.items, offered.items, allow_unknown=True))
    return np.asarray(rows[rows < len(model.items)])


def _check_knows_an_item(known: Population, items: Coded, source: str) -> None:
    if len(items) > 0 and not _has_any_of(items, known.ids):
        raise mismatch(source, "item", _used_ids(items), known.ids.ids)


def _check_knows_a_user(known: Population, users: Coded, asked_ids: Array) -> None:
    """A user who is asked for counts as known, since a new user's pairs can be excluded too."""
    if len(users) == 0 or _has_any_of(users, known.ids):
        return
    if not _has_any_of(users, IdMap.of(asked_ids)[0]):
        raise mismatch("exclude= (--exclude)", "user", _used_ids(users), known.ids.ids)


def _has_any_of(column: Coded, ids: IdMap) -> bool:
    return column.first_row(ids.rows_of(column.distinct) >= 0) is not None


def _used_ids(column: Coded) -> Array:
    return np.asarray(column.distinct[np.unique(column.codes)])

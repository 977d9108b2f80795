"""Which items each user may get: what `candidates=` and `exclude=` leave."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.coding import Coded
from fastmc.data.ids import IdMap
from fastmc.data.rows import SparseRows
from fastmc.data.sorting import last_of_each_pair
from fastmc.factors.id_matching import KnownIds, locate, mismatch
from fastmc.io.item_sets.item_set import ItemSet, read_item_set
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import ItemsByQuery
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class ItemsByUser:
    """Some items for each of some users. The users keep their own ids, since the model may not know them."""

    users: IdMap
    items: SparseRows  # a row for each of those users, with each item once

    @classmethod
    def none(cls, n_items: int) -> "ItemsByUser":
        return cls(IdMap(np.empty(0, np.int64)), SparseRows.empty(0, n_items))

    @classmethod
    def of(cls, users: Coded, item_rows: Array, n_items: int, workers: Workers) -> "ItemsByUser":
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

    def of_users(self, user_ids: Array) -> "ItemsByUser":
        """Only the rows of these distinct users."""
        if len(self.users) == 0:
            return self
        return ItemsByUser(IdMap(user_ids), self.items_of(user_ids).to_sparse_rows())


@dataclass(frozen=True)
class Candidates:
    """The items that lists are drawn from, and the pairs that are excluded."""

    item_rows: Array | None  # ascending; None stands for all items
    excluded_pairs: ItemsByUser
    offered_pairs: ItemsByUser | None = None  # each user's own candidates; a user who is not among them has none

    @classmethod
    def everything(cls, model: RankableModel) -> "Candidates":
        return cls(None, ItemsByUser.none(len(model.items)))

    @classmethod
    def of(
        cls,
        model: RankableModel,
        user_ids: Array | None,
        candidates: Any,
        exclude: Any,
        allow_unknown: bool,
        workers: Workers,
    ) -> "Candidates":
        """From the arguments of `recommend`. `user_ids` are the users who are to get lists, if the caller named any."""
        allowed = cls.everything(model)
        if candidates is not None:
            offered = _read(model, candidates, "candidates", workers)
            if user_ids is None and offered.users is not None:
                user_ids = offered.users.distinct
            if not allow_unknown:
                _check_knows_some(model, offered, user_ids, "candidates=")
            allowed = allowed._only(offered, model.items, workers)
        if exclude is None:
            return allowed
        excluded = _read(model, exclude, "exclude", workers)
        if not allow_unknown and not excluded.is_plain_list:
            _check_knows_some(model, excluded, user_ids, "exclude= (--exclude)")
        return allowed._without(excluded, model.items, allow_unknown, workers)

    @property
    def users_with_own_items(self) -> Array | None:
        return None if self.offered_pairs is None else self.offered_pairs.users.ids

    def pairs_of(self, user_ids: Array) -> "Candidates":
        """Only the pairs of these distinct users, and no limit on the items that holds for all."""
        offered = None if self.offered_pairs is None else self.offered_pairs.of_users(user_ids)
        return Candidates(None, self.excluded_pairs.of_users(user_ids), offered)

    def longest_list(self, n: int) -> int:
        """`n`, or less if no user has so many candidates."""
        if self.offered_pairs is None:
            return n
        return min(n, int(self.offered_pairs.items.counts.max(initial=1)))

    def _only(self, offered: ItemSet, known: KnownIds, workers: Workers) -> "Candidates":
        rows = locate(known, offered.items, allow_unknown=True)
        if offered.users is None:
            return replace(self, item_rows=np.unique(rows[rows < len(known)]))
        return replace(self, offered_pairs=ItemsByUser.of(offered.users, rows, len(known), workers))

    def _without(self, excluded: ItemSet, known: KnownIds, allow_unknown: bool, workers: Workers) -> "Candidates":
        rows = locate(known, excluded.items, allow_unknown)
        if excluded.users is None:
            item_rows = np.arange(len(known)) if self.item_rows is None else self.item_rows
            return replace(self, item_rows=np.setdiff1d(item_rows, rows))
        return replace(self, excluded_pairs=ItemsByUser.of(excluded.users, rows, len(known), workers))


def _read(model: RankableModel, given: Any, name: str, workers: Workers) -> ItemSet:
    return read_item_set(given, name, model.conventions, model.users.ids, model.items.ids, workers)


def _check_knows_some(model: RankableModel, given: ItemSet, asked_ids: Array | None, source: str) -> None:
    """A user who is asked for counts as known, since a new user can have candidates and exclusions too."""
    if len(given.items) == 0:
        return
    if not _has_any_of(given.items, model.items.ids):
        raise mismatch(source, "item", _used_ids(given.items), model.items.ids.ids)
    if given.users is None or _has_any_of(given.users, model.users.ids):
        return
    if asked_ids is None or not _has_any_of(given.users, IdMap.of(asked_ids)[0]):
        raise mismatch(source, "user", _used_ids(given.users), model.users.ids.ids)


def _has_any_of(column: Coded, ids: IdMap) -> bool:
    return column.first_row(ids.rows_of(column.distinct) >= 0) is not None


def _used_ids(column: Coded) -> Array:
    return np.asarray(column.distinct[np.unique(column.codes)])

"""Test ratings, matched to a model's rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastmc._typing import Array
from fastmc.data.coding import Coded
from fastmc.factors.id_matching import locate
from fastmc.io.queries import read_rated_pairs
from fastmc.ranking.rankable import RankableModel
from fastmc.runtime.workers import Workers


class HeldOut(NamedTuple):
    """Ratings to test a model on. Repeated pairs all count."""

    users: Coded
    items: Coded
    user_rows: Array
    item_rows: Array
    liked: Array
    is_rated: Array  # marks these among all rows of the caller's table
    times: Callable[[], Array | None]  # only `evaluate` needs them, so they are read on demand

    @classmethod
    def of(cls, model: RankableModel, data: Any, y: Any, allow_unknown: bool, workers: Workers) -> "HeldOut":
        """From ratings in any form that `fit` takes."""
        pairs = read_rated_pairs(data, y, model.conventions, workers)
        user_rows = locate(model.users, pairs.users, allow_unknown)
        item_rows = locate(model.items, pairs.items, allow_unknown)
        return cls(pairs.users, pairs.items, user_rows, item_rows, pairs.liked, pairs.is_rated, pairs.times)

    def select(self, keep: Array) -> "HeldOut":
        is_rated = self.is_rated.copy()
        is_rated[self.is_rated] = keep
        users, items = (Coded(ids.distinct, ids.codes[keep]) for ids in (self.users, self.items))

        def kept_times() -> Array | None:
            times = self.times()
            return None if times is None else times[keep]

        return HeldOut(users, items, self.user_rows[keep], self.item_rows[keep], self.liked[keep], is_rated, kept_times)

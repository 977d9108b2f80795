"""Test ratings, matched to a model's rows. Those of a store stay there."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.coding import Coded
from fastmc.data.conventions import Conventions
from fastmc.data.conversion import as_ratings
from fastmc.data.marks import Marks
from fastmc.data.ratings import Ratings
from fastmc.data.row_subset import subset
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.history import Times, times_for_lists
from fastmc.factors.id_matching import KnownIds, locate
from fastmc.io.queries import RatedPairs, read_rated_pairs
from fastmc.ranking.rankable import RankableModel
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class HeldOut:
    """Ratings to test a model on. Unknown ids share one row in the model, so the test keeps numbers of its own."""

    rows: ReadableRows  # by user, in ascending order; the code of a like is 1; repeated pairs all count
    times: Times | None  # a table's are read only if the model's lists could use times
    user_ids: Array
    user_rows: Array  # the model's row for each user of the test
    item_rows: Array

    @classmethod
    def of(cls, model: RankableModel, data: Any, y: Any, allow_unknown: bool, workers: Workers) -> "HeldOut":
        """From ratings in any form that `fit` takes. Of implicit data, each pair comes once, and is a like."""
        conventions = model.conventions
        if isinstance(conventions, Conventions) and (y is not None or not isinstance(data, Ratings)):
            pairs = read_rated_pairs(data, y, conventions, workers)
            positions, user_ids, item_ids = _sorted_positions(pairs, workers)
            rows: ReadableRows = positions.recoded(pairs.liked.view(np.uint8))
            table_times = None if times_for_lists(model.times) is None else pairs.times()
            times = None if table_times is None else Times(table_times[positions.codes])
        else:
            ratings = as_ratings(data, y, conventions.request(), workers)
            is_like = np.ones(len(ratings.values), bool)
            if isinstance(conventions, Conventions):
                is_like = conventions.scale.liked(ratings.values)
            rows = ratings.by_user.recoded(is_like.astype(np.uint8))
            times = Times.of(ratings)
            user_ids = ratings.users.ids
            item_ids = ratings.items.ids
        user_rows = _rows_of(model.users, user_ids, allow_unknown)
        return cls(rows, times, user_ids, user_rows, _rows_of(model.items, item_ids, allow_unknown))

    def __len__(self) -> int:
        return self.rows.n_cells

    def ratings(self, cells: slice) -> tuple[Array, Array, Array]:
        """The model's user rows and item rows of some cells, and whether each is a like."""
        items, codes = self.rows.cells(cells)
        return self.user_rows.take(self.rows.row_numbers(cells)), self.item_rows.take(items), codes.view(bool)

    def subset(self, kept: Marks, workers: Workers) -> "HeldOut":
        times = self.times
        if times is not None and times.values is not None:
            times = Times(kept.chosen_from(times.values), times.unit)
        return replace(self, rows=subset(self.rows, kept, workers), times=times)


def _sorted_positions(pairs: RatedPairs, workers: Workers) -> tuple[SparseRows, Array, Array]:
    """Rows by user whose codes are the positions in the table, and the ids of their users and items."""
    users, items = (ids.codes.astype(np.uint32) for ids in (pairs.users, pairs.items))
    positions = np.arange(len(users), dtype=np.uint32)
    shape = len(pairs.items.distinct), len(pairs.users.distinct)
    by_item = SparseRows.from_cells(items, users, positions, shape, workers)
    by_user = by_item.without_empty_rows().transposed(workers)
    user_ids = pairs.users.distinct[by_user.counts > 0]
    return by_user.without_empty_rows(), user_ids, pairs.items.distinct[by_item.counts > 0]


def _rows_of(known: KnownIds, ids: Array, allow_unknown: bool) -> Array:
    return locate(known, Coded(ids, np.arange(len(ids), dtype=np.uint32)), allow_unknown)

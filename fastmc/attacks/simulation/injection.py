"""Adds forged ratings to the real ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.attacks.simulation.profiles import Forgery
from fastmc.data.building import cells_of_table
from fastmc.data.coding import Coded
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.ratings import Ratings
from fastmc.data.tables import Table
from fastmc.runtime.workers import Workers

_FAKE_PREFIX = "fake-"


def inject(ratings: Ratings, forgery: Forgery, times: Array | None, workers: Workers) -> tuple[Ratings, pd.DataFrame]:
    """The real and the forged ratings together, and a frame of the attackers by id."""
    n_fakes = int((forgery.users >= len(ratings.users)).sum())
    user_ids = np.append(ratings.users.ids, _unused_ids(ratings.users.ids, n_fakes))
    merged = cells_of_table(
        _merged_table(ratings, forgery, times, user_ids), Request(TRIPLE, {"rating": "rating"}), workers
    )

    # All else, such as the column names and the unit of the times, stays as it was read.
    cells = replace(ratings.cells, users=merged.users, by_user=merged.by_user, time_column=merged.times)
    cells = replace(cells, origin="", n_repeated=0, n_empty=0)
    if len(merged.values) < len(ratings.values):  # a part of a split, or a value that only hired users had given
        cells = replace(cells, values=merged.values, labels=merged.labels)

    truth = {
        "attack": forgery.kinds,
        "direction": np.where(forgery.is_push, "push", "nuke"),
        "target": ratings.items.ids[forgery.targets],
    }
    return Ratings(cells, workers), pd.DataFrame(truth, pd.Index(user_ids[forgery.users], name="user"))


def _merged_table(ratings: Ratings, forgery: Forgery, times: Array | None, user_ids: Array) -> Table:
    """A hired user's forged rating replaces their real rating of the same item."""
    real = ratings.by_user
    forged = forgery.profiles
    real_users = real.row_numbers()
    is_hired = forgery.users < real.n_rows
    replaced_items = np.full(real.n_rows, -1, np.int32)
    replaced_items[forgery.users[is_hired]] = forgery.targets[is_hired]
    is_kept = replaced_items[real_users] != real.columns

    def column(distinct: Array, real_codes: Array, forged_codes: Array) -> Coded:
        return Coded(distinct, np.concatenate([real_codes[is_kept], forged_codes], dtype=np.uint32, casting="unsafe"))

    columns: dict[str, Coded | Array] = {
        "user": column(user_ids, real_users, forgery.users.repeat(forged.counts)),
        "item": column(ratings.items.ids, real.columns, forged.columns),
        "rating": column(ratings.values, real.codes, forged.codes),
    }
    real_times = ratings.cells.times
    if real_times is not None and times is not None:
        columns["time"] = np.append(real_times[is_kept], times)
    return Table(list(columns), list(columns.values()))


def _unused_ids(ids: Array, count: int) -> Array:
    """`count` new ids, of the same type as `ids`."""
    return _unused_names(ids, count) if ids.dtype == object else _unused_numbers(ids, count)


def _unused_names(ids: Array, count: int) -> Array:
    similar_ids = ids[pd.Series(ids, dtype="string[pyarrow]").str.startswith(_FAKE_PREFIX).to_numpy(bool)]
    numbers = np.arange(1, count + len(similar_ids) + 1)
    candidates = np.char.add(_FAKE_PREFIX, numbers.astype(str)).astype(object)
    return np.asarray(candidates[~pd.Index(candidates).isin(similar_ids)][:count])


def _unused_numbers(ids: Array, count: int) -> Array:
    """The numbers after the highest id. If those would overflow, the free numbers from 0 on."""
    n_candidates = count + len(ids)
    highest = int(ids.max())
    first = highest + 1 if highest + n_candidates < np.iinfo(ids.dtype).max else 0
    candidates = np.arange(first, first + n_candidates, dtype=ids.dtype)
    return np.asarray(candidates[~np.isin(candidates, ids)][:count])

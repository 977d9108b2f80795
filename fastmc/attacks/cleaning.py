"""Removes what a search has found from a table of ratings."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.ids import IdMap
from fastmc.data.ratings import Ratings
from fastmc.data.splits import cells_without
from fastmc.errors import InputError, shown
from fastmc.runtime.workers import Workers


def without_findings(ratings: Ratings, users: pd.DataFrame, suspects: pd.DataFrame, workers: Workers) -> Ratings:
    """`users` and `suspects` are a detector's `users_` and `ratings_`. They may come from other ratings than these."""
    user_rows = _rows_of(ratings.users, users.index)
    if (user_rows < 0).all():
        raise InputError(
            f"These ratings have none of the users that were examined, such as {shown(users.index[0])}. "
            "Fit the detector to them first."
        )
    is_kept_user = np.ones(len(ratings.users), bool)
    if "fake_account" in users:
        is_kept_user[user_rows[users["fake_account"].to_numpy() & (user_rows >= 0)]] = False

    pairs = np.array([_rows_of(ratings.users, suspects["user"]), _rows_of(ratings.items, suspects["item"])])
    places = ratings.by_user.find(*pairs[:, (pairs >= 0).all(axis=0)])
    every_item = np.ones(len(ratings.items), bool)
    kept = cells_without(ratings.by_user, is_kept_user, every_item, np.sort(places[places >= 0]), workers)
    if not kept.count:
        raise InputError("No ratings are left without the suspect ones.")
    return ratings.subset(kept, workers)


def _rows_of(known: IdMap, ids: "pd.Index[Any] | pd.Series[Any]") -> Array:
    return known.rows_of(ids.to_numpy())

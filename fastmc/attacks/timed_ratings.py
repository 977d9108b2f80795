"""Ratings with their times: from any input, and back to a frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.attacks.blockwise import cells_of, small_blocks
from fastmc.data.building import cells_of_table
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.conversion import rating_table
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import PIECE, Workers


def timed_ratings(data: Any, y: Any, workers: Workers) -> Ratings:
    """Convert any input of `fit` to Ratings, and keep its time column."""
    if y is None and isinstance(data, Ratings) and not data.is_implicit:  # those are refused below
        return data
    request = Request(TRIPLE)
    return Ratings(cells_of_table(rating_table(data, y, request), request, workers), workers)


def known_times(times: Array) -> Array:
    """A mask of the times that are not empty."""
    return np.asarray(np.isfinite(times) if times.dtype.kind == "f" else times > np.iinfo(np.int64).min)


def timed_frames(ratings: Ratings) -> Iterator[pd.DataFrame]:
    """The rows of `timed_frame` in pieces, so that they can be written without a copy of them all."""
    return (timed_frame(ratings, users) for users in small_blocks(ratings.by_user.counts, work=PIECE))


def timed_frame(ratings: Ratings, users: slice | None = None) -> pd.DataFrame:
    """A frame of user, item, rating and time, for a block of users or for all.

    The ratings are the caller's labels, if there were just two. The times are numbers, or dates in UTC.
    """
    cells = ratings.cells
    users = users or slice(0, len(ratings.users))
    rows = ratings.by_user.part(users)
    columns = {
        "user": ratings.users.ids[users].repeat(rows.counts),
        "item": ratings.items.ids[rows.columns],
        "rating": (ratings.values if cells.labels is None else cells.labels)[rows.codes],
    }
    frame = pd.DataFrame(columns, copy=False)
    times = None if cells.time_column is None else cells.time_column[cells_of(ratings.by_user, users)]
    if times is not None and cells.time_unit:
        frame["time"] = times.view(f"datetime64[{cells.time_unit}]")
    elif times is not None:
        frame["time"] = pd.Series(pd.array(times)).where(known_times(times))
    return frame

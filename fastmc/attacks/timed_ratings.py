"""Ratings with their times: from any input, and back to a frame."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.building import cells_of_table
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.conversion import rating_table
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers


def timed_ratings(data: Any, y: Any, workers: Workers) -> Ratings:
    """Convert any input of `fit` to Ratings, and keep its time column."""
    if y is None and isinstance(data, Ratings) and not data.is_implicit:  # those are refused below
        return data
    request = Request(TRIPLE)
    return Ratings(cells_of_table(rating_table(data, y, request), request, workers), workers)


def known_times(times: Array) -> Array:
    """A mask of the times that are not empty."""
    return np.asarray(np.isfinite(times) if times.dtype.kind == "f" else times > np.iinfo(np.int64).min)


def timed_frame(ratings: Ratings) -> pd.DataFrame:
    """A frame of user, item, rating and time.

    The ratings are the caller's labels, if there were just two. The times are numbers, or dates in UTC.
    """
    frame = ratings.to_frame()
    cells = ratings.cells
    if cells.labels is not None:
        frame["rating"] = cells.labels[ratings.by_user.codes]
    times = cells.times
    if times is not None and cells.time_unit:
        frame["time"] = times.view(f"datetime64[{cells.time_unit}]")
    elif times is not None:
        frame["time"] = pd.Series(pd.array(times)).where(known_times(times))
    return frame

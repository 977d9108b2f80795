"""Ratings as attacks need them: with their times, and with the centre of their scale."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.building import cells_of_table
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.ratings import Ratings, rating_table
from fastmc.data.scale import Scale
from fastmc.runtime.workers import Workers


def timed_ratings(data: Any, y: Any, workers: Workers) -> Ratings:
    """Whatever `fit` takes, as Ratings that keep a time column."""
    if y is None and isinstance(data, Ratings):
        return data
    request = Request(TRIPLE)
    return Ratings(cells_of_table(rating_table(data, y, request), request, workers), workers)


def known_times(times: Array) -> Array:
    """Marks the times that were not empty."""
    return np.asarray(np.isfinite(times) if times.dtype.kind == "f" else times > np.iinfo(np.int64).min)


def timed_frame(ratings: Ratings) -> pd.DataFrame:
    """The columns user, item, rating, in the caller's labels if there were two, and time: numbers, or dates in UTC."""
    frame, cells = ratings.to_frame(), ratings.cells
    if cells.labels is not None:
        frame["rating"] = cells.labels[ratings.by_user.codes]
    if (times := cells.times) is not None and cells.time_unit:
        frame["time"] = times.view(f"datetime64[{cells.time_unit}]")
    elif times is not None:
        frame["time"] = pd.Series(pd.array(times)).where(known_times(times))
    return frame


def centre_and_range(ratings: Ratings, like_at: Any, bounds: Any) -> tuple[float, float]:
    """The point between the dislikes and the likes, and the length of the scale."""
    values, counts = ratings.values, ratings.value_counts
    scale = Scale.of(values, counts, like_at, bounds).for_training(values, counts, graded=False)
    centre = scale.like_at if scale.strictly_above else (scale.like_at + values[~scale.liked(values)][-1]) / 2
    return float(centre), scale.high - scale.low

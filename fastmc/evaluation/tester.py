"""Measures several models on the same held-out ratings, for all users and by their activity."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.estimators.held_out import HeldOut
from fastmc.evaluation.list_quality import HeldOutLikes, ListFigures
from fastmc.factors.model import Model
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import Scorer
from fastmc.runtime.workers import Workers

_PREDICTION_METRICS = metrics.accuracy, metrics.log_loss, metrics.auc, metrics.calibration_error

# The name of each band of activity, and the fewest training ratings that a user in it has.
_ACTIVITY_BANDS = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100-499": 100, "500+": 500}
ALL_USERS = "all"


class Measurement(NamedTuple):
    lists: ListFigures
    p_like: Array | None  # of each test rating, if the model predicts likes


class _ActivityBand(NamedTuple):
    """The users in one range of activity."""

    ratings: Array | slice  # positions among the held-out ratings
    lists: Array | slice  # positions among the users who have a held-out like


class Tester:
    def __init__(self, test: HeldOut, training_counts: Array, top: int, workers: Workers) -> None:
        self.test = test
        self._likes = HeldOutLikes.of(test)
        self._bands = _activity_bands(training_counts, test.user_rows, self._likes.user_rows)
        self._top = top
        self._workers = workers

    def lists(self, model: RankableModel, scorer: Scorer) -> ListFigures:
        return ListFigures.of(model, scorer, self._likes, self._top, self._workers)

    def measure(self, model: RankableModel, scorer: Scorer) -> Measurement:
        p_like = None
        if isinstance(model, Model):
            p_like = model.probabilities(self.test.user_rows, self.test.item_rows, self._workers)
        return Measurement(self.lists(model, scorer), p_like)

    def table(self, measured: Measurement) -> pd.DataFrame:
        """A row of figures for each band of activity."""

        def figures_of(band: _ActivityBand) -> dict[str, float]:
            liked = self.test.liked[band.ratings]
            figures: dict[str, float] = {"ratings": len(liked)}
            if measured.p_like is not None:
                predicted = measured.p_like[band.ratings]
                figures |= {metric.__name__: metric(liked, predicted) for metric in _PREDICTION_METRICS}
            return figures | measured.lists.means(band.lists)

        rows = self._workers.map(figures_of, list(self._bands.values()))
        return pd.DataFrame(rows, pd.Index(list(self._bands), name="training_ratings"))


def _activity_bands(training_counts: Array, rating_users: Array, list_users: Array) -> dict[str, _ActivityBand]:
    """All users, and each band that has test ratings. The last two arguments are the users' rows."""
    lower_bounds = list(_ACTIVITY_BANDS.values())
    band_of_user = (np.searchsorted(lower_bounds, training_counts, "right") - 1).astype(np.uint8)
    band_of_rating = band_of_user[rating_users]
    band_of_list = band_of_user[list_users]
    bands = {ALL_USERS: _ActivityBand(slice(None), slice(None))}
    for number, name in enumerate(_ACTIVITY_BANDS):
        ratings = np.flatnonzero(band_of_rating == number)
        if len(ratings) > 0:
            bands[name] = _ActivityBand(ratings, np.flatnonzero(band_of_list == number))
    return bands

"""The figures of a fitted model on held-out ratings, beside those of a baseline."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.errors import ArgumentError, check_flag, check_whole
from fastmc.estimators.gs1mc import GS1MC
from fastmc.estimators.held_out import HeldOut
from fastmc.evaluation.leakage import without_training_pairs
from fastmc.evaluation.list_quality import HeldOutLikes, list_figures
from fastmc.evaluation.result import FIGURES, Evaluation
from fastmc.factors.training import biases_only
from fastmc.ranking.factor_scorers import PopularityScorer, ScorerName, scorer_for
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import Scorer
from fastmc.runtime.workers import Workers

_PREDICTION_METRICS = metrics.accuracy, metrics.log_loss, metrics.auc, metrics.calibration_error

# The name of each band of activity, and the fewest training ratings that a user in it has.
_ACTIVITY_BANDS = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100-499": 100, "500+": 500}
_ALL_USERS = "all"


def evaluate(
    model: GS1MC,
    test: Any,
    y: Any = None,
    *,
    top: int = 10,
    by: ScorerName | Scorer = "pick_and_like",
    allow_unknown: bool = False,
) -> Evaluation:
    """Measure a fitted model on held-out ratings, beside a baseline that has only biases.

    Ratings of unseen users and items count. Pairs that the model was trained on are left out, and it is an error if
    they are most of the rows. NDCG and recall are means over the users who have a like in `test`.

    Parameters
    ----------
    model
        A fitted `GS1MC` or `CDMC`.
    test, y
        The ratings, in any form that `fit` takes.
    top
        The length of the lists. They are drawn from all items that the user did not rate in training.
    by
        What the model's lists are ranked by, as in `recommend`. It changes only NDCG and recall.
    allow_unknown
        Accept 100 or more users, or items, of which the model knows none.

    Returns
    -------
    Evaluation
        The figures.
    """
    check_estimator(model)
    allow_unknown = check_flag("allow_unknown", allow_unknown) or model.allow_unknown
    fitted = model.sound_model_
    top = check_whole("top", top, 1)
    with Workers(model.n_jobs) as workers:
        scorer = scorer_for(fitted, by, workers)
        held_out, n_in_training = without_training_pairs(fitted, HeldOut.of(fitted, test, y, allow_unknown, workers))
        tester = _Tester(held_out, fitted.users.counts, top, workers)
        figures, p_like = tester.measure(fitted, scorer)
        if fitted.history is None:  # there is nothing to fit a baseline to
            baseline = figures * np.nan
            gain_error = math.nan
        else:
            baseline, p_baseline = tester.measure(biases_only(fitted, workers), PopularityScorer(fitted.items.counts))
            gains = metrics.losses(held_out.liked, p_baseline) - metrics.losses(held_out.liked, p_like)
            gain_error = _standard_error(gains)

    is_unseen = (fitted.users.counts[held_out.user_rows] == 0) | (fitted.items.counts[held_out.item_rows] == 0)
    sizes, predicted, real = metrics.calibration_bins(held_out.liked, p_like)
    return Evaluation(
        figures=_overall(figures),
        baseline=_overall(baseline),
        by_activity=figures.join(baseline[list(FIGURES)].add_prefix("baseline_")).drop(_ALL_USERS),
        n_ratings=len(held_out.liked),
        n_unseen=int(is_unseen.sum()),
        n_in_training=n_in_training,
        top=top,
        calibration=pd.DataFrame({"ratings": sizes, "predicted": predicted, "real": real}),
        like_rate=float(held_out.liked.mean()),
        gain_error=gain_error,
    )


def check_estimator(model: Any) -> None:
    if not isinstance(model, GS1MC):
        raise ArgumentError(
            "model", f"must be a GS1MC or a CDMC, not {type(model).__name__}. For a file, use fastmc.load."
        )


class _ActivityBand(NamedTuple):
    """The users in one range of activity."""

    ratings: Array | slice  # positions among the held-out ratings
    lists: Array | slice  # positions among the users who have a held-out like


class _Tester:
    """Measures models on the same held-out ratings."""

    def __init__(self, test: HeldOut, training_counts: Array, top: int, workers: Workers) -> None:
        self._test = test
        self._likes = HeldOutLikes.of(test)
        self._bands = _activity_bands(training_counts, test.user_rows, self._likes.user_rows)
        self._top = top
        self._workers = workers

    def measure(self, model: RankableModel, scorer: Scorer) -> tuple[pd.DataFrame, Array]:
        """A row of figures for each band of activity, and P(like) of each test rating."""
        test = self._test
        p_like = model.probabilities(test.user_rows, test.item_rows, self._workers)
        figures_by_user = list_figures(model, scorer, self._likes, self._top, self._workers)

        def figures_of(band: _ActivityBand) -> dict[str, float]:
            liked = test.liked[band.ratings]
            predicted = p_like[band.ratings]
            figures: dict[str, float] = {"ratings": len(liked)}
            for metric in _PREDICTION_METRICS:
                figures[metric.__name__] = metric(liked, predicted)
            for name, values in figures_by_user.items():
                figures[name] = _mean_or_nan(values[band.lists])
            return figures

        rows = self._workers.map(figures_of, list(self._bands.values()))
        return pd.DataFrame(rows, pd.Index(list(self._bands), name="training_ratings")), p_like


def _activity_bands(training_counts: Array, rating_users: Array, list_users: Array) -> dict[str, _ActivityBand]:
    """All users, and each band that has test ratings. The last two arguments are the users' rows."""
    lower_bounds = list(_ACTIVITY_BANDS.values())
    band_of_user = (np.searchsorted(lower_bounds, training_counts, "right") - 1).astype(np.uint8)
    band_of_rating = band_of_user[rating_users]
    band_of_list = band_of_user[list_users]
    bands = {_ALL_USERS: _ActivityBand(slice(None), slice(None))}
    for number, name in enumerate(_ACTIVITY_BANDS):
        ratings = np.flatnonzero(band_of_rating == number)
        if len(ratings) > 0:
            bands[name] = _ActivityBand(ratings, np.flatnonzero(band_of_list == number))
    return bands


def _overall(figures: pd.DataFrame) -> dict[str, float]:
    return {name: float(figures[name][_ALL_USERS]) for name in FIGURES}


def _mean_or_nan(values: Array) -> float:
    return float(values.mean()) if len(values) > 0 else math.nan


def _standard_error(values: Array) -> float:
    return float(values.std() / np.sqrt(len(values) - 1)) if len(values) > 1 else math.nan

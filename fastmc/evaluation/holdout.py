"""The figures of a fitted model on held-out ratings, beside those of a baseline."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.errors import ArgumentError, InputError, check_flag, check_whole
from fastmc.estimators.held_out import HeldOut
from fastmc.estimators.model_file import PlainEstimator
from fastmc.evaluation.leakage import is_among_training_times, without_training_pairs
from fastmc.evaluation.list_quality import ListFigures
from fastmc.evaluation.popularity import popularity_scorers
from fastmc.evaluation.result import Evaluation
from fastmc.evaluation.tester import ALL_USERS, Measurement, Tester
from fastmc.factors.model import Model
from fastmc.factors.training import biases_only
from fastmc.ranking.factor_scorers import PopularityScorer, ScorerName, scorer_for
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import Scorer
from fastmc.runtime.workers import Workers


def evaluate(
    model: PlainEstimator,
    test: Any,
    y: Any = None,
    *,
    top: int = 10,
    by: ScorerName | Scorer = "pick_and_like",
    allow_unknown: bool = False,
) -> Evaluation:
    """Measure a fitted model on held-out ratings, beside popularity and a baseline that has only biases.

    Ratings of unseen users and items count. Pairs that the model was trained on are left out, and it is an error if
    they are most of the rows or, of implicit data, all. NDCG and recall are means over the users who have a like in
    `test`. Order and trends aim at what comes next, so the lists do without them if `test` has times that lie among
    the training times. If it has no times, they are made in both ways, and the better way counts.

    Parameters
    ----------
    model
        A fitted `GS1MC`, `CDMC` or `ImplicitRecommender`.
    test, y
        The ratings, in any form that `fit` takes.
    top
        The length of the lists. They are drawn from all items that the user did not rate in training.
    by
        What the model's lists are ranked by, as in `recommend`. It changes only their figures.
    allow_unknown
        Accept 100 or more users, or items, of which the model knows none.

    Returns
    -------
    Evaluation
        The figures.
    """
    check_estimator(model)
    allow_unknown = check_flag("allow_unknown", allow_unknown) or model.allow_unknown
    fitted: RankableModel = model.sound_model_
    top = check_whole("top", top, 1)
    if fitted.history is None and not isinstance(fitted, Model):
        raise InputError("This model was saved with history=False, so its lists cannot leave out what users clicked.")
    with Workers(model.n_jobs) as workers:
        held_out, n_in_training = without_training_pairs(fitted, HeldOut.of(fitted, test, y, allow_unknown, workers))
        tester = Tester(held_out, fitted.users.counts, top, workers)
        popular = _popular_lists(fitted, tester)
        ignores_times = _must_ignore_times(fitted, tester, by, workers)
        if ignores_times:
            fitted = _without_times(fitted)
        own = tester.measure(fitted, scorer_for(fitted, by, workers))
        baseline = _baseline(fitted, tester, own, popular, workers)
        figures = tester.table(own)
        baseline_figures = tester.table(baseline).reindex(columns=figures.columns)

    by_activity = figures.join(baseline_figures.drop(columns="ratings").add_prefix("baseline_")).drop(ALL_USERS)
    is_unseen = (fitted.users.counts[held_out.user_rows] == 0) | (fitted.items.counts[held_out.item_rows] == 0)
    popularity = popular.get("popularity", own.lists)  # without a history, both are NaN
    best_popular = max(popular.values(), key=lambda lists: lists.ndcg.sum(), default=popularity)
    return Evaluation(
        figures=_overall(figures),
        baseline=_overall(baseline_figures),
        popularity=popularity.means(),
        recent_popularity=popular["recent_popularity"].means() if "recent_popularity" in popular else None,
        by_activity=by_activity.drop(columns=["coverage", "baseline_coverage"]),
        n_ratings=len(held_out.liked),
        n_unseen=int(is_unseen.sum()),
        n_in_training=n_in_training,
        top=top,
        calibration=_calibration(held_out.liked, own.p_like),
        like_rate=float(held_out.liked.mean()),
        gain_error=_gain_error(held_out.liked, own.p_like, baseline.p_like),
        list_gain_error=_standard_error(own.lists.ndcg - best_popular.ndcg),
        ignores_times=ignores_times,
    )


def check_estimator(model: Any) -> None:
    if not isinstance(model, PlainEstimator):
        raise ArgumentError(
            "model",
            f"must be a GS1MC, a CDMC or an ImplicitRecommender, not {type(model).__name__}. "
            "For a file, use fastmc.load.",
        )


def _must_ignore_times(model: RankableModel, tester: Tester, by: ScorerName | Scorer, workers: Workers) -> bool:
    """Whether the model has times, and the test is not what comes after them."""
    if model.history is None or model.times is None:
        return False
    if not model.times.steer_lists:
        return True
    test_times = tester.test.times()
    if test_times is not None:
        return is_among_training_times(model.history, model.times, tester.test.user_rows, test_times)
    # Such a test shows its kind only by which lists find it.
    timed, untimed = (tester.lists(model, scorer_for(one, by, workers)) for one in (model, _without_times(model)))
    return bool(untimed.ndcg.sum() > timed.ndcg.sum())


def _without_times(model: RankableModel) -> RankableModel:
    return replace(model, picks=model.picks.without_times())


def _popular_lists(model: RankableModel, tester: Tester) -> dict[str, ListFigures]:
    """The figures of each kind of popularity."""
    history = model.history
    if history is None:
        return {}
    first_like = model.scale.first_like if isinstance(model, Model) else 0
    scorers = popularity_scorers(history, first_like, model.times, len(tester.test.liked) / history.n_cells)
    return {name: tester.lists(model, scorer) for name, scorer in scorers.items()}


def _baseline(
    model: RankableModel, tester: Tester, own: Measurement, popular: dict[str, ListFigures], workers: Workers
) -> Measurement:
    if not isinstance(model, Model):
        return Measurement(popular["popularity"], None)
    if model.history is None:  # there is nothing to fit a baseline to
        return Measurement(own.lists, None)
    return tester.measure(biases_only(model, workers), PopularityScorer(model.items.counts))


def _overall(figures: pd.DataFrame) -> dict[str, float]:
    return {name: float(figures[name][ALL_USERS]) for name in figures.columns.drop("ratings")}


def _calibration(liked: Array, p_like: Array | None) -> pd.DataFrame:
    bins = np.empty((3, 0)) if p_like is None else metrics.calibration_bins(liked, p_like)
    return pd.DataFrame(dict(zip(("ratings", "predicted", "real"), bins, strict=True)))


def _gain_error(liked: Array, p_like: Array | None, p_baseline: Array | None) -> float:
    if p_like is None or p_baseline is None:
        return math.nan
    return _standard_error(metrics.losses(liked, p_baseline) - metrics.losses(liked, p_like))


def _standard_error(values: Array) -> float:
    return float(values.std() / np.sqrt(len(values) - 1)) if len(values) > 1 else math.nan

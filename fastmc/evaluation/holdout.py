"""The figures of a fitted model on held-out ratings, beside those of a baseline."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc.errors import ArgumentError, InputError, check_flag, check_whole
from fastmc.estimators.model_file import PlainEstimator
from fastmc.evaluation.held_out import HeldOut
from fastmc.evaluation.leakage import is_among_training_times, without_training_pairs
from fastmc.evaluation.list_quality import ListFigures
from fastmc.evaluation.popularity import popularity_scorers
from fastmc.evaluation.result import Evaluation
from fastmc.evaluation.tester import ALL_USERS, Predictions, Tester
from fastmc.factors.model import Model
from fastmc.factors.training import biases_only
from fastmc.ranking.factor_scorers import PopularityScorer, ScorerName, scorer_for
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import Scorer
from fastmc.runtime.workers import Workers


class _Comparison(NamedTuple):
    """A model beside its baseline. Predictions are None where there is no P(like)."""

    baseline_lists: ListFigures
    own: Predictions | None = None
    baseline: Predictions | None = None
    gain_error: float = math.nan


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
        held_out = HeldOut.of(fitted, test, y, allow_unknown, workers)
        held_out, n_in_training = without_training_pairs(fitted, held_out, workers)
        tester = Tester(held_out, fitted.users.counts, top, workers)
        popular = _popular_lists(fitted, tester)
        ignores_times = _must_ignore_times(fitted, tester, by, workers)
        if ignores_times:
            fitted = _without_times(fitted)
        own_lists = tester.lists(fitted, scorer_for(fitted, by, workers))
        popularity = popular.get("popularity", own_lists)  # without a history, both are NaN
        comparison = _compare_with_biases(fitted, tester, popularity, workers)
        n_likes, n_unseen = tester.count(fitted)

    figures = tester.table(own_lists, comparison.own)
    baseline_figures = tester.table(comparison.baseline_lists, comparison.baseline).reindex(columns=figures.columns)
    by_activity = figures.join(baseline_figures.drop(columns="ratings").add_prefix("baseline_")).drop(ALL_USERS)
    best_popular = max(popular.values(), key=lambda lists: lists.ndcg.sum(), default=popularity)
    list_gains = own_lists.ndcg - best_popular.ndcg
    return Evaluation(
        figures=_overall(figures),
        baseline=_overall(baseline_figures),
        popularity=popularity.means(),
        recent_popularity=popular["recent_popularity"].means() if "recent_popularity" in popular else None,
        by_activity=by_activity.drop(columns=["coverage", "baseline_coverage"]),
        n_ratings=len(held_out),
        n_unseen=n_unseen,
        n_in_training=n_in_training,
        top=top,
        calibration=_calibration(comparison.own),
        like_rate=n_likes / len(held_out),
        gain_error=comparison.gain_error,
        list_gain_error=metrics.standard_error(len(list_gains), list_gains.sum(), np.square(list_gains).sum()),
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
    if tester.test.times is not None:
        return is_among_training_times(model.history, model.times, tester.test)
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
    scorers = popularity_scorers(history, first_like, model.times, len(tester.test) / history.n_cells)
    return {name: tester.lists(model, scorer) for name, scorer in scorers.items()}


def _compare_with_biases(
    model: RankableModel, tester: Tester, popularity: ListFigures, workers: Workers
) -> _Comparison:
    if not isinstance(model, Model):
        return _Comparison(popularity)
    if model.history is None:  # there is nothing to fit a baseline to
        (own,), _ = tester.predictions([model])
        return _Comparison(popularity, own)
    biases = biases_only(model, workers)
    (own, baseline), gain_error = tester.predictions([model, biases])
    return _Comparison(tester.lists(biases, PopularityScorer(model.items.counts)), own, baseline, gain_error)


def _overall(figures: pd.DataFrame) -> dict[str, float]:
    return {name: float(figures[name][ALL_USERS]) for name in figures.columns.drop("ratings")}


def _calibration(predictions: Predictions | None) -> pd.DataFrame:
    bins = np.empty((3, 0)) if predictions is None else predictions.calibration
    return pd.DataFrame(dict(zip(("ratings", "predicted", "real"), bins, strict=True)))

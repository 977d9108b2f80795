"""How well a model predicts: the figures and the page of `evaluate`."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastmc._typing import Array
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError
from fastmc.estimators.model_file import PlainEstimator
from fastmc.estimators.plain_gs1mc import PlainGS1MC
from fastmc.estimators.plain_implicit_recommender import PlainImplicitRecommender
from fastmc.evaluation.result import Evaluation, figure_titles
from fastmc.factors.solvers.registry import SOLVERS
from fastmc.factors.solvers.solver import Solver
from fastmc.report.drawing import BLUE, GREY, LEGEND_ABOVE, new_figure, styled
from fastmc.report.page import Page, render_page

_MIN_RATINGS_FOR_HEADLINE = 100  # with fewer, the standard errors are too rough to claim anything
_MIN_RATINGS_IN_BAND = 30  # a smaller band's interval would stretch the axis
_Z_95 = 1.96  # half the width of a 95% interval, in standard errors

_Headline = Literal["too_few_ratings", "no_better_than_chance", "no_baseline", "same_as_biases", "beats_biases"]


def evaluation_page(
    result: Evaluation, model: PlainEstimator, ratings: Ratings | None = None, *, source: str | None = None
) -> Page:
    """Make a page that shows how well a model predicts, and how good its lists are.

    Parameters
    ----------
    result : Evaluation
        What `evaluate` returned.
    model : GS1MC, CDMC or ImplicitRecommender
        The fitted model that was evaluated.
    ratings : Ratings, optional
        The ratings. The page then ends with their summary.
    source : str or path-like, optional
        A name for the data. Of a path, the page shows only the last part.

    Returns
    -------
    Page
        The page, not yet saved.
    """
    if isinstance(model, PlainGS1MC) != ("accuracy" in result):
        raise InputError(f"This is not the evaluation of a {type(model).__name__}. Pass the model that was evaluated.")
    shared: dict[str, Any] = {
        "result": result,
        "model": model,
        "min_ratings": _MIN_RATINGS_FOR_HEADLINE,
        "titles": figure_titles(result.top),
    }
    if not isinstance(model, PlainGS1MC):
        return render_page("lists.html", ratings, source, **shared, claim=_list_headline(result))
    return render_page(
        "evaluation.html",
        ratings,
        source,
        **shared,
        claim=_headline(result),
        example_bin=_example_bin(result.calibration),
        calibration_figure=calibration_curve(result),
        activity_figure=accuracy_by_activity(result),
        learning_figure=learning_curve(model),
    )


@styled()
def learning_curve(model: PlainGS1MC) -> Figure:
    """Draw the training loss after each sweep.

    Parameters
    ----------
    model : GS1MC or CDMC
        A fitted model.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if isinstance(model, PlainImplicitRecommender):
        raise InputError("An ImplicitRecommender makes no sweeps, so it has no learning curve.")
    figure, axes = new_figure()
    sweeps = np.arange(model.n_iter_) + 1
    axes.plot(sweeps, model.loss_curve_, "o-", color=BLUE, markersize=3.5)
    axes.set(xlabel="Sweep", ylabel=SOLVERS.get(model.model_.solver, Solver).loss_name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


@styled()
def calibration_curve(result: Evaluation) -> Figure:
    """Draw the real like rate, with its 95% interval, against the predicted one.

    Parameters
    ----------
    result : Evaluation
        What `evaluate` returned.

    Returns
    -------
    matplotlib.figure.Figure
    """
    _check_has_predictions(result)
    predicted = result.calibration["predicted"].to_numpy()
    real = result.calibration["real"].to_numpy()
    low, high = _wilson_interval(real, result.calibration["ratings"].to_numpy())

    figure, axes = new_figure()
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="Perfect")
    axes.fill_between(predicted, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(predicted, real, "o-", color=BLUE, markersize=4.5, label="The model", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted chance of a like", ylabel="Share really liked")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(**LEGEND_ABOVE, reverse=True)
    return figure


@styled()
def accuracy_by_activity(result: Evaluation) -> Figure:
    """Draw the accuracy, with its 95% interval, by the user's number of training ratings.

    Bands with fewer than 30 test ratings are left out. The largest band is always drawn.

    Parameters
    ----------
    result : Evaluation
        What `evaluate` returned.

    Returns
    -------
    matplotlib.figure.Figure
    """
    _check_has_predictions(result)
    bands = result.by_activity
    bands = bands[bands["ratings"] >= min(_MIN_RATINGS_IN_BAND, bands["ratings"].max())]
    positions = np.arange(len(bands))
    accuracy = bands["accuracy"].to_numpy()
    low, high = _wilson_interval(accuracy, bands["ratings"].to_numpy())

    figure, axes = new_figure()
    axes.vlines(positions, low, high, color=BLUE, alpha=0.2, linewidth=7)
    axes.plot(positions, accuracy, "o-", color=BLUE, markersize=4.5, label="The model", zorder=3)
    if bands["baseline_accuracy"].notna().any():
        axes.plot(positions, bands["baseline_accuracy"], "o--", color=GREY, markersize=4, label="Biases only")
    axes.set_xticks(positions, list(bands.index))
    axes.set(xlim=(-0.4, len(bands) - 0.6), xlabel="The user's training ratings", ylabel="Share predicted correctly")
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    axes.legend(**LEGEND_ABOVE)
    return figure


def _check_has_predictions(result: Evaluation) -> None:
    if "accuracy" not in result:
        raise InputError("This figure shows predicted likes, and an evaluation of implicit data has none.")


def _wilson_interval(shares: Array, counts: Array) -> tuple[Array, Array]:
    """The 95% interval of each share. Wilson's stays sensible for few ratings."""
    centre = shares + _Z_95**2 / (2 * counts)
    half_width = _Z_95 * np.sqrt(shares * (1 - shares) / counts + (_Z_95 / (2 * counts)) ** 2)
    denominator = 1 + _Z_95**2 / counts
    return (centre - half_width) / denominator, (centre + half_width) / denominator


def _example_bin(calibration: pd.DataFrame) -> "pd.Series[float]":
    """The bin that the caption quotes: one with many ratings and a confident prediction."""
    interest = calibration["ratings"] * (calibration["predicted"] - 0.5).abs()
    return calibration.iloc[int(interest.argmax())]


def _headline(result: Evaluation) -> _Headline:
    """The strongest claim that the figures support with 95% confidence."""
    if result.n_ratings < _MIN_RATINGS_FOR_HEADLINE or np.isnan(result["auc"]):
        return "too_few_ratings"
    n_likes = result.like_rate * result.n_ratings
    n_dislikes = result.n_ratings - n_likes
    random_auc_error = np.sqrt((1 / n_likes + 1 / n_dislikes) / 12)  # the standard error for random scores
    if result["auc"] - 0.5 < _Z_95 * random_auc_error:
        return "no_better_than_chance"
    if np.isnan(result.gain_error):
        return "no_baseline"
    gain = result.baseline["log_loss"] - result["log_loss"]
    return "beats_biases" if gain > _Z_95 * result.gain_error else "same_as_biases"


def _list_headline(result: Evaluation) -> Literal["too_few", "worse", "same", "better"]:
    """The same for lists, against the better kind of popularity."""
    if result.n_ratings < _MIN_RATINGS_FOR_HEADLINE or np.isnan(result.list_gain_error):
        return "too_few"
    gain = result["ndcg"] - max(rival["ndcg"] for rival in (result.popularity, result.recent_popularity) if rival)
    if abs(gain) <= _Z_95 * result.list_gain_error:
        return "same"
    return "better" if gain > 0 else "worse"

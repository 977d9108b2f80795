"""How well a model predicts: its curves, and the page for `evaluate`."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastmc.data.ratings import Ratings
from fastmc.estimators.gs1mc import GS1MC
from fastmc.evaluation.result import Evaluation, figure_titles
from fastmc.report.drawing import ABOVE, BLUE, GREY, canvas, styled
from fastmc.report.page import Page, rendered

_ENOUGH_RATINGS = 100  # for a verdict
_ENOUGH_IN_A_BAND = 30
_Z = 1.96  # standard errors, for 95%


def evaluation_page(
    result: Evaluation, model: GS1MC, ratings: Ratings | None = None, *, source: str | None = None
) -> Page:
    """What `evaluate` found of `model`. The page describes `ratings`, and names them as `source`."""
    bins = result.calibration
    return rendered(
        "evaluation.html",
        result=result,
        model=model,
        ratings=ratings,
        source=source,
        verdict=_verdict(result),
        titles=figure_titles(result.top),
        example=bins.iloc[int((bins["ratings"] * (bins["predicted"] - 0.5).abs()).argmax())],
        calibration=calibration_curve(result),
        activity=accuracy_by_activity(result),
        learning=learning_curve(model),
    )


@styled()
def learning_curve(model: GS1MC) -> Figure:
    """The training loss after each sweep."""
    figure, axes = canvas()
    axes.plot(np.arange(model.n_iter_) + 1, model.loss_curve_, "o-", color=BLUE, markersize=3.5)
    is_objective = model.model_.solver == "map"
    axes.set(xlabel="Sweep", ylabel="Objective" if is_objective else "Log-loss on the training ratings")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


@styled()
def calibration_curve(result: Evaluation) -> Figure:
    """The real like rate, with its 95% interval, against the predicted one."""
    figure, axes = canvas()
    sizes, predicted, real = (result.calibration[name].to_numpy() for name in ("ratings", "predicted", "real"))
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="Perfect")
    axes.fill_between(predicted, *_interval(real, sizes), color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(predicted, real, "o-", color=BLUE, markersize=4.5, label="The model", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Predicted chance of a like", ylabel="Share really liked")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(**ABOVE, reverse=True)
    return figure


@styled()
def accuracy_by_activity(result: Evaluation) -> Figure:
    """Accuracy, with its 95% interval, by the user's number of training ratings. Tiny bands are left out."""
    figure, axes = canvas()
    bands = result.by_activity
    bands = bands[bands["ratings"] >= min(_ENOUGH_IN_A_BAND, bands["ratings"].max())]
    places, ours = np.arange(len(bands)), bands["accuracy"].to_numpy()
    axes.vlines(places, *_interval(ours, bands["ratings"].to_numpy()), color=BLUE, alpha=0.2, linewidth=7)
    axes.plot(places, ours, "o-", color=BLUE, markersize=4.5, label="The model", zorder=3)
    if bands["baseline_accuracy"].notna().any():
        axes.plot(places, bands["baseline_accuracy"], "o--", color=GREY, markersize=4, label="Biases only")
    axes.set_xticks(places, [band.replace("-", "–") for band in bands.index])
    axes.set(xlim=(-0.4, len(bands) - 0.6), xlabel="Ratings known of the user", ylabel="Share called right")
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    axes.legend(**ABOVE)
    return figure


def _interval(shares: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's, which stays sensible for few ratings."""
    centre = shares + _Z**2 / (2 * sizes)
    reach = _Z * np.sqrt(shares * (1 - shares) / sizes + (_Z / (2 * sizes)) ** 2)
    return (centre - reach) / (1 + _Z**2 / sizes), (centre + reach) / (1 + _Z**2 / sizes)


def _verdict(result: Evaluation) -> str:
    """What the figures allow us to claim, beyond chance."""
    if result.n_ratings < _ENOUGH_RATINGS or np.isnan(result["auc"]):
        return "too few"
    rarer = min(result.like_rate, 1 - result.like_rate) * result.n_ratings
    auc_error = np.sqrt((1 / rarer + 1 / (result.n_ratings - rarer)) / 12)  # of scores that know nothing
    if result["auc"] - 0.5 < _Z * auc_error:
        return "chance"
    if np.isnan(result.gain_error):
        return "predictable"
    return "beats biases" if result.baseline["log_loss"] - result["log_loss"] > _Z * result.gain_error else "biases"

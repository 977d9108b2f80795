"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fastmc
from fastmc.cli.commands.fit import fit_and_tell
from fastmc.cli.describing import model_facts
from fastmc.cli.options import AllowUnknown, FitOptions, RatingOptions, RatingsFiles, Store, Threads
from fastmc.cli.output import FileOutput, Output
from fastmc.cli.reporting import ReportOptions

if TYPE_CHECKING:
    import pandas as pd

_FEW_RATINGS = 200


def evaluate(
    ratings: RatingsFiles,
    output: FileOutput,
    page: ReportOptions,
    reading: RatingOptions,
    fitting: FitOptions,
    test: Annotated[float | None, typer.Option(help="The share to hold out; by default 0.05.")] = None,
    by_time: Annotated[bool, typer.Option("--by-time", help="Hold out the newest ratings.")] = False,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over this many random folds.")] = None,
    model: Annotated[Path | None, typer.Option(help="Fit nothing: test this model on all of RATINGS.")] = None,
    store: Store = None,
    top: Annotated[int, typer.Option(min=1, help="The length of the lists for NDCG and recall.")] = 10,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """Find how well likes can be predicted.

    Fits to most of the ratings, and prints the figures on the rest beside those of user and item biases alone.

    fastmc evaluate ratings.csv --report accuracy.html
    fastmc evaluate ratings.csv --by-time --test 0.1
    fastmc evaluate ratings.csv --folds 5 --json
    fastmc evaluate test.csv --model model.fastmc
    """
    if (test is not None or by_time) + (folds is not None) + (model is not None) > 1:
        raise fastmc.InputError("Choose one way to test: --test and --by-time, or --folds, or --model.")
    if model is not None and fitting != FitOptions():
        raise fastmc.InputError("--model tests a model as it was fitted. Leave out the options for fitting.")
    if model is None and store is not None:
        raise fastmc.InputError("--store says where the store of --model is. To fit to a store, name it as RATINGS.")
    if folds is not None and page.report:
        raise fastmc.InputError("--report shows one fit, and --folds makes several. Leave one of them out.")
    estimator = fitting.estimator(threads) if model is None else fastmc.load(model, store=store)
    estimator.set_params(n_jobs=threads, allow_unknown=allow_unknown or estimator.allow_unknown)
    attributes = fitting.attributes(reading.encoding, threads)
    data = reading.read(ratings, threads, output, None if model is None else estimator)
    if folds is not None:
        with output.progress("Cross-validating") as progress:
            table = fastmc.cross_validate(
                estimator, data, folds, random_state=fitting.seed, top=top, progress=progress, **attributes
            )
        _tell_folds(table, top, output)
        return
    tested = data
    if model is None:
        share = 0.05 if test is None else test
        train, tested = data.split(share, fitting.seed, by="time" if by_time else "random")
        fit_and_tell(estimator, train, output, **attributes)
    else:
        output.note(f"scale: {estimator.scale_}")
        output.record(model=model_facts(estimator))
    with output.progress("Evaluating"):
        result = fastmc.evaluate(estimator, tested, top=top)
    tell_evaluation(result, output)
    if model is None and result.n_ratings < _FEW_RATINGS:
        output.note("Figures on so few ratings are mostly luck. --folds 5 tests on all of them.")
    if page.report:
        page.write(fastmc.report.evaluation_page, ratings, output, result, estimator, data)


def tell_evaluation(result: "fastmc.Evaluation", output: Output) -> None:
    from fastmc.evaluation.result import figure_titles

    output.record(
        n_tested=result.n_ratings, n_unseen=result.n_unseen, n_in_training=result.n_in_training, top=result.top
    )
    output.record(figures=result.figures, baseline=result.baseline, by_activity=result.by_activity)
    titles = figure_titles(result.top)
    if result.n_in_training:
        output.say(f"{result.n_in_training:,} ratings are left out, as the model was trained on those pairs")
    elif result.n_in_training is None:
        output.note("The model has no history, so ratings that it was trained on cannot be left out.")
    output.say(f"{result.n_ratings:,} held-out ratings, {result.n_unseen:,} with an unseen user or item\n")
    output.say(result.to_frame().rename(index=titles, columns={"baseline": "biases only"}))
    if len(result.by_activity) > 1:
        output.say("\nBy the user's number of training ratings (biases only in brackets)\n")
        bands = result.by_activity.rename_axis(None)
        table = bands["ratings"].map("{:,}".format).to_frame()
        for name in "accuracy", "log_loss", "auc", "ndcg":
            pairs = zip(bands[name], bands[f"baseline_{name}"], strict=True)
            table[titles[name]] = [f"  {ours:.3f} ({baseline:.3f})".replace("nan", "-") for ours, baseline in pairs]
        output.say(table)


def _tell_folds(folds: "pd.DataFrame", top: int, output: Output) -> None:
    from fastmc.evaluation.result import FIGURES, figure_titles

    ours = folds[list(FIGURES)]
    baseline = folds[[f"baseline_{name}" for name in FIGURES]].set_axis(list(FIGURES), axis=1)
    output.record(top=top, figures=ours.mean().to_dict(), baseline=baseline.mean().to_dict(), folds=folds)
    table = ours.mean().to_frame("model").assign(**{"deviation": ours.std(), "biases only": baseline.mean()})
    output.say(f"Over {len(folds)} folds\n")
    output.say(table.rename(index=figure_titles(top)))

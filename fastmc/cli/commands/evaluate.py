"""The `evaluate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fastmc
from fastmc.cli.descriptions import describe_scale, model_facts
from fastmc.cli.fit_options import FitOptions, fit_model, note_features, progress_argument
from fastmc.cli.input_options import RatingOrClickOptions
from fastmc.cli.options import AllowUnknown, RatingsFiles, StoreFolder, Threads
from fastmc.cli.output import FileOutput, Output, format_number
from fastmc.cli.registration import Command
from fastmc.cli.report_options import ReportOptions

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_TEST_SHARE = 0.05
_MIN_RELIABLE_TEST_SIZE = 200  # with fewer test ratings, the command suggests cross-validation
_FIGURES_BY_ACTIVITY = "accuracy", "log_loss", "auc", "ndcg"  # as many as fit on a line
_RIVAL_TITLES = {"baseline": "biases only", "popularity": "popularity", "recent_popularity": "recent popularity"}


def evaluate(
    files: RatingsFiles,
    output: FileOutput,
    page: ReportOptions,
    reading: RatingOrClickOptions,
    fitting: FitOptions,
    test: Annotated[
        float | None, typer.Option(help=f"The share to hold out; by default {_DEFAULT_TEST_SHARE}.")
    ] = None,
    by_time: Annotated[bool, typer.Option("--by-time", help="Hold out the newest ratings.")] = False,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over this many random folds.")] = None,
    model: Annotated[Path | None, typer.Option(help="Fit nothing: test this model on all of RATINGS.")] = None,
    store: StoreFolder = None,
    top: Annotated[int, typer.Option(min=1, help="The length of the lists for NDCG and recall.")] = 10,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """Find how well likes can be predicted, and how good the lists are.

    Fits to most of the ratings, and prints the figures on the rest beside those of biases alone, and of popularity.
    """
    from fastmc.estimators.model_file import read_estimator

    ways_to_test = [test is not None or by_time, folds is not None, model is not None]
    if sum(ways_to_test) > 1:
        raise fastmc.InputError("Choose one way to test: --test and --by-time, or --folds, or --model.")
    if model is not None and fitting != FitOptions():
        raise fastmc.InputError("--model tests a model as it was fitted. Leave out the options for fitting.")
    if model is None and store is not None:
        raise fastmc.InputError("--store says where the store of --model is. To fit to a store, name it as RATINGS.")
    if folds is not None and page.report:
        raise fastmc.InputError("--report shows one fit, and --folds makes several. Leave one of them out.")

    if model is None:
        estimator = fitting.make_estimator(threads, reading.is_implicit(files))
    else:
        estimator = read_estimator(model, store)
    estimator.n_jobs = threads
    estimator.allow_unknown = allow_unknown or estimator.allow_unknown
    ratings = reading.read_ratings(files, threads, output, None if model is None else estimator)
    attributes = fitting.read_attributes(ratings, reading.encoding, threads)

    if folds is not None:
        with output.progress("Cross-validating") as progress:
            options = attributes | progress_argument(estimator, progress)
            figures = fastmc.cross_validate(estimator, ratings, folds, random_state=fitting.seed, top=top, **options)
        note_features(ratings, attributes, threads, output)
        _show_folds(figures, top, output)
        return

    if model is None:
        test_share = _DEFAULT_TEST_SHARE if test is None else test
        train_ratings, test_ratings = ratings.split(test_share, fitting.seed, by="time" if by_time else "random")
        fit_model(estimator, train_ratings, output, **attributes)
    else:
        test_ratings = ratings
        for line in describe_scale(estimator):
            output.note(line)
        output.record(model=model_facts(estimator))
    with output.progress("Evaluating"):
        result = fastmc.evaluate(estimator, test_ratings, top=top)
    show_evaluation(result, output)
    if model is None and result.n_ratings < _MIN_RELIABLE_TEST_SIZE:
        output.note("Figures on so few ratings are mostly luck. --folds 5 tests on all of them.")
    if page.report:
        page.write(fastmc.report.evaluation_page, files, output, result, estimator, ratings)


def show_evaluation(result: "fastmc.Evaluation", output: Output) -> None:
    from fastmc.evaluation.result import figure_titles

    output.record(
        n_tested=result.n_ratings,
        n_unseen=result.n_unseen,
        n_in_training=result.n_in_training,
        top=result.top,
        figures=result.figures,
        baseline=result.baseline,
        popularity=result.popularity,
        recent_popularity=result.recent_popularity,
        ignores_times=result.ignores_times,
        by_activity=result.by_activity,
    )
    if result.n_in_training:
        output.show(f"{result.n_in_training:,} ratings are left out, as the model was trained on those pairs")
    elif result.n_in_training is None:
        output.note("The model has no history, so ratings that it was trained on cannot be left out.")
    if result.ignores_times:
        output.note("The held-out rows are not the later ones, so the lists do without times. Try --by-time.")
    noun = "ratings" if "accuracy" in result else "pairs"
    output.show(f"{result.n_ratings:,} held-out {noun}, {result.n_unseen:,} with an unseen user or item\n")
    titles = figure_titles(result.top)
    output.show_table(result.to_frame().rename(index=titles, columns=_RIVAL_TITLES))
    if len(result.by_activity) > 1:
        baseline = "biases only" if "accuracy" in result else "popularity"
        output.show(f"\nBy the user's number of training {noun} ({baseline} in brackets)\n")
        output.show_table(_activity_table(result.by_activity, titles))


def _activity_table(by_activity: "pd.DataFrame", titles: dict[str, str]) -> "pd.DataFrame":
    table = by_activity["ratings"].map("{:,}".format).to_frame("ratings" if "accuracy" in by_activity else "pairs")
    for name in _FIGURES_BY_ACTIVITY if "accuracy" in by_activity else ("ndcg", "recall"):
        pairs = zip(by_activity[name], by_activity[f"baseline_{name}"], strict=True)
        table[titles[name]] = [f"  {format_number(own, 3)} ({format_number(baseline, 3)})" for own, baseline in pairs]
    return table.rename_axis(None)


def _show_folds(folds: "pd.DataFrame", top: int, output: Output) -> None:
    import pandas as pd

    from fastmc.evaluation.result import figure_titles

    names = [name for name in figure_titles(top) if name in folds]
    means = folds.mean()
    rivals = {
        rival: {name: means[f"{rival}_{name}"] for name in names if f"{rival}_{name}" in means}
        for rival in _RIVAL_TITLES
        if f"{rival}_ndcg" in means
    }
    output.record(top=top, figures=means[names].to_dict(), **rivals, folds=folds)
    if "accuracy" not in names:  # the baseline is then popularity
        del rivals["baseline"]
    columns = {"model": means[names], "deviation": folds[names].std(), **rivals}
    table = pd.DataFrame(columns, names).rename(columns=_RIVAL_TITLES)
    output.show(f"Over {len(folds)} folds\n")
    output.show_table(table.rename(index=figure_titles(top)))


COMMAND = Command(
    evaluate,
    preloads=["evaluation.holdout"],
    examples=[
        "evaluate ratings.csv --report accuracy.html",
        "evaluate ratings.csv --by-time --test 0.1",
        "evaluate clicks.csv --implicit --by-time",
        "evaluate ratings.csv --folds 5 --json",
        "evaluate test.csv --model model.fastmc",
    ],
)

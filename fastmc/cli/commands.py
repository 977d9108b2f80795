"""The commands."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import fastmc
from fastmc.cli import printing
from fastmc.cli.options import (
    AllowUnknown,
    FitOptions,
    ModelFile,
    PairOptions,
    RatingOptions,
    RatingsFile,
    TableOut,
    Threads,
    split_list,
    with_option_groups,
)
from fastmc.data.files.reading import read_ids
from fastmc.data.files.writing import check_table_destination
from fastmc.errors import InputError
from fastmc.runtime.atomic import check_destination

app = typer.Typer(
    help="Predict who will like what, from one table of ratings.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def demo(
    ratings: Annotated[Path | None, typer.Argument(help="A file to use in place of made-up ratings.")] = None,
) -> None:
    """Fit to made-up ratings, or to a file, and print held-out figures and a list."""
    data = fastmc.Ratings.from_frame(fastmc.generate_ratings()) if ratings is None else fastmc.read_ratings(ratings)
    printing.note(("Made up: " if ratings is None else "") + data.summary())
    train, test = data.split()
    model = _fitted(fastmc.GS1MC(), train)
    printing.show_evaluation(fastmc.evaluate(model, test))
    print("\nThe first user's top five\n")
    print(model.recommend(train.users.ids[:1], 5).iloc[:, :5].to_string(index=False, float_format="{:.3f}".format))


@app.command()
@with_option_groups
def fit(
    ratings: RatingsFile,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    reading: RatingOptions,
    fitting: FitOptions,
    init: Annotated[Path | None, typer.Option(help="An older model to start from.")] = None,
    history: Annotated[bool, typer.Option(help="Keep who rated what in the model file.")] = True,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """Fit a model to a file of ratings, and save it."""
    check_destination(out)
    _check_apart(out, [ratings, *fitting.files.values()])
    model, older = fitting.estimator(threads), None if init is None else fastmc.load(init)
    attributes = fitting.attributes(reading.encoding)
    _fitted(model, _read(reading, ratings, threads), init=older, allow_unknown=allow_unknown, **attributes)
    model.set_params(n_jobs=None).save(out, history=history)
    printing.note(f"wrote {out}")


@app.command()
@with_option_groups
def predict(
    model_file: ModelFile,
    pairs: Annotated[Path, typer.Argument(metavar="PAIRS", help="A file with a user and an item in each row.")],
    reading: PairOptions,
    out: TableOut = None,
    interval: Annotated[float | None, typer.Option(help="Add bounds on p_like with this probability.")] = None,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """Give the chance of a like for each pair of user and item."""
    _check_table_out(out, [model_file, pairs])
    model = fastmc.load(model_file).set_params(n_jobs=threads)
    with printing.progress_bar("Predicting"):
        frame = model.predict_frame(reading.read_pairs(pairs, model), interval=interval, allow_unknown=allow_unknown)
    printing.emit([frame], out)


@app.command()
@with_option_groups
def recommend(
    model_file: ModelFile,
    reading: PairOptions,
    top: Annotated[int, typer.Option(min=1, help="The length of each list.")] = 10,
    out: TableOut = None,
    users: Annotated[
        str | None, typer.Option(metavar="IDS", help="These users, such as ann,bo; by default all.")
    ] = None,
    by: Annotated[str, typer.Option(help="pick_and_like, or like for the chance of a like alone.")] = "pick_and_like",
    candidates: Annotated[Path | None, typer.Option(help="A file of the items to choose from, one a line.")] = None,
    exclude: Annotated[Path | None, typer.Option(help="A file of user and item pairs to leave out.")] = None,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """List the best unrated items for each user."""
    _check_table_out(out, [model_file, candidates, exclude])
    model = fastmc.load(model_file).set_params(n_jobs=threads)
    frames = model.recommend_batches(
        split_list(users),
        top,
        by=cast(Any, by),
        candidates=None if candidates is None else read_ids(candidates, reading.encoding),
        exclude=None if exclude is None else reading.read_pairs(exclude, model),
        allow_unknown=allow_unknown,
    )
    printing.emit(frames, out)


@app.command()
@with_option_groups
def evaluate(
    ratings: RatingsFile,
    reading: RatingOptions,
    fitting: FitOptions,
    test: Annotated[float | None, typer.Option(help="The share to hold out; by default 0.05.")] = None,
    by_time: Annotated[bool, typer.Option("--by-time", help="Hold out the newest ratings.")] = False,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over this many random folds.")] = None,
    model: Annotated[Path | None, typer.Option(help="Fit nothing: test this model on all of RATINGS.")] = None,
    top: Annotated[int, typer.Option(min=1, help="The length of the lists for NDCG and recall.")] = 10,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """Fit to most of a file, and print the figures on the rest beside a biases-only baseline."""
    if (test is not None or by_time) + (folds is not None) + (model is not None) > 1:
        raise InputError("Choose one way to test: --test and --by-time, or --folds, or --model.")
    if model is not None and fitting != FitOptions():
        raise InputError("--model tests a model as it was fitted. Leave out the options for fitting.")
    estimator = fitting.estimator(threads) if model is None else fastmc.load(model)
    estimator.set_params(n_jobs=threads, allow_unknown=allow_unknown)
    attributes, data = fitting.attributes(reading.encoding), _read(reading, ratings, threads)
    if folds is not None:
        with printing.progress_bar("Cross-validating") as progress:
            table = fastmc.cross_validate(
                estimator, data, folds, random_state=fitting.seed, top=top, progress=progress, **attributes
            )
        printing.show_folds(table, top)
        return
    if model is None:
        train, data = data.split(0.05 if test is None else test, fitting.seed, by="time" if by_time else "random")
        _fitted(estimator, train, **attributes)
    with printing.progress_bar("Evaluating"):
        result = fastmc.evaluate(estimator, data, top=top)
    printing.show_evaluation(result)


def _read(reading: RatingOptions, path: Path, threads: int | None) -> fastmc.Ratings:
    with printing.progress_bar(f"Reading {path}"):
        ratings = reading.read(path, threads)
    printing.note(ratings.summary())
    return ratings


def _fitted(model: fastmc.GS1MC, ratings: fastmc.Ratings, **options: Any) -> fastmc.GS1MC:
    started = time.perf_counter()
    with printing.progress_bar("Fitting") as progress:
        model.fit(ratings, progress=progress, **options)
    printing.describe_fit(model, time.perf_counter() - started)
    return model


def _check_table_out(out: Path | None, inputs: Iterable[Path | None]) -> None:
    if out is not None:
        check_table_destination(out)
        _check_apart(out, inputs)


def _check_apart(out: Path, inputs: Iterable[Path | None]) -> None:
    for path in inputs:
        if path is not None and path.exists() and out.exists() and out.samefile(path):
            raise InputError(f"--out {out} would overwrite the input {path}. Name another file.")

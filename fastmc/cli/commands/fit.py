"""The `fit` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fastmc
from fastmc.cli.fit_options import ONLY_FOR_RATINGS, FitOptions, LargeFitOptions, fit_model, save_model
from fastmc.cli.input_options import RatingOrClickOptions
from fastmc.cli.options import AllowShrink, AllowUnknown, KeepHistory, RatingsFiles, Threads, refuse_options
from fastmc.cli.output import FileOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import PathRole
from fastmc.cli.registration import Command


def fit(
    files: RatingsFiles,
    out: Annotated[Path, OUTPUT.file("The model file to write."), PathRole.MODEL],
    output: FileOutput,
    reading: RatingOrClickOptions,
    fitting: FitOptions,
    large_fit: LargeFitOptions,
    init: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="An older model to start from."), PathRole.OLD_MODEL
    ] = None,
    history: KeepHistory = True,
    lists: Annotated[
        bool, typer.Option("--lists", help="Also save what lists need, so that recommend starts at once.")
    ] = False,
    allow_unknown: AllowUnknown = False,
    allow_shrink: AllowShrink = False,
    threads: Threads = None,
) -> None:
    """Fit a model to ratings or to clicks, and save it."""
    from fastmc.estimators.model_file import read_estimator

    is_implicit = reading.is_implicit(files)
    model = fitting.make_estimator(threads, is_implicit)
    old_model = None if init is None else read_estimator(init)
    arguments: dict[str, Any] = {"allow_unknown": allow_unknown}
    if is_implicit:
        refuse_options(large_fit, ONLY_FOR_RATINGS, allowed=["scheduler"])
        if init is not None or allow_shrink:
            raise fastmc.InputError("A fit to implicit data always starts afresh. Leave out --init and --allow-shrink.")
        arguments["client"] = large_fit.scheduler
    else:
        arguments |= {"init": old_model, "allow_shrink": allow_shrink, **large_fit.fit_arguments()}
    ratings = reading.read_ratings(files, threads, output, old_model)
    attributes = fitting.read_attributes(ratings, reading.encoding, threads)
    fit_model(model, ratings, output, **arguments, **attributes)
    save_model(model, out, history, output, lists, large_fit.scheduler)


COMMAND = Command(
    fit,
    preloads=["estimators.model_file"],
    examples=[
        "fit ratings.csv --out model.fastmc",
        "fit ratings.csv --lists --out model.fastmc",
        "fit clicks.csv --implicit --out model.fastmc",
        "fit ratings.csv --init model.fastmc --out model.fastmc",
        'fit "logs/*.parquet" --out model.fastmc',
        "fit store/ --scheduler tcp://head:8786 --checkpoint run/ --out model.fastmc",
        "fit survey.xlsx --layout wide --skip age,city --missing 99 --out model.fastmc",
        "fit votes.csv --likes 1,2,3 --dislikes 4,5,6 --missing 9 --out model.fastmc",
    ],
)

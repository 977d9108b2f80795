"""The `fit` command."""

from pathlib import Path
from typing import Annotated

import typer

import fastmc
from fastmc.cli.fit_options import FitOptions, LargeFitOptions, fit_model, save_model
from fastmc.cli.input_options import RatingOptions
from fastmc.cli.options import AllowShrink, AllowUnknown, KeepHistory, RatingsFiles, Threads
from fastmc.cli.output import FileOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import PathRole
from fastmc.cli.registration import Command


def fit(
    files: RatingsFiles,
    out: Annotated[Path, OUTPUT.file("The model file to write."), PathRole.MODEL],
    output: FileOutput,
    reading: RatingOptions,
    fitting: FitOptions,
    large_fit: LargeFitOptions,
    init: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="An older model to start from."), PathRole.OLD_MODEL
    ] = None,
    history: KeepHistory = True,
    allow_unknown: AllowUnknown = False,
    allow_shrink: AllowShrink = False,
    threads: Threads = None,
) -> None:
    """Fit a model to ratings, and save it."""
    model = fitting.make_estimator(threads)
    old_model = None if init is None else fastmc.load(init)
    ratings = reading.read_ratings(files, threads, output, old_model)
    attributes = fitting.read_attributes(ratings, reading.encoding, threads)
    arguments = {"init": old_model, "allow_shrink": allow_shrink, "allow_unknown": allow_unknown}
    fit_model(model, ratings, output, **arguments, **large_fit.fit_arguments(), **attributes)
    save_model(model, out, history, output)


COMMAND = Command(
    fit,
    preloads=["GS1MC"],
    examples=[
        "fit ratings.csv --out model.fastmc",
        "fit ratings.csv --init model.fastmc --out model.fastmc",
        'fit "logs/*.parquet" --out model.fastmc',
        "fit store/ --scheduler tcp://head:8786 --checkpoint run/ --out model.fastmc",
        "fit survey.xlsx --layout wide --skip age,city --missing 99 --out model.fastmc",
        "fit votes.csv --likes 1,2,3 --dislikes 4,5,6 --missing 9 --out model.fastmc",
    ],
)

"""The `fit` command."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import fastmc
from fastmc.cli.describing import fit_in_words, model_facts
from fastmc.cli.options import (
    AllowShrink,
    AllowUnknown,
    FitOptions,
    History,
    LargeFitOptions,
    RatingOptions,
    RatingsFiles,
    Threads,
)
from fastmc.cli.output import FileOutput, Output
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import Role


def fit(
    ratings: RatingsFiles,
    out: Annotated[Path, OUTPUT.file("The model file to write."), Role.MODEL],
    output: FileOutput,
    reading: RatingOptions,
    fitting: FitOptions,
    large: LargeFitOptions,
    init: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="An older model to start from."), Role.OLD_MODEL
    ] = None,
    history: History = True,
    allow_unknown: AllowUnknown = False,
    allow_shrink: AllowShrink = False,
    threads: Threads = None,
) -> None:
    """Fit a model to ratings, and save it.

    fastmc fit ratings.csv --out model.fastmc
    fastmc fit ratings.csv --init model.fastmc --out model.fastmc
    fastmc fit "logs/*.parquet" --out model.fastmc
    fastmc fit store/ --scheduler tcp://head:8786 --checkpoint run/ --out model.fastmc
    fastmc fit survey.xlsx --layout wide --skip age,city --missing 99 --out model.fastmc
    fastmc fit votes.csv --likes 1,2,3 --dislikes 4,5,6 --missing 9 --out model.fastmc
    """
    model, older = fitting.estimator(threads), None if init is None else fastmc.load(init)
    attributes = fitting.attributes(reading.encoding, threads)
    data = reading.read(ratings, threads, output, older)
    warm_start = {"init": older, "allow_shrink": allow_shrink}
    fit_and_tell(model, data, output, allow_unknown=allow_unknown, **warm_start, **large.arguments(), **attributes)
    save_and_tell(model, out, history, output)


def fit_and_tell(model: "fastmc.GS1MC", ratings: "fastmc.Ratings", output: Output, **options: Any) -> None:
    """Fit under a progress bar, then tell the rule for likes and how the fit went."""
    started = time.perf_counter()
    with output.progress("Fitting") as progress:
        model.fit(ratings, progress=progress, **options)
    output.note(f"scale: {model.scale_}\n{fit_in_words(model)}, {time.perf_counter() - started:.2f} s")
    output.record(model=model_facts(model))


def save_and_tell(model: "fastmc.GS1MC", path: Path, history: bool, output: FileOutput) -> None:
    model.set_params(n_jobs=None)  # --threads is about this run, not the model
    model.save(path, history=history, overwrite=output.force)
    output.wrote(path)

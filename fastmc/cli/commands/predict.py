"""The `predict` command."""

from pathlib import Path
from typing import Annotated

import typer

import fastmc
from fastmc.cli.bulk_options import BulkOptions
from fastmc.cli.descriptions import predicts_likes
from fastmc.cli.input_options import PairOptions
from fastmc.cli.options import AllowUnknown, ModelFile, Threads
from fastmc.cli.output import TableOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import STANDARD_STREAM, PathRole
from fastmc.cli.registration import Command


def predict(
    model_file: ModelFile,
    pairs_file: Annotated[Path, typer.Argument(metavar="PAIRS", help="A file with a user and an item in each row.")],
    output: TableOutput,
    reading: PairOptions,
    bulk: BulkOptions,
    out: Annotated[Path | None, OUTPUT.table("The table to write"), PathRole.PREDICTIONS] = None,
    interval: Annotated[float | None, typer.Option(help="Add bounds on p_like with this probability.")] = None,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """Give the chance of a like for each pair of user and item.

    Without --out, the table is printed as CSV.
    """
    from fastmc.estimators.model_file import read_estimator

    bulk.check(out, output)
    model = read_estimator(model_file)
    model.n_jobs = threads
    if not predicts_likes(model):
        raise fastmc.InputError(
            f"{model_file} was fitted to implicit data, so it knows no chance of a like. "
            "To score given pairs, use recommend with --candidates."
        )
    if bulk.parts is not None:
        with output.progress("Predicting"):
            n_rows = model.predict_to_parquet(
                bulk.parts,
                reading.open_pairs(pairs_file),
                interval=interval,
                client=bulk.scheduler,
                allow_unknown=allow_unknown,
                overwrite=output.force,
            )
        output.note_written(bulk.parts, n_rows)
        return

    destination = out or STANDARD_STREAM
    with output.progress(f"Reading {pairs_file}"):
        pairs = reading.read_pairs(pairs_file, model)
    output.check_no_formulas([column.distinct for column in pairs.columns], [destination])
    with output.progress("Predicting"):
        predictions = model.predict_frame(pairs, interval=interval, allow_unknown=allow_unknown)
    output.write_table([predictions], destination, threads)


COMMAND = Command(
    predict,
    preloads=["estimators.model_file"],
    examples=[
        "predict model.fastmc pairs.csv --out scores.csv",
        "predict model.fastmc pairs.csv --interval 0.9",
        'predict model.fastmc "pairs/*.parquet" --parts scores/ --scheduler tcp://head:8786',
    ],
)

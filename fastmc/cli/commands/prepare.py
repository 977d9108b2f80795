"""The `prepare` command."""

from typing import Annotated

import fastmc
from fastmc.cli.descriptions import note_ratings
from fastmc.cli.input_options import RatingOrClickOptions
from fastmc.cli.options import RatingsFiles, Threads
from fastmc.cli.output import FileOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import PathRole
from fastmc.cli.registration import Command


def prepare(
    files: RatingsFiles,
    out: Annotated[str, OUTPUT.option("A new folder, or an older store.", "--out", metavar="FOLDER"), PathRole.STORE],
    output: FileOutput,
    reading: RatingOrClickOptions,
    append: Annotated[
        bool, OUTPUT.option("Add the ratings to the store, or make it if there is none.", "--append")
    ] = False,
    threads: Threads = None,
) -> None:
    """Make a store for ratings that do not fit in memory.

    The other commands take the store's folder in place of files.
    """
    with output.progress("Preparing"), output.noting_log():
        ratings = fastmc.prepare(
            files, out, **reading.reader_arguments(), append=append, overwrite=output.force, n_jobs=threads
        )
    note_ratings(ratings, output)
    output.note_written(out)


COMMAND = Command(
    prepare,
    preloads=["io.preparation.store_builder"],
    examples=[
        "prepare ratings.csv --out store",
        'prepare "logs/*.parquet" --out store',
        'prepare "logs/today/*.parquet" --out store --append',
    ],
)

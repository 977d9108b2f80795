"""The `prepare` command."""

from pathlib import Path
from typing import Annotated

import fastmc
from fastmc.cli.describing import describe_ratings
from fastmc.cli.options import RatingOptions, RatingsFiles, Threads
from fastmc.cli.output import FileOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import Role


def prepare(
    ratings: RatingsFiles,
    out: Annotated[str, OUTPUT.option("A new folder, or an older store.", "--out", metavar="FOLDER"), Role.STORE],
    output: FileOutput,
    reading: RatingOptions,
    threads: Threads = None,
) -> None:
    """Make a store of ratings that outgrow memory.

    The other commands take the store's folder in place of files.

    fastmc prepare ratings.csv --out store
    fastmc prepare "logs/*.parquet" --out store
    """
    with output.progress("Preparing"):
        stored = fastmc.prepare(ratings, out, **reading.parameters(), overwrite=output.force, n_jobs=threads)
    describe_ratings(stored, output)
    output.wrote(Path(out))

"""The `prepare` command."""

from pathlib import Path
from typing import Annotated

import fastmc
from fastmc.cli.describing import describe_ratings
from fastmc.cli.options import RatingOptions, RatingsFiles, Threads
from fastmc.cli.output import Output
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import Role


def prepare(
    ratings: RatingsFiles,
    out: Annotated[Path, OUTPUT.option("The folder to write: a new one, or an older store.", "--out"), Role.STORE],
    output: Output,
    reading: RatingOptions,
    threads: Threads = None,
) -> None:
    """Make a store of ratings that outgrow memory.

    The other commands take the store's folder in place of files.

    fastmc prepare ratings.csv --out store
    fastmc prepare "logs/*.parquet" --out store
    """
    with output.progress("Preparing"):
        stored = fastmc.prepare(ratings, out, **reading.parameters(), n_jobs=threads)
    describe_ratings(stored, output)
    output.wrote(out)

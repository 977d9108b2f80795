"""The options with which `predict` and `recommend` write a folder of Parquet parts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import fastmc
from fastmc.cli.options import Scheduler
from fastmc.cli.output import TableOutput
from fastmc.cli.panels import LARGE_JOBS
from fastmc.cli.paths import STANDARD_STREAM, PathRole


@dataclass
class BulkOptions:
    parts: Annotated[
        str | None,
        LARGE_JOBS.option("Write a folder of Parquet files, in place of --out.", metavar="FOLDER"),
        PathRole.PARTS,
    ] = None
    scheduler: Scheduler = None

    def check(self, out: Path | None, output: TableOutput) -> None:
        if self.parts is not None and out is not None:
            raise fastmc.InputError("Choose --out for one table, or --parts for a folder of them.")
        if self.parts is None and self.scheduler is not None:
            raise fastmc.InputError("A cluster's workers each write their own files. Name a folder with --parts.")
        output.check_csv_ids([out or STANDARD_STREAM] if self.parts is None else [])

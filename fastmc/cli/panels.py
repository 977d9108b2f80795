"""The panels in which the help shows the options."""

from dataclasses import dataclass
from typing import Any

import typer


@dataclass(frozen=True)
class Panel:
    title: str

    def option(self, text: str, *names: str, **settings: Any) -> Any:
        """Without `names`, Typer makes the flag of the parameter's name."""
        return typer.Option(*names, help=text, rich_help_panel=self.title, **settings)

    def file(self, text: str) -> Any:
        return self.option(text, metavar="FILE")

    def table(self, text: str) -> Any:
        return self.file(f"{text}: .csv, .tsv, .parquet or .jsonl.")


ATTACK = Panel("Attack")
CLUSTERING = Panel("Clustering")
FITTING = Panel("Fitting")
LARGE_JOBS = Panel("Large jobs")
OUTPUT = Panel("Output")
READING = Panel("Reading")
REPORT = Panel("Report")

"""The panels in which the help shows the options."""

from dataclasses import dataclass
from typing import Any

import typer


@dataclass(frozen=True)
class HelpPanel:
    title: str

    def option(self, text: str, *names: str, **settings: Any) -> Any:
        """Without `names`, Typer derives the flag from the parameter's name."""
        return typer.Option(*names, help=text, rich_help_panel=self.title, **settings)

    def file(self, text: str) -> Any:
        return self.option(text, metavar="FILE")

    def table(self, text: str) -> Any:
        return self.file(f"{text}: .csv, .tsv, .parquet or .jsonl.")


ATTACK = HelpPanel("Attack")
CLUSTERING = HelpPanel("Clustering")
FITTING = HelpPanel("Fitting")
LARGE_JOBS = HelpPanel("Large jobs")
OUTPUT = HelpPanel("Output")
READING = HelpPanel("Reading")
REPORT = HelpPanel("Report")

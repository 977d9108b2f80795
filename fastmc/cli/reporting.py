"""The options that ask for an HTML page, and those that bring titles, names and colours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fastmc
from fastmc.cli.output import FileOutput, Output
from fastmc.cli.panels import REPORT
from fastmc.cli.paths import STANDARD_STREAM, Role
from fastmc.cli.startup import preload

if TYPE_CHECKING:
    import pandas as pd

    from fastmc.data.labels import Labels
    from fastmc.report import Page

Column = tuple[Path, str] | None


@dataclass
class ReportOptions:
    """For a command that can write a page."""

    report: Annotated[Path | None, REPORT.file("An .html page to write, with findings and pictures."), Role.PAGE] = None

    def __post_init__(self) -> None:
        if self.report is not None:
            try:
                preload("report")
            except ImportError as error:
                raise fastmc.InputError(f"--report: {error}") from error

    def write(
        self, page: "Callable[..., Page]", paths: list[Path], output: FileOutput, *arguments: Any, **options: Any
    ) -> None:
        """The page gets the file's name alone: its folders are nobody else's business."""
        assert self.report is not None
        source = paths[0].name + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        with output.progress(f"Drawing {self.report}"):
            drawn = page(*arguments, source=None if paths == [STANDARD_STREAM] else source, **options)
            drawn.save(self.report, overwrite=output.force)
        output.wrote(self.report)


@dataclass
class LabelOptions(ReportOptions):
    """For findings that name items and users."""

    titles: Annotated[Path | None, REPORT.file("A file of item ids and their titles.")] = None
    names: Annotated[Column, REPORT.option("A file of users, and its column of names.", metavar="FILE COLUMN")] = None

    def check_shown(self, output: Output) -> None:
        if output.as_json and self.report is None and (self.titles or self.names):
            raise fastmc.InputError(
                "--titles and --names are for a page or printed findings, and --json keeps ids. "
                "Add --report, or leave them out."
            )

    def labels(self, ratings: "fastmc.Ratings", encoding: str, threads: int | None) -> dict[str, Any]:
        """The files' columns, as the page takes them. Call it before the work, which a fault in one would waste."""
        given = {name: value for name, value in vars(self).items() if name != "report" and value is not None}
        return {name: _read_labels(name, value, ratings, encoding, threads) for name, value in given.items()}


@dataclass
class MapOptions(LabelOptions):
    """For a page with maps."""

    colour_users: Annotated[
        Column,
        REPORT.option(
            "A file of users, and its column to colour by.", "--colour-users", "--color-users", metavar="FILE COLUMN"
        ),
    ] = None
    colour_items: Annotated[
        Column, REPORT.option("The same for items.", "--colour-items", "--color-items", metavar="FILE COLUMN")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.report is None and (self.colour_users or self.colour_items):
            raise fastmc.InputError("The colours are for the maps of a page. Name one with --report.")


def namers(labels: Mapping[str, Any]) -> dict[str, Callable[[Any], str]]:
    """For "user" and "item", a function that gives an id's name or title, or else the id."""
    from fastmc.data.labels import namer

    return {"user": namer(labels.get("names"), "user"), "item": namer(labels.get("titles"), "item")}


def _read_labels(option: str, given: Any, ratings: "fastmc.Ratings", encoding: str, threads: int | None) -> "Labels":
    from fastmc.data.labels import Labels
    from fastmc.io.readers.by_id import read_titles

    kind, ids = ("item", ratings.items) if option in ("titles", "colour_items") else ("user", ratings.users)
    if option == "titles":
        return Labels(read_titles(given, encoding, threads), kind, ids.ids)
    return Labels(_column(given, kind, ratings.cells.names[kind == "item"], encoding, threads), kind, ids.ids)


def _column(given: tuple[Path, str], kind: str, id_column: Any, encoding: str, threads: int | None) -> "pd.Series[Any]":
    """One column of a file about users or items. Its ids may go by the name that they have in the ratings."""
    from fastmc.data.columns import listed
    from fastmc.io.readers.by_id import read_attributes

    path, name = given
    table = read_attributes(path, kind, encoding, threads)
    if id_column in table.columns:
        table = table.dropna(subset=id_column).set_index(id_column)
    fits = [name] if name in table.columns else [one for one in table.columns if one.casefold() == name.casefold()]
    if not fits:
        raise fastmc.InputError(f'{path}: no column is called "{name}". Choose from {listed(list(table.columns))}.')
    return table[fits[0]].rename(f"column {name}" if name.isdecimal() else fits[0])

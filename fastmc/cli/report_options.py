"""The options that ask for an HTML page, and those that bring titles, names and colours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fastmc
from fastmc.cli.output import FileOutput, Output
from fastmc.cli.panels import REPORT
from fastmc.cli.paths import STANDARD_STREAM, PathRole
from fastmc.cli.startup import preload

if TYPE_CHECKING:
    import pandas as pd

    from fastmc.data.labels import Labels
    from fastmc.report import Page

FileAndColumn = tuple[Path, str]


@dataclass
class ReportOptions:
    """For a command that can write a page."""

    report: Annotated[
        Path | None,
        REPORT.file("An .html page to write, with findings and pictures."),
        PathRole.PAGE,
    ] = None

    def __post_init__(self) -> None:
        if self.report is not None:
            try:
                preload("report")
            except ImportError as error:
                raise fastmc.InputError(f"--report: {error}") from error

    def write(
        self, make_page: "Callable[..., Page]", inputs: list[Path], output: FileOutput, *arguments: Any, **labels: Any
    ) -> None:
        """Save `make_page(*arguments, **labels)`. `inputs` are the files of ratings, which the page names."""
        assert self.report is not None
        with output.progress(f"Drawing {self.report}"):
            page = make_page(*arguments, source=_source_name(inputs), **labels)
            page.save(self.report, overwrite=output.force)
        output.note_written(self.report)


@dataclass
class LabelOptions(ReportOptions):
    """For a command whose findings name items and users."""

    titles: Annotated[Path | None, REPORT.file("A file of item ids and their titles.")] = None
    titles_column: Annotated[str | None, REPORT.option("The column of --titles to show.", metavar="COLUMN")] = None
    names: Annotated[
        FileAndColumn | None,
        REPORT.option("A file of users, and its column of names.", metavar="FILE COLUMN"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.titles_column is not None and self.titles is None:
            raise fastmc.InputError("--titles-column is for a file of titles. Name one with --titles.")

    def check_labels_are_used(self, output: Output) -> None:
        if output.as_json and self.report is None and (self.titles or self.names):
            raise fastmc.InputError(
                "--titles and --names are for a page or printed findings, and --json keeps ids. "
                "Add --report, or leave them out."
            )

    def read_labels(self, ratings: "fastmc.Ratings", encoding: str, threads: int | None) -> "dict[str, Labels]":
        """The labels, as the page takes them. Read them before the fit, so that a bad file wastes no work."""
        from fastmc.data.labels import Labels
        from fastmc.io.readers.by_id import read_titles

        labels = {}
        if self.titles:
            titles = read_titles(self.titles, encoding, threads, ratings.cells.names[1], self.titles_column)
            labels["titles"] = Labels(titles, "item", ratings.items.ids)
        if self.names:
            labels["names"] = _read_label_column(self.names, "user", ratings, encoding, threads)
        return labels


@dataclass
class MapOptions(LabelOptions):
    """For a page with maps."""

    colour_users: Annotated[
        FileAndColumn | None,
        REPORT.option(
            "A file of users, and its column to colour by.", "--colour-users", "--color-users", metavar="FILE COLUMN"
        ),
    ] = None
    colour_items: Annotated[
        FileAndColumn | None,
        REPORT.option("The same for items.", "--colour-items", "--color-items", metavar="FILE COLUMN"),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.report is None and (self.colour_users or self.colour_items):
            raise fastmc.InputError("The colours are for the maps of a page. Name one with --report.")

    def read_labels(self, ratings: "fastmc.Ratings", encoding: str, threads: int | None) -> "dict[str, Labels]":
        labels = super().read_labels(ratings, encoding, threads)
        if self.colour_users:
            labels["colour_users"] = _read_label_column(self.colour_users, "user", ratings, encoding, threads)
        if self.colour_items:
            labels["colour_items"] = _read_label_column(self.colour_items, "item", ratings, encoding, threads)
        return labels


def name_lookups(labels: Mapping[str, Any]) -> dict[str, Callable[[Any], str]]:
    """For "user" and "item", a function from an id to its name or title. An id without one stands for itself."""
    from fastmc.data.labels import namer

    return {"user": namer(labels.get("names"), "user"), "item": namer(labels.get("titles"), "item")}


def _source_name(inputs: list[Path]) -> str | None:
    """The name without its folders, because a page is made to be forwarded."""
    if inputs == [STANDARD_STREAM]:
        return None
    if len(inputs) == 1:
        return inputs[0].name
    return f"{inputs[0].name} and {len(inputs) - 1:,} more"


def _read_label_column(
    source: FileAndColumn, kind: str, ratings: "fastmc.Ratings", encoding: str, threads: int | None
) -> "Labels":
    """One column of a file about users or items. Its column of ids may have the same name as in the ratings."""
    from fastmc.data.labels import Labels
    from fastmc.io.readers.by_id import read_attributes

    path, column_name = source
    table = read_attributes(path, kind, encoding, threads, ratings.cells.names[0 if kind == "user" else 1])
    column = table[_find_column(table, column_name, path)]
    if column_name.isdecimal():  # a position, in a file without a header
        column = column.rename(f"column {column_name}")
    id_map = ratings.users if kind == "user" else ratings.items
    return Labels(column, kind, id_map.ids)


def _find_column(table: "pd.DataFrame", name: str, path: Path) -> str:
    """The column with exactly this name, or else the first that differs only in case."""
    from fastmc.data.columns import listed

    if name in table.columns:
        return name
    for column in table.columns:
        if column.casefold() == name.casefold():
            return column
    raise fastmc.InputError(f'{path}: no column is called "{name}". Choose from {listed(list(table.columns))}.')

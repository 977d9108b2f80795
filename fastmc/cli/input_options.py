"""The options that say how to read files of pairs and of ratings."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import fastmc
from fastmc.cli.descriptions import note_ratings
from fastmc.cli.options import refuse_options, split_list
from fastmc.cli.output import Output
from fastmc.cli.panels import READING

if TYPE_CHECKING:
    from fastmc.data.tables import Table
    from fastmc.estimators.model_file import PlainEstimator
    from fastmc.estimators.plain_gs1mc import PlainGS1MC
    from fastmc.io.pair_files import PairFiles

_LIST_OPTIONS = "skip", "likes", "dislikes", "missing", "levels"


@dataclass
class PairOptions:
    """How to read a file of users and items."""

    user: Annotated[
        str | None,
        READING.option("The user column: its name, or position from 0.", metavar="COLUMN"),
    ] = None
    item: Annotated[str | None, READING.option("The item column.", metavar="COLUMN")] = None
    sep: Annotated[str | None, READING.option("The separator; by default it is found from the file.")] = None
    encoding: Annotated[str, READING.option("The encoding of text files.")] = "utf-8"
    header: Annotated[
        bool | None,
        READING.option("Whether the first row names the columns.", "--header/--no-header"),
    ] = None
    sheet: Annotated[
        str | None,
        READING.option("A workbook's sheet: its name, or position from 0.", metavar="NAME"),
    ] = None

    def open_pairs(self, path: Path) -> "PairFiles | fastmc.Ratings":
        """Open a store, or describe the files without reading them yet."""
        from fastmc.io.pair_files import PairFiles
        from fastmc.io.readers.input_paths import named_store
        from fastmc.io.readers.source import Dialect

        store = named_store(path)
        if store:
            refuse_options(self, f"{store} is a store, which was read when it was prepared", allowed=["encoding"])
            return fastmc.open_store(store)
        dialect = Dialect(self.sep, self.encoding, self.header, self.sheet)
        return PairFiles(path, {"user": self.user, "item": self.item}, dialect)

    def read_pairs(self, path: Path, model: "PlainGS1MC") -> "Table":
        from fastmc.data.columns import PAIR
        from fastmc.data.tables import Table
        from fastmc.io.queries import read_pairs
        from fastmc.runtime.workers import Workers

        source = self.open_pairs(path)
        conventions = model.model_.conventions
        with Workers(model.n_jobs) as workers:
            pairs = source if isinstance(source, fastmc.Ratings) else source.table(conventions, workers)
            return Table(PAIR, read_pairs(pairs, conventions, workers))


@dataclass
class RatingOptions(PairOptions):
    """How to read a file of ratings."""

    rating: Annotated[str | None, READING.option("The rating column.", metavar="COLUMN")] = None
    time: Annotated[str | None, READING.option("The time column.", metavar="COLUMN")] = None
    time_format: Annotated[
        str | None,
        READING.option("How dates are written, such as %d/%m/%Y; by default it is found.", metavar="FORMAT"),
    ] = None
    layout: Annotated[
        Literal["long", "wide"],
        READING.option("long: a row for each rating. wide: a row for each user, and a column for each item."),
    ] = "long"
    skip: Annotated[str | None, READING.option("Columns to leave out, such as age,city.", metavar="COLUMNS")] = None
    skip_rows: Annotated[int, READING.option("How many rows to leave out below the header.", metavar="N")] = 0
    likes: Annotated[str | None, READING.option("The codes that are likes, such as 1,2,3.", metavar="CODES")] = None
    dislikes: Annotated[str | None, READING.option("The codes that are dislikes.", metavar="CODES")] = None
    missing: Annotated[str | None, READING.option("The codes that are no rating.", metavar="CODES")] = None
    levels: Annotated[
        str | None, READING.option("The words of a scale, from worst to best, such as no,abstain,yes.", metavar="WORDS")
    ] = None

    def reader_arguments(self) -> dict[str, Any]:
        """The options as `read_ratings` and `prepare` take them."""
        arguments = dataclasses.asdict(self)
        for name in _LIST_OPTIONS:
            if arguments[name] is not None:
                arguments[name] = split_list(arguments[name])
        return arguments

    def read_ratings(
        self, paths: list[Path], threads: int | None, output: Output, model: "PlainEstimator | None" = None
    ) -> "fastmc.Ratings":
        """Read the ratings and note their summary. A model supplies the columns and codes that no option gives."""
        from fastmc.io.readers.input_paths import named_store

        arguments = self.reader_arguments()
        if named_store(paths):
            del arguments["encoding"]  # a store would refuse it, but it applies to the command's other files
        with output.progress("Reading"):
            ratings = fastmc.read_ratings(paths, **arguments, model=model, n_jobs=threads)
        note_ratings(ratings, output)
        return ratings


@dataclass
class RatingOrClickOptions(RatingOptions):
    """How to read a file of ratings, or of implicit data."""

    implicit: Annotated[
        bool, READING.option("Each row is a click, a purchase or the like, and repeats count.", "--implicit")
    ] = False
    count: Annotated[str | None, READING.option("With --implicit, the column of counts.", metavar="COLUMN")] = None

    def is_implicit(self, paths: list[Path]) -> bool:
        """A store knows what it holds."""
        from fastmc.io.readers.input_paths import named_store

        store = named_store(paths)
        return self.implicit or (store is not None and fastmc.open_store(store).is_implicit)

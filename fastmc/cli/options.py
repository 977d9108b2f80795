"""Options that several commands share, declared once as the fields of a class."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import fastmc
from fastmc.cli.describing import describe_ratings
from fastmc.cli.output import Output
from fastmc.cli.panels import FITTING, LARGE_JOBS, READING
from fastmc.cli.paths import Role, flag_of

if TYPE_CHECKING:
    from fastmc.data.tables import Table
    from fastmc.io.pair_files import PairFiles


Threads = Annotated[int | None, typer.Option(help="The number of threads; by default one a core.")]
LikeAt = Annotated[
    str | None, FITTING.option('The lowest like, or "mean"; by default above the midpoint.', metavar="RATING")
]
ScaleEnds = Annotated[tuple[float, float] | None, FITTING.option("The ends of the scale.", metavar="LOW HIGH")]
Seed = Annotated[int, FITTING.option("The seed of every random choice.")]
AllowUnknown = Annotated[bool, typer.Option("--allow-unknown", help="Go on even if none of the ids is known.")]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Go on even if most of the model of --init is dropped.")
]
Store = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where the model's store is, if it has moved.")]
Scheduler = Annotated[str | None, LARGE_JOBS.option("A Dask scheduler, whose workers do the work.", metavar="ADDRESS")]
History = Annotated[bool, typer.Option(help="Keep who rated what in the model file.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `fit` wrote.")]
RatingsFiles = Annotated[
    list[Path],
    typer.Argument(metavar="RATINGS...", help="Files of ratings, patterns, - for standard input, or a store."),
]


@dataclass
class PairOptions:
    """How to read a file of users and items."""

    user: Annotated[str | None, READING.option("The user column: its name, or position from 0.", metavar="COLUMN")] = (
        None
    )
    item: Annotated[str | None, READING.option("The item column.", metavar="COLUMN")] = None
    sep: Annotated[str | None, READING.option("The separator; by default it is found from the file.")] = None
    encoding: Annotated[str, READING.option("The encoding of text files.")] = "utf-8"
    header: Annotated[
        bool | None, READING.option("Whether the first row names the columns.", "--header/--no-header")
    ] = None
    sheet: Annotated[
        str | None, READING.option("A workbook's sheet: its name, or position from 0.", metavar="NAME")
    ] = None

    def pairs(self, path: Path) -> "PairFiles | fastmc.Ratings":
        """A store, or files that are yet to be read."""
        from fastmc.io.pair_files import PairFiles
        from fastmc.io.readers.input_files import named_store
        from fastmc.io.readers.source import Dialect

        if store := named_store(path):
            refuse_options(self, f"{store} is a store, which was read when it was prepared", ["encoding"])
            return fastmc.open_store(store)
        dialect = Dialect(self.sep, self.encoding, self.header, self.sheet)
        return PairFiles(path, {"user": self.user, "item": self.item}, dialect)

    def read_pairs(self, path: Path, model: "fastmc.GS1MC") -> "Table":
        from fastmc.data.columns import PAIR
        from fastmc.data.tables import Table
        from fastmc.io.queries import read_pairs
        from fastmc.runtime.workers import Workers

        source, fitted = self.pairs(path), model.model_
        with Workers(model.n_jobs) as workers:
            pairs = source if isinstance(source, fastmc.Ratings) else source.table(fitted.conventions, workers)
            return Table(PAIR, read_pairs(pairs, fitted.conventions, workers))


@dataclass
class RatingOptions(PairOptions):
    """How to read a file of ratings."""

    rating: Annotated[str | None, READING.option("The rating column.", metavar="COLUMN")] = None
    time: Annotated[str | None, READING.option("The time column.", metavar="COLUMN")] = None
    layout: Annotated[
        Literal["long", "wide"], READING.option("A row a rating, or a row a user and a column an item.")
    ] = "long"
    skip: Annotated[str | None, READING.option("Columns to leave out, such as age,city.", metavar="COLUMNS")] = None
    likes: Annotated[str | None, READING.option("The codes that are likes, such as 1,2,3.", metavar="CODES")] = None
    dislikes: Annotated[str | None, READING.option("The codes that are dislikes.", metavar="CODES")] = None
    missing: Annotated[str | None, READING.option("The codes that are no rating.", metavar="CODES")] = None

    def parameters(self) -> dict[str, Any]:
        """As `read_ratings` takes them."""
        options = dataclasses.asdict(self)
        return options | {name: split_list(options[name]) for name in ("skip", "likes", "dislikes", "missing")}

    def read(
        self, paths: list[Path], threads: int | None, output: Output, model: "fastmc.GS1MC | None" = None
    ) -> "fastmc.Ratings":
        """Read the ratings, by a model's columns and codes unless others are given, and tell what was found."""
        from fastmc.io.readers.input_files import named_store

        options = self.parameters()
        if named_store(paths):
            del options["encoding"]  # it still holds for the command's other files
        with output.progress("Reading"):
            ratings = fastmc.read_ratings(paths, **options, model=model, n_jobs=threads)
        describe_ratings(ratings, output)
        return ratings


@dataclass
class FitOptions:
    """The estimator's parameters, and the files that `fit` takes beside the ratings."""

    like_at: LikeAt = None
    scale: ScaleEnds = None
    rank: Annotated[int | None, FITTING.option("The number of factors; by default it is chosen for you.")] = None
    who_rated_what: Annotated[bool, FITTING.option("Learn from which items people chose to rate.")] = True
    graded: Annotated[bool, FITTING.option("Learn from the grades among likes and dislikes.")] = True
    solver: Annotated[str, FITTING.option("variational, or map for the paper's objective.")] = "variational"
    penalty: Annotated[float | None, FITTING.option("The map solver's λ.")] = None
    max_iter: Annotated[int | None, FITTING.option("Stop after this many sweeps.")] = None
    seed: Seed = 0
    user_groups: Annotated[Path | None, FITTING.option("A file of users and their groups.")] = None
    item_groups: Annotated[Path | None, FITTING.option("A file of items and their groups.")] = None
    user_features: Annotated[Path | None, FITTING.option("A file of users and their features.")] = None
    item_features: Annotated[Path | None, FITTING.option("A file of items and their features.")] = None

    def estimator(self, threads: int | None) -> "fastmc.GS1MC":
        parameters = {name: vars(self)[name] for name in fastmc.GS1MC().get_params() if name in vars(self)}
        parameters["like_at"] = parse_like_at(self.like_at)
        return fastmc.GS1MC(**parameters, n_jobs=threads, random_state=self.seed)

    def attributes(self, encoding: str, threads: int | None) -> dict[str, Any]:
        """The groups and features, as `fit` takes them."""
        from fastmc.io.readers.by_id import read_attributes

        files = {name: value for name, value in vars(self).items() if isinstance(value, Path)}
        return {name: read_attributes(path, name.split("_")[0], encoding, threads) for name, path in files.items()}


@dataclass
class LargeFitOptions:
    scheduler: Scheduler = None
    checkpoint: Annotated[
        str | None, LARGE_JOBS.option("Keep each sweep here; run again to resume.", metavar="FOLDER"), Role.CHECKPOINT
    ] = None

    def arguments(self) -> dict[str, Any]:
        return {"client": self.scheduler, "checkpoint": self.checkpoint}


def refuse_options(group: Any, reason: str, but: Collection[str] = ()) -> None:
    """Refuse any option of this dataclass that was given, as it would be ignored."""
    for option in dataclasses.fields(group):
        if option.name not in but and getattr(group, option.name) != option.default:
            raise fastmc.InputError(f"{reason}, so {flag_of(option.name)} does not apply. Leave it out.")


def parse_like_at(text: str | None) -> Any:
    try:
        return text if text in (None, "mean") else float(text)
    except ValueError:
        raise fastmc.InputError(f'--like-at must be a number or "mean", not "{text}".') from None


def split_list(text: str | None) -> list[str] | None:
    return None if text is None else [entry.strip() for entry in text.split(",")]

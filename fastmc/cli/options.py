"""Options that several commands share, declared once as the fields of a class."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fastmc.completion.gs1mc import GS1MC
from fastmc.data.columns import PAIR
from fastmc.data.files.reading import Dialect, read_attributes, read_ratings, read_table
from fastmc.data.ratings import Ratings
from fastmc.data.tables import Table
from fastmc.errors import InputError, shown
from fastmc.runtime.workers import Workers


def _reading(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Reading")


def _fitting(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Fitting")


Threads = Annotated[int | None, typer.Option(help="The number of threads; by default one a core.")]
AllowUnknown = Annotated[bool, typer.Option("--allow-unknown", help="Go on even if none of the ids is known.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `fit` wrote.")]
RatingsFile = Annotated[Path, typer.Argument(metavar="RATINGS", help="A CSV, TSV or Parquet file, a row a rating.")]
TableOut = Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file; by default CSV is printed.")]


@dataclass
class PairOptions:
    """How to read a file of users and items."""

    user: Annotated[str | None, _reading("The user column: its name, or position from 0.", metavar="COLUMN")] = None
    item: Annotated[str | None, _reading("The item column.", metavar="COLUMN")] = None
    sep: Annotated[str | None, _reading("The separator; by default it is found from the file.")] = None
    encoding: Annotated[str, _reading("The encoding of text files.")] = "utf-8"
    header: Annotated[bool | None, _reading("Whether the first row names the columns.", "--header/--no-header")] = None

    def read_pairs(self, path: Path, model: GS1MC) -> Table:
        request = dataclasses.replace(model.model_.request(PAIR), named={"user": self.user, "item": self.item})
        with Workers(model.n_jobs) as workers:
            table, _ = read_table(path, request, Dialect(self.sep, self.encoding, self.header), workers)
        return dataclasses.replace(table, names=PAIR)


@dataclass
class RatingOptions(PairOptions):
    """How to read a file of ratings."""

    rating: Annotated[str | None, _reading("The rating column.", metavar="COLUMN")] = None
    time: Annotated[str | None, _reading("The time column.", metavar="COLUMN")] = None
    likes: Annotated[str | None, _reading("The codes that are likes, such as 1,2,3.", metavar="CODES")] = None
    dislikes: Annotated[str | None, _reading("The codes that are dislikes.", metavar="CODES")] = None
    missing: Annotated[str | None, _reading("The codes that are no rating.", metavar="CODES")] = None

    def read(self, path: Path, threads: int | None) -> Ratings:
        options = dataclasses.asdict(self)
        codes: dict[str, Any] = {name: split_list(options[name]) for name in ("likes", "dislikes", "missing")}
        return read_ratings(path, **(options | codes), n_jobs=threads)


@dataclass
class FitOptions:
    """The estimator's parameters, and the files that `fit` takes beside the ratings."""

    like_at: Annotated[str | None, _fitting('The lowest like, or "mean"; by default above the midpoint.', "RATING")] = (
        None
    )
    scale: Annotated[tuple[float, float] | None, _fitting("The ends of the scale.", "LOW HIGH")] = None
    rank: Annotated[int | None, _fitting("The number of factors; by default it is chosen for you.")] = None
    who_rated_what: Annotated[bool, _fitting("Learn from which items people chose to rate.")] = True
    graded: Annotated[bool, _fitting("Learn from the grades among likes and dislikes.")] = True
    solver: Annotated[str, _fitting("variational, or map for the paper's objective.")] = "variational"
    penalty: Annotated[float | None, _fitting("The map solver's λ.")] = None
    max_iter: Annotated[int | None, _fitting("Stop after this many sweeps.")] = None
    seed: Annotated[int, _fitting("The seed of the fit and of any split.")] = 0
    user_groups: Annotated[Path | None, _fitting("A file of users and their groups.")] = None
    item_groups: Annotated[Path | None, _fitting("A file of items and their groups.")] = None
    user_features: Annotated[Path | None, _fitting("A file of users and their features.")] = None
    item_features: Annotated[Path | None, _fitting("A file of items and their features.")] = None

    def estimator(self, threads: int | None) -> GS1MC:
        parameters = {name: vars(self)[name] for name in GS1MC().get_params() if name in vars(self)}
        if self.like_at not in (None, "mean"):
            try:
                parameters["like_at"] = float(self.like_at)
            except ValueError:
                raise InputError(f'--like-at must be a number or "mean", not {shown(self.like_at)}.') from None
        return GS1MC(**parameters, n_jobs=threads, random_state=self.seed)

    @property
    def files(self) -> dict[str, Path]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Path)}

    def attributes(self, encoding: str) -> dict[str, Any]:
        return {name: read_attributes(path, name.split("_")[0], encoding) for name, path in self.files.items()}


def split_list(text: str | None) -> list[str] | None:
    return None if text is None else [entry.strip() for entry in text.split(",")]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass that a command takes, and hand the command the instances."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: its.annotation for name, its in parameters.items() if dataclasses.is_dataclass(its.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def run(**options: Any) -> None:
        built = {name: groups[name](**{field: options.pop(field) for field in its}) for name, its in fields.items()}
        command(**built, **options)

    flat = [its for name, its in parameters.items() if name not in groups]
    flat += [field for its in fields.values() for field in its.values()]
    setattr(run, "__signature__", inspect.Signature([its.replace(kind=its.KEYWORD_ONLY) for its in flat]))  # noqa: B010
    run.__annotations__ = {its.name: its.annotation for its in flat}
    return run

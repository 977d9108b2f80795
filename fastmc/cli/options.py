"""Single options that several commands share, and helpers that parse and check options."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import fastmc
from fastmc.cli.panels import FITTING, LARGE_JOBS
from fastmc.cli.paths import flag_of

RatingsFiles = Annotated[
    list[Path],
    typer.Argument(metavar="RATINGS...", help="Files, Parquet folders, patterns, - for standard input, or a store."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `fit` wrote.")]

Threads = Annotated[int | None, typer.Option(help="The number of threads; by default one for each core.")]
LikeAt = Annotated[
    str | None, FITTING.option('The lowest like, or "mean"; by default above the midpoint.', metavar="RATING")
]
ScaleEnds = Annotated[tuple[float, float] | None, FITTING.option("The ends of the scale.", metavar="LOW HIGH")]
Seed = Annotated[int, FITTING.option("The seed of every random choice.")]
AllowUnknown = Annotated[bool, typer.Option("--allow-unknown", help="Go on even if none of the ids is known.")]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Go on even if most of the model of --init is dropped.")
]
StoreFolder = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="Where the model's store is, if it has moved.")
]
Scheduler = Annotated[str | None, LARGE_JOBS.option("A Dask scheduler, whose workers do the work.", metavar="ADDRESS")]
KeepHistory = Annotated[bool, typer.Option(help="Keep who rated what in the model file.")]


def refuse_options(group: Any, reason: str, allowed: Collection[str] = ()) -> None:
    """Refuse any option of this group that the user gave, because the command would ignore it."""
    for option in dataclasses.fields(group):
        if option.name not in allowed and getattr(group, option.name) != option.default:
            raise fastmc.InputError(f"{reason}, so {flag_of(option.name)} does not apply. Leave it out.")


def parse_like_at(text: str | None) -> float | Literal["mean"] | None:
    if text is None:
        return None
    if text == "mean":
        return "mean"
    try:
        return float(text)
    except ValueError:
        raise fastmc.InputError(f'--like-at must be a number or "mean", not "{text}".') from None


def split_list(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",")]

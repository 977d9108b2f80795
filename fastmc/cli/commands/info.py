"""The `info` command."""

import contextlib
import zipfile
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import fastmc
from fastmc.cli.descriptions import (
    describe_features,
    describe_fit,
    describe_scale,
    model_facts,
    ratings_facts,
    scale_facts,
)
from fastmc.cli.input_options import RatingOrClickOptions
from fastmc.cli.options import LikeAt, ScaleEnds, Threads, parse_like_at, refuse_options
from fastmc.cli.output import Output
from fastmc.cli.registration import Command
from fastmc.cli.startup import preload


def info(
    files: Annotated[list[Path], typer.Argument(metavar="FILES...", help="Files of ratings, a store, or one model.")],
    output: Output,
    reading: RatingOrClickOptions,
    like_at: LikeAt = None,
    scale: ScaleEnds = None,
    threads: Threads = None,
) -> None:
    """Describe a file of ratings, a store or a model.

    For ratings, it shows how the other commands would read them.
    """
    if len(files) == 1 and _is_model(files[0]):
        refuse_options(reading, f"{files[0]} is a model")
        if like_at is not None or scale is not None:
            raise fastmc.InputError(f"{files[0]} is a model, with its own scale. Leave out --like-at and --scale.")
        preload("estimators.loading")
        _show_model(fastmc.load(files[0]), output)
    else:
        ratings = reading.read_ratings(files, threads, Output(quiet=True))  # the summary is shown below, as a result
        _show_store(ratings, output)
        _show_ratings(ratings, parse_like_at(like_at), scale, output)


def _is_model(path: Path) -> bool:
    """Workbooks and SciPy's files are zip archives too. A damaged model can be recognised only by its suffix."""
    from fastmc.io.readers.input_paths import input_files, named_store

    if named_store(path):
        return False
    files = input_files(path)
    if files and files[0].is_file():
        with contextlib.suppress(OSError, zipfile.BadZipFile), files[0].open("rb") as stream:
            return "fastmc.json" in zipfile.ZipFile(stream).namelist()
    return path.suffix.lower() == ".fastmc"


def _show_model(model: "fastmc.GS1MC | fastmc.ImplicitRecommender", output: Output) -> None:
    facts = model_facts(model)
    has_history = model.model_.history is not None
    has_diverged = isinstance(model, fastmc.GS1MC) and model.model_.is_spoiled
    output.record(model=facts | {"history": has_history, "spoiled": has_diverged, "parameters": model.get_params()})
    start = (
        "A {estimator} model of {n_ratings:,} ratings" if "scale" in facts else "An {estimator} of {n_ratings:,} pairs"
    )
    output.show((start + " by {n_users:,} users of {n_items:,} items").format(**facts))
    output.show(f"parameters: {model!r}")
    for line in *describe_scale(model), describe_fit(model), *describe_features(model.model_.feature_uses()):
        output.show(line)
    if has_diverged:
        from fastmc.factors.serialization.diverged import spoiled_error

        output.show(str(spoiled_error()))
    elif facts["estimator"] == "CDMC":  # `isinstance` would import the clustering code for every model
        groups = cast("fastmc.CDMC", model)
        output.show(groups.summary())
        output.record(user_clusters=groups.cluster_sizes("user"), item_clusters=groups.cluster_sizes("item"))
    output.show(f"It {'holds' if has_history else 'does not hold'} who rated what.")


def _show_store(ratings: "fastmc.Ratings", output: Output) -> None:
    from fastmc.io.readers.input_paths import input_files
    from fastmc.io.store.stored_rows import StoredRows

    rows = ratings.by_user
    if not isinstance(rows, StoredRows):
        return
    n_bytes = sum(file.stat().st_size for file in input_files(rows.address.folder))
    index = rows.index
    facts = {"bytes": n_bytes, "times": index.has_times, "appends": index.n_appends, "parts": index.n_parts}
    output.record(store=rows.address._asdict() | facts)
    output.show(f"A store of {n_bytes / 1e6:,.1f} MB, {'with' if ratings.cells.has_times else 'without'} times")
    if index.n_appends:
        output.show(f"appends: {index.n_appends:,}; parts on disk: {index.n_parts}")


def _show_ratings(ratings: "fastmc.Ratings", like_at: Any, ends: tuple[float, float] | None, output: Output) -> None:
    import numpy as np

    if ratings.is_implicit and (like_at is not None or ends is not None):
        raise fastmc.InputError("Implicit data has no scale. Leave out --like-at and --scale.")
    facts = ratings_facts(ratings)
    output.show(ratings.summary())
    for kind, rows in {"user": ratings.by_user, "item": ratings.by_item}.items():
        least, median, most = np.quantile(rows.counts, (0, 0.5, 1), method="lower")
        facts[f"per_{kind}"] = {"least": least, "median": median, "most": most}
        noun = "pairs" if ratings.is_implicit else "ratings"
        output.show(f"{noun} for each {kind}: {least:,} to {most:,}, median {median:,}")
    if not ratings.is_implicit:
        facts |= _show_scale(ratings, like_at, ends, output)
    output.record(ratings=facts)


def _show_scale(
    ratings: "fastmc.Ratings", like_at: Any, ends: tuple[float, float] | None, output: Output
) -> dict[str, Any]:
    """Returns the facts that it has shown."""
    from fastmc.data.scale import Scale

    try:
        scale = Scale.of_ratings(ratings, like_at, ends)
    except fastmc.InputError as error:  # not a failure: the description helps the user to choose the options
        output.show(f"scale: unclear. {error}")
        return {"scale": None, "like_share": None}
    like_share = ratings.value_counts[scale.liked(ratings.values)].sum() / len(ratings)
    output.show(f"scale: {scale}")
    output.show(f"{like_share:.1%} of the ratings are likes")
    return {"scale": scale_facts(scale), "like_share": like_share}


COMMAND = Command(
    info,
    preloads=["io.readers.reading"],
    examples=["info ratings.csv", "info clicks.csv --implicit", "info model.fastmc --json"],
)

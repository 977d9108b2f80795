"""The options and the steps of the commands that fit a model."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fastmc
from fastmc.cli.descriptions import describe_features, describe_fit, describe_scale, model_facts, predicts_likes
from fastmc.cli.options import LikeAt, ScaleEnds, Scheduler, Seed, parse_like_at, refuse_options
from fastmc.cli.output import FileOutput, Output
from fastmc.cli.panels import FITTING, LARGE_JOBS
from fastmc.cli.paths import PathRole

if TYPE_CHECKING:
    from fastmc.estimators.model_file import PlainEstimator
    from fastmc.factors.solvers.solver import Progress

ONLY_FOR_RATINGS = "This is implicit data, which has no likes, factors or sweeps"

# The arguments of `fit` that come from a file, by whose ids the file holds.
ATTRIBUTE_NAMES = {"user": ("user_groups", "user_features"), "item": ("item_groups", "item_features")}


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

    def common_parameters(self, threads: int | None) -> dict[str, Any]:
        """The parameters that `GS1MC` and `CDMC` both take."""
        return {
            "like_at": parse_like_at(self.like_at),
            "scale": self.scale,
            "rank": self.rank,
            "who_rated_what": self.who_rated_what,
            "graded": self.graded,
            "penalty": self.penalty,
            "max_iter": self.max_iter,
            "n_jobs": threads,
            "random_state": self.seed,
        }

    def make_estimator(self, threads: int | None, is_implicit: bool) -> "PlainEstimator":
        from fastmc.estimators.plain_gs1mc import PlainGS1MC
        from fastmc.estimators.plain_implicit_recommender import PlainImplicitRecommender

        if is_implicit:
            refuse_options(self, ONLY_FOR_RATINGS, allowed=["seed", *ATTRIBUTE_NAMES["user"], *ATTRIBUTE_NAMES["item"]])
            return PlainImplicitRecommender(n_jobs=threads, random_state=self.seed)
        parameters = self.common_parameters(threads)
        parameters["solver"] = self.solver  # the estimator checks the name
        return PlainGS1MC(**parameters)

    def read_attributes(self, ratings: "fastmc.Ratings", encoding: str, threads: int | None) -> dict[str, Any]:
        """The groups and features, as `fit` takes them."""
        from fastmc.io.readers.by_id import read_attributes

        attributes = {}
        for (kind, names), id_name in zip(ATTRIBUTE_NAMES.items(), ratings.cells.names, strict=True):
            for name in names:
                path = getattr(self, name)
                if path is not None:
                    attributes[name] = read_attributes(path, kind, encoding, threads, id_name)
        return attributes


@dataclass
class LargeFitOptions:
    scheduler: Scheduler = None
    checkpoint: Annotated[
        str | None,
        LARGE_JOBS.option("Keep each sweep here; run again to resume.", metavar="FOLDER"),
        PathRole.CHECKPOINT,
    ] = None

    def fit_arguments(self) -> dict[str, Any]:
        return {"client": self.scheduler, "checkpoint": self.checkpoint}


def fit_model(model: "PlainEstimator", ratings: "fastmc.Ratings", output: Output, **fit_arguments: Any) -> None:
    """Fit with a progress bar. Then note the rule for likes, and how the fit went."""
    started = time.perf_counter()
    with output.progress("Fitting") as progress:
        model.fit(ratings, **progress_argument(model, progress), **fit_arguments)
    seconds = time.perf_counter() - started
    for line in describe_scale(model) + describe_features(model.model_.feature_uses()):
        output.note(line)
    output.note(f"{describe_fit(model)}, {seconds:.2f} s")
    output.record(model=model_facts(model))


def progress_argument(model: "PlainEstimator", progress: "Progress | None") -> dict[str, Any]:
    """A fit to implicit data has no sweeps to report."""
    return {"progress": progress} if predicts_likes(model) else {}


def note_features(ratings: "fastmc.Ratings", attributes: dict[str, Any], threads: int | None, output: Output) -> None:
    """Say how a fit to all of these ratings takes the features. This is for a command that keeps no model."""
    from fastmc.data.attributes import Attributes
    from fastmc.factors.population import RatedIds
    from fastmc.runtime.workers import Workers

    uses = []
    for kind, ids, rows in ("user", ratings.users, ratings.by_user), ("item", ratings.items, ratings.by_item):
        with Workers(threads) as workers:
            tables = Attributes.of(kind, None, attributes.get(f"{kind}_features"), workers)
        uses += RatedIds.of(ids, rows.counts, tables, allow_unknown=True).encoding.feature_uses(kind)
    for line in describe_features(uses):
        output.note(line)
    if uses:
        output.record(features=[use._asdict() for use in uses])


def save_model(
    model: "PlainEstimator",
    path: Path,
    history: bool,
    output: FileOutput,
    lists: bool = False,
    scheduler: str | None = None,
) -> None:
    model.n_jobs = None  # --threads applies to this run, so it is not saved
    model.save(path, history=history, lists=lists, client=scheduler, overwrite=output.force)
    output.note_written(path)

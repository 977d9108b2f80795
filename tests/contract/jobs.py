"""Runs every estimator in Python and on the command line, through one interface."""

import io
import json
import signal
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import fastmc
from fastmc.cli import main

_READING = "likes", "dislikes", "missing"
_FLAGS = {"n_jobs": "threads", "random_state": "seed", "n": "top"}


@dataclass(frozen=True)
class EstimatorCase:
    name: str
    command: str  # with the files that it writes
    table: str | None = None  # the attribute with a row for each user, which the command writes to users.parquet
    parameters: dict = field(default_factory=dict)
    flags: str = ""  # that choose this estimator, and stand for those parameters

    def make(self, **options):
        return getattr(fastmc, self.name)(**self.parameters, **options)

    def rows(self, model, table=None):
        """All that a fitted model says of each user. `table` is the part that a command has written."""
        parts = []
        if self.table:
            parts.append(getattr(model, self.table) if table is None else table)
        if self.predicts:
            parts.append(model.user_factors_)
        elif self.recommends:
            lists = model.recommend(n=2).groupby("user").agg(best=("item", "first"), score=("score", "sum"))
            parts.append(lists.reindex(model.model_.users.ids.ids).fillna({"score": 0}))
        return pd.concat(parts, axis=1)

    @property
    def predicts(self):
        return self.name in ("GS1MC", "CDMC")

    @property
    def is_implicit(self):
        return self.name == "ImplicitRecommender"

    @property
    def recommends(self):
        """Such an estimator also has a model file."""
        return self.predicts or self.is_implicit


FIT = "fit --out model.fastmc"
CLUSTER = "cluster --model-out model.fastmc --out users.parquet"
ESTIMATORS = {
    "GS1MC": EstimatorCase("GS1MC", FIT),
    "map": EstimatorCase("GS1MC", FIT, None, {"solver": "map"}, "--solver map"),
    "CDMC": EstimatorCase("CDMC", CLUSTER, "user_clusters_"),
    "ssc": EstimatorCase(
        "CDMC", CLUSTER, "user_clusters_", {"method": "ssc", "max_iter": 2}, "--method ssc --max-iter 2"
    ),
    "implicit": EstimatorCase("ImplicitRecommender", FIT, flags="--implicit"),
    "detector": EstimatorCase("AttackDetector", "detect --out users.parquet", "users_"),
    "UMA": EstimatorCase("UMA", "detect --out users.parquet", "users_", flags="--method uma"),
}


def _for_estimators(is_wanted):
    return pytest.mark.parametrize(
        "estimator", [name for name, case in ESTIMATORS.items() if is_wanted(case)], indirect=True
    )


for_predictors = _for_estimators(lambda case: case.predicts)
for_recommenders = _for_estimators(lambda case: case.recommends)
for_readers_of_ratings = _for_estimators(lambda case: not case.is_implicit)


class PythonJob:
    """Takes frames. After `fit`, `summary` is what the user learns about the ratings."""

    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, table, init=None, user_groups=None, **options):
        """A row for each user."""
        reading = {name: options.pop(name, None) for name in _READING}
        ratings = fastmc.Ratings.from_frame(table, implicit=self.estimator.is_implicit, **reading)
        extras = {"init": init and fastmc.load(init), "user_groups": user_groups}
        self.model = self.estimator.make(**options)
        self.model.fit(ratings, **{name: value for name, value in extras.items() if value is not None})
        self.summary = ratings.summary()
        if self.estimator.recommends:
            self.model.save("model.fastmc")
        if self.estimator.predicts:
            self.summary += f"\nscale: {self.model.scale_}"
        return self.estimator.rows(self.model)

    def predict(self, pairs, **options):
        return self.model.predict_frame(pairs, **options)

    def recommend(self, users, **options):
        return self.model.recommend(users, **options)

    def accuracy(self, table):
        return fastmc.evaluate(self.model, table)["accuracy"]


class CommandJob:
    """Takes the same frames, as CSV files. A refusal becomes an `InputError`, and a failure an `OSError`."""

    def __init__(self, estimator):
        self.estimator = estimator

    @property
    def model(self):
        return fastmc.load("model.fastmc")

    def fit(self, table, user_groups=None, **options):
        table.to_csv("ratings.csv", index=False)
        if user_groups is not None:
            pd.DataFrame(user_groups.items(), columns=["user", "group"]).to_csv("groups.csv", index=False)
            options["user_groups"] = "groups.csv"
        self.summary = "".join(command(f"{self.estimator.command} ratings.csv {self.estimator.flags}", **options))
        table = pd.read_parquet("users.parquet").set_index("user") if self.estimator.table else None
        return self.estimator.rows(self.model if self.estimator.recommends else None, table)

    def predict(self, pairs, **options):
        pairs.to_csv("pairs.csv", index=False)
        command("predict model.fastmc pairs.csv --out rows.parquet", **options)
        return pd.read_parquet("rows.parquet")

    def recommend(self, users, **options):
        command("recommend model.fastmc --out lists.parquet", users=users, **options)
        return pd.read_parquet("lists.parquet")

    def accuracy(self, table):
        table.to_csv("test.csv", index=False)
        return json.loads(command("evaluate test.csv --model model.fastmc --json")[0])["figures"]["accuracy"]


def command(line, **options):
    """Standard output and standard error of a command, run in this process. Options go by their names in Python."""
    arguments = line.split() + [_as_option(name, value) for name, value in options.items()]
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    handler = signal.getsignal(signal.SIGTERM)
    status = None
    with mock.patch.multiple(sys, argv=["fastmc", *arguments], stdout=out, stderr=err), mock.patch("gc.freeze"):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    message = err.buffer.getvalue().decode()
    if status == 1:
        raise OSError(message)
    if status == 2:
        raise fastmc.InputError(message)
    if status:
        raise SystemExit(status)
    return out.buffer.getvalue().decode(), message


def _as_option(name, value):
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    if value is True:
        return flag
    if isinstance(value, list):
        value = ",".join(map(str, value))
    return f"{flag}={value}"


def fitted_rows(estimator, *data, **options):
    return estimator.rows(estimator.make(**options).fit(*data))


def written_files():
    """The content of each file that a job has written to the current folder."""
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".csv"}

"""Every estimator through both of its doors, Python and the command line, behind one face."""

import io
import json
import signal
import sys
from dataclasses import dataclass, field
from unittest import mock

import pandas as pd

import fastmc
from fastmc.cli import main

_READING = "likes", "dislikes", "missing"
_FLAGS = {"n_jobs": "threads", "random_state": "seed", "n": "top"}


@dataclass(frozen=True)
class Estimator:
    name: str
    command: str  # with the files that it writes
    table: str | None = None  # the attribute with a row for each user, which the command writes to users.parquet
    parameters: dict = field(default_factory=dict)
    flags: str = ""  # that choose this estimator, and stand for those parameters

    def make(self, **options):
        return getattr(fastmc, self.name)(**self.parameters, **options)

    def rows(self, model, table=None):
        """All that a fitted model says of each user. `table` is the part that a command has written."""
        parts = [getattr(model, self.table) if table is None else table] if self.table else []
        return pd.concat([*parts, model.user_factors_] if self.predicts else parts, axis=1)

    @property
    def predicts(self):
        return "model.fastmc" in self.command


FIT, CLUSTER = "fit --out model.fastmc", "cluster --model-out model.fastmc --out users.parquet"
ESTIMATORS = {
    "GS1MC": Estimator("GS1MC", FIT),
    "map": Estimator("GS1MC", FIT, None, {"solver": "map"}, "--solver map"),
    "CDMC": Estimator("CDMC", CLUSTER, "user_clusters_"),
    "ssc": Estimator("CDMC", CLUSTER, "user_clusters_", {"method": "ssc", "max_iter": 2}, "--method ssc --max-iter 2"),
    "detector": Estimator("AttackDetector", "detect --out users.parquet", "users_"),
    "UMA": Estimator("UMA", "detect --out users.parquet", "users_", flags="--method uma"),
}


class PythonJob:
    """Takes frames. After `fit`, `told` is what the user is told of the ratings."""

    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, table, init=None, user_groups=None, **options):
        """A row for each user."""
        ratings = fastmc.Ratings.from_frame(table, **{name: options.pop(name, None) for name in _READING})
        extras = {"init": init and fastmc.load(init), "user_groups": user_groups}
        self.model = self.estimator.make(**options)
        self.model.fit(ratings, **{name: its for name, its in extras.items() if its is not None})
        self.told = ratings.summary()
        if self.estimator.predicts:
            self.model.save("model.fastmc")
            self.told += f"\nscale: {self.model.scale_}"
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
        self.told = "".join(command(f"{self.estimator.command} ratings.csv {self.estimator.flags}", **options))
        table = pd.read_parquet("users.parquet").set_index("user") if self.estimator.table else None
        return self.estimator.rows(self.model if self.estimator.predicts else None, table)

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
    arguments = line.split()
    for name, value in options.items():
        flag = "--" + _FLAGS.get(name, name).replace("_", "-")
        arguments.append(
            flag if value is True else f"{flag}={','.join(map(str, value)) if isinstance(value, list) else value}"
        )
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    handler, status = signal.getsignal(signal.SIGTERM), None
    with mock.patch.multiple(sys, argv=["fastmc", *arguments], stdout=out, stderr=err), mock.patch("gc.freeze"):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    printed = out.buffer.getvalue().decode(), err.buffer.getvalue().decode()
    if status:
        raise {1: OSError(printed[1]), 2: fastmc.InputError(printed[1])}.get(status, SystemExit(status))
    return printed

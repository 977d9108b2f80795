"""From a CSV file to a saved, converged model at default settings, beside pandas and one run of LIBMF."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from bench.peers.recommenders import LIBMF_SETTINGS, Libmf
from bench.speed.shapes import with_text_ids
from fastmc import GS1MC, load, read_ratings
from fastmc.metrics import log_loss
from support.datasets import held_out_loss, reference_split

NAME = "generated-10m"


class PandasAndLibmf(Libmf):
    """LIBMF as its users feed it. It saves nothing."""

    def fit_file(self, path, threads):
        table = pd.read_csv(path)
        users, self.user_ids = pd.factorize(table.user)
        items, self.item_ids = pd.factorize(table.item)
        self.triples = np.empty((len(table), 3), np.float32)
        self.triples[:, 0] = users
        self.triples[:, 1] = items
        self.triples[:, 2] = 2 * table.rating - 1
        self.fit(*LIBMF_SETTINGS[NAME], threads)

    def loss_on(self, split):
        """A pair with an unseen id gets the share of likes."""
        rows = np.array([self.user_ids.get_indexer(split.test.user), self.item_ids.get_indexer(split.test.item)])
        p_like = expit(self.model.predict(rows.clip(0).T).astype(np.float64))
        return log_loss(split.liked, np.where(rows.min(axis=0) < 0, split.train.rating.mean(), p_like))


@pytest.fixture(scope="module", params=["integer", "text"])
def csv(request, tmp_path_factory):
    """The kind of ids, the file of the training ratings, and the split."""
    split = reference_split(NAME)
    if request.param == "text":
        split = split._replace(train=with_text_ids(split.train), test=with_text_ids(split.test))
    path = tmp_path_factory.mktemp("csv") / "ratings.csv"
    pl.from_pandas(split.train).write_csv(path)
    yield request.param, path, split
    path.unlink()


@pytest.mark.parametrize("threads", sorted({1, os.cpu_count()}))
def test_from_a_file_to_a_saved_model(race, report, csv, threads, tmp_path):
    kind, path, split = csv
    peer = PandasAndLibmf(reference_split(NAME))
    label = f"{kind} ids, n_jobs={threads}"
    race(
        f"{label}: pandas and LIBMF over ours, CSV to saved model",
        lambda: GS1MC(n_jobs=threads).fit(read_ratings(path, n_jobs=threads)).save(tmp_path / "model"),
        lambda: peer.fit_file(path, threads),
    )
    ours = load(tmp_path / "model")
    assert ours.converged_
    report(f"{label}: log-loss", f"{held_out_loss(ours, split):.4f}", f"LIBMF {peer.loss_on(split):.4f}")


def test_reading_alone(race, csv):
    kind, path, _ = csv
    race(
        f"{kind} ids: read_csv and factorize over read_ratings, which also sorts",
        lambda: read_ratings(path),
        lambda: [pd.factorize(column) for _, column in pd.read_csv(path).iloc[:, :2].items()],
    )

"""A pick model that is built on a cluster, and bulk output there, against the same in memory."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import CDMC, GS1MC, ImplicitRecommender
from fastmc.ranking.scorer import Scorer
from fastmc.sharding.dask_cluster import DaskCluster

FEATURES = {
    "user_features": pd.DataFrame({"age": np.arange(1600.0) % 7}),
    "item_features": pd.DataFrame({"year": np.arange(310.0)}),
}


def timed(table):
    """Each item is picked at about its own time, so there is a trend."""
    noise = np.random.default_rng(0).normal(0, 60, len(table))
    return table.assign(time=(1.6e9 + 1e4 * (table.item + noise)).astype(np.int64))


@pytest.fixture(scope="module")
def table():
    return timed(fastmc.generate_ratings(30_000, 1500, 300))


@pytest.fixture(scope="module")
def store(table, tmp_path_factory):
    return fastmc.prepare(table, tmp_path_factory.mktemp("picks") / "store")


@pytest.fixture(scope="module")
def model(store):
    return GS1MC(max_iter=2).fit(store, **FEATURES)


def clicks_of(table, order):
    clicks = table.drop(columns="rating")
    if order == "places":
        return clicks.assign(time=clicks.groupby("user").time.rank("first").astype(int))
    return clicks if order == "dates" else clicks.drop(columns="time")


def assert_same_lists(lists, expected):
    assert_allclose(lists.score, expected.score, rtol=0.01, atol=1e-6)
    assert (lists.item == expected.item).mean() > 0.995


@pytest.mark.parametrize(
    ("order", "negligible_share", "attributes"), [(None, 0.05, FEATURES), ("dates", 0.05, {}), ("places", 0.5, {})]
)
def test_a_fit_gives_the_lists_from_memory(
    inner_client, table, tmp_path, monkeypatch, order, negligible_share, attributes
):
    monkeypatch.setattr("fastmc.picks.inner_split._MOST_USERS", 400)
    monkeypatch.setattr("fastmc.picks.inner_split._NEGLIGIBLE_SHARE", negligible_share)
    clicks = clicks_of(table, order)
    store = fastmc.prepare(clicks, tmp_path / "store", implicit=True)
    with monkeypatch.context() as patch:
        patch.setattr(store.by_user.index, "cells", None)  # the workers open the store themselves
        patch.setattr(store.by_user.index, "times", None)
        model = ImplicitRecommender().fit(store, client=inner_client, **attributes)
    assert_same_lists(model.recommend(), ImplicitRecommender().fit(clicks, **attributes).recommend())
    assert (model.model_.picks.model(None).trend is not None) == (order == "dates")
    assert not inner_client.futures


def test_a_worker_with_little_memory_builds_the_same_graph(inner_client, table, tmp_path, monkeypatch):
    monkeypatch.setattr("fastmc.picks.inner_split._MOST_USERS", 20)
    store = fastmc.prepare(clicks_of(table, None), tmp_path / "store", implicit=True)
    expected = ImplicitRecommender().fit(store, client=inner_client).recommend()
    monkeypatch.setattr("fastmc.picks.sharded_training_set._HISTORIES_SHARE", 1e-6)
    monkeypatch.setattr("fastmc.picks.graphs._ITEMS_PER_TASK", 16)
    assert_frame_equal(ImplicitRecommender().fit(store, client=inner_client).recommend(), expected)


@pytest.mark.parametrize("history", [True, False])
def test_saving_builds_the_pick_model_on_the_cluster(inner_client, table, store, tmp_path, monkeypatch, history):
    GS1MC(max_iter=1).fit(table).save(tmp_path / "expected", lists=True, history=history)
    model = GS1MC(max_iter=1).fit(store)
    monkeypatch.setattr("fastmc.picks.training_set.LocalTrainingSet.of", None)
    model.save(tmp_path / "model", lists=True, history=history, client=inner_client)
    lists, expected = (fastmc.load(tmp_path / name).recommend(exclude=table) for name in ("model", "expected"))
    assert_same_lists(lists, expected)


def test_a_nightly_job_builds_it_once(inner_client, store, tmp_path, monkeypatch):
    monkeypatch.setattr("fastmc.picks.training_set.LocalTrainingSet.of", None)
    model = GS1MC(max_iter=1).fit(store)
    model.recommend_to_parquet(tmp_path / "lists", client=inner_client)
    model.save(tmp_path / "model", lists=True)
    assert_frame_equal(pd.read_parquet(tmp_path / "lists"), fastmc.load(tmp_path / "model").recommend())


class ByRow(Scorer):
    def item_vectors(self, rows):
        return np.column_stack([np.cos(rows), np.sin(rows)])

    def query_vectors(self, queries, workers):
        return self.item_vectors(queries.rows)


PAIRS = pd.DataFrame({"user": np.arange(6000) % 1700, "item": np.arange(6000) % 301})


@pytest.fixture
def several_parts(monkeypatch):
    monkeypatch.setattr("fastmc.ranking.top_n._QUERIES_PER_BATCH", 160)
    monkeypatch.setattr("fastmc.ranking.top_n._RATINGS_PER_BATCH", 2000)


def check_lists(client, model, folder, *arguments, **options):
    model.recommend_to_parquet(folder, *arguments, **options, client=client)
    model.recommend_to_parquet(folder.with_name("expected"), *arguments, **options)
    assert_frame_equal(pd.read_parquet(folder), pd.read_parquet(folder.with_name("expected")))


@pytest.mark.parametrize(
    "options",
    [
        {"explain": True, "exclude": PAIRS},
        {"users": [1599, -1, *range(400, 0, -1)], "by": "like", "candidates": range(50)},
        {"candidates": PAIRS, "by": ByRow()},
        {"users": []},
    ],
    ids=lambda options: " ".join(options),
)
def test_bulk_lists_take_every_option(inner_client, model, tmp_path, several_parts, options):
    check_lists(inner_client, model, tmp_path / "lists", **options)


def test_bulk_lists_of_every_kind_of_model(inner_client, table, model, tmp_path, several_parts):
    check_lists(inner_client, model.fold_in(table[:50].assign(user=5000)), tmp_path / "lists")
    named = table.assign(user="u" + table.user.astype(str))
    check_lists(inner_client, CDMC(2, 2, max_iter=1).fit(named), tmp_path / "lists")
    clicks = ImplicitRecommender().fit(clicks_of(named, "dates"))
    check_lists(inner_client, clicks, tmp_path / "lists")
    clicks.save(tmp_path / "private", history=False)
    check_lists(inner_client, fastmc.load(tmp_path / "private"), tmp_path / "lists", exclude=named)


def test_each_further_user_moves_few_bytes(inner_client, tmp_path, monkeypatch):
    """What the caller sends passes through the scheduler, so it counts twice."""
    moved = []
    upload = DaskCluster.upload
    results = DaskCluster.results

    def counted_upload(cluster, parcel, workers):
        moved[-1] += (1 + len(workers)) * parcel.nbytes
        return upload(cluster, parcel, workers)

    def counted_results(cluster, futures):
        answers = results(cluster, futures)
        moved[-1] += len(pickle.dumps(answers))
        return answers

    monkeypatch.setattr(DaskCluster, "upload", counted_upload)
    monkeypatch.setattr(DaskCluster, "results", counted_results)
    monkeypatch.setattr("fastmc.picks.inner_split._MOST_USERS", 50)
    for n_users in 2000, 11_000:
        store = fastmc.prepare(fastmc.generate_ratings(100_000, n_users, 300), tmp_path / str(n_users))
        model = GS1MC(max_iter=1).fit(store)
        model.save(tmp_path / "model")  # computes the SVD of who rated what, which this short fit has left out
        moved.append(0)
        model.save(tmp_path / "model", lists=True, client=inner_client)
        moved.append(0)
        model.recommend_to_parquet(tmp_path / "lists", client=inner_client)
        moved.append(0)
        model.predict_to_parquet(tmp_path / "scores", store, client=inner_client)
    picks, lists, predictions = np.subtract(moved[3:], moved[:3]) / 9000
    assert picks < 20
    assert 250 < lists < 400
    assert 250 < predictions < 400

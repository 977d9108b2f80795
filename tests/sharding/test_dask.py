"""A real cluster of two worker processes on this machine."""

import os
import pickle
import shutil
import signal
import socket

import distributed
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import CDMC, GS1MC, InputError
from fastmc.io.store.mapped_columns import MappedColumn
from fastmc.sharding import dask_cluster, dask_connection
from tests.helpers import frame, p_like


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as local, distributed.Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def graded(thumbs):
    return thumbs.assign(rating=1 + 3 * thumbs.rating + (thumbs.user + thumbs.item) % 2)


@pytest.fixture(scope="module")
def folder(graded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask") / "store"
    fastmc.prepare(graded, folder)
    return folder


@pytest.fixture(scope="module")
def expected(graded):
    return GS1MC().fit(graded)


@pytest.fixture
def store(folder):
    return fastmc.open_store(folder)


def assert_same_model(model, expected, pairs):
    assert_allclose(p_like(model, pairs), p_like(expected, pairs), atol=1e-4)


def test_memory_store_and_cluster_give_one_model(client, graded, store, expected, monkeypatch):
    assert_array_equal(p_like(GS1MC().fit(store), graded), p_like(expected, graded))
    with monkeypatch.context() as patch:
        patch.setattr(MappedColumn, "__getitem__", None)  # only the workers read ratings
        model = GS1MC().fit(store, client=client)
    assert_same_model(model, expected, graded)
    assert_array_equal(p_like(GS1MC().fit(store, client=client), graded), p_like(model, graded))
    assert not client.futures


def test_clusters_a_warm_start_and_a_checkpoint(client, graded, store, expected, tmp_path):
    GS1MC(max_iter=1).fit(store, init=expected, client=client, checkpoint=tmp_path)
    model = CDMC(2, 2).fit(store, init=expected, client=client.scheduler.address, checkpoint=tmp_path)
    labels = CDMC(2, 2).fit(graded, init=expected).user_clusters_.cluster
    assert (model.user_clusters_.cluster == labels).mean() > 0.998


class DieOnce(distributed.WorkerPlugin):
    """Kills the first worker that reaches its `count`th task."""

    def __init__(self, marker, count):
        self.marker = marker
        self.count = count

    def transition(self, key, start, finish, **_):
        if finish != "executing":
            return
        self.count -= 1
        if self.count == 0:
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_dies_in_mid_sweep(client, graded, store, tmp_path):
    def schedule_death(sweep):
        if sweep.number == 3:
            client.register_plugin(DieOnce(tmp_path / "died", 5), name="die")

    undisturbed = GS1MC().fit(store, client=client)
    try:
        model = GS1MC().fit(store, client=client, progress=schedule_death)
    finally:
        client.wait_for_workers(2)
        client.unregister_worker_plugin("die")
    assert (tmp_path / "died").exists()
    assert_array_equal(p_like(model, graded), p_like(undisturbed, graded))


@pytest.mark.parametrize("trouble", ["has changed", "is missing"])
def test_a_worker_finds_a_block_damaged(client, folder, tmp_path, trouble):
    store = fastmc.open_store(shutil.copytree(folder, tmp_path / "copy"))
    file = tmp_path / "copy/by_user.columns"
    if trouble == "is missing":
        file.unlink()
    else:
        with file.open("rb+") as stream:
            stream.write(b"\xff" * 4)
    with pytest.raises(InputError, match=f"is damaged .*by_user.columns {trouble}"):
        GS1MC().fit(store, client=client)


def test_workers_read_a_store_that_has_been_restored(client, graded, tmp_path):
    store = fastmc.prepare(graded[:5000], tmp_path / "store")
    with (tmp_path / "store/by_user.columns").open("rb+") as stream:
        stream.write(b"\xff" * 4)
    with pytest.raises(InputError, match="is damaged"):
        GS1MC(max_iter=1).fit(store, client=client)
    store = fastmc.prepare(graded[:5000], tmp_path / "store")
    assert_same_model(GS1MC(max_iter=1).fit(store, client=client), GS1MC(max_iter=1).fit(store), store)


def test_no_scheduler_no_worker_and_no_store(client, store, graded, monkeypatch):
    monkeypatch.setattr(dask_connection, "SECONDS_TO_CONNECT", 0.5)
    monkeypatch.setattr(dask_cluster, "_SECONDS_FOR_A_WORKER", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers at tcp://127"):
            GS1MC().fit(store, client=f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        with distributed.Client(empty, set_as_default=False) as idle, pytest.raises(InputError, match="no worker"):
            GS1MC().fit(store, client=idle)
        with pytest.raises(InputError, match="client is closed"):
            GS1MC().fit(store, client=idle)
    with pytest.raises(InputError, match=r"read the ratings from a store\. Make one"):
        GS1MC().fit(graded, client=client)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_bulk_output(client, graded, store, tmp_path, on_cluster, monkeypatch):
    monkeypatch.setattr("fastmc.ranking.top_n._ENTRIES_PER_BATCH", 4000)
    model = GS1MC(max_iter=4).fit(store)
    options = {"client": client if on_cluster else None}
    out = tmp_path / "out"
    lists = model.recommend([*range(3000), -1], 4, exclude=[5])
    assert model.recommend_to_parquet(out, [*range(3000), -1], 4, exclude=[5], **options) == len(lists)
    assert len(list(out.iterdir())) == 4
    assert_frame_equal(pd.read_parquet(out), lists)
    for number in range(3):
        graded[100 * number : 100 * number + 100].to_csv(tmp_path / f"pairs-{number}.csv", index=False)
    for pairs, same in (store, store), (graded[:300], graded[:300]), (tmp_path / "pairs-*.csv", graded[:300]):
        assert model.predict_to_parquet(out, pairs, interval=0.9, **options) == len(same)
        assert_frame_equal(pd.read_parquet(out), model.predict_frame(same, interval=0.9))


def test_parts_replace_only_parts_and_only_when_whole(expected, tmp_path):
    out = tmp_path / "out"
    expected.predict_to_parquet(out, [(1, 2)])
    (tmp_path / "pairs-1.csv").write_text("user,item\n1,2\n")
    (tmp_path / "pairs-2.csv").write_text("user,item\n3,4\n5,\n")
    for pairs, folder, message in [
        (tmp_path / "pairs-*.csv", out, "pairs-2.csv, line 3"),
        (out / "*.parquet", out, "holds their input"),
        ([(1, 2)], tmp_path, "not a folder of parts"),
    ]:
        with pytest.raises(InputError, match=message):
            expected.predict_to_parquet(folder, pairs)
    assert len(pd.read_parquet(out)) == 1
    assert len(list(tmp_path.iterdir())) == 3


def test_a_model_refers_to_its_store(graded, folder, expected, tmp_path):
    model = GS1MC().fit(fastmc.open_store(shutil.copytree(folder, tmp_path / "here")))
    model.save(tmp_path / "small")
    expected.save(tmp_path / "large")
    assert (tmp_path / "large").stat().st_size - (tmp_path / "small").stat().st_size > 4.9 * len(graded)
    assert len(pickle.dumps(model)) < len(pickle.dumps(expected)) - 4.9 * len(graded)
    assert_frame_equal(fastmc.load(tmp_path / "small").recommend(), expected.recommend())
    new = frame((1, 7, 5), ("new", 7, 1))
    folded = fastmc.load(tmp_path / "small").fold_in(new)
    assert_frame_equal(folded.recommend([1, "new"]), expected.fold_in(new).recommend([1, "new"]))

    (tmp_path / "here").rename(tmp_path / "there")
    assert_array_equal(p_like(fastmc.load(tmp_path / "small"), graded), p_like(expected, graded))
    with pytest.raises(InputError, match=r"cannot see.*store="):
        fastmc.load(tmp_path / "small").recommend(1)
    assert_frame_equal(fastmc.load(tmp_path / "small", store=tmp_path / "there").recommend(), expected.recommend())
    fastmc.prepare(graded[1:], tmp_path / "here")
    with pytest.raises(InputError, match="now holds other ratings"):
        fastmc.load(tmp_path / "small").recommend(1)


def test_the_commands(run, client, folder, expected, store):
    scheduler = f"--scheduler {client.scheduler.address}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MappedColumn, "__getitem__", None)  # the workers also build the pick model
        run(f"fit {folder} {scheduler} --checkpoint run --lists --out big.fastmc")
    run(f"recommend big.fastmc --top 2 --parts lists/ {scheduler}")
    model = fastmc.load("big.fastmc")
    assert_same_model(model, expected, store)
    assert_frame_equal(pd.read_parquet("lists"), model.recommend(n=2))
    run(f"predict big.fastmc {folder} --parts scores/ {scheduler}")
    run(f"predict big.fastmc {folder} --out scores.parquet")
    for name in "scores", "scores.parquet":
        assert_frame_equal(pd.read_parquet(name), model.predict_frame(store))
    assert "--parts" in run(f"recommend big.fastmc {scheduler}", status=2)[1]


def test_the_command_fits_clicks(run, client, graded, tmp_path):
    clicks = graded[:20_000].drop(columns="rating")
    fastmc.prepare(clicks, tmp_path / "clicks", implicit=True)
    with distributed.get_task_stream(client) as stream:
        run(f"fit {tmp_path / 'clicks'} --implicit --scheduler {client.scheduler.address} --out clicks.fastmc")
    assert stream.data
    lists = fastmc.load("clicks.fastmc").recommend()
    assert (lists.item == fastmc.ImplicitRecommender().fit(clicks).recommend().item).mean() > 0.99
    with pytest.raises(InputError, match="from a store"):
        fastmc.ImplicitRecommender().fit(clicks, client=client)


def test_workers_know_the_ids_that_only_features_name(client, store, tmp_path):
    features = pd.DataFrame({"age": range(9000)})
    model = GS1MC(max_iter=2).fit(store, user_features=features)
    model.recommend_to_parquet(tmp_path / "lists", [0, 8999], client=client)
    assert_frame_equal(pd.read_parquet(tmp_path / "lists"), model.recommend([0, 8999]))


def test_the_detector_fits_its_model_on_the_cluster(run, client, graded, store, folder):
    expected = fastmc.AttackDetector().fit(store).users_
    with distributed.get_task_stream(client) as stream:
        run(f"detect {folder} --scheduler {client.scheduler.address} --out users.parquet")
    assert stream.data
    scores = pd.read_parquet("users.parquet").set_index("user").score
    assert scores[expected.index].tolist() == pytest.approx(expected.score.tolist(), abs=0.01)
    with pytest.raises(InputError, match="from a store"):
        fastmc.AttackDetector().fit(graded, client=client)

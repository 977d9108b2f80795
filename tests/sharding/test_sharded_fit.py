"""A fit whose larger side stays on the workers, against the same fit in memory."""

import gc
import shutil
import threading

import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmc
from fastmc import GS1MC
from fastmc.io.store.mapped_columns import MappedColumn
from fastmc.kernels.factors import prior_passes
from fastmc.sharding import shard_table, worker_memory
from fastmc.sharding.dask_cluster import DaskCluster
from fastmc.sharding.shard import Shard
from tests.helpers import p_like

ATTRIBUTES = {
    "user_groups": {user: user % 3 for user in range(1500)},
    "user_features": pd.DataFrame({"age": np.arange(1500.0) % 7}),
    "item_features": pd.DataFrame({"year": np.arange(300.0)}),
}


@pytest.fixture(autouse=True)
def several_tiles(monkeypatch):
    monkeypatch.setattr(shard_table, "_LEAST_TILE", 5000)
    monkeypatch.setattr(shard_table, "_LEAST_CELLS_PER_COLUMN", 1)


def stars(*shape, **options):
    table = fastmc.generate_ratings(*shape, **options)
    return table.assign(rating=1 + 3 * table.rating + (table.user + table.item) % 2)


def swapped(table):
    return table.assign(user=table.item, item=table.user)


@pytest.fixture(scope="module")
def table():
    return stars(50_000, 1500, 300)


@pytest.fixture(scope="module")
def store(table, tmp_path_factory):
    return fastmc.prepare(table, tmp_path_factory.mktemp("sharded") / "store")


def check_fit(client, table, folder, options, **arguments):
    model = GS1MC(**options).fit(fastmc.prepare(table, folder / "store"), client=client, **arguments)
    expected = GS1MC(**options).fit(table, **arguments)
    assert_allclose(model.loss_curve_, expected.loss_curve_, atol=1e-5)
    pairs = pd.concat([table[:5000], table[:9].assign(user=-1), table[:9].assign(item=-1)])
    assert_allclose(p_like(model, pairs), p_like(expected, pairs), atol=1e-4)
    # A fold-in also needs the prior, and the SVD of who rated what.
    new = table[:300].assign(user=-1 - np.arange(300) % 9)
    assert_allclose(p_like(model.fold_in(new), new), p_like(expected.fold_in(new), new), atol=1e-3)


@pytest.mark.parametrize("turn", [pd.DataFrame.copy, swapped])
@pytest.mark.parametrize("options", [{}, {"rank": 20, "max_iter": 3}], ids=str)
def test_either_side_may_be_the_larger(inner_client, table, tmp_path, turn, options):
    check_fit(inner_client, turn(table), tmp_path, options)


def test_groups_and_features(inner_client, table, tmp_path):
    check_fit(inner_client, table, tmp_path, {"max_iter": 3}, **ATTRIBUTES)


@pytest.mark.parametrize("turn", [pd.DataFrame.copy, swapped])
def test_a_warm_start_that_revives_factors(inner_client, table, tmp_path, turn):
    check_fit(inner_client, turn(table), tmp_path, {"max_iter": 2}, init=GS1MC(max_iter=3).fit(turn(table[:35_000])))


@pytest.mark.parametrize(("turn", "attributes"), [(swapped, {}), (pd.DataFrame.copy, ATTRIBUTES)])
def test_a_long_tail(inner_client, tmp_path, monkeypatch, turn, attributes):
    monkeypatch.setattr("fastmc.factors.core._THIN_SAMPLE", 1500)
    monkeypatch.setattr("fastmc.factors.tail._HALF_SWEEPS_WITH_ATTRIBUTES", 3)
    check_fit(
        inner_client, turn(stars(60_000, 20_000, 8_000, long_tailed=True)), tmp_path, {"max_iter": 3}, **attributes
    )


@pytest.mark.parametrize("turn", [pd.DataFrame.copy, swapped])
def test_a_roll_call_gets_the_neighbour_correction(inner_client, tmp_path, turn):
    votes = fastmc.generate_ratings(6000, 150, 80)
    votes["rating"] = ((votes.user % 2 == votes.item % 2) ^ (votes.index % 20 == 0)).astype(int)
    votes = turn(votes)
    model = GS1MC(max_iter=3).fit(fastmc.prepare(votes, tmp_path / "store"), client=inner_client)
    shutil.rmtree(tmp_path / "store")
    assert model.model_.uses_neighbours
    assert_allclose(p_like(model, votes), p_like(GS1MC(max_iter=3).fit(votes), votes), atol=1e-3)


def test_a_shard_without_rows(inner_client, tmp_path):
    table = pd.DataFrame({"user": [0] * 200 + list(range(1, 201)), "item": list(range(200)) + [0] * 200})
    table = pd.concat([table, pd.DataFrame({"user": 200, "item": range(1, 200)})])
    table["rating"] = (table.user + table.item) % 3 == 0
    store = fastmc.prepare(table, tmp_path / "store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastmc.sharding.dask_workers.work_cuts", lambda *_: np.array([0, 0, 201, 201]))
        model = GS1MC(max_iter=3).fit(store, client=inner_client)
    assert_allclose(p_like(model, table), p_like(GS1MC(max_iter=3).fit(table), table), atol=1e-3)


def test_a_solver_that_takes_no_shards(inner_client, table, store):
    model = GS1MC(solver="map", max_iter=2).fit(store, client=inner_client)
    assert_array_equal(p_like(model, table), p_like(GS1MC(solver="map", max_iter=2).fit(table), table))


@pytest.mark.parametrize("first_on_cluster", [False, True])
def test_a_checkpoint_goes_on_with_or_without_the_cluster(inner_client, table, store, tmp_path, first_on_cluster):
    clients = (inner_client, None) if first_on_cluster else (None, inner_client)
    GS1MC(max_iter=2).fit(store, client=clients[0], checkpoint=tmp_path)
    model = GS1MC(max_iter=3).fit(store, client=clients[1], checkpoint=tmp_path)
    assert_allclose(p_like(model, table), p_like(GS1MC(max_iter=3).fit(table), table), atol=1e-4)


def test_shards_that_move_and_steps_that_run_twice_change_nothing(inner_client, table, store, monkeypatch):
    expected = GS1MC(max_iter=2).fit(store, client=inner_client)
    monkeypatch.setattr("fastmc.sharding.shard_group.balanced", lambda homes, _: [*homes[1:], homes[0]])
    submit = DaskCluster.submit

    def submit_steps_twice(cluster, function, workers, tasks):
        if function is Shard.advance:
            tasks = [
                (shard, *task[1:]) for shard, task in zip(submit(cluster, function, workers, tasks), tasks, strict=True)
            ]
        return submit(cluster, function, workers, tasks)

    monkeypatch.setattr(DaskCluster, "submit", submit_steps_twice)
    assert_array_equal(p_like(GS1MC(max_iter=2).fit(store, client=inner_client), table), p_like(expected, table))


@pytest.mark.parametrize("is_full", [False, True])
def test_a_full_worker_keeps_no_ratings(inner_client, table, store, monkeypatch, is_full):
    expected = GS1MC(max_iter=1).fit(store, client=inner_client)
    for share in "_CROWDED_SHARE", "_FULL_SHARE":
        monkeypatch.setattr(worker_memory, share, 0 if is_full else 1)
    releases = []
    kept_bytes = []
    monkeypatch.setattr(MappedColumn, "release", lambda file: releases.append(file))

    def look_at_shards(_):
        tables = [value for value in gc.get_objects() if type(value) is shard_table.ShardTable]
        kept_bytes.append(sum(table.nbytes for table in tables))

    gc.collect()
    model = GS1MC(max_iter=1).fit(store, client=inner_client, progress=look_at_shards)
    assert_array_equal(p_like(model, table), p_like(expected, table))
    assert bool(releases) == is_full
    assert (kept_bytes[0] < len(table)) == is_full


def test_a_step_that_has_failed_does_not_run_again(inner_client, store, monkeypatch):
    calls = []

    def fail(*_):
        calls.append(threading.get_ident())
        raise OSError("the storage is away")

    monkeypatch.setattr(prior_passes, "follow_prior", lambda factors, *_: len(factors) == 300 or fail())
    with pytest.raises(OSError, match="the storage is away"):
        GS1MC(max_iter=1).fit(store, client=inner_client)
    assert len(calls) == len(set(calls))


def test_workers_with_too_little_memory_refuse(inner_client, store, monkeypatch):
    monkeypatch.setattr(worker_memory, "_USABLE_SHARE", 1e-7)
    with pytest.raises(MemoryError, match=r"users and items at rank 14 needs workers with .* Add workers"):
        GS1MC().fit(store, client=inner_client)


def test_the_memory_limit_must_leave_room_for_python(inner_client, store, monkeypatch):
    for worker in inner_client.cluster.workers.values():
        monkeypatch.setattr(worker.memory_manager, "memory_limit", 250e6)
    with pytest.raises(MemoryError, match=r"limit of about 0\.45 GB, and one has 0\.25 GB"):
        GS1MC().fit(store, client=inner_client)


def test_each_worker_keeps_its_own_shard(inner_client, store, monkeypatch):
    places = set()
    run = Shard._run

    def noted_run(shard, calls):
        places.add((id(shard), distributed.get_worker().address))
        return run(shard, calls)

    monkeypatch.setattr(Shard, "_run", noted_run)
    GS1MC(max_iter=2).fit(store, client=inner_client)
    assert sorted(address for _, address in places) == sorted(inner_client.nthreads())


def test_each_further_user_moves_few_bytes(inner_client, tmp_path, monkeypatch):
    """What the caller sends passes through the scheduler, so it counts twice."""
    moved = []
    upload = DaskCluster.upload
    results = DaskCluster.results

    def n_bytes(value):
        return sum(map(n_bytes, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 0)

    def counted_upload(cluster, parcel, workers):
        moved[-1] += (1 + len(workers)) * parcel.nbytes
        return upload(cluster, parcel, workers)

    def counted_results(cluster, futures):
        answers = results(cluster, futures)
        moved[-1] += n_bytes(answers)
        return answers

    monkeypatch.setattr(DaskCluster, "upload", counted_upload)
    monkeypatch.setattr(DaskCluster, "results", counted_results)
    for n_users in 2000, 11_000:
        moved.append(0)
        store = fastmc.prepare(fastmc.generate_ratings(250_000, n_users, 300), tmp_path / str(n_users))
        GS1MC(max_iter=2).fit(store, client=inner_client)
    assert 200 < (moved[1] - moved[0]) / 9000 < 600

"""Workers that come and go during a job."""

import threading
from functools import partial

import distributed
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastmc import InputError
from fastmc.sharding import dask_cluster
from fastmc.sharding.dask_cluster import DaskCluster
from fastmc.sharding.dask_workers import DaskWorkers
from fastmc.sharding.partition import Partition
from fastmc.sharding.placement import fetched
from fastmc.sharding.shard_group import ShardGroup
from fastmc.sharding.sharded_array import ShardedArray


def test_new_workers_take_over_after_all_are_lost(own_client, monkeypatch):
    monkeypatch.setattr(dask_cluster, "_SECONDS_BETWEEN_CHECKS", 0.05)
    with DaskWorkers(own_client, 1) as workers:
        partition = Partition(ShardGroup(workers._cluster, list(own_client.nthreads()), workers), np.array([0, 5]))
        array = ShardedArray.of(np.arange(5), partition)
        array += 1
        assert_array_equal(fetched(array), np.arange(1, 6))
        (worker,) = own_client.cluster.workers.values()
        own_client.sync(worker.close)
        own_client.cluster.scale(2)
        watchdog = threading.Timer(30, partial(own_client.cancel, partition.group._shards))
        watchdog.start()
        try:
            assert_array_equal(fetched(array), np.arange(1, 6))
        finally:
            watchdog.cancel()


def test_a_worker_that_joins_later_must_have_the_same_release(own_client, monkeypatch):
    with DaskCluster(own_client) as cluster:
        own_client.cluster.scale(2)
        own_client.wait_for_workers(2)
        monkeypatch.setattr(own_client, "run", lambda *_, **__: {"tcp://127.0.0.1:1": "0.1"})
        with pytest.raises(InputError, match=r"has fastmc 0\.1\. Install"):
            cluster.running_workers()


def test_the_order_of_the_workers_follows_their_sizes(own_client, monkeypatch):
    with DaskCluster(own_client) as cluster, monkeypatch.context() as patch:
        patch.setattr(cluster, "_check_versions", lambda: None)
        for sizes in {"a": 4, "b": 1}, {"a": 1, "b": 4}:
            patch.setattr(own_client, "sync", lambda _, sizes=sizes: sizes)
            assert list(cluster.running_workers().values()) == [1, 4]


def test_a_lost_scheduler_gives_advice(own_client, monkeypatch):
    def hang_up(_):
        raise distributed.comm.CommClosedError("reset by peer")

    with DaskCluster(own_client) as cluster, monkeypatch.context() as patch:
        patch.setattr(own_client, "sync", hang_up)
        with pytest.raises(ConnectionError, match=r"lost its scheduler \(reset by peer\)\. Run the job again"):
            cluster.running_workers()

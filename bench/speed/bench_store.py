"""Half a billion ratings from a store, and a hundred million on Dask. They need 20 GB of disk and 12 GB of memory.

Name a folder in FASTMC_LARGE to keep the generated files between runs.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import fastmc
from bench.conftest import seconds
from bench.speed.large import write_ratings
from bench.speed.processes import in_fresh_process, status_bytes, watched
from fastmc.data.rows import SparseRows
from fastmc.runtime.workers import Workers
from support.datasets import GENERATED

SIZES = {"500m": (500_000_000, 3_000_000, 200_000), "100m": GENERATED["generated-100m"]}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return Path(os.environ.get("FASTMC_LARGE") or tmp_path_factory.mktemp("large"))


def parts(scratch, name):
    folder = scratch / f"parts-{name}"
    if not folder.exists():
        write_ratings(folder, *SIZES[name])
    return folder


def watched_preparing(pattern, folder):
    return watched(lambda: fastmc.prepare(pattern, folder))


def watched_fit(folder, in_memory):
    ratings = fastmc.open_store(folder)
    model = fastmc.GS1MC()
    if in_memory:
        rows = ratings.by_user
        rows = SparseRows(rows.indptr, np.array(rows.columns), np.array(rows.codes), rows.n_columns)
        with Workers() as workers:
            ratings = fastmc.Ratings(replace(ratings.cells, by_user=rows), workers)
    duration, peak = watched(lambda: model.fit(ratings))
    return duration, peak, model.loss_curve_


def test_preparing(report, scratch):
    duration, peak = in_fresh_process(watched_preparing, parts(scratch, "500m") / "*.parquet", scratch / "store-500m")
    report("500 million: peak memory of prepare", f"{peak / 2**30:.2f} GiB", f"{duration:.0f} s")


def test_fitting(report, scratch):
    stored_time, peak, stored_losses = in_fresh_process(watched_fit, scratch / "store-500m", in_memory=False)
    memory_time, _, memory_losses = in_fresh_process(watched_fit, scratch / "store-500m", in_memory=True)
    assert stored_losses == memory_losses
    report(
        "500 million: peak memory of a fit from the store", f"{peak / 2**30:.2f} GiB", f"{len(stored_losses)} sweeps"
    )
    detail = f"{stored_time:.0f} s against {memory_time:.0f} s"
    report("500 million: that fit over one from memory", f"{stored_time / memory_time:.2f}×", detail)


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def report_traffic_and_memory(report, client, store):
    """Of one fit on the cluster."""
    pids = client.run(os.getpid).values()
    idle = max(status_bytes("VmRSS", pid) for pid in pids)
    bytes_sent = [loopback_bytes()]
    fastmc.GS1MC().fit(store, client=client, progress=lambda _: bytes_sent.append(loopback_bytes()))
    by_sweep = " ".join(f"{n_bytes / 1e6:.0f}" for n_bytes in np.diff(bytes_sent))
    report("100 million: GB moved in a fit", f"{(bytes_sent[-1] - bytes_sent[0]) / 1e9:.2f}", f"MB a sweep: {by_sweep}")
    peak = max(status_bytes("VmHWM", pid) for pid in pids)
    report("100 million: a worker's peak, mapped files included", f"{peak / 1e9:.2f} GB", f"idle {idle / 1e9:.2f}")


def test_dask(race, report, scratch):
    from distributed import Client, LocalCluster

    folder = scratch / "store-100m"
    if not folder.exists():
        fastmc.prepare(parts(scratch, "100m") / "*.parquet", folder)
    store = fastmc.open_store(folder)
    on_threads = fastmc.GS1MC(n_jobs=2)
    on_cluster = fastmc.GS1MC()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        small_store = fastmc.prepare(fastmc.generate_ratings(), scratch / "small")
        fastmc.GS1MC().fit(small_store, client=client)  # loads the kernels on the workers
        report_traffic_and_memory(report, client, store)
        race(
            "100 million: two workers over two threads",
            lambda: on_threads.fit(store),
            lambda: on_cluster.fit(store, client=client),
            rounds=3,
            warm_up_theirs=False,
        )
        assert on_threads.loss_curve_ == on_cluster.loss_curve_

        on_threads.recommend(store.users.ids[:1])  # builds the pick model
        cluster_time = seconds(lambda: on_threads.recommend_to_parquet(scratch / "lists", client=client))
        thread_time = seconds(lambda: on_threads.recommend_to_parquet(scratch / "lists"))
        detail = f"{thread_time:.1f} s on threads"
        report("100 million: the same for all users' lists", f"{cluster_time / thread_time:.2f}×", detail)

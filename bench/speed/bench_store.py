"""Half a billion ratings from a store, and a hundred million on Dask. They need 20 GB of disk and 12 GB of memory.

Name a folder in FASTMC_LARGE to keep the generated files between runs.
"""

import itertools
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

import fastmc
from bench.conftest import seconds
from bench.speed.large import write_ratings
from bench.speed.processes import in_fresh_process, status_bytes
from fastmc.data.rows import SparseRows
from fastmc.runtime.workers import Workers
from support.datasets import GENERATED

SIZES = {"500m": (500_000_000, 3_000_000, 200_000), "100m": GENERATED["generated-100m"]}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return Path(os.environ.get("FASTMC_LARGE") or tmp_path_factory.mktemp("large"))


def parts(scratch, name):
    if not (folder := scratch / f"parts-{name}").exists():
        write_ratings(folder, *SIZES[name])
    return folder


def watched(function):
    """The seconds that a call takes, and its peak of memory that is no file cache."""
    sizes = []

    def watch():
        while True:
            sizes.append(status_bytes("RssAnon"))
            time.sleep(0.005)

    threading.Thread(target=watch, daemon=True).start()
    return seconds(function), max(sizes)


def watched_preparing(pattern, folder):
    return watched(lambda: fastmc.prepare(pattern, folder))


def watched_fit(folder, in_memory):
    ratings, model = fastmc.open_store(folder), fastmc.GS1MC()
    if in_memory:
        rows = ratings.by_user
        rows = SparseRows(rows.indptr, np.array(rows.columns), np.array(rows.codes), rows.n_columns)
        with Workers() as workers:
            ratings = fastmc.Ratings(replace(ratings.cells, by_user=rows), workers)
    return *watched(lambda: model.fit(ratings)), model.loss_curve_


def test_preparing(report, scratch):
    taken, peak = in_fresh_process(watched_preparing, parts(scratch, "500m") / "*.parquet", scratch / "store-500m")
    report("500 million: peak memory of prepare", f"{peak / 2**30:.2f} GiB", f"{taken:.0f} s")


def test_fitting(report, scratch):
    (stored_time, peak, stored), (memory_time, _, in_memory) = (
        in_fresh_process(watched_fit, scratch / "store-500m", in_memory) for in_memory in (False, True)
    )
    assert stored == in_memory
    report("500 million: peak memory of a fit from the store", f"{peak / 2**30:.2f} GiB", f"{len(stored)} sweeps")
    detail = f"{stored_time:.0f} s against {memory_time:.0f} s"
    report("500 million: that fit over one from memory", f"{stored_time / memory_time:.2f}×", detail)


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def test_dask(race, report, scratch):
    from distributed import Client, LocalCluster

    if not (folder := scratch / "store-100m").exists():
        fastmc.prepare(parts(scratch, "100m") / "*.parquet", folder)
    store, local, remote = fastmc.open_store(folder), fastmc.GS1MC(n_jobs=2), fastmc.GS1MC()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        fastmc.GS1MC().fit(fastmc.prepare(fastmc.generate_ratings(), scratch / "small"), client=client)
        pids, marks = client.run(os.getpid).values(), [loopback_bytes()]
        idle = max(status_bytes("VmRSS", pid) for pid in pids)
        remote.fit(store, client=client, progress=lambda _: marks.append(loopback_bytes()))
        moved = " ".join(f"{(after - before) / 1e6:.0f}" for before, after in itertools.pairwise(marks))
        report("100 million: GB moved in a fit", f"{(marks[-1] - marks[0]) / 1e9:.2f}", f"MB a sweep: {moved}")
        peak = max(status_bytes("VmHWM", pid) for pid in pids)
        report("100 million: a worker's peak, mapped files included", f"{peak / 1e9:.2f} GB", f"idle {idle / 1e9:.2f}")
        race(
            "100 million: two workers over two threads",
            lambda: local.fit(store),
            lambda: remote.fit(store, client=client),
            3,
            False,
        )
        assert local.loss_curve_ == remote.loss_curve_
        times = [
            seconds(lambda its=its: local.recommend_to_parquet(scratch / "lists", client=its)) for its in (client, None)
        ]
        report(
            "100 million: the same for all users' lists", f"{times[0] / times[1]:.2f}×", f"{times[1]:.1f} s on threads"
        )

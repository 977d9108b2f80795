"""The pick model and bulk lists on Dask: the bytes for each user, killed workers, and the time at 100 million.

Name a folder in FASTMC_LARGE to keep the generated files between runs.
"""

import os
import random
import signal
import threading
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastmc
from bench.conftest import seconds
from bench.speed.large import large_store
from bench.speed.local_cluster import moved_bytes, warm_cluster
from fastmc.picks.holder import Picks
from fastmc.sharding.dask_workers import workers_for
from support.datasets import GENERATED

N_CLICKS = 4_000_000
N_ITEMS = 5_000
USER_COUNTS = 40_000, 400_000


def workers(count, folder):
    store = fastmc.prepare(clicks(100_000, 5_000, with_times=True), folder / "warm-up", implicit=True)
    return warm_cluster(count, partial(fastmc.ImplicitRecommender().fit, store))


def clicks(n_clicks, n_users, with_times):
    table = fastmc.generate_ratings(n_clicks, n_users, N_ITEMS).drop(columns="rating")
    if with_times:  # each item is picked at about its own time, so there is a trend
        noise = np.random.default_rng(0).normal(0, N_ITEMS / 5, len(table))
        table["time"] = (1.6e9 + 1e3 * (table.item + noise)).astype(np.int64)
    return table


def peak_bytes(function):
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("with_times", [False, True])
def test_bytes_for_each_further_user(report, tmp_path, with_times):
    figures = {"moved in a fit": [], "moved for all lists": [], "of the caller's memory in a fit": []}
    n_users = []
    with workers(4, tmp_path) as client:
        for count in USER_COUNTS:
            store = fastmc.prepare(clicks(N_CLICKS, count, with_times), tmp_path / str(count), implicit=True)
            n_users.append(len(store.users))
            model = fastmc.ImplicitRecommender()
            fit = partial(model.fit, store, client=client)
            write_lists = partial(model.recommend_to_parquet, tmp_path / "lists", client=client)
            measured = moved_bytes(fit), moved_bytes(write_lists), peak_bytes(fit)
            for values, value in zip(figures.values(), measured, strict=True):
                values.append(value)
    for name, (fewer, more) in figures.items():
        figure = f"clicks {'with' if with_times else 'without'} times: bytes a further user {name}"
        report(figure, f"{(more - fewer) / np.ptp(n_users):.0f}", f"{fewer / 1e6:.0f} MB and {more / 1e6:.0f} MB")


def test_killed_workers(report, tmp_path):
    store = fastmc.prepare(clicks(1_000_000, 50_000, with_times=True), tmp_path / "store", implicit=True)
    chance = random.Random(0)
    n_kills = 6
    with workers(2, tmp_path) as client:

        def job(folder):
            fastmc.ImplicitRecommender().fit(store, client=client).recommend_to_parquet(folder, client=client)

        duration = seconds(lambda: job(tmp_path / "expected"))
        for _ in range(n_kills):
            client.wait_for_workers(2)
            victim = chance.choice(list(client.run(os.getpid).values()))
            killer = threading.Timer(chance.uniform(0.1, 0.9) * duration, os.kill, (victim, signal.SIGKILL))
            killer.start()
            job(tmp_path / "lists")
            killer.join()
            assert_frame_equal(pd.read_parquet(tmp_path / "lists"), pd.read_parquet(tmp_path / "expected"))
    report("clicks: kills of a worker that changed no list", f"{n_kills} of {n_kills}")


def test_100_million(race, report, scratch, tmp_path):
    model = fastmc.GS1MC(n_jobs=2).fit(large_store(scratch, *GENERATED["generated-100m"]))

    def build(client):
        with workers_for(client, 2) as threads:
            Picks.of(model.model_.events, seed=0).model(threads)

    with workers(2, tmp_path) as client:
        report("100 million: GB moved for the pick model", f"{moved_bytes(partial(build, client)) / 1e9:.2f}")
        figure = "100 million: the pick model on two workers over two threads"
        race(figure, partial(build, None), partial(build, client), rounds=3, warm_up_theirs=False)

        write_lists = partial(model.recommend_to_parquet, tmp_path / "lists")
        write_lists(client=client)  # builds the model's own pick model
        report("100 million: GB moved for all lists", f"{moved_bytes(partial(write_lists, client=client)) / 1e9:.2f}")
        cluster_time = seconds(partial(write_lists, client=client))
        thread_time = seconds(write_lists)
        detail = f"{thread_time:.1f} s on threads"
        report("100 million: all lists on two workers over two threads", f"{cluster_time / thread_time:.2f}×", detail)

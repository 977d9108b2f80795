"""Fits on Dask workers that all run on this machine.

Name a folder in FASTMC_LARGE to keep the generated stores between runs.
"""

import os
import random
import signal
import threading
import time
import tracemalloc
from functools import partial

import numpy as np
import pytest

import fastmc
from bench.speed.cluster_costs import Job, Rates, bytes_in_a_fit, projected_seconds
from bench.speed.large import large_store
from bench.speed.local_cluster import moved_bytes, warm_cluster
from bench.speed.processes import status_bytes
from support.datasets import GENERATED

TINY = 200_000, 4000, 1000
HUNDRED_MILLION = GENERATED["generated-100m"]
TEN_BILLION = Job(10_000_000_000, 60_000_000, 1_000_000)
ONE_OF_32_SHARES = TEN_BILLION.ratings // 32, TEN_BILLION.users // 32, TEN_BILLION.items


def workers(count, scratch):
    return warm_cluster(count, partial(fastmc.GS1MC().fit, large_store(scratch, *TINY)))


def job_of(store):
    return Job(len(store), len(store.users), len(store.items))


def test_two_workers_over_two_threads(race, report, scratch):
    store = large_store(scratch, *HUNDRED_MILLION)
    on_threads = fastmc.GS1MC(n_jobs=2)
    on_cluster = fastmc.GS1MC()
    with workers(2, scratch) as client:
        race(
            "100 million: two workers over two threads",
            lambda: on_threads.fit(store),
            lambda: on_cluster.fit(store, client=client),
        )
        peak = max(status_bytes("VmHWM", pid) for pid in client.run(os.getpid).values())
    report("100 million: a worker's peak, mapped files included", f"{peak / 1e9:.2f} GB")
    gap = np.abs(np.subtract(on_cluster.loss_curve_, on_threads.loss_curve_)).max()
    report("100 million: largest difference in log-loss", f"{gap:.1e}")
    assert gap < 1e-4


@pytest.mark.parametrize("n_workers", [2, 4, 8])
def test_bytes_against_the_formulas(report, scratch, n_workers):
    store = large_store(scratch, *HUNDRED_MILLION)
    model = fastmc.GS1MC()
    with workers(n_workers, scratch) as client:
        n_bytes = moved_bytes(partial(model.fit, store, client=client))
    expected = bytes_in_a_fit(job_of(store), n_workers, model.n_iter_)
    report(f"100 million: MB moved with {n_workers} workers", f"{n_bytes / 1e6:.0f}", f"formula {expected / 1e6:.0f}")
    assert n_bytes == pytest.approx(expected, rel=0.05)


def test_each_further_user(report, scratch):
    with workers(4, scratch) as client:
        for n_ratings, n_items in (4_000_000, 5000), (8_000_000, 20_000), (20_000_000, 5000):
            figures = []
            for n_users in 40_000, 400_000:
                store = large_store(scratch, n_ratings, n_users, n_items)
                n_bytes = moved_bytes(partial(fastmc.GS1MC().fit, store, client=client))
                figures.append([len(store.users), n_bytes, *caller_bytes(store, client)])
            n_users, *differences = np.diff(figures, axis=0)[0]
            moved, peak, in_model = np.array(differences) / n_users
            name = f"{n_ratings // 1_000_000} million of {n_items:,} items: bytes moved for a further user"
            report(name, f"{moved:.0f}", f"the caller's peak {peak:.0f}, its model {in_model:.0f}")


def caller_bytes(store, client):
    """The most that this process allocates during a fit, and what the model then holds."""
    tracemalloc.start()
    try:
        model = fastmc.GS1MC().fit(store, client=client)
        with_model, peak = tracemalloc.get_traced_memory()
        del model
        return peak, with_model - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_random_kills(report, scratch):
    store = large_store(scratch, 4_000_000, 400_000, 5000)
    chance = random.Random(0)
    n_kills = 0
    with workers(3, scratch) as client:
        expected = fastmc.GS1MC().fit(store, client=client).user_factors_
        while n_kills < 20:
            client.wait_for_workers(3)
            pid = chance.choice(list(client.run(os.getpid).values()))
            killer = threading.Timer(chance.uniform(0.2, 2), os.kill, (pid, signal.SIGKILL))
            killer.start()
            factors = fastmc.GS1MC().fit(store, client=client).user_factors_
            n_kills += not killer.is_alive()
            killer.cancel()
            assert factors.equals(expected)
            time.sleep(0.5)  # until the scheduler knows of a late kill
    report("Kills of a worker that left the model as it was", f"{n_kills} of {n_kills}")


def processor_seconds(store, client):
    """Of one fit: those of this process, which runs the scheduler too, and those of the workers."""

    def so_far():
        return np.array([time.process_time(), sum(client.run(time.process_time).values())])

    before = so_far()
    fastmc.GS1MC(n_jobs=1).fit(fastmc.open_store(store.by_user.address.folder), client=client)
    return so_far() - before


def measured_rates(scratch):
    tiny = large_store(scratch, *TINY)
    with workers(8, scratch) as client:
        with_eight, _ = processor_seconds(tiny, client)
    few_users = large_store(scratch, *HUNDRED_MILLION)
    many_users = large_store(scratch, HUNDRED_MILLION[0], 8 * HUNDRED_MILLION[1], HUNDRED_MILLION[2])
    share = large_store(scratch, *ONE_OF_32_SHARES)
    with workers(1, scratch) as client:
        with_one, _ = processor_seconds(tiny, client)
        difference, _ = processor_seconds(many_users, client) - processor_seconds(few_users, client)
        on_caller, on_worker = processor_seconds(share, client)
    per_user = difference / (len(many_users.users) - len(few_users.users))
    per_item = (on_caller - per_user * len(share.users)) / len(share.items)
    return Rates(on_worker / len(share), per_user, per_item, (with_eight - with_one) / 7)


def test_projection(report, scratch):
    rates = measured_rates(scratch)
    for name, seconds in rates._asdict().items():
        report(f"Rate: {name}", f"{seconds:.3g} s")
    for n_workers in 4, 8, 16, 32, 64:
        parts = projected_seconds(TEN_BILLION, n_workers, rates)
        detail = ", ".join(f"{name} {seconds:.1f}" for name, seconds in parts.items())
        report(f"10 billion on {n_workers} workers, projected", f"{sum(parts.values()):.0f} s", detail)

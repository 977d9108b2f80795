"""Appending days to a hundred million ratings, and killing appends. They need 8 GB of disk.

Name a folder in FASTMC_LARGE to keep the generated files between runs.
"""

import multiprocessing
import shutil
import statistics
from functools import partial

import numpy as np
import pandas as pd

import fastmc
from bench.conftest import seconds
from bench.speed.bench_store import SIZES, parts, watched_fit
from bench.speed.processes import in_fresh_process

N_DAYS = 30
N_KILLS = 20


def write_day(file, n_ratings, n_users, n_items, seed):
    """Ratings by nearly all users. A hundredth of the ids are new, and they shift the numbers of all the others."""
    random = np.random.default_rng(seed)
    users = random.integers(-n_users // 100 - seed, n_users, n_ratings)
    items = random.integers(-n_items // 100 - seed, n_items, n_ratings)
    pd.DataFrame({"user": users, "item": items, "rating": random.integers(2, size=n_ratings)}).to_parquet(file)
    return file


def append(file, store, **options):
    return fastmc.prepare(file, store, append=True, **options)


def append_until_killed(file, store, timeout, **options):
    job = multiprocessing.get_context("fork").Process(target=append, args=(file, store), kwargs=options)
    job.start()
    job.join(timeout)
    job.kill()
    job.join()


def report_fit(report, name, store, plain):
    """Against a plain store of the same ratings."""
    fastmc.prepare(store, plain)
    runs = [[in_fresh_process(watched_fit, folder, in_memory=False) for folder in (store, plain)] for _ in range(3)]
    assert runs[0][0][2] == runs[0][1][2]
    (own_time, own_peak), (plain_time, plain_peak) = np.median([[run[:2] for run in pair] for pair in runs], axis=0)
    detail = f"{own_time:.1f} s against {plain_time:.1f} s; {own_peak / plain_peak:.2f}× the memory"
    report(f"a fit {name}, over one from a plain store", f"{own_time / plain_time:.2f}×", detail)


def test_appending(report, scratch, tmp_path):
    n_ratings, *shape = SIZES["100m"]
    files = parts(scratch, "100m")
    store = tmp_path / "store"
    days = [write_day(tmp_path / f"{day}.parquet", n_ratings // 100, *shape, day) for day in range(N_DAYS)]
    for day in days[:2]:  # loads the kernels
        append(day, tmp_path / "warm-up")
    whole_time = seconds(lambda: fastmc.prepare(files, store))
    times = []
    for number, day in enumerate(days, 1):
        times.append(seconds(partial(append, day, store)))
        if number in (1, 10, N_DAYS):
            report_fit(report, f"after {number}% more", store, tmp_path / "plain")
    figures = {"the first": times[0], "the median": statistics.median(times), "the mean": statistics.mean(times)}
    for name, duration in (figures | {"the longest": max(times)}).items():
        detail = f"{duration:.2f} s against {whole_time:.1f} s"
        report(f"appending 1%, {name} of {N_DAYS}, over a whole prepare", f"{duration / whole_time:.3f}×", detail)
    shutil.rmtree(tmp_path)


def test_kills(report, tmp_path):
    """Each append of clicks is killed at a random moment, and then run again. A count would show a loss or a repeat."""
    days = [write_day(tmp_path / f"{day}.parquet", 100_000, 5_000, 500, day) for day in range(N_KILLS + 2)]
    store = tmp_path / "store"
    options = {"implicit": True, "count": "rating", "n_jobs": 1}
    append(days[0], store, **options)
    before = append(days[1], store, **options)
    random = np.random.default_rng(0)
    n_committed = 0
    for day in days[2:]:
        trial = shutil.copytree(store, tmp_path / "trial")
        duration = seconds(partial(append_until_killed, day, trial, None, **options))
        after = fastmc.open_store(trial).to_frame()
        shutil.rmtree(trial)
        append_until_killed(day, store, random.uniform(0, 1.2 * duration), **options)
        left = fastmc.open_store(store).to_frame()
        assert left.equals(after) or left.equals(before.to_frame())
        n_committed += left.equals(after)
        before = append(day, store, **options)
    assert before.to_frame().equals(fastmc.read_ratings(days, **options).to_frame())
    assert 0 < n_committed < N_KILLS
    report(f"clicks lost or repeated in {N_KILLS} kills of an append", "0", f"{n_committed} came after the commit")

"""Half a billion ratings from a store. They need 20 GB of disk and 12 GB of memory.

Name a folder in FASTMC_LARGE to keep the generated files between runs.
"""

from dataclasses import replace

import numpy as np

import fastmc
from bench.speed.large import write_ratings
from bench.speed.processes import in_fresh_process, watched
from fastmc.data.rows import SparseRows
from fastmc.runtime.workers import Workers
from support.datasets import GENERATED

SIZES = {"500m": (500_000_000, 3_000_000, 200_000), "100m": GENERATED["generated-100m"]}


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

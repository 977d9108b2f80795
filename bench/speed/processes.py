"""Fresh interpreters, and what a process holds in memory."""

import multiprocessing
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn.base import clone

import fastmc
from bench.conftest import seconds

DEPENDENCIES = "import narwhals, numba, numpy, pandas, pyarrow, rich, scipy.sparse, sklearn.base, typer"
_REFUSED = 2  # the exit status for bad input


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True, **options)


def command(*arguments, **options):
    """Run a command of fastmc. Its refusal is an InputError, as in Python."""
    try:
        python("-m", "fastmc", *arguments, **options)
    except subprocess.CalledProcessError as error:
        if error.returncode == _REFUSED:
            raise fastmc.InputError(error.stderr.strip().splitlines()[-1]) from error
        raise RuntimeError(error.stderr) from error


def status_bytes(field, pid="self"):
    """One of the sizes that Linux keeps of a process."""
    status = Path(f"/proc/{pid}/status").read_text()
    kilobytes = re.search(rf"{field}:\s*(\d+)", status)[1]
    return 1024 * int(kilobytes)


def watched(function):
    """The seconds that a call takes, and its peak memory without the file cache."""
    sizes = []

    def watch():
        while True:
            sizes.append(status_bytes("RssAnon"))
            time.sleep(0.005)

    threading.Thread(target=watch, daemon=True).start()
    return seconds(function), max(sizes)


def in_fresh_process(function, *arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


class FitMemory(NamedTuple):
    """A process's bytes before a fit and at its peak, and those of the fitted factors."""

    before: int
    peak: int
    factors: int


def fit_memory(estimator, table, folder, *, as_ratings=False):
    """Fit in a fresh process, to a pandas table or to `Ratings` that are made from it beforehand."""
    path = folder / "table.pickle"
    table.to_pickle(path)
    try:
        return in_fresh_process(_fit_memory, estimator, path, as_ratings)
    finally:
        path.unlink()


def _fit_memory(estimator, path, as_ratings):
    table = pd.read_pickle(path)
    small = fastmc.generate_ratings(20_000, 400, 300)
    clone(estimator).fit(small.assign(time=small.index)[table.columns])  # loads the kernels
    fastmc.GS1MC(max_iter=2).fit(fastmc.generate_ratings(150_000, 300_000, 1_000, long_tailed=True))
    if as_ratings:
        table = fastmc.Ratings.from_frame(table)
    before = status_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    estimator.fit(table)
    peak = status_bytes("VmHWM")
    populations = (estimator.model_.users, estimator.model_.items) if isinstance(estimator, fastmc.GS1MC) else ()
    return FitMemory(before, peak, sum(population.side.factors.nbytes for population in populations))

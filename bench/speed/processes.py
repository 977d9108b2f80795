"""Fresh interpreters, and what a process holds in memory."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn.base import clone

import fastmc

DEPENDENCIES = "import narwhals, numba, numpy, pandas, pyarrow, rich, scipy.sparse, sklearn.base, typer"


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True, **options)


def command(*arguments, **options):
    """Run a command of fastmc. Its refusal is an InputError, as in Python."""
    try:
        python("-m", "fastmc", *arguments, **options)
    except subprocess.CalledProcessError as error:
        last_line = error.stderr.strip().rpartition("\n")[2]
        if error.returncode == 2 and last_line.startswith("fastmc: "):
            raise fastmc.InputError(last_line.removeprefix("fastmc: ")) from error
        raise RuntimeError(error.stderr) from error


def status_bytes(field, pid="self"):
    """One of the sizes that Linux keeps of a process."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class FitMemory(NamedTuple):
    """A process's bytes before a fit and at its peak, and those of the fitted factors."""

    before: int
    peak: int
    factors: int


def fit_memory(estimator, table, folder, *, as_ratings=False):
    """Fit in a fresh process, to a pandas table or to `Ratings` that are built of it beforehand."""
    table.to_pickle(path := folder / "table.pickle")
    try:
        return in_fresh_process(_fit_memory, estimator, path, as_ratings)
    finally:
        path.unlink()


def _fit_memory(estimator, path, as_ratings):
    table = pd.read_pickle(path)
    small = fastmc.generate_ratings(20_000, 400, 300)
    clone(estimator).fit(small.assign(time=small.index)[table.columns])  # loads the kernels
    if as_ratings:
        table = fastmc.Ratings.from_frame(table)
    before = status_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    estimator.fit(table)
    peak = status_bytes("VmHWM")
    sides = (estimator.model_.users, estimator.model_.items) if isinstance(estimator, fastmc.GS1MC) else ()
    return FitMemory(before, peak, sum(its.side.factors.nbytes for its in sides))

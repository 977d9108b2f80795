"""Threads, size and memory."""

import signal
import time

import numpy as np
import pytest

from bench.speed.processes import fit_memory
from fastmc import GS1MC
from support.datasets import load


def sweep_seconds(train, **parameters):
    """The median time of a sweep on one thread, and the fitted model."""
    sweep_ends = []
    model = GS1MC(n_jobs=1, **parameters).fit(train, progress=lambda _: sweep_ends.append(time.perf_counter()))
    return np.median(np.diff(sweep_ends)), model


def test_threads(race):
    train = load("generated-10m")
    on_one = GS1MC(n_jobs=1)
    on_two = GS1MC(n_jobs=2)
    race("generated-10m: one thread over two, whole fit", lambda: on_two.fit(train), lambda: on_one.fit(train))
    assert on_one.user_factors_.equals(on_two.user_factors_)


def test_size(report):
    small_time, _ = sweep_seconds(load("generated-10m"))
    large_time, model = sweep_seconds(load("generated-100m"))
    detail = f"{large_time:.2f} s against {small_time:.3f} s; rank {model.rank_}, {model.n_iter_} sweeps"
    report("a sweep at 100 million over 10 million", f"{large_time / small_time:.2f}×", detail)


@pytest.mark.parametrize("name", ["generated-10m", "generated-100m"])
def test_memory(report, name, tmp_path):
    memory = fit_memory(GS1MC(), load(name), tmp_path)
    bytes_per_rating = (memory.peak - memory.before - memory.factors) / len(load(name))
    report(f"{name}: peak bytes a rating, above input and factors", f"{bytes_per_rating:.1f}")


def test_interrupts(report, tmp_path):
    """Python runs a signal's handler only between calls, so the longest gap is the longest wait for Ctrl-C."""
    data = load("generated-100m")
    handler_times = []
    GS1MC().fit(data[:100_000]).recommend()
    old_handler = signal.signal(signal.SIGALRM, lambda *_: handler_times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        model = GS1MC().fit(data)
        model.recommend()
        model.save(tmp_path / "model")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, old_handler)
    (tmp_path / "model").unlink()
    report(
        "generated-100m: longest wait for Ctrl-C in fit, recommend and save", f"{np.diff(handler_times).max():.2f} s"
    )

"""Threads, rank and size."""

import signal
import time

import numpy as np
import pytest

from bench.speed.processes import fit_memory
from fastmc import GS1MC
from support.datasets import held_out_loss, load, reference_split


def sweep_seconds(train, **parameters):
    """The median sweep of a fit on one thread, and the model."""
    moments = []
    model = GS1MC(n_jobs=1, **parameters).fit(train, progress=lambda _: moments.append(time.perf_counter()))
    return np.median(np.diff(moments)), model


def test_threads(race):
    train, one, two = load("generated-10m"), GS1MC(n_jobs=1), GS1MC(n_jobs=2)
    race("generated-10m: one thread over two, whole fit", lambda: two.fit(train), lambda: one.fit(train))
    assert one.user_factors_.equals(two.user_factors_)


@pytest.mark.parametrize("name", ["ml-100k", "douban", "ml-1m", "generated-10m"])
def test_rank(report, name):
    split = reference_split(name)
    (low_time, low), (high_time, high) = (sweep_seconds(split.train, rank=rank) for rank in (14, 62))
    gap = held_out_loss(high, split) - held_out_loss(low, split)
    report(f"{name}: a sweep at rank 62 over rank 14", f"{high_time / low_time:.2f}×", f"log-loss {gap:+.4f}")


def test_size(report):
    (small, _), (large, model) = (sweep_seconds(load(name)) for name in ("generated-10m", "generated-100m"))
    detail = f"{large:.2f} s against {small:.3f} s; rank {model.rank_}, {model.n_iter_} sweeps"
    report("a sweep at 100 million over 10 million", f"{large / small:.2f}×", detail)


@pytest.mark.parametrize("name", ["generated-10m", "generated-100m"])
def test_memory(report, name, tmp_path):
    before, peak, factors = fit_memory(GS1MC(), load(name), tmp_path)
    report(
        f"{name}: peak bytes a rating, above input and factors", f"{(peak - before - factors) / len(load(name)):.1f}"
    )


def test_interrupts(report, tmp_path):
    """Python runs a signal's handler only between calls, so the longest gap is the longest wait for Ctrl-C."""
    data, moments = load("generated-100m"), []
    GS1MC().fit(data[:100_000]).recommend()
    before = signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        model = GS1MC().fit(data)
        model.recommend()
        model.save(tmp_path / "model")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    (tmp_path / "model").unlink()
    report("generated-100m: longest wait for Ctrl-C in fit, recommend and save", f"{np.diff(moments).max():.2f} s")

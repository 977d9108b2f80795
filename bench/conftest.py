"""Every timing is a race: both sides run in turn, and the table shows the ratio of their medians."""

import os
import statistics
import time
from pathlib import Path

import pytest

_REPORTED_ROWS = []


def pytest_addoption(parser):
    parser.addoption("--save-baseline", action="store_true", help="keep the ratios of bench/quick as its baseline")
    add = parser.getgroup("bench_shapes.py").addoption
    add("--scale", type=float, default=1.0, help="shrink each shape by this factor")
    add("--threads", type=int, default=1, help="threads for each side")
    add(
        "--limit",
        type=float,
        help="stop a step after this many seconds; by default 4 for each million ratings, and at least 20",
    )


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """The folder for large generated files. One that is named in FASTMC_LARGE keeps them between runs."""
    return Path(os.environ.get("FASTMC_LARGE") or tmp_path_factory.mktemp("large"))


@pytest.fixture
def report(request):
    """Add a line to the table. A saved run keeps it, if the test also times something."""

    def add(figure, value, detail=""):
        _REPORTED_ROWS.append((figure, value, detail))
        if "benchmark" in request.fixturenames:
            request.getfixturevalue("benchmark").extra_info[figure] = f"{value} {detail}".strip()

    return add


@pytest.fixture
def race(benchmark, report):
    """Time `ours` beside `theirs`, after a warm-up of each, and report their time over ours."""

    def run(figure, ours, theirs, rounds=5, warm_up_theirs=True):
        ours()
        if warm_up_theirs:
            theirs()
        their_times = []
        benchmark.pedantic(ours, setup=lambda: their_times.append(seconds(theirs)), rounds=rounds)
        our_time = benchmark.stats.stats.median
        their_time = statistics.median(their_times)
        report(figure, f"{their_time / our_time:,.2f}×", f"{1e3 * their_time:,.2f} ms against {1e3 * our_time:,.2f} ms")
        return their_time / our_time

    return run


def pytest_terminal_summary(terminalreporter):
    if _REPORTED_ROWS:
        terminalreporter.section("ratios and figures")
        width = max(len(figure) for figure, _, _ in _REPORTED_ROWS)
        for figure, value, detail in _REPORTED_ROWS:
            terminalreporter.line(f"{figure:<{width}}  {value:>10}  {detail}")

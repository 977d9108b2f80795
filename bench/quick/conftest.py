"""Holds each ratio to the one in baseline.json. A ratio within one run hardly depends on the speed of the machine."""

import json
import statistics
from pathlib import Path

import llvmlite.binding
import pytest
from threadpoolctl import threadpool_limits

from bench.conftest import seconds

BASELINE = Path(__file__).with_name("baseline.json")
PROCESSOR = llvmlite.binding.get_host_cpu_name()

# The share of its baseline that a ratio must keep. Another processor favours other code.
_LEAST_SHARE = 0.75
_LEAST_SHARE_ELSEWHERE = 0.5
_ATTEMPTS = 3  # a slowdown shows in all of them, and noise does not


@pytest.fixture(scope="session")
def baseline(pytestconfig):
    stored = json.loads(BASELINE.read_text())
    yield stored
    if pytestconfig.getoption("save_baseline"):
        BASELINE.write_text(json.dumps(stored | {"processor": PROCESSOR}, indent=1) + "\n")


@pytest.fixture
def track(baseline, report, pytestconfig):
    """Hold `measure()`, a ratio of which more is better, to its baseline."""

    def run(figure, measure):
        ratios = baseline["ratios"]
        if pytestconfig.getoption("save_baseline"):
            ratios[figure] = float(f"{measure():.3g}")
            report(figure, f"{ratios[figure]:,.2f}×", "saved")
            return
        least = ratios[figure] * (_LEAST_SHARE if baseline["processor"] == PROCESSOR else _LEAST_SHARE_ELSEWHERE)
        for _ in range(_ATTEMPTS):
            ratio = measure()
            if ratio >= least:
                break
        report(figure, f"{ratio:,.2f}×", f"{ratio / ratios[figure] - 1:+.0%} on the baseline")
        assert ratio >= least, f"{figure} has fallen from {ratios[figure]} to {ratio:.3g}"

    return run


@pytest.fixture
def track_race(track):
    """Hold their time over ours to its baseline. They run in turn, with BLAS on one thread."""

    def run(figure, ours, theirs, rounds=3):
        def measure():
            our_times, their_times = zip(*[(seconds(ours), seconds(theirs)) for _ in range(rounds)], strict=True)
            return statistics.median(their_times) / statistics.median(our_times)

        with threadpool_limits(1):
            ours()
            track(figure, measure)

    return run

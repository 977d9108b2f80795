"""A fit that is cut short at LIBMF's best log-loss, beside the run of LIBMF that reaches it."""

import collections
import statistics
from functools import partial

import pytest

from bench.conftest import seconds
from bench.peers.recommenders import LIBMF_SETTINGS, Libmf
from fastmc import GS1MC
from support.datasets import held_out_loss, reference_split

# The lowest log-loss that LIBMF has reached with its settings.
BEST_LOSSES = {"ml-100k": 0.544, "douban": 0.539, "ml-1m": 0.508, "generated-10m": 0.5419}

_RATIOS = collections.defaultdict(list)  # by the way of timing and the number of threads


def sweeps_to_reach(goal, split):
    n_sweeps = 1
    while held_out_loss(GS1MC(max_iter=n_sweeps).fit(split.train), split) > goal:
        n_sweeps += 1
    return n_sweeps


def median_seconds(function):
    return statistics.median(seconds(function) for _ in range(5))


@pytest.mark.parametrize("name", BEST_LOSSES)
@pytest.mark.parametrize("threads", [1, 2])
def test_time_to_quality(race, report, name, threads):
    split = reference_split(name)
    peer = Libmf(split)
    theirs = partial(peer.fit, *LIBMF_SETTINGS[name], threads)
    theirs()
    goal = min(BEST_LOSSES[name], peer.loss())
    n_sweeps = sweeps_to_reach(goal, split)
    ours = partial(GS1MC(max_iter=n_sweeps, n_jobs=threads).fit, split.train)

    in_turn = race(f"{name} on {threads}: LIBMF over ours, to {goal:.4f} in {n_sweeps} sweeps", ours, theirs)
    # In turn, each run finds the caches full of the other's code and data. That matters in a few milliseconds.
    our_time = median_seconds(ours)
    in_a_row = median_seconds(theirs) / our_time
    report(f"{name} on {threads}: the same, five in a row", f"{in_a_row:.2f}×")

    for way, ratio in ("in turn", in_turn), ("in a row", in_a_row):
        ratios = _RATIOS[way, threads]
        ratios.append(ratio)
        if len(ratios) == len(BEST_LOSSES):
            report(f"geometric mean on {threads}, {way}", f"{statistics.geometric_mean(ratios):.2f}×")

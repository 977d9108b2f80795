"""The fit from a frame, beside one run of LIBMF at its best settings. Both have as many threads."""

import collections
import itertools
import statistics
from functools import partial

import pytest

from bench.conftest import seconds
from bench.peers.recommenders import Libmf
from fastmc import GS1MC
from fastmc.metrics import log_loss
from support.datasets import held_out_loss, reference_split

# Rank, L2 penalty, step and epochs; and the best log-loss seen with them.
SETTINGS = {
    "ml-100k": ((16, 0.01, 0.1, 10), 0.544),
    "douban": ((64, 0.02, 0.2, 5), 0.539),
    "ml-1m": ((64, 0.02, 0.1, 10), 0.508),
    "generated-10m": ((64, 0.005, 0.1, 5), 0.5419),  # as good as 20 epochs at any other setting
}


RATIOS = collections.defaultdict(list)


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("threads", [1, 2])
def test_time_to_quality(race, report, name, threads):
    split, (settings, seen) = reference_split(name), SETTINGS[name]
    peer = Libmf(split)
    peer.fit(*settings, threads)
    goal = min(seen, peer.loss())
    k = next(k for k in itertools.count(1) if held_out_loss(GS1MC(max_iter=k).fit(split.train), split) <= goal)
    ours, theirs = partial(GS1MC(max_iter=k, n_jobs=threads).fit, split.train), partial(peer.fit, *settings, threads)
    in_turn = race(f"{name} on {threads}: LIBMF over ours, to {goal:.4f} in {k} sweeps", ours, theirs)
    # In turn, each run finds the caches full of the other's code and data. That matters in a few milliseconds.
    our_time, their_time = (statistics.median(seconds(side) for _ in range(5)) for side in (ours, theirs))
    report(f"{name} on {threads}: the same, five in a row", f"{their_time / our_time:.2f}×")
    for way, ratio in ("in turn", in_turn), ("in a row", their_time / our_time):
        (ratios := RATIOS[way, threads]).append(ratio)
        if len(ratios) == len(SETTINGS):
            report(f"geometric mean on {threads}, {way}", f"{statistics.geometric_mean(ratios):.2f}×")


@pytest.mark.parametrize(("name", "graded"), [*((name, False) for name in SETTINGS), ("ml-1m", True)])
def test_whole_fit(race, report, name, graded):
    split, ours, label = reference_split(name, graded=graded), GS1MC(n_jobs=1), name + " graded" * graded
    peer = Libmf(split)
    race(f"{label}: LIBMF over ours, whole fit", lambda: ours.fit(split.train), lambda: peer.fit(*SETTINGS[name][0]))
    theirs = log_loss(split.liked, peer.predict())
    report(f"{label}: log-loss", f"{held_out_loss(ours, split):.4f}", f"in {ours.n_iter_} sweeps; LIBMF {theirs:.4f}")

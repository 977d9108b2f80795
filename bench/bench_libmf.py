"""The fit from a frame, beside one run of LIBMF at its best settings. Both have one thread."""

import itertools

import pytest

from bench.datasets import held_out_loss, reference_split
from bench.peers import Libmf
from fastmc import GS1MC
from fastmc.metrics import log_loss

# Rank, L2 penalty, step and epochs; and the best log-loss seen with them.
SETTINGS = {
    "ml-100k": ((16, 0.01, 0.1, 10), 0.544),
    "douban": ((64, 0.02, 0.2, 5), 0.539),
    "ml-1m": ((64, 0.02, 0.1, 10), 0.508),
    "generated-10m": ((64, 0.005, 0.1, 5), 0.5419),  # as good as 20 epochs at any other setting
}


@pytest.mark.parametrize("name", SETTINGS)
def test_time_to_quality(race, name):
    split, (settings, seen) = reference_split(name), SETTINGS[name]
    peer = Libmf(split)
    peer.fit(*settings)
    goal = min(seen, log_loss(split.liked, peer.predict()))
    k = next(k for k in itertools.count(1) if held_out_loss(GS1MC(max_iter=k).fit(split.train), split) <= goal)
    ours = GS1MC(max_iter=k, n_jobs=1)
    race(
        f"{name}: LIBMF over ours, to {goal:.4f} in {k} sweeps",
        lambda: ours.fit(split.train),
        lambda: peer.fit(*settings),
    )


@pytest.mark.parametrize(("name", "graded"), [*((name, False) for name in SETTINGS), ("ml-1m", True)])
def test_whole_fit(race, report, name, graded):
    split, ours, label = reference_split(name, graded=graded), GS1MC(n_jobs=1), name + " graded" * graded
    peer = Libmf(split)
    race(f"{label}: LIBMF over ours, whole fit", lambda: ours.fit(split.train), lambda: peer.fit(*SETTINGS[name][0]))
    theirs = log_loss(split.liked, peer.predict())
    report(f"{label}: log-loss", f"{held_out_loss(ours, split):.4f}", f"in {ours.n_iter_} sweeps; LIBMF {theirs:.4f}")

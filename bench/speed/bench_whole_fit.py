"""The whole default fit from a frame, beside LIBMF and beside a released fastmc. All have as many threads."""

import statistics

import pytest

from bench.conftest import seconds
from bench.peers.recommenders import LIBMF_SETTINGS, Libmf
from bench.peers.release import Release
from bench.speed.processes import fit_memory
from fastmc import GS1MC, AttackDetector
from support.datasets import held_out_loss, load, reference_split

ORDINARY = "ml-100k", "douban", "ml-1m", "generated-10m"
LONG_TAILED = "long-tailed-3m", "long-tailed-30m"
ROUNDS = {"ml-100k": 15, "douban": 15, "ml-1m": 9, "long-tailed-30m": 1}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", [*ORDINARY, "long-tailed-3m"])
def test_beside_libmf(race, report, name, threads):
    split = reference_split(name)
    ours = GS1MC(n_jobs=threads)
    peer = Libmf(split)
    figure = f"{name} on {threads}: LIBMF over ours"
    race(figure, lambda: ours.fit(split.train), lambda: peer.fit(*LIBMF_SETTINGS[name], threads), ROUNDS.get(name, 5))
    detail = f"in {ours.n_iter_} sweeps; LIBMF {peer.loss():.4f}"
    report(f"{name} on {threads}: log-loss", f"{held_out_loss(ours, split):.4f}", detail)


@pytest.mark.parametrize("rank", [16, 32, 64, 128])
def test_ranks_beside_libmf(race, rank):
    split = reference_split("generated-2m")
    ours = GS1MC(rank=rank, n_jobs=1)
    peer = Libmf(split)
    settings = LIBMF_SETTINGS["generated-2m"][1:]
    race(f"rank {rank}: LIBMF over ours", lambda: ours.fit(split.train), lambda: peer.fit(rank, *settings))


def gain_on_release(release, report, name, threads):
    split = reference_split(name)
    release.use(split)
    ours = GS1MC(n_jobs=threads)
    our_times = []
    their_times = []
    for _ in range(ROUNDS.get(name, 5)):
        their_time, their_loss = release.fit(n_jobs=threads)
        their_times.append(their_time)
        our_times.append(seconds(lambda: ours.fit(split.train)))
    our_time = statistics.median(our_times)
    ratio = statistics.median(their_times) / our_time
    detail = f"{1e3 * our_time:,.0f} ms; log-loss {held_out_loss(ours, split) - their_loss:+.4f}"
    report(f"{name} on {threads}: the release over ours", f"{ratio:.2f}×", detail)
    return ratio


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("names", [ORDINARY, LONG_TAILED[:1], LONG_TAILED[1:]], ids=["ordinary", *LONG_TAILED])
def test_beside_the_release(report, names, threads, tmp_path):
    warm_up = reference_split("long-tailed-300k")
    with Release(tmp_path) as release:
        release.use(warm_up)
        release.fit()
        GS1MC().fit(warm_up.train)
        ratios = [gain_on_release(release, report, name, threads) for name in names]
    if len(ratios) > 1:
        report(f"geometric mean on {threads}", f"{statistics.geometric_mean(ratios):.2f}×")


@pytest.mark.parametrize("name", LONG_TAILED)
@pytest.mark.parametrize("estimator", [GS1MC, AttackDetector])
def test_memory_for_each_id(report, estimator, name, tmp_path):
    table = load(name)
    memory = fit_memory(estimator(), table, tmp_path)
    n_ids = table.user.nunique() + table.item.nunique()
    report(f"{name}: peak bytes an id, {estimator.__name__}", f"{(memory.peak - memory.before) / n_ids:.0f}")

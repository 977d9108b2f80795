"""Log-loss beside myFM, the most accurate peer, and beside LIBMF and LightFM at their best for each set."""

import numpy as np
import pytest

from bench.peers.recommenders import Libmf, LightFm, MyFm
from fastmc import GS1MC, evaluate, generate_ratings
from support.datasets import held_out_loss, reference_split

# From bench/peers/tune.py: rank, L2 penalty, step and epochs.
LIBMF_SETTINGS = {
    "ml-100k": (64, 0.02, 0.05, 20),
    "ml-1m": (64, 0.02, 0.05, 30),
    "douban": (32, 0.02, 0.2, 5),
    "amazon": (64, 0.02, 0.1, 10),
    "bowling-green": (64, 0.005, 0.05, 20),
    "senate": (64, 0.002, 0.2, 30),
}
LIGHTFM_SETTINGS = {"ml-100k": (128, 0, 0.2, 3), "ml-1m": (64, 1e-6, 0.1, 5), "douban": (128, 0, 0.2, 5)}


@pytest.mark.parametrize("name", LIBMF_SETTINGS)
def test_beside_myfm(race, report, name):
    split = reference_split(name)
    ours, myfm = GS1MC(n_jobs=1), MyFm(split)
    # myFM takes minutes, so it runs once on the largest set.
    race(f"{name}: myFM over ours", lambda: ours.fit(split.train), myfm.fit, 1 if name == "ml-1m" else 3, False)
    peers = myfm.loss(), Libmf(split).fitted(*LIBMF_SETTINGS[name]).loss()
    report(f"{name}: log-loss", f"{held_out_loss(ours, split):.4f}", "myFM {:.4f}, LIBMF {:.4f}".format(*peers))


@pytest.mark.parametrize("name", LIGHTFM_SETTINGS)
def test_beside_lightfm(race, report, name):
    split = reference_split(name)
    ours, peer = GS1MC(n_jobs=1), LightFm(split)
    race(
        f"{name}: LightFM over ours", lambda: ours.fit(split.train), lambda: peer.fit(*LIGHTFM_SETTINGS[name]), 3, False
    )
    report(f"{name}: log-loss, beside LightFM's", f"{held_out_loss(ours, split):.4f}", f"LightFM {peer.loss():.4f}")


@pytest.mark.parametrize("name", LIBMF_SETTINGS)
def test_other_seeds(report, name):
    losses = []
    for seed in range(1, 3 if name == "ml-1m" else 5):
        split = reference_split(name, seed)
        peers = MyFm(split).fitted().loss(), Libmf(split).fitted(*LIBMF_SETTINGS[name]).loss()
        losses.append([held_out_loss(GS1MC().fit(split.train), split), *peers])
    ours, myfm, libmf = np.mean(losses, axis=0)
    wins = sum(each[0] < min(each[1:]) for each in losses)
    detail = f"myFM {myfm:.4f}, LIBMF {libmf:.4f}; best of the three on {wins}"
    report(f"{name}: mean log-loss on seeds 1 to {len(losses)}", f"{ours:.4f}", detail)


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m", "douban", "amazon", "bowling-green-passes", "jester"])
def test_grades(report, name):
    binary, graded = (reference_split(name, graded=graded) for graded in (False, True))
    losses = [held_out_loss(GS1MC(like_at=split.like_at).fit(split.train), split) for split in (binary, graded)]
    report(f"{name}: log-loss, graded", f"{losses[1]:.4f}", f"binary {losses[0]:.4f}")


@pytest.mark.parametrize("share", [0.95, 0.1, 0.05])
def test_accuracy_as_in_the_paper(report, share):
    def mean(graded):
        splits = (reference_split("ml-100k", seed, share, graded) for seed in range(10))
        return 100 * np.mean([GS1MC().fit(split.train).score(split.test) for split in splits])

    report(f"ml-100k: accuracy at share {share}, graded", f"{mean(True):.2f}", f"binary {mean(False):.2f}")


@pytest.mark.parametrize("graded", [False, True])
def test_calibration(report, graded):
    splits = (reference_split("ml-1m", seed, graded=graded) for seed in range(5))
    errors = [evaluate(GS1MC().fit(split.train), split.test)["calibration_error"] for split in splits]
    report(f"ml-1m{' graded' * graded}: calibration error", f"{errors[0]:.4f}", f"at most {max(errors):.4f} on 5 seeds")


@pytest.mark.parametrize("ratings_a_user", [20, 100, 300])
def test_interval_coverage(report, ratings_a_user):
    data = generate_ratings(3000 * ratings_a_user + 20_000, 3000, 2000, with_truth=True)
    bounds = GS1MC().fit(data[20_000:]).predict_frame(data[:20_000], interval=0.9)
    covered = data.p_like[:20_000].between(bounds.p_low, bounds.p_high).mean()
    report(f"generated, {ratings_a_user} ratings a user: coverage of 90% intervals", f"{covered:.1%}")

"""Log-loss beside myFM, the most accurate peer, and beside LIBMF and LightFM at their best for each set."""

import numpy as np
import pytest

from bench.peers.recommenders import Libmf, LightFm, MyFm
from fastmc import GS1MC, evaluate, generate_ratings
from support.datasets import held_out_loss, reference_split

# From bench/peers/tune.py: rank, L2 penalty, learning rate and epochs.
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
    ours = GS1MC(n_jobs=1)
    myfm = MyFm(split)
    # myFM takes minutes, so it runs once on the largest set.
    rounds = 1 if name == "ml-1m" else 3
    race(f"{name}: myFM over ours", lambda: ours.fit(split.train), myfm.fit, rounds=rounds, warm_up_theirs=False)
    libmf = Libmf(split).fitted(*LIBMF_SETTINGS[name])
    report(
        f"{name}: log-loss", f"{held_out_loss(ours, split):.4f}", f"myFM {myfm.loss():.4f}, LIBMF {libmf.loss():.4f}"
    )


@pytest.mark.parametrize("name", LIGHTFM_SETTINGS)
def test_beside_lightfm(race, report, name):
    split = reference_split(name)
    ours = GS1MC(n_jobs=1)
    peer = LightFm(split)
    race(
        f"{name}: LightFM over ours",
        lambda: ours.fit(split.train),
        lambda: peer.fit(*LIGHTFM_SETTINGS[name]),
        rounds=3,
        warm_up_theirs=False,
    )
    report(f"{name}: log-loss, beside LightFM's", f"{held_out_loss(ours, split):.4f}", f"LightFM {peer.loss():.4f}")


@pytest.mark.parametrize("name", LIBMF_SETTINGS)
def test_other_seeds(report, name):
    losses = []
    for seed in range(1, 3 if name == "ml-1m" else 5):
        split = reference_split(name, seed)
        myfm = MyFm(split).fitted().loss()
        libmf = Libmf(split).fitted(*LIBMF_SETTINGS[name]).loss()
        losses.append((held_out_loss(GS1MC().fit(split.train), split), myfm, libmf))
    ours, myfm, libmf = np.mean(losses, axis=0)
    wins = sum(our_loss < min(peer_losses) for our_loss, *peer_losses in losses)
    detail = f"myFM {myfm:.4f}, LIBMF {libmf:.4f}; best of the three on {wins}"
    report(f"{name}: mean log-loss on seeds 1 to {len(losses)}", f"{ours:.4f}", detail)


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m", "douban", "amazon", "bowling-green-passes", "jester"])
def test_grades(report, name):
    def loss(graded):
        split = reference_split(name, graded=graded)
        return held_out_loss(GS1MC(like_at=split.like_at).fit(split.train), split)

    report(f"{name}: log-loss, graded", f"{loss(graded=True):.4f}", f"binary {loss(graded=False):.4f}")


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m"])
def test_expected_ratings(report, name):
    split = reference_split(name, graded=True)
    errors = GS1MC().fit(split.train).predict_frame(split.test).expected_rating - split.test.rating
    report(f"{name}: RMSE of the expected rating", f"{np.sqrt(np.mean(errors**2)):.4f}")


@pytest.mark.parametrize("share", [0.95, 0.1, 0.05])
def test_accuracy_as_in_the_paper(report, share):
    def mean(graded):
        splits = (reference_split("ml-100k", seed, share, graded) for seed in range(10))
        return 100 * np.mean([GS1MC().fit(split.train).score(split.test) for split in splits])

    report(
        f"ml-100k: accuracy at share {share}, graded", f"{mean(graded=True):.2f}", f"binary {mean(graded=False):.2f}"
    )


@pytest.mark.parametrize("graded", [False, True])
def test_calibration(report, graded):
    splits = (reference_split("ml-1m", seed, graded=graded) for seed in range(5))
    errors = [evaluate(GS1MC().fit(split.train), split.test)["calibration_error"] for split in splits]
    label = "ml-1m graded" if graded else "ml-1m"
    report(f"{label}: calibration error", f"{errors[0]:.4f}", f"at most {max(errors):.4f} on 5 seeds")


@pytest.mark.parametrize("ratings_per_user", [5, 20, 50, 100, 300])
def test_interval_coverage(report, ratings_per_user):
    def coverage(rank):
        data = generate_ratings(3000 * ratings_per_user + 20_000, 3000, 2000, rank=rank, with_truth=True)
        test = data[:20_000]
        bounds = GS1MC().fit(data[20_000:]).predict_frame(test, interval=0.9)
        return test.p_like.between(bounds.p_low, bounds.p_high).mean()

    shares = " / ".join(f"{coverage(rank):.1%}" for rank in (3, 12, 25))
    report(f"generated, {ratings_per_user} ratings a user: 90% intervals cover, at rank 3 / 12 / 25", shares)

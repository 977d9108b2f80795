import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from fastmc import AttackDetector, InputError, Ratings, simulate_attack
from fastmc.attacks.simulation.attack import KINDS
from fastmc.attacks.timed_ratings import timed_frame
from tests.attacks.shops import DAY, shop
from tests.helpers import frame


def targets_and_fillers(attack):
    """The attackers' ratings of their targets, and their other ratings."""
    rows = timed_frame(attack.ratings).join(attack.attackers, "user", "inner")
    return rows[rows.item == rows.target], rows[rows.item != rows.target]


@pytest.mark.parametrize(("direction", "extreme", "side"), [("push", 5, -1), ("nuke", 1, 1)])
def test_the_papers_first_experiment(direction, extreme, side):
    real = shop()
    attack = simulate_attack(real, direction=direction, filler_ratio=0.03)
    targets, fillers = targets_and_fillers(attack)
    assert attack.labels.mean() == 0.2
    assert attack.attackers.attack.value_counts().tolist() == [50, 50, 50]
    assert targets.rating.tolist() == [extreme] * 150
    assert set(fillers.groupby("user").size()) == {12}
    assert (side * (real.groupby("item").rating.mean()[targets.item] - 3) > 0).all()
    counts = real.item.value_counts()
    assert counts[fillers.item].min() == counts.iloc[39]
    assert_frame_equal(timed_frame(attack.ratings.without(users=attack.attackers.index)), real, check_dtype=False)


def test_each_strategy_rates_its_fillers_in_its_own_way():
    real = shop()
    _, fillers = targets_and_fillers(simulate_attack(real, spam_ratio=0.5, filler_ratio=0.05))
    fillers = fillers.assign(item_mean=fillers.item.map(real.groupby("item").rating.mean()))
    correlations = {kind: rows.rating.corr(rows.item_mean) for kind, rows in fillers.groupby("attack")}
    assert correlations["average"] > 0.25 > 0.05 > abs(correlations["random"])
    best_seller = fillers[fillers.item == real.item.value_counts().index[0]]
    assert set(best_seller.query("attack == 'bandwagon'").rating) == {5}


def test_camouflage_defeats_the_trivial_scores():
    classic = simulate_attack(shop(), kinds="average").trivial_scores()
    camouflaged = simulate_attack(shop(), kinds="camouflaged").trivial_scores()
    assert classic.loc["profile length"].tolist() == [1, 1]
    assert camouflaged.AUC["profile length"] < 0.56
    assert camouflaged.F1.max() < 0.6


def test_a_copy_differs_from_a_real_profile_by_its_target_at_most():
    profiles = shop().groupby("user").item.agg(frozenset)
    _, fillers = targets_and_fillers(simulate_attack(shop(), kinds="copied", spam_ratio=0.03))
    for items in fillers.groupby("user").item.agg(set):
        assert any(items < profile and len(profile) == len(items) + 1 for profile in profiles)


def attack_in_groups(kind):
    """Three groups of ten."""
    return simulate_attack(shop(), kinds=kind, per_target=10, spam_ratio=1 / 21)


def test_love_hate_and_segment_profiles_run_down_their_fillers():
    assert set(targets_and_fillers(attack_in_groups("love_hate"))[1].rating) == {1}
    _, fillers = targets_and_fillers(attack_in_groups("segment"))
    assert set(fillers.rating) == {1, 5}
    assert fillers.query("rating == 5").groupby(["target", "item"]).size().tolist() == [10] * 30


@pytest.mark.parametrize(("kind", "low", "high"), [("clone", 1, 1), ("sampled", 0.75, 0.9)])
def test_clones_copy_one_real_profile_for_each_target_and_samples_one_each(kind, low, high):
    _, fillers = targets_and_fillers(attack_in_groups(kind))
    matches = fillers.merge(shop(), on=["item", "rating"]).groupby(["user_x", "user_y"]).size()
    assert low <= matches.groupby("user_x").max().sum() / len(fillers) <= high
    n_sources = matches.unstack().idxmax(axis=1).nunique()
    assert n_sources == 3 if kind == "clone" else n_sources > 25


@pytest.mark.parametrize("kind", ["ring", "camouflaged_ring"])
def test_a_ring_shares_ten_more_targets(kind):
    _, fillers = targets_and_fillers(attack_in_groups(kind))
    is_shared = fillers.groupby(["target", "item"]).rating.transform(lambda stars: (stars == 5).sum() == 10)
    assert fillers[is_shared].groupby("user").size().between(9, 10).all()  # one may be the target itself
    assert is_shared.all() == (kind == "ring")


def test_one_review_accounts_come_over_months():
    targets, fillers = targets_and_fillers(attack_in_groups("one_review"))
    assert fillers.empty
    assert (targets.groupby("target").time.agg(np.ptp) > 100 * DAY).all()


def test_the_papers_second_experiment():
    attack = simulate_attack(shop(), kinds={"average": 1, "hired": 3})
    hired = attack.attackers.query("attack == 'hired'")
    assert len(attack.labels) == 632
    assert len(attack.attackers) == 126
    assert len(hired) == 94
    changed = shop().merge(attack.ratings.to_frame(), on=["user", "item"]).query("rating_x != rating_y")
    assert dict(zip(changed.user, changed.item, strict=True)) == hired.target.to_dict()
    assert changed.rating_x.max() == 2
    assert changed.rating_y.min() == 5


@given(
    kinds=st.sets(st.sampled_from(KINDS), min_size=1),
    direction=st.sampled_from(["push", "nuke", "both"]),
    per_target=st.integers(1, 12),
    burst=st.sampled_from([None, 0.01]),
    seed=st.integers(0, 99),
)
def test_any_mix_keeps_the_genuine_ratings_and_hits_its_targets(kinds, direction, per_target, burst, seed):
    real = shop(60, 90)
    attack = simulate_attack(
        real, kinds=kinds, direction=direction, per_target=per_target, burst=burst, random_state=seed
    )
    targets, _ = targets_and_fillers(attack)
    rows = timed_frame(attack.ratings)
    assert sorted(targets.user) == sorted(attack.attackers.index)
    assert (targets.rating == targets.direction.map({"push": 5, "nuke": 1})).all()
    assert per_target == 1 or targets.groupby(["item", "direction"]).size().max() >= min(per_target, len(targets))
    assert rows.time.between(real.time.min(), real.time.max()).all()
    assert len(real.merge(rows)) >= len(real) - (attack.attackers.attack == "hired").sum()


def test_times_reveal_nobody_unless_a_burst_is_asked_for():
    real = shop().assign(time=shop().time // DAY * DAY)
    spans = {}
    for burst in None, 0.01:
        targets, fillers = targets_and_fillers(simulate_attack(real, kinds="copied", per_target=10, burst=burst))
        spans[burst] = targets.groupby("item").time.agg(np.ptp) / DAY
        assert not (pd.concat([targets, fillers]).time % DAY).any()
        assert (fillers.time >= fillers.item.map(real.groupby("item").time.min())).all()
    assert spans[None].min() > 100
    assert spans[0.01].max() <= 3


@pytest.mark.parametrize("ids", [["fake-1", "fake-3", "x"], [-1, 1, 2**63 - 1], [1, 2, 2**64 - 1]], ids=str)
def test_fakes_get_unused_ids_and_the_callers_labels(ids):
    real = frame(*[(user, item, ["no", "yes"][item % 2]) for user in ids for item in range(4)])
    attack = simulate_attack(real, spam_ratio=0.5)
    assert sorted(attack.labels.index[~attack.labels]) == ids
    assert attack.labels.sum() == 3
    assert set(timed_frame(attack.ratings).rating) == {"no", "yes"}


def test_the_seed_alone_decides():
    def attacked(rows, seed):
        return timed_frame(simulate_attack(rows, kinds=KINDS, random_state=seed).ratings)

    first = attacked(shop(), seed=0)
    assert first.equals(attacked(shop()[::-1], seed=0))
    assert not first.equals(attacked(shop(), seed=1))


def test_the_score_counts_what_was_flagged():
    attack = simulate_attack(shop(), kinds=["camouflaged", "copied"])
    detector = AttackDetector().fit(attack.ratings)
    copies = attack.attackers.query("attack == 'copied'").index
    detector.users_["flagged"] = detector.users_.index.isin([*copies, *range(25)])
    scores = attack.score(detector)
    assert_allclose([scores[name] for name in ("precision", "recall", "F1")], [0.75, 0.5, 0.6])
    assert scores["recall, copied"] == 1
    assert scores["recall, camouflaged"] == 0
    with pytest.raises(InputError, match="about other users"):
        simulate_attack(shop(), spam_ratio=0.1).score(detector)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": "sybil"}, 'A kind of attacker must be "random" or'),
        ({"kinds": []}, "must name a kind"),
        ({"kinds": {"hired": -1}}, 'weight of "hired"'),
        ({"direction": "up"}, "direction must be"),
        ({"spam_ratio": 20}, "spam_ratio must be a share"),
        ({"spam_ratio": 1 - 1e-12}, "more memory"),
        ({"per_target": 0}, "per_target must be"),
        ({"per_target": 151}, "gives 150 attackers, too few for 151 attackers on a target"),
        ({"per_target": 150, "direction": "both"}, "and a second target"),
        ({"kinds": ["random", "hired", "random"]}, 'names "random" twice'),
        ({"kinds": [["random"]]}, "A kind of attacker must be"),
        ({"kinds": "copied", "filler_ratio": 0.1}, "filler_ratio must go with random"),
        ({"n_jobs": True}, "n_jobs must be"),
        ({"burst": 0.1}, "A burst needs times"),
        ({"kinds": "hired", "spam_ratio": 0.999}, "users to hire"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        simulate_attack(Ratings.from_frame(shop().drop(columns="time")), **options)


@pytest.mark.parametrize("time", [7, np.nan])
def test_a_burst_needs_two_times_that_differ(time):
    with pytest.raises(InputError, match="no two of these differ"):
        simulate_attack(shop().assign(time=time), burst=0.1)


def test_only_classic_profiles_need_memory_for_a_share_of_all_items(monkeypatch):
    wide = pd.DataFrame({"user": np.arange(20_000) // 2, "item": np.arange(20_000), "rating": np.arange(20_000) % 2})
    monkeypatch.setattr("fastmc.runtime.memory.available_memory", lambda: 100 << 20)
    assert len(simulate_attack(wide, kinds="camouflaged").ratings) == 25_000
    with pytest.raises(InputError, match="Adding 25,002,500 fake ratings"):
        simulate_attack(wide, filler_ratio=0.5)

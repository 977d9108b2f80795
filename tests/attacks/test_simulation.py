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


def parts(attack):
    """The attackers' ratings of their targets, and their other ratings."""
    rows = timed_frame(attack.ratings).join(attack.attackers, "user", "inner")
    return rows[rows.item == rows.target], rows[rows.item != rows.target]


@pytest.mark.parametrize(("direction", "extreme", "side"), [("push", 5, -1), ("nuke", 1, 1)])
def test_the_papers_first_experiment(direction, extreme, side):
    real = shop()
    attack = simulate_attack(real, direction=direction, filler_ratio=0.03)
    targets, fillers = parts(attack)
    assert (attack.labels.mean(), attack.attackers.attack.value_counts().tolist()) == (0.2, [50, 50, 50])
    assert (len(targets), set(targets.rating), set(fillers.groupby("user").size())) == (150, {extreme}, {12})
    assert (side * (real.groupby("item").rating.mean()[targets.item] - 3) > 0).all()
    counts = real.item.value_counts()
    assert counts[fillers.item].min() == counts.iloc[39]
    assert_frame_equal(timed_frame(attack.ratings.without(users=attack.attackers.index)), real, check_dtype=False)


def test_each_strategy_rates_its_fillers_in_its_own_way():
    real = shop()
    fillers = parts(simulate_attack(real, spam_ratio=0.5, filler_ratio=0.05))[1]
    fillers = fillers.assign(usual=fillers.item.map(real.groupby("item").rating.mean()))
    follows = {kind: its.rating.corr(its.usual) for kind, its in fillers.groupby("attack")}
    assert follows["average"] > 0.25 > 0.05 > abs(follows["random"])
    best_seller = fillers[fillers.item == real.item.value_counts().index[0]]
    assert set(best_seller.query("attack == 'bandwagon'").rating) == {5}


def test_camouflage_defeats_the_trivial_scores():
    plain, camouflaged = (simulate_attack(shop(), kinds=kind).trivial_scores() for kind in ("average", "camouflaged"))
    assert plain.loc["profile length"].tolist() == [1, 1]
    assert camouflaged.AUC["profile length"] < 0.56
    assert camouflaged.F1.max() < 0.6


def test_a_copy_differs_from_a_real_profile_by_its_target_at_most():
    profiles = shop().groupby("user").item.agg(frozenset)
    for items in parts(simulate_attack(shop(), kinds="copied", spam_ratio=0.03))[1].groupby("user").item.agg(set):
        assert any(items < profile and len(profile) == len(items) + 1 for profile in profiles)


def test_the_papers_second_experiment():
    attack = simulate_attack(shop(), kinds={"average": 1, "hired": 3})
    hired = attack.attackers.query("attack == 'hired'")
    assert (len(attack.attackers), len(attack.labels), len(hired)) == (126, 632, 94)
    changed = shop().merge(attack.ratings.to_frame(), on=["user", "item"]).query("rating_x != rating_y")
    assert dict(zip(changed.user, changed.item, strict=True)) == hired.target.to_dict()
    assert (changed.rating_x.max(), changed.rating_y.min()) == (2, 5)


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
    targets, rows = parts(attack)[0], timed_frame(attack.ratings)
    assert sorted(targets.user) == sorted(attack.attackers.index)
    assert (targets.rating == targets.direction.map({"push": 5, "nuke": 1})).all()
    assert per_target == 1 or targets.groupby(["item", "direction"]).size().max() >= min(per_target, len(targets))
    assert rows.time.between(real.time.min(), real.time.max()).all()
    assert len(real.merge(rows)) >= len(real) - (attack.attackers.attack == "hired").sum()


def test_time_gives_nobody_away_unless_a_burst_is_asked_for():
    real = shop().assign(time=shop().time // DAY * DAY)
    spans = {}
    for burst in None, 0.01:
        targets, fillers = parts(simulate_attack(real, kinds="copied", per_target=10, burst=burst))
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
    assert (attack.labels.sum(), set(timed_frame(attack.ratings).rating)) == (3, {"no", "yes"})


def test_the_seed_alone_decides():
    first, reordered, other = (
        timed_frame(simulate_attack(data, kinds=KINDS, random_state=seed).ratings)
        for data, seed in ((shop(), 0), (shop()[::-1], 0), (shop(), 1))
    )
    assert (first.equals(reordered), first.equals(other)) == (True, False)


def test_the_score_counts_what_was_flagged():
    attack = simulate_attack(shop(), kinds=["camouflaged", "copied"])
    found = AttackDetector().fit(attack.ratings)
    found.users_["flagged"] = found.users_.index.isin([*attack.attackers.query("attack == 'copied'").index, *range(25)])
    figures = attack.score(found)
    assert_allclose([figures[name] for name in ("precision", "recall", "F1")], [0.75, 0.5, 0.6])
    assert (figures["recall, copied"], figures["recall, camouflaged"]) == (1, 0)
    with pytest.raises(InputError, match="about other users"):
        simulate_attack(shop(), spam_ratio=0.1).score(found)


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


def test_only_plain_profiles_need_memory_for_a_share_of_all_items(monkeypatch):
    wide = pd.DataFrame({"user": np.arange(20_000) // 2, "item": np.arange(20_000), "rating": np.arange(20_000) % 2})
    monkeypatch.setattr("fastmc.runtime.memory.available_memory", lambda: 100 << 20)
    assert len(simulate_attack(wide, kinds="camouflaged").ratings) == 25_000
    with pytest.raises(InputError, match="Adding 25,002,500 fake ratings"):
        simulate_attack(wide, filler_ratio=0.5)

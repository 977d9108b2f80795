"""The general signals, on attacks that no other signal finds, and on honest data that looks like them."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastmc import AttackDetector, simulate_attack
from fastmc.attacks.calibration import SizeGroups
from fastmc.attacks.signals.signal import ProfileSignal
from support.attack_cases import GROUP_KINDS
from support.unseen_attacks import Site
from tests.attacks.shops import DAY, flagged, shop


def attack_of(kind, **options):
    """Two targets, with 30 accounts each."""
    return simulate_attack(shop(), kinds=kind, per_target=30, spam_ratio=1 / 11, direction="both", **options)


@pytest.mark.parametrize("kind", GROUP_KINDS)
def test_each_kind_is_caught(kind):
    attack = attack_of(kind)
    figures = attack.score(AttackDetector().fit(attack.ratings))
    assert figures["recall"] > 0.9
    assert figures["precision"] > 0.8


@pytest.mark.parametrize("kind", ["power user", "three reviews"])
def test_kinds_from_outside_the_simulator_are_caught(kind):
    attack = Site(shop()).attacked(kind, "nuke", seed=0, n_accounts=30)
    assert attack.score(AttackDetector().fit(attack.ratings))["F1"] > 0.85


def test_the_counts_in_the_reason_of_a_bloc_can_be_checked():
    attack = attack_of("one_review")
    found = AttackDetector().fit(attack.ratings)
    user = attack.attackers.query("direction == 'push'").index[0]
    pattern = r"bloc: of the (\d+) raters of item (\d+) who [^,]+, (\d+) gave it 5, against (\d+) of its (\d+) other"
    n_inside, item, n_fives, n_other_fives, n_outside = map(int, re.match(pattern, found.users_.reason[user]).groups())
    stars = attack.ratings.to_frame().query("item == @item").rating
    assert item == attack.attackers.target[user]
    assert (n_inside + n_outside, n_fives + n_other_fives) == (len(stars), (stars == 5).sum())
    assert set(found.items_.index) == set(attack.attackers.target)


def test_the_reason_of_a_twin_names_an_account_with_the_same_ratings():
    attack = attack_of("clone")
    users = AttackDetector().fit(attack.ratings).users_
    user = attack.attackers.index[0]
    pattern = r"twin: (\d+) of its (\d+) ratings equal those of account (\d+)"
    n_equal, length, partner = map(int, re.match(pattern, users.reason[user]).groups())
    rows = attack.ratings.to_frame()
    assert length == (rows.user == user).sum()
    assert n_equal == len(rows[rows.user == user].merge(rows[rows.user == partner], on=["item", "rating"]))


@pytest.mark.parametrize("sign", ["target", "time"])
def test_the_account_that_was_cloned_keeps_its_ratings(sign):
    real = shop()
    profile = real.query("user == 5")
    if sign == "target":
        target = min(set(real.item) - set(profile.item))
        profile = pd.concat([profile, profile[:1].assign(item=target, rating=5)])
        real = real.drop(columns="time")
    clones = [profile.assign(user=1000 + n, time=profile.time + (160 + 5 * n) * DAY) for n in range(30)]
    attacked = pd.concat([real, *clones])[real.columns]
    found = AttackDetector().fit(attacked)
    kept = found.clean(attacked).to_frame().user
    assert 5 not in flagged(found)
    assert (kept == 5).sum() == (real.user == 5).sum()
    assert kept.max() < 1000


def test_pupils_with_the_same_booklet_and_answers_are_no_twins():
    random = np.random.default_rng(0)
    pupils = np.arange(2000).repeat(20)
    questions = (20 * (np.arange(2000)[:, None] % 6) + np.arange(20)).ravel()
    logits = random.normal(0, 2, 2000)[pupils] - random.normal(0, 2, 120)[questions]
    answers = pd.DataFrame({"user": pupils, "item": questions, "rating": logits > random.logistic(size=len(logits))})
    assert not flagged(AttackDetector().fit(answers))


@pytest.mark.parametrize(("n_odd", "n_flagged"), [(2, 0), (12, 12)])
def test_where_nobody_chooses_items_odd_voters_are_flagged_only_in_numbers(n_odd, n_flagged):
    class OddVotes(ProfileSignal):
        name = title = "odd"

        def __init__(self, context):
            self.log_ratios = 13.0 * (context.ratings.users.ids < n_odd)

    class PollDetector(AttackDetector):
        signals = (OddVotes,)

    found = PollDetector().fit(shop())
    assert set(found.users_.index[:n_odd]) == set(range(n_odd))
    assert len(flagged(found)) == n_flagged


def test_one_duplicate_account_is_no_farm():
    assert not flagged(AttackDetector().fit(pd.concat([shop(), shop().query("user == 5").assign(user=1000)])))


def test_the_score_rises_with_the_size_of_an_attack_before_anybody_is_flagged():
    real = shop()
    target = real.groupby("item").rating.agg(["size", "mean"]).query("size > 80")["mean"].idxmin()
    scores = []
    for size in 1, 6, 30:
        fakes = pd.DataFrame({"user": 1000 + np.arange(size), "item": target, "rating": 5})
        scores.append(AttackDetector().fit(pd.concat([real.drop(columns="time"), fakes])).users_.score[1000])
    assert scores[0] < scores[1] < scores[2]
    assert scores[0] < 0.5 < scores[2]


@pytest.mark.parametrize("seed", range(3))
def test_the_camps_of_a_roll_call_are_no_blocs(seed):
    """Two parties and a small faction. Six members of one party arrive late."""
    random = np.random.default_rng(seed)
    positions = np.repeat([[-1, 0], [1, 0], [1, 2]], [50, 42, 8], axis=0) + random.normal(0, 0.2, (100, 2))
    is_yea = positions @ random.normal(0, 4, (2, 300)) + random.normal(0, 3, 300) > random.logistic(size=(100, 300))
    is_present = random.random(is_yea.shape) < 0.95
    is_present[:6, :200] = is_present[6:12, 200:] = False
    users, items = np.nonzero(is_present)
    found = AttackDetector().fit(pd.DataFrame({"user": users, "item": items, "rating": is_yea[users, items]}))
    assert not flagged(found)
    assert "would pass for an honest camp" in found.summary()


def test_the_fans_of_a_series_are_no_bloc():
    random = np.random.default_rng(0)
    stars = np.where(np.arange(60)[:, None] < 45, 5, random.integers(4, 6, (60, 6)))
    series = pd.DataFrame({"user": np.arange(60).repeat(6), "item": np.tile(1000 + np.arange(6), 60)})
    assert not flagged(AttackDetector().fit(pd.concat([shop(), series.assign(rating=stars.ravel())])))


def test_surprise_is_minus_log_p_at_each_size_despite_outliers():
    random = np.random.default_rng(0)
    sizes = np.repeat([4, 64], 10_000)
    surprises = random.exponential(size=len(sizes))
    surprises[::10] = 100
    log_ratios = np.repeat([5, 20], 10_000) + np.repeat([1.1, 1.4], 10_000) * surprises
    assert_allclose(SizeGroups(sizes, 200).surprise(log_ratios), surprises, rtol=0.1, atol=0.2)

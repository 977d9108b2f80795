"""Minimum quality of the detector and UMA on public data. The tests skip unless FASTMC_DATA names its folder."""

import pandas as pd
import pytest

from fastmc import UMA, Attack, AttackDetector, Ratings, simulate_attack
from support.attack_cases import CASES, GROUP_KINDS, group_attack, labelled, spammers, table
from support.datasets import load


def f1(estimator, case):
    name, options = CASES[case]
    attack = simulate_attack(table(name), **options)
    return attack.score(estimator.fit(attack.ratings))["F1"]


@pytest.mark.parametrize(
    ("case", "min_f1"),
    {
        "first experiment": 0.94,
        "as a nuke": 0.94,
        "camouflaged": 0.94,
        "camouflaged thumbs": 0.9,
        "2% spam": 0.8,
        "second experiment": 0.36,
        "copied in bursts": 0.9,
    }.items(),
)
def test_simulated_attacks_are_caught(case, min_f1):
    assert f1(AttackDetector(), case) >= min_f1


def test_groups_of_thirty_are_caught():
    attacks = [group_attack("ml-100k", kind, ("push", "nuke")[k % 2], seed=k) for k, kind in enumerate(GROUP_KINDS)]
    figures = pd.DataFrame([attack.score(AttackDetector().fit(attack.ratings)) for attack in attacks])
    assert figures.recall.mean() >= 0.88
    assert figures.precision.mean() >= 0.9


def test_cleaning_spares_the_good_users_of_a_trust_network():
    rows, is_fake = labelled("bitcoin-alpha")
    kept = AttackDetector().fit(rows).clean(rows).to_frame()
    good = is_fake.index[~is_fake]
    assert rows.user.isin(good).sum() - kept.user.isin(good).sum() < 50


def test_uma_on_the_first_experiment():
    assert f1(UMA(), "first experiment") == pytest.approx(0.72, abs=0.04)


def test_real_spammers_are_caught():
    attack = Attack(Ratings.from_frame(load("amazon")), pd.DataFrame({"attack": "real"}, spammers()))
    scores = attack.score(AttackDetector().fit(attack.ratings))
    assert scores["AUC"] >= 0.93
    assert scores["precision"] >= 0.85
    assert scores["recall"] >= 0.6


@pytest.mark.parametrize("share", [1, 0.3, 0.1])
@pytest.mark.parametrize(
    "name", ["ml-100k", "douban", "senate", "amazon's genuine users", "bowling-green", "un", "poll ubi"]
)
def test_clean_data_comes_back_clean_however_sparse(name, share):
    rows = table(name).sample(frac=share, random_state=0)
    assert AttackDetector().fit(rows).users_.flagged.mean() <= 0.005

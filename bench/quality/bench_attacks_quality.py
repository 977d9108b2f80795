"""What the detector and UMA catch, beside the trivial scores. Each figure is the mean of five seeds."""

import numpy as np
import pandas as pd
import pytest

from fastmc import GS1MC, UMA, Attack, AttackDetector, Ratings, simulate_attack
from support.attack_cases import CAMOUFLAGED, CASES, spammers, table
from support.datasets import COLUMNS, load

SEEDS = range(100, 105)  # no default was chosen on these


def attacks(name, **options):
    ratings = Ratings.from_frame(table(name))
    return [simulate_attack(ratings, **options, random_state=seed) for seed in SEEDS]


def fitted_detector(ratings, seed=0):
    return AttackDetector(n_jobs=1, random_state=seed).fit(ratings)


def figures(attack, detector):
    injected = attack.attackers.query("attack != 'hired'").index
    return attack.score(detector) | {"recall, injected": detector.users_.flagged[injected].mean()}


def listed(means):
    return ", ".join(f"{name} {value:.3f}" for name, value in means.items())


def trivial(attacks, figure):
    return listed(sum(attack.trivial_scores()[figure] for attack in attacks) / len(attacks))


@pytest.mark.parametrize("case", CASES)
def test_detector(report, case):
    name, options = CASES[case]
    runs = attacks(name, **options)
    means = pd.DataFrame([figures(attack, fitted_detector(attack.ratings)) for attack in runs]).mean()
    wanted = ["precision", "recall", "AUC"]
    if "recall, hired" in means:
        wanted += ["recall, injected", "recall, hired"]
    report(f"{case}: F1", f"{means['F1']:.3f}", f"{listed(means[wanted])}; trivial F1: {trivial(runs, 'F1')}")


@pytest.mark.parametrize(
    "case", ["first experiment", "as a nuke", "camouflaged", "second experiment", "ml-1m first experiment"]
)
def test_uma(report, case):
    name, options = CASES[case]
    methods = {"UMA": UMA(n_jobs=1)}
    if name != "ml-1m":
        methods["robust PCA"] = UMA(alpha=0, kappa=0, n_jobs=1)
    for title, method in methods.items():
        means = pd.DataFrame([attack.score(method.fit(attack.ratings)) for attack in attacks(name, **options)]).mean()
        report(f"{case}: F1 of {title}", f"{means['F1']:.3f}", listed(means[["precision", "recall"]]))


def amazon_attack(share, seed):
    """The real spammers: all of them, or as many as make up this share of the users."""
    rows = load("amazon")
    all_spammers = spammers()
    kept = np.random.default_rng(seed).permutation(all_spammers)
    if share is not None:
        n_genuine = rows.user.nunique() - len(all_spammers)
        kept = kept[: round(share / (1 - share) * n_genuine)]
    ratings = Ratings.from_frame(rows[rows.user.isin(kept) | ~rows.user.isin(all_spammers)])
    return Attack(ratings, pd.DataFrame({"attack": "real"}, kept))


@pytest.mark.parametrize("share", [None, 0.06])
def test_amazon(report, share):
    runs = {seed: amazon_attack(share, seed) for seed in SEEDS}
    means = pd.DataFrame([attack.score(fitted_detector(attack.ratings, seed)) for seed, attack in runs.items()]).mean()
    detail = f"{listed(means[['precision', 'recall']])}; trivial AUC: {trivial(runs.values(), 'AUC')}"
    report(f"amazon, {'6% spammers' if share else 'as labelled'}: AUC", f"{means['AUC']:.3f}", detail)


@pytest.mark.parametrize("direction", ["push", "nuke"])
def test_targets(report, direction):
    precisions = []
    recalls = []
    for attack in attacks("ml-100k", **CAMOUFLAGED, per_target=10, direction=direction):
        named = set(fitted_detector(attack.ratings).items_.index)
        targets = set(attack.attackers.target)
        precisions.append(len(named & targets) / len(named))
        recalls.append(len(named & targets) / len(targets))
    detail = f"targets named {np.mean(recalls):.3f}"
    report(f"ten to a target, {direction}: items that are targets", f"{np.mean(precisions):.3f}", detail)


def test_honest_rush(report):
    """150 real users rate a new item within a day, nearly all with five stars."""
    rows = table("ml-100k")
    counts = []
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        rush = {
            "user": random.choice(rows.user.unique(), 150, replace=False),
            "item": 0,
            "rating": 5 - random.binomial(1, 0.1, 150),
            "time": random.choice(rows.time) + random.integers(0, 86_400, 150),
        }
        counts.append(fitted_detector(pd.concat([rows, pd.DataFrame(rush)])).users_.flagged.sum())
    report("an honest rush on a new item: users flagged", f"{np.mean(counts):.1f}")


def mean_p_like(ratings, pairs):
    return GS1MC(n_jobs=1).fit(ratings).predict_proba(pairs.to_frame(index=False))[:, 1].mean()


@pytest.mark.parametrize("per_target", [1, 10])
def test_repair(report, per_target):
    """The targets' mean P(like), over all genuine users."""
    real = Ratings.from_frame(table("ml-100k"))
    rises = []
    falls = []
    for attack in attacks("ml-100k", **CAMOUFLAGED, per_target=per_target):
        pairs = pd.MultiIndex.from_product([real.users.ids, attack.attackers.target.unique()], names=COLUMNS[:2])
        clean = fitted_detector(attack.ratings).clean(attack.ratings)
        attacked = mean_p_like(attack.ratings, pairs)
        rises.append(attacked - mean_p_like(real, pairs))
        falls.append(attacked - mean_p_like(clean, pairs))
    rise = np.mean(rises)
    report(f"{per_target} to a target: rise in P(like) undone", f"{np.mean(falls) / rise:.1%}", f"of {rise:.3f}")

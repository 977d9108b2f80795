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


def examine(ratings, seed=0):
    return AttackDetector(n_jobs=1, random_state=seed).fit(ratings)


def figures(attack, found):
    injected = attack.attackers.query("attack != 'hired'").index
    return attack.score(found) | {"recall, injected": found.users_.flagged[injected].mean()}


def listed(means):
    return ", ".join(f"{name} {value:.3f}" for name, value in means.items())


def trivial(attacks, figure):
    return listed(sum(attack.trivial_scores()[figure] for attack in attacks) / len(attacks))


@pytest.mark.parametrize("case", CASES)
def test_detector(report, case):
    name, options = CASES[case]
    runs = attacks(name, **options)
    means = pd.DataFrame([figures(attack, examine(attack.ratings)) for attack in runs]).mean()
    wanted = ["precision", "recall", "AUC", *(["recall, injected", "recall, hired"] * ("recall, hired" in means))]
    report(f"{case}: F1", f"{means['F1']:.3f}", f"{listed(means[wanted])}; trivial F1: {trivial(runs, 'F1')}")


@pytest.mark.parametrize(
    "case", ["first experiment", "as a nuke", "camouflaged", "second experiment", "ml-1m first experiment"]
)
def test_uma(report, case):
    name, options = CASES[case]
    methods = {"UMA": UMA(n_jobs=1)} | ({} if name == "ml-1m" else {"robust PCA": UMA(alpha=0, kappa=0, n_jobs=1)})
    for title, method in methods.items():
        means = pd.DataFrame([attack.score(method.fit(attack.ratings)) for attack in attacks(name, **options)]).mean()
        report(f"{case}: F1 of {title}", f"{means['F1']:.3f}", listed(means[["precision", "recall"]]))


@pytest.mark.parametrize("share", [None, 0.06])
def test_amazon(report, share):
    rows, everyone, runs = load("amazon"), spammers(), []
    count = share and round(share / (1 - share) * (rows.user.nunique() - len(everyone)))
    for seed in SEEDS:
        kept = np.random.default_rng(seed).permutation(everyone)[:count]
        ratings = Ratings.from_frame(rows[rows.user.isin(kept) | ~rows.user.isin(everyone)])
        runs.append(Attack(ratings, pd.DataFrame({"attack": "real"}, kept)))
    means = pd.DataFrame([its.score(examine(its.ratings, seed)) for seed, its in zip(SEEDS, runs, strict=True)]).mean()
    detail = f"{listed(means[['precision', 'recall']])}; trivial AUC: {trivial(runs, 'AUC')}"
    report(f"amazon, {'6% spammers' if share else 'as labelled'}: AUC", f"{means['AUC']:.3f}", detail)


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m", "douban", "senate", "amazon's genuine users", "bowling-green"])
def test_clean(report, name):
    users = pd.concat([examine(table(name), seed).users_ for seed in SEEDS])
    report(f"{name}: flagged", f"{users.flagged.mean():.2%}", f"judged {users.judged.mean():.0%}")


@pytest.mark.parametrize("direction", ["push", "nuke"])
def test_targets(report, direction):
    shares = []
    for attack in attacks("ml-100k", **CAMOUFLAGED, per_target=10, direction=direction):
        named, targets = set(examine(attack.ratings).items_.index), set(attack.attackers.target)
        shares.append([len(named & targets) / len(its) for its in (named, targets)])
    precision, recall = np.mean(shares, axis=0)
    report(f"ten to a target, {direction}: items that are targets", f"{precision:.3f}", f"targets named {recall:.3f}")


def test_honest_rush(report):
    """150 real users rate a new item within a day, nearly all with five stars."""
    rows, counts = table("ml-100k"), []
    for random in map(np.random.default_rng, SEEDS):
        rush = {
            "user": random.choice(rows.user.unique(), 150, False),
            "item": 0,
            "rating": 5 - random.binomial(1, 0.1, 150),
        }
        rush["time"] = random.choice(rows.time) + random.integers(0, 86_400, 150)
        counts.append(examine(pd.concat([rows, pd.DataFrame(rush)])).users_.flagged.sum())
    report("an honest rush on a new item: users flagged", f"{np.mean(counts):.1f}")


@pytest.mark.parametrize("per_target", [1, 10])
def test_repair(report, per_target):
    """The targets' mean P(like), over all genuine users."""
    real, undone = Ratings.from_frame(table("ml-100k")), []
    for attack in attacks("ml-100k", **CAMOUFLAGED, per_target=per_target):
        pairs = pd.MultiIndex.from_product([real.users.ids, attack.attackers.target.unique()], names=COLUMNS[:2])
        repaired = attack.ratings.without(users=examine(attack.ratings).users_.query("flagged").index)
        before, during, after = (
            GS1MC(n_jobs=1).fit(its).predict_proba(pairs.to_frame(index=False))[:, 1].mean()
            for its in (real, attack.ratings, repaired)
        )
        undone.append([during - before, during - after])
    rise, fall = np.mean(undone, axis=0)
    report(f"{per_target} to a target: rise in P(like) undone", f"{fall / rise:.1%}", f"of {rise:.3f}")

"""The detector on attacks with 30 accounts to a target, on clean polls, with labels, and as a basis for action."""

import numpy as np
import pandas as pd
import pytest

from fastmc import AttackDetector, Ratings, metrics
from support import unseen_attacks
from support.attack_cases import CLEAN_SETS, GROUP_KINDS, group_attack, labelled, table

RUNS = [(200, "push"), (201, "nuke"), (202, "push"), (203, "nuke")]  # no default was chosen on these seeds
SETS = ["ml-100k", "thumbs", "douban", "movietweetings"]


def fitted(ratings, **known):
    return AttackDetector(n_jobs=1).fit(ratings, **known)


def report_recall(report, title, attacks_by_kind):
    """The precision is that of all flags together."""
    rows = []
    for kind, attack in attacks_by_kind:
        flagged = fitted(attack.ratings).users_.flagged
        is_caught = flagged[attack.attackers.index]
        rows.append({"kind": kind, "recall": is_caught.mean(), "caught": is_caught.sum(), "flagged": flagged.sum()})
    runs = pd.DataFrame(rows)
    by_kind = ", ".join(
        f"{kind} {recall:.2f}" for kind, recall in runs.groupby("kind", sort=False).recall.mean().items()
    )
    report(title, f"{runs.recall.mean():.2f}", f"precision {runs.caught.sum() / runs.flagged.sum():.2f}; {by_kind}")


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("kinds", [GROUP_KINDS, ("average", "copied", "hired")], ids=["groups", "older"])
def test_simulated_kinds(report, name, kinds):
    attacks = ((kind, group_attack(name, kind, direction, seed)) for kind in kinds for seed, direction in RUNS)
    report_recall(report, f"{name}: recall of {len(kinds)} simulated kinds", attacks)


@pytest.mark.parametrize("name", SETS)
def test_unseen_kinds(report, name):
    site = unseen_attacks.Site(table(name))
    kinds = [kind for kind in unseen_attacks.KINDS if (name, kind) != ("thumbs", "milder target")]
    attacks = ((kind, site.attacked(kind, direction, seed)) for kind in kinds for seed, direction in RUNS)
    report_recall(report, f"{name}: recall of {len(kinds)} unseen kinds", attacks)


@pytest.mark.parametrize("name", CLEAN_SETS)
def test_clean(report, name):
    runs = [AttackDetector(n_jobs=1, random_state=seed).fit(table(name)).users_ for seed, _ in RUNS]
    detail = f"of {len(runs[0]):,} users; judged {runs[0].judged.mean():.0%}"
    report(f"{name}: most flagged in a run", f"{max(users.flagged.sum() for users in runs)}", detail)


def auc(is_fake, detector):
    return metrics.auc(is_fake.to_numpy(), detector.users_.score[is_fake.index].to_numpy())


@pytest.mark.parametrize("share", [0.04, 0.08, 0.15])
def test_softened_spam(report, share):
    rows, is_fake = labelled("amazon")
    aucs = []
    for seed, _ in RUNS:
        is_softened = rows.user.map(is_fake) & (np.random.default_rng(seed).random(len(rows)) < share)
        aucs.append(auc(is_fake, fitted(rows.assign(rating=rows.rating.mask(is_softened, 3)))))
    report(f"amazon, {share:.0%} of spam at three stars: AUC", f"{np.mean(aucs):.3f}")


@pytest.mark.parametrize(("name", "item_offset"), [("amazon", None), ("bitcoin-alpha", None), ("bitcoin-alpha", 10**6)])
def test_known_accounts(report, name, item_offset):
    """Bitcoin Alpha's labels were derived from the ratings received. Other item ids hide those from the detector."""
    rows, is_fake = labelled(name)
    ratings = Ratings.from_frame(rows.assign(item=rows["item"] + item_offset) if item_offset else rows)
    aucs = []
    for seed in range(100, 120):
        known = is_fake.groupby(is_fake).sample(10, random_state=seed)
        detector = fitted(ratings, known_fake=known.index[known], known_genuine=known.index[~known])
        aucs.append(auc(is_fake.drop(known.index), detector))
    title = f"{name}{', other item ids' if item_offset else ''}: AUC with 10 + 10 known accounts"
    report(title, f"{np.mean(aucs):.3f}", f"lowest {min(aucs):.3f}; without labels {auc(is_fake, fitted(ratings)):.3f}")


def test_cleaning_a_trust_network(report):
    rows, is_fake = labelled("bitcoin-alpha")
    good = is_fake.index[~is_fake]
    detector = fitted(rows)
    n_lost = rows.user.isin(good).sum() - detector.clean(rows).to_frame().user.isin(good).sum()
    report("bitcoin-alpha: good users' ratings lost", f"{n_lost}", f"{detector.users_.flagged.sum()} users flagged")


def test_robust_ranks(report):
    """Fifty one-review accounts push or nuke each of 40 films that have at least 20 ratings."""
    rows = table("ml-100k")
    before = fitted(rows).item_scores_
    random = np.random.default_rng(100)
    moves = []
    for number, film in enumerate(random.choice(before.query("n_ratings >= 20").index, 40, replace=False)):
        fakes = {"user": 10_000 + np.arange(50), "item": film, "rating": 1 + 4 * (number % 2)}
        after = fitted(pd.concat([rows, pd.DataFrame(fakes | {"time": random.choice(rows.time, 50)})])).item_scores_
        moves.append((after.rank().loc[film] - before.rank().loc[film]).abs())
    places = pd.DataFrame(moves)
    detail = f"at most {places.robust_mean.max():.0f}; by the mean {places['mean'].median():.0f}"
    report("ml-100k: median places that a robust rank moves", f"{places.robust_mean.median():.0f}", detail)

"""UMA's Tables 1 to 3, and its curve over spam ratios."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, precision_recall_fscore_support

from bench.papers import detectors, quoted
from bench.papers.pictures import curves
from bench.papers.tables import markdown, means
from fastmc import AttackDetector, Ratings, simulate_attack
from support.attack_cases import spammers

FIGURES = ["Precision", "Recall", "F1"]
_STRATEGIES = {"random": 1, "average": 1, "bandwagon": 1}
_KINDS = {"injected": _STRATEGIES, "hired": _STRATEGIES | {"hired": 9}}
# The detector's defaults were not chosen on these seeds.
_TUNING_SEED = 1000
_FIRST_SEED = 100


class Detection(NamedTuple):
    """A method of detection."""

    score: Callable  # gives each user of some ratings a score
    grid: list[dict]  # the settings to try
    is_tuned: bool  # if not, it has the first settings, and flags every score above 0


def default(ratings):
    return AttackDetector(n_jobs=1).fit(ratings).users_.flagged.loc[ratings.users.ids].to_numpy(np.float64)


def methods(study, name):
    """By the name in the table."""
    taus = study.grid(strictness=[0.25, 0.5, 0.75, 1] if name == "ml-100k" else [0.5, 0.75, 1])  # the others are slow
    components = study.grid(components=[1, 3, 10], gaps=["zero", "mean"])
    return {
        "`AttackDetector`, default": Detection(default, [{}], is_tuned=False),
        "UMA": Detection(detectors.uma, [{"strictness": 1}], is_tuned=False),
        "UMA, tuned": Detection(detectors.uma, taus, is_tuned=True),
        "Robust PCA": Detection(detectors.robust_pca, taus, is_tuned=True),
        "PCA variable selection": Detection(detectors.variable_selection, components, is_tuned=True),
        "Reputation": Detection(detectors.reputation, study.grid(rank=[4, 8], penalty=[1, 5, 25]), is_tuned=True),
        "Shortest profiles": Detection(detectors.shortness, [{}], is_tuned=True),
    }


def best_threshold(attackers, scores):
    """The best F1, and the least score that it flags. The lowest score of all is never flagged."""
    precision, recall, thresholds = precision_recall_curve(attackers, scores)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[1:]
    return f1.max(), np.append(thresholds[1:], np.inf)[f1.argmax()]


class LabelledRatings:
    """Ratings, and which of their users are attackers. Each method's scores are computed only once."""

    def __init__(self, ratings, attackers):
        self.is_attacker = np.isin(ratings.users.ids, attackers)
        self._scores = functools.cache(lambda score, **settings: score(ratings, **settings))

    def tuned(self, method, users=slice(None)):
        """The settings and the threshold with the best F1 among these users."""
        if not method.is_tuned:
            return method.grid[0], np.finfo(float).tiny
        trials = []
        for settings in method.grid:
            f1, threshold = best_threshold(self.is_attacker[users], self._scores(method.score, **settings)[users])
            trials.append((f1, settings, threshold))
        _, settings, threshold = max(trials, key=lambda trial: trial[0])
        return settings, threshold

    def figures(self, method, settings, threshold, users=slice(None)):
        is_flagged = self._scores(method.score, **settings)[users] >= threshold
        truth = self.is_attacker[users]
        precision, recall, f1, _ = precision_recall_fscore_support(
            truth, is_flagged, average="binary", zero_division=np.nan
        )
        return {"Precision": precision, "Recall": recall, "F1": f1, "settings": str(settings)}


def simulated_runs(study, name, kinds, spam_ratio):
    ratings = Ratings.from_frame(study.rows(name), n_jobs=1)

    def attacked(seed):
        attack = simulate_attack(ratings, kinds=_KINDS[kinds], spam_ratio=spam_ratio, n_jobs=1, random_state=seed)
        return LabelledRatings(attack.ratings, attack.attackers.index)

    all_methods = methods(study, name)
    validation = attacked(_TUNING_SEED)
    choices = {title: validation.tuned(method) for title, method in all_methods.items()}
    for seed in study.seeds(10 if name == "ml-100k" else 3):
        test = attacked(_FIRST_SEED + seed)
        for title, method in all_methods.items():
            settings, threshold = choices[title]
            yield {"method": title, "case": spam_ratio, **test.figures(method, settings, threshold)}


def simulated(study, name, kinds, spam_ratio=0.2):
    return study.runs(f"{kinds}-{name}-{spam_ratio}", simulated_runs(study, name, kinds, spam_ratio))


def table(title, runs, quotes=None):
    runs = runs.melt("method", FIGURES, var_name="case", value_name="figure")
    return markdown(title, means(runs, "figure", 3), quotes)


def both_sets(study, kinds):
    names = study.sized(("ml-100k", "ml-1m"), ("ml-100k",))
    tables = (table(name.upper(), simulated(study, name, kinds), quoted.DETECTION[kinds, name]) for name in names)
    return {kinds: "\n\n".join(tables)}


def injected(study):
    return both_sets(study, "injected")


def hired(study):
    return both_sets(study, "hired")


def spam(study):
    ratios = study.sized((0.02, 0.05, 0.1, 0.15, 0.2), (0.1, 0.2))
    runs = pd.concat(simulated(study, "ml-100k", "injected", ratio) for ratio in ratios)
    return {"spam.png": curves(runs, FIGURES, "Spam ratio")}


def amazon_runs(study):
    """The labels of a random half of the users tune, and those of the other half score."""
    labelled = LabelledRatings(Ratings.from_frame(study.rows("amazon"), n_jobs=1), spammers())
    all_methods = methods(study, "amazon")
    all_methods["UMA, the paper's δ"] = Detection(detectors.uma, [{"delta": "paper"}], is_tuned=False)
    for seed in study.seeds(10):
        users = np.random.default_rng(seed).permutation(len(labelled.is_attacker))
        tuning_users, test_users = np.array_split(users, 2)
        for title, method in all_methods.items():
            settings, threshold = labelled.tuned(method, tuning_users)
            yield {"method": title, **labelled.figures(method, settings, threshold, test_users)}


def amazon(study):
    quotes = quoted.DOUBAN.rename("{}, on Douban10K".format)
    return {"amazon": table("Amazon", study.runs("amazon", amazon_runs(study)), quotes)}

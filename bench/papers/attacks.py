"""UMA's Tables 1 to 3, and its curve over spam ratios."""

import functools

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
_TUNING_SEED, _FIRST_SEED = 1000, 100  # the detector's defaults were chosen on neither


def default(ratings):
    return AttackDetector(n_jobs=1).fit(ratings).users_.flagged.loc[ratings.users.ids].to_numpy(np.float64)


def methods(study, name):
    """Each one's scorer, its settings, and whether its threshold is tuned; otherwise it flags a score above 0."""
    taus = study.grid(strictness=[0.25, 0.5, 0.75, 1] if name == "ml-100k" else [0.5, 0.75, 1])  # the others are slow
    components = study.grid(components=[1, 3, 10], gaps=["zero", "mean"])
    return {
        "`AttackDetector`, default": (default, [{}], False),
        "UMA": (detectors.uma, [{"strictness": 1}], False),
        "UMA, tuned": (detectors.uma, taus, True),
        "Robust PCA": (detectors.robust_pca, taus, True),
        "PCA variable selection": (detectors.variable_selection, components, True),
        "Reputation": (detectors.reputation, study.grid(rank=[4, 8], penalty=[1, 5, 25]), True),
        "Shortest profiles": (detectors.shortness, [{}], True),
    }


def best_cut(attackers, scores):
    """The best F1, and the least score that it flags. The lowest score of all is never flagged."""
    precision, recall, cuts = precision_recall_curve(attackers, scores)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[1:]
    return f1.max(), np.append(cuts[1:], np.inf)[f1.argmax()]


class Scene:
    """Ratings, the truth about their users, and the scores so far."""

    def __init__(self, ratings, attackers):
        self.attackers = np.isin(ratings.users.ids, attackers)
        self.scores = functools.cache(lambda scorer, **settings: scorer(ratings, **settings))

    def tuned(self, scorer, grid, tunes_cut, among=slice(None)):
        """The settings and the threshold with the best F1 among these users."""
        if not tunes_cut:
            return grid[0], np.finfo(float).tiny
        trials = [(*best_cut(self.attackers[among], self.scores(scorer, **its)[among]), its) for its in grid]
        _, cut, settings = max(trials, key=lambda trial: trial[0])
        return settings, cut

    def figures(self, scorer, settings, cut, among=slice(None)):
        truth, flagged = self.attackers[among], self.scores(scorer, **settings)[among] >= cut
        figures = precision_recall_fscore_support(truth, flagged, average="binary", zero_division=np.nan)
        return dict(zip(FIGURES, figures, strict=False)) | {"settings": str(settings)}


def simulated_runs(study, name, kinds, spam_ratio):
    ratings = Ratings.from_frame(study.rows(name), n_jobs=1)

    def scene(seed):
        attack = simulate_attack(ratings, kinds=_KINDS[kinds], spam_ratio=spam_ratio, n_jobs=1, random_state=seed)
        return Scene(attack.ratings, attack.attackers.index)

    validation = scene(_TUNING_SEED)
    choices = {method: (its[0], *validation.tuned(*its)) for method, its in methods(study, name).items()}
    for seed in study.seeds(10 if name == "ml-100k" else 3):
        test = scene(_FIRST_SEED + seed)
        for method, choice in choices.items():
            yield {"method": method, "case": spam_ratio, **test.figures(*choice)}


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
    scene = Scene(Ratings.from_frame(study.rows("amazon"), n_jobs=1), spammers())
    entrants = methods(study, "amazon") | {"UMA, the paper's δ": (detectors.uma, [{"delta": "paper"}], False)}
    for seed in study.seeds(10):
        tuning, scoring = np.array_split(np.random.default_rng(seed).permutation(len(scene.attackers)), 2)
        for method, its in entrants.items():
            yield {"method": method, **scene.figures(its[0], *scene.tuned(*its, tuning), scoring)}


def amazon(study):
    quotes = quoted.DOUBAN.rename("{}, on Douban10K".format)
    return {"amazon": table("Amazon", study.runs("amazon", amazon_runs(study)), quotes)}

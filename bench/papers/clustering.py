"""CDMC's curves and latent maps, on ML-100K."""

import itertools

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from bench.papers.completion import MAP, gs1mc, p_like
from bench.papers.pictures import curves, maps
from bench.papers.tables import markdown, means
from fastmc import CDMC, GS1MC, metrics
from fastmc._typing import KINDS
from fastmc.clustering import paper_loop
from fastmc.runtime.workers import Workers
from support.cluster_scores import agreement, profile_clusters
from support.datasets import data_folder

LOOP = "The paper's loop"
COUNT = 10  # of each side's clusters
_CURVES = ["AMI of users", "AMI of items", "Misclassified, %"]
_PROFILES = {"item": "genres", "user": "demographics"}


def rounds(train, seed):
    """The model and the clusters after each round of `CDMC(method="ssc")`, which itself shows only the last."""
    random, ids = np.random.default_rng(seed), {kind: np.unique(train[kind]) for kind in KINDS}
    labels, model = {kind: random.permutation(len(ids[kind])) % COUNT for kind in KINDS}, None
    settings = {"rank": paper_loop.RANK, "penalty": paper_loop.PENALTY, "max_iter": 1, "random_state": seed}
    while True:
        clusters = {kind: pd.Series(labels[kind], ids[kind]) for kind in KINDS}
        groups = {f"{kind}_groups": its for kind, its in clusters.items()}
        model = GS1MC(solver="map", **settings, n_jobs=1).fit(train, init=model, **groups)
        yield model, clusters
        with Workers(1) as workers:
            labels = paper_loop.subspace_labels(model.model_, dict.fromkeys(KINDS, COUNT), workers)


def clusters_of(model):
    return {"user": model.user_clusters_.cluster, "item": model.item_clusters_.cluster}


def convergence_runs(study):
    """Each run has its own split and start. As in the paper, the first one's final clusters are the baseline."""
    shown, baselines = study.sized((0, 1, 2, 3, 5, 10, 20, 30, 50, 75, 100, 150, 200), (0, 1, 2)), None
    for seed in range(study.sized(5, 3)):
        split = study.split(seed)
        loop = enumerate(itertools.islice(rounds(split.train, seed), shown[-1] + 1))
        states = {(LOOP, number): state for number, state in loop if number in shown}
        model = CDMC(COUNT, COUNT, n_jobs=1, random_state=seed).fit(split.train)
        for method, state in (
            ("CDMC, default", (model, clusters_of(model))),
            (MAP, (gs1mc(split.train, solver="map"), {})),
        ):
            states |= {(method, number): state for number in (0, shown[-1])}
        if baselines is None:
            baselines = {method: clusters for (method, _), (_, clusters) in states.items()}
            continue
        for (method, number), (model, clusters) in states.items():
            figures = {f"AMI of {kind}s": agreement(its, baselines[method][kind]) for kind, its in clusters.items()}
            figures["Misclassified, %"] = 100 - 100 * metrics.accuracy(split.liked, p_like(model, split.test))
            yield {"method": method, "case": number, **figures}


def convergence(study):
    runs = study.runs("convergence", convergence_runs(study))
    last = runs[runs.case == runs.case.max()].melt("method", _CURVES, var_name="case", value_name="figure")
    return {
        "convergence": markdown("At the end", means(last, "figure", 2)),
        "convergence.png": curves(runs, _CURVES, "Round"),
    }


def profiles():
    """The films' 19 genres; and the users' age as a z-score, with their gender and occupation as indicators."""
    options = {"sep": "|", "header": None, "index_col": 0, "encoding": "latin-1"}
    films, users = (pd.read_csv(data_folder() / "ml-100k" / name, **options) for name in ("u.item", "u.user"))
    people = pd.get_dummies(users[[2, 3]]).assign(age=(users[1] - users[1].mean()) / users[1].std())
    return {"item": films.iloc[:, -19:].astype(float), "user": people.astype(float)}


def map_runs(study):
    """A record for each user and item of each fit: its place, its cluster, and that of its profile."""
    methods, known = {LOOP: {"method": "ssc"}, "CDMC, default": {}, "CDMC, by choice": {"by": "choice"}}, profiles()
    for seed, (method, options) in itertools.product(study.seeds(5), methods.items()):
        model = CDMC(COUNT, COUNT, **options, max_iter=study.sized(None, 2), n_jobs=1, random_state=seed)
        model.fit(study.split(seed).train)
        for kind, clusters in clusters_of(model).items():
            places = model.coordinates(kind, 3).assign(method=method, seed=seed, kind=kind, cluster=clusters)
            places["profile"] = profile_clusters(known[kind].loc[places.index], COUNT, seed)
            yield from places.to_dict("records")


def pattern_figures(places):
    """How far the clusters, and the places, tell the profiles' clusters."""
    folds, neighbours = KFold(5, shuffle=True, random_state=0), KNeighborsClassifier(25)
    guessed = cross_val_score(neighbours, places[["x", "y", "z"]], places.profile, cv=folds).mean()
    gain = guessed - places.profile.value_counts(normalize=True).max()
    return {"AMI": agreement(places.cluster, places.profile), "neighbours' gain": gain}


def latent(study):
    places = study.runs("maps", map_runs(study))
    runs = pd.DataFrame(
        {"method": method, "case": f"{_PROFILES[kind].capitalize()}: {name}", "figure": figure}
        for (method, kind, _), its in places.groupby(["method", "kind", "seed"], sort=False)
        for name, figure in pattern_figures(its).items()
    )
    return {"maps": markdown("", means(runs, "figure", 3)), "maps.png": maps(places[places.seed == 0], _PROFILES)}

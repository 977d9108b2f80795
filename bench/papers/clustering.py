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
    random = np.random.default_rng(seed)
    ids = {kind: np.unique(train[kind]) for kind in KINDS}
    labels = {kind: random.permutation(len(ids[kind])) % COUNT for kind in KINDS}
    model = None
    settings = {
        "rank": paper_loop.DEFAULT_RANK,
        "penalty": paper_loop.DEFAULT_PENALTY,
        "max_iter": 1,
        "random_state": seed,
    }
    while True:
        clusters = {kind: pd.Series(labels[kind], ids[kind]) for kind in KINDS}
        groups = {f"{kind}_groups": clusters[kind] for kind in KINDS}
        model = GS1MC(solver="map", **settings, n_jobs=1).fit(train, init=model, **groups)
        yield model, clusters
        with Workers(1) as workers:
            labels = paper_loop.subspace_labels(model.model_, dict.fromkeys(KINDS, COUNT), workers)


def clusters_of(model):
    return {"user": model.user_clusters_.cluster, "item": model.item_clusters_.cluster}


def states_of_run(train, seed, shown_rounds):
    """The model and its clusters, by method and round. A finished fit stands at the first round and the last."""
    last_round = shown_rounds[-1]
    states = {}
    for number, state in enumerate(itertools.islice(rounds(train, seed), last_round + 1)):
        if number in shown_rounds:
            states[LOOP, number] = state
    default = CDMC(COUNT, COUNT, n_jobs=1, random_state=seed).fit(train)
    finished = {"CDMC, default": (default, clusters_of(default)), MAP: (gs1mc(train, solver="map"), {})}
    for method, state in finished.items():
        states[method, 0] = state
        states[method, last_round] = state
    return states


def convergence_runs(study):
    """Each run has its own split and start. As in the paper, the first one's final clusters are the baseline."""
    shown_rounds = study.sized((0, 1, 2, 3, 5, 10, 20, 30, 50, 75, 100, 150, 200), (0, 1, 2))
    first_run = states_of_run(study.split(0).train, 0, shown_rounds)
    for seed in range(1, study.sized(5, 3)):
        split = study.split(seed)
        for (method, number), (model, clusters) in states_of_run(split.train, seed, shown_rounds).items():
            _, baseline = first_run[method, shown_rounds[-1]]
            figures = {f"AMI of {kind}s": agreement(clusters[kind], baseline[kind]) for kind in clusters}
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
    films = pd.read_csv(data_folder() / "ml-100k/u.item", **options)
    users = pd.read_csv(data_folder() / "ml-100k/u.user", **options)
    ages = users[1]
    people = pd.get_dummies(users[[2, 3]]).assign(age=(ages - ages.mean()) / ages.std())
    return {"item": films.iloc[:, -19:].astype(float), "user": people.astype(float)}


def map_runs(study):
    """A record for each user and item of each fit: its place, its cluster, and that of its profile."""
    methods = {LOOP: {"method": "ssc"}, "CDMC, default": {}, "CDMC, by choice": {"by": "choice"}}
    known = profiles()
    for seed, (method, options) in itertools.product(study.seeds(5), methods.items()):
        model = CDMC(COUNT, COUNT, **options, max_iter=study.sized(None, 2), n_jobs=1, random_state=seed)
        model.fit(study.split(seed).train)
        for kind, clusters in clusters_of(model).items():
            places = model.coordinates(kind, 3).assign(method=method, seed=seed, kind=kind, cluster=clusters)
            places["profile"] = profile_clusters(known[kind].loc[places.index], COUNT, seed)
            yield from places.to_dict("records")


def pattern_figures(places):
    """How well the clusters, and the places, predict the profiles' clusters."""
    folds = KFold(5, shuffle=True, random_state=0)
    neighbours = KNeighborsClassifier(25)
    guessed = cross_val_score(neighbours, places[["x", "y", "z"]], places.profile, cv=folds).mean()
    gain = guessed - places.profile.value_counts(normalize=True).max()
    return {"AMI": agreement(places.cluster, places.profile), "neighbours' gain": gain}


def latent(study):
    places = study.runs("maps", map_runs(study))
    records = []
    for (method, kind, _), places_of_fit in places.groupby(["method", "kind", "seed"], sort=False):
        for name, figure in pattern_figures(places_of_fit).items():
            records.append({"method": method, "case": f"{_PROFILES[kind].capitalize()}: {name}", "figure": figure})
    runs = pd.DataFrame(records)
    return {"maps": markdown("", means(runs, "figure", 3)), "maps.png": maps(places[places.seed == 0], _PROFILES)}

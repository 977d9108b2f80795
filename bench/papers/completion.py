"""GS1MC's Tables 1 and 2."""

import functools

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bench.papers import quoted
from bench.papers.completers import exact_rank, ridge, trace_norm
from bench.papers.tables import markdown, means
from fastmc import GS1MC, metrics

MAP = "GS1MC, `map`"
DEFAULT = "GS1MC, default"
_N_GROUPS = 10
_TUNING_SEEDS = range(1000, 1010)


def gs1mc(train, groups=None, **settings):
    return GS1MC(**settings, n_jobs=1).fit(train, **(groups or {}))


def p_like(model, cells):
    return model.predict_proba(cells[["user", "item"]])[:, 1]


def tuned(fit, grid, trials):
    """The settings with the least log-loss over the trials, which are pairs of training and validation cells."""

    def loss(settings):
        return sum(metrics.log_loss(held.rating == 1, p_like(fit(train, **settings), held)) for train, held in trials)

    return grid[0] if len(grid) == 1 else min(grid, key=loss)


def planted_groups(shape):
    users, items = (pd.Series(np.arange(size) * _N_GROUPS // size) for size in shape)
    return {"user_groups": users, "item_groups": items}


def planted(shape, rank, observed, seed, noise="bernoulli"):
    """The paper's synthetic matrix: its observed cells and the others, with each one's true logit."""
    random = np.random.default_rng(seed)

    def factors(groups, centres):
        own_factors = random.normal(size=(len(groups), rank))
        group_offsets = random.normal(centres, 1, (_N_GROUPS, rank))
        return own_factors + group_offsets[groups]

    groups = planted_groups(shape)
    group_numbers = np.arange(1, _N_GROUPS + 1)[:, None]
    user_factors = factors(groups["user_groups"], -2 + 0.4 * group_numbers)
    item_factors = factors(groups["item_groups"], -3 + 0.6 * group_numbers)
    truth = (user_factors @ item_factors.T).ravel()
    truth /= abs(truth).max()
    if noise == "bernoulli":
        liked = random.random(len(truth)) < expit(truth)
    else:
        liked = expit(truth) + random.normal(size=len(truth)) > 0.5
    users, items = np.indices(shape).reshape(2, -1)
    cells = pd.DataFrame({"user": users, "item": items, "rating": liked.astype(np.int8), "truth": truth})
    is_seen = random.permutation(len(cells)) < observed * len(cells)
    return cells[is_seen].drop(columns="truth"), cells[~is_seen], cells


def relative_error(model, cells):
    return float(((logit(p_like(model, cells)) - cells.truth) ** 2).sum() / (cells.truth**2).sum())


def synthetic_runs(study, rank, observed):
    shape = study.sized((200, 800), (40, 80))
    grouped = functools.partial(gs1mc, groups=planted_groups(shape))
    paper = functools.partial(grouped, solver="map", rank=rank)
    methods = {
        MAP: (paper, study.grid(penalty=[11, 13, 15, 17, 19, 21, 24, 28]), "bernoulli"),
        f"{MAP}, λ = 37": (paper, [{"penalty": 37}], "bernoulli"),
        f"{MAP}, λ = 37, Gaussian noise": (paper, [{"penalty": 37}], "gaussian"),
        DEFAULT: (grouped, [{}], "bernoulli"),
        "Trace-norm": (trace_norm, study.grid(penalty=np.sqrt(observed) * np.array([19, 20, 21, 22])), "bernoulli"),
    }
    trials = [planted(shape, rank, observed, seed)[:2] for seed in _TUNING_SEEDS]
    for method, (fit, grid, noise) in methods.items():
        settings = tuned(fit, grid, trials)
        for seed in study.seeds(50):
            train, _, cells = planted(shape, rank, observed, seed, noise)
            error = relative_error(fit(train, **settings), cells)
            yield {"method": method, "case": f"{observed:.0%}", "error": error, "settings": str(settings)}


def synthetic(study):
    tables = []
    for rank in study.sized((3, 6), (3,)):
        cases = study.sized((0.1, 0.15, 0.2, 0.25), (0.25,))
        runs = pd.concat(study.runs(f"synthetic-{rank}-{case}", synthetic_runs(study, rank, case)) for case in cases)
        tables.append(markdown(f"K = {rank}", means(runs, "error", 2), quoted.SYNTHETIC[rank]))
    return {"synthetic": "\n\n".join(tables)}


def accuracy_runs(study, share):
    ranks = [1, 2, 3, 5]
    methods = {
        DEFAULT: (gs1mc, [{}]),
        MAP: (functools.partial(gs1mc, solver="map"), study.grid(rank=ranks, penalty=[1, 2, 3, 5, 8])),
        "Trace-norm": (trace_norm, study.grid(penalty=share**0.4 * np.array([4.5, 5.5, 7, 9]))),
        "Exact-rank": (exact_rank, study.grid(rank=[1, 2, 3], bound=[0.25, 0.5, 1, 2, 3])),
        "Exact-rank with a ridge": (ridge, study.grid(rank=ranks, penalty=[0.25, 0.5, 1, 2, 3])),
    }
    for seed in study.seeds(10):
        split = study.split(seed, share)
        graded = study.split(seed, share, graded=True)
        n_train = len(split.train) * 4 // 5
        fits = {(DEFAULT, f"{share:.0%}, graded"): (gs1mc, graded.train, {"like_at": graded.like_at})}
        for method, (fit, grid) in methods.items():
            settings = tuned(fit, grid, [(split.train[:n_train], split.train[n_train:])])
            fits[method, f"{share:.0%}"] = fit, split.train, settings
        for (method, case), (fit, train, settings) in fits.items():
            accuracy = 100 * metrics.accuracy(split.liked, p_like(fit(train, **settings), split.test))
            yield {"method": method, "case": case, "seed": seed, "accuracy": accuracy, "settings": str(settings)}


def accuracy(study):
    shares = study.sized((0.95, 0.1, 0.05), (0.95,))
    runs = pd.concat(study.runs(f"accuracy-{share}", accuracy_runs(study, share)) for share in shares)
    is_graded = ~runs.case.isin([f"{share:.0%}" for share in shares])
    runs = pd.concat([runs[~is_graded], runs[is_graded]])
    ours = runs[runs.method == DEFAULT].drop(columns="method")
    pairs = runs[runs.method != DEFAULT].merge(ours, on=["case", "seed"], suffixes=("", "_default"))
    leads = pairs.assign(lead=pairs.accuracy_default - pairs.accuracy)
    return {
        "accuracy": markdown("Accuracy in %, by training share", means(runs, "accuracy", 1), quoted.ACCURACY),
        "leads": markdown("The default's lead, split by split", means(leads, "lead", 2)),
    }

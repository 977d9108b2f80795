"""How the memory of `evaluate` and `fold_in` grows with a store's ratings, at equal users and items."""

import numpy as np
import pandas as pd
import pytest

import fastmc
from bench.speed.bench_store import watched
from bench.speed.processes import in_fresh_process, status_bytes

N_USERS = 40_000
N_ITEMS = 10_000
SIZES = 4_000_000, 16_000_000
N_FOLDED_IN = 20_000
YEAR = 365 * 86_400
START = 1_600_000_000


def write_store(folder, n_ratings, n_users=N_USERS, n_items=N_ITEMS):
    table = fastmc.generate_ratings(n_ratings, n_users, n_items)
    times = START + np.random.default_rng(0).integers(YEAR, size=len(table))
    fastmc.prepare(table.assign(time=times), folder)
    return folder


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """A tiny one, which loads the kernels, and the two that are compared."""
    folder = tmp_path_factory.mktemp("growth")
    return [write_store(folder / "tiny", 100_000, 1000, 500), *(write_store(folder / str(n), n) for n in SIZES)]


def evaluating(estimator, store, **split):
    train, test = store.split(**split)
    fastmc.evaluate(estimator.fit(train), test)


def folding_in(model, store, file):
    """The new ratings come from two fifths of the users, and include new users and items."""
    random = np.random.default_rng(0)
    size = N_FOLDED_IN * len(store.users) // N_USERS
    new = {
        "user": random.integers(len(store.users) + 1000, size=size),
        "item": random.integers(len(store.items) + 50, size=size),
        "rating": random.integers(2, size=size),
        "time": START + YEAR + np.arange(size),
    }
    folded = model.fold_in(pd.DataFrame(new))
    folded.recommend(store.users.ids[:100])
    folded.save(file)


JOBS = {
    "evaluate, at random": lambda store, _: evaluating(fastmc.GS1MC(), store),
    "evaluate, by time": lambda store, _: evaluating(fastmc.GS1MC(), store, by="time"),
    "evaluate, with half as the test": lambda store, _: evaluating(fastmc.GS1MC(), store, test=0.5),
    "evaluate clicks, by time": lambda store, _: evaluating(fastmc.ImplicitRecommender(), store, by="time"),
    "fit, fold in, list and save": lambda store, file: folding_in(fastmc.GS1MC().fit(store), store, file),
    "the same for clicks": lambda store, file: folding_in(fastmc.ImplicitRecommender().fit(store), store, file),
}


def added_memory(name, tiny_store, store):
    file = store.with_name("model.fastmc")
    JOBS[name](fastmc.open_store(tiny_store), file)
    before = status_bytes("RssAnon")
    _, peak = watched(lambda: JOBS[name](fastmc.open_store(store), file))
    return peak - before


@pytest.mark.parametrize("name", JOBS)
def test_growth(report, stores, name):
    small, large = (in_fresh_process(added_memory, name, stores[0], store) for store in stores[1:])
    growth = (large - small) / (SIZES[1] - SIZES[0])
    report(f"{name}: bytes for each further rating", f"{growth:.2f}", f"{small / 1e6:.0f} MB to {large / 1e6:.0f} MB")

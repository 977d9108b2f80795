"""`evaluate` and `fold_in` take no memory for each rating of a store. bench/speed measures it with lists too."""

import tracemalloc

import numpy as np
import pandas as pd

import fastmc

N_IDS = 2400
# What is bounded anyway gets a bound that these small stores reach.
SMALL_BOUNDS = {
    "fastmc.data.spilled_rows._MOST_IN_MEMORY": 0,
    "fastmc.ranking.top_n._RATINGS_PER_BATCH": 1 << 17,
    "fastmc.evaluation.popularity._MOST_SAMPLED": 1 << 12,
    "fastmc.evaluation.prediction_quality._MOST_SORTED": 1 << 10,
}


def timed_ratings(users, items):
    random = np.random.default_rng(0)
    likes = random.random(len(users)) < items / N_IDS
    return pd.DataFrame({"user": users, "item": items, "rating": likes, "time": random.random(len(users))})


def with_peak(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def evaluated(store):
    train, test = store.split(0.5, by="time")
    model = fastmc.GS1MC(rank=2, max_iter=1, n_jobs=1).fit(train)
    fastmc.evaluate(model, test, by="like")
    return model


def test_memory_grows_by_under_a_byte_for_each_rating(tmp_path, monkeypatch):
    for name, bound in SMALL_BOUNDS.items():
        monkeypatch.setattr(name, bound)
    one_for_each_user = timed_ratings(np.arange(N_IDS), np.arange(N_IDS)).assign(time=2)
    peaks = []
    for n_ratings in 30_000, 600_000, 2_400_000:  # the first loads the kernels
        cells = np.random.default_rng(0).choice(N_IDS**2, n_ratings, replace=False)
        store = fastmc.prepare(timed_ratings(*np.divmod(cells, N_IDS)), tmp_path / str(n_ratings), n_jobs=1)
        model, evaluating = with_peak(evaluated, store)
        peaks.append([evaluating, with_peak(model.fold_in, one_for_each_user)[1]])
    assert (np.subtract(peaks[2], peaks[1]) < 1_800_000).all(), peaks

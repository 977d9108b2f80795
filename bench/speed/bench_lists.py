"""Recommendations beside implicit's ALS."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from bench.peers.recommenders import ClickAls, Implicit
from bench.speed.processes import fit_memory
from fastmc import GS1MC, ImplicitRecommender, evaluate, metrics
from support.datasets import list_quality, list_split, reference_split

# Factors, regularisation and alpha: the best NDCG@10 among a few, with up to 256 factors.
ALS_SETTINGS = {"lastfm": (128, 30, 10), "beauty": (256, 100, 50), "sports": (256, 100, 50), "gowalla": (256, 100, 50)}


@pytest.mark.parametrize("graded", [False, True])
def test_ndcg(report, graded):
    split = reference_split("ml-1m", share=0.8, graded=graded)
    peer = Implicit(split)
    likes = np.zeros(peer.data.shape, bool)
    likes[peer.data.test] = split.liked
    has_likes = likes.any(axis=1)
    hits = np.take_along_axis(likes, peer.recommend(), axis=1)
    theirs = metrics.ndcg(hits[has_likes], likes.sum(axis=1)[has_likes]).mean()
    ours = evaluate(GS1MC().fit(split.train), split.test)["ndcg"]
    label = "ml-1m graded" if graded else "ml-1m"
    report(f"{label}: NDCG@10", f"{ours:.4f}", f"implicit {theirs:.4f}")


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", ["ml-1m", "generated-100k-items"])
def test_top_ten_for_all(race, name, threads):
    split = reference_split(name)
    ours = GS1MC(n_jobs=threads).fit(split.train)
    peer = Implicit(split, threads, iterations=3)

    def recommend_without_cache():
        ours.model_.picks = replace(ours.model_.picks)  # so the time to pack the items counts, but not the build
        ours.recommend()

    with threadpool_limits(threads):
        race(
            f"{name}, {len(ours.item_factors_):,} items, {threads} threads: implicit over ours",
            recommend_without_cache,
            peer.recommend,
        )


@pytest.mark.parametrize("name", ALS_SETTINGS)
def test_training_on_clicks(race, report, name):
    split = list_split(name)
    ours = ImplicitRecommender(n_jobs=1)
    peer = ClickAls(split.train, *ALS_SETTINGS[name])
    rounds = 5 if name == "lastfm" else 1
    with threadpool_limits(1):
        race(f"{name}: implicit's training over ours", lambda: ours.fit(split.train), peer.fit, rounds, rounds > 1)
    our_ndcg, their_ndcg = (list_quality(model.recommend(), split.test)["ndcg"] for model in (ours, peer))
    report(f"{name}: NDCG@10", f"{our_ndcg:.4f}", f"implicit {their_ndcg:.4f}")


@pytest.mark.parametrize("is_timed", [False, True])
def test_memory_for_a_million_items(report, tmp_path, is_timed):
    random = np.random.default_rng(0)

    def log_normal_ids(n_ids, sigma):
        shares = random.lognormal(0, sigma, n_ids)
        return random.choice(n_ids, 6_000_000, p=shares / shares.sum()).astype(np.int32)

    items = log_normal_ids(1_000_000, 1.5)
    items[:1_000_000] = np.arange(1_000_000)
    clicks = pd.DataFrame({"user": log_normal_ids(500_000, 1.1), "item": items})
    if is_timed:
        clicks["time"] = 1_700_000_000 + random.integers(30_000_000, size=len(clicks))
    memory = fit_memory(ImplicitRecommender(n_jobs=1), clicks, tmp_path)
    label = "with times" if is_timed else "without times"
    report(f"a million items, {label}: peak", f"{memory.peak / 1e9:.2f} GB", f"{memory.before / 1e9:.2f} GB before")

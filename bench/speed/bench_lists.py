"""Recommendations beside implicit's ALS."""

import copy

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from bench.peers.recommenders import Implicit
from fastmc import GS1MC, evaluate, metrics
from support.datasets import reference_split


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
        ours.model_ = copy.copy(ours.model_)  # so the time to pack the items counts
        ours.recommend()

    with threadpool_limits(threads):
        race(
            f"{name}, {len(ours.item_factors_):,} items, {threads} threads: implicit over ours",
            recommend_without_cache,
            peer.recommend,
        )

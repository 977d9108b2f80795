"""NDCG@10 at default settings, beside the classic recommenders at their best for each set."""

import numpy as np
import pytest

from bench.peers.neighbours import Table, ease, item_knn, popularity, rp3beta
from fastmc import GS1MC, ImplicitRecommender
from support.datasets import ListSplit, list_quality, list_split, load, next_day_splits

NAMES = {ease: "EASE", rp3beta: "RP3β", item_knn: "item-kNN"}
# From `python -m bench.peers.tune lists`. EASE is left out where there are too many items for it.
SETTINGS = {
    "ml-1m": {ease: (0.4, 500), rp3beta: (0.2, 2000, 0.6, 0.7, True), item_knn: (0.4, 10, 30, True)},
    "douban": {ease: (0.6, 50), rp3beta: (0.4, 2000, 0.7, 0.5, False), item_knn: (0.2, 500, 10, True)},
    "amazon": {rp3beta: (0.8, 2000, 0.7, 0.1, False), item_knn: (0.8, 500, 10, False)},
    "lastfm": {ease: (0, 50), rp3beta: (0, 500, 0.6, 0.4, False), item_knn: (0, 1000, 3, False)},
    "gowalla": {rp3beta: (0, 2000, 0.9, 0.1, False), item_knn: (0, 1000, 100, True)},
    "beauty": {rp3beta: (0, 1000, 0.3, 0.3, False), item_knn: (0, 20, 10, False)},
    "sports": {rp3beta: (0, 2000, 0.3, 0.3, False), item_knn: (0, 500, 30, False)},
}
HALF_LIVES_IN_DAYS = 1, 3, 7


def our_ndcg(split):
    estimator = GS1MC() if "rating" in split.train else ImplicitRecommender()
    lists = estimator.fit(split.train).recommend(split.test.user.unique(), allow_unknown=True)
    return list_quality(lists, split.test)["ndcg"]


@pytest.mark.parametrize("name", SETTINGS)
def test_beside_the_classics(report, name):
    split = list_split(name)
    table = Table(split)
    scorers = {NAMES[rival]: rival(table, *settings) for rival, settings in SETTINGS[name].items()}
    scorers["popularity"] = popularity(table)
    theirs = ", ".join(f"{rival} {table.quality(scorer)['ndcg']:.4f}" for rival, scorer in scorers.items())
    report(f"{name}: NDCG@10", f"{our_ndcg(split):.4f}", theirs)
    if "time" in split.train:  # the rivals ignore the order
        report(f"{name}: NDCG@10, order hidden", f"{our_ndcg(list_split(name, ordered=False)):.4f}")


@pytest.mark.parametrize("name", ["movietweetings", "beauty"])
def test_a_random_part_of_the_past(report, name):
    rows = load(name)[["user", "item", "time"]].sample(frac=1, random_state=0)
    train = rows[: int(0.8 * len(rows))]
    test = rows[len(train) :]
    untimed = our_ndcg(ListSplit(train.drop(columns="time"), test))
    report(
        f"{name}: NDCG@10 of a random 20%", f"{our_ndcg(ListSplit(train, test)):.4f}", f"without times {untimed:.4f}"
    )


def test_the_next_day_beside_recent_popularity(report):
    days = []
    for split in next_day_splits():
        table = Table(split)
        theirs = [table.quality(popularity(table, half_life))["ndcg"] for half_life in HALF_LIVES_IN_DAYS]
        days.append([our_ndcg(split), *theirs])
    ours, *theirs = np.mean(days, axis=0)
    detail = ", ".join(f"{ndcg:.4f} at {days}" for ndcg, days in zip(theirs, HALF_LIVES_IN_DAYS, strict=True))
    report("movietweetings: NDCG@10 of the next day", f"{ours:.4f}", f"recent popularity, by half-life: {detail}")

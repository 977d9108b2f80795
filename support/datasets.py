"""The data sets, and the reference split. The real ones are found through FASTMC_DATA."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from fastmc import generate_ratings, metrics

COLUMNS = ["user", "item", "rating"]
CLICK_SETS = "lastfm", "gowalla", "beauty", "sports"
DAY = 86_400  # seconds
# The numbers of ratings, users and items.
GENERATED = {
    "generated-20k": (20_000, 400, 300),
    "generated-100k": (100_000, 943, 1682),
    "generated-500k": (500_000, 5_000, 2_000),
    "generated-2m": (2_000_000, 15_000, 5_000),
    "generated-10m": (10_000_000, 70_000, 11_000),
    "generated-100m": (100_000_000, 500_000, 20_000),
    "generated-100k-items": (6_000_000, 20_000, 110_000),
}
LONG_TAILED = {
    "long-tailed-300k": (300_000, 100_000, 40_000),
    "long-tailed-3m": (3_000_000, 1_000_000, 400_000),
    "long-tailed-30m": (30_000_000, 10_000_000, 4_000_000),
}


def data_folder():
    if "FASTMC_DATA" not in os.environ:
        pytest.skip("needs the real data sets: set FASTMC_DATA to their folder (see docs/benchmarks.md)")
    return Path(os.environ["FASTMC_DATA"])


@functools.lru_cache(maxsize=4)
def load(name):
    """A data set's rows, in file order."""
    if name in GENERATED:
        return generate_ratings(*GENERATED[name])
    if name in LONG_TAILED:
        return generate_ratings(*LONG_TAILED[name], long_tailed=True)
    folder = data_folder()
    if name == "ml-100k":
        return pd.read_csv(folder / "ml-100k/u.data", sep="\t", names=COLUMNS, usecols=range(3))
    if name in ("ml-1m", "douban"):
        return pd.read_csv(folder / name / "ratings.csv.gz", header=0, names=COLUMNS)
    if name == "amazon":
        return pd.read_csv(folder / "amazon-spam/profiles.txt", sep=" ", names=COLUMNS)
    if name == "movietweetings":
        path = folder / "movietweetings/ratings.dat.gz"  # the separator is "::"
        return pd.read_csv(path, sep=":", header=None, usecols=[0, 2, 4, 6], names=[*COLUMNS, "time"])
    if name in CLICK_SETS:
        return _with_shuffled_items(pd.read_csv(folder / f"clicks/{name}.csv.gz"))
    if name == "senate":
        return senate_votes()
    if name == "jester":
        with_counts = pd.read_csv(folder / "formats/jester_wide_99.csv", header=None)
        return _rows_of(with_counts.iloc[:, 1:].replace(99, np.nan))
    votes = poll_votes("bowling-green")
    return {"bowling-green": votes[votes.rating != 0].reset_index(drop=True), "bowling-green-passes": votes}[name]


def _with_shuffled_items(clicks):
    """The files number the items by first appearance, which would give away who has which."""
    new_ids = np.random.default_rng(0).permutation(clicks["item"].max() + 1)
    return clicks.assign(item=new_ids[clicks["item"]])


def poll_votes(name):
    """A Polis conversation: 1 is agree, -1 disagree and 0 pass. The first columns describe the voter."""
    return _rows_of(pd.read_csv(data_folder() / f"polis/{name}.csv").iloc[:, 6:])


def senate_members(congress=116):
    """The Democrats and the Republicans."""
    return pd.read_csv(data_folder() / f"us-senate/S{congress}_members.csv.gz").query("party_code in (100, 200)")


def senate_votes(congress=116):
    """The codes 1 to 3 are a yea, and 4 to 6 a nay."""
    votes = pd.read_csv(data_folder() / f"us-senate/S{congress}_votes.csv.gz").query("1 <= cast_code <= 6")
    columns = votes.icpsr, votes.rollnumber, votes.cast_code <= 3
    return pd.DataFrame(np.column_stack(columns).astype(int), columns=COLUMNS)


def _rows_of(wide):
    users, items = np.nonzero(wide.notna().to_numpy())
    return pd.DataFrame({"user": users, "item": items, "rating": wide.to_numpy()[users, items]})


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    liked: np.ndarray  # of each test row
    like_at: float | None  # for graded training


def reference_split(name, seed=0, share=0.95, graded=False):
    """Permute the rows, and train on the first `share`.

    A like is a rating above the mean of all rows. Unless `graded`, the ratings become 1 for a like and 0 otherwise.
    """
    rows = load(name)
    liked = (rows.rating > rows.rating.mean()).to_numpy()
    like_at = float(rows.rating[liked].min()) if graded else None
    if not graded:
        rows = rows.assign(rating=liked.astype(np.int8))
    order = np.random.default_rng(seed).permutation(len(rows))
    train_rows, test_rows = np.split(order, [int(share * len(rows))])
    train = rows.iloc[train_rows].reset_index(drop=True)
    test = rows.iloc[test_rows].reset_index(drop=True)
    return Split(train, test, liked[test_rows], like_at)


def held_out_loss(model, split):
    return metrics.log_loss(split.liked, model.predict_proba(split.test)[:, 1])


class ListSplit(NamedTuple):
    """A test of lists. A list may hold every item that its user does not have in `train`."""

    train: pd.DataFrame  # user and item; perhaps a rating of 1 or 0, and a time
    test: pd.DataFrame  # user and item: what the lists should hold


def list_split(name, ordered=True):
    """The split on which a set's lists are measured.

    A set of ratings holds out the likes of the reference split at share 0.8. A set of clicks has its published split,
    or else holds out each user's latest item. Unless `ordered`, the training rows are shuffled and have no times.
    """
    if name not in CLICK_SETS:
        split = reference_split(name, share=0.8)
        train = split.train
        test = split.test[split.liked]
    else:
        clicks = load(name)
        if "part" in clicks:
            is_held_out = clicks.part == "test"
        else:
            is_held_out = clicks.time == clicks.groupby("user").time.transform("max")
        train = clicks[~is_held_out].drop(columns="part", errors="ignore")
        test = clicks[is_held_out]
    if not ordered:
        train = train.drop(columns="time", errors="ignore").sample(frac=1, random_state=0)
    return ListSplit(train.reset_index(drop=True), test[["user", "item"]].reset_index(drop=True))


def next_day_splits(n_days=20):
    """A split for each of the last days of MovieTweetings: that day's likes, and all ratings before it."""
    rows = load("movietweetings")
    rows = rows.assign(rating=(rows.rating >= 8).astype(np.int8))
    days = rows.time // DAY
    for day in range(days.max() - n_days + 1, days.max() + 1):
        likes = rows[(days == day) & (rows.rating == 1)]
        yield ListSplit(rows[days < day].reset_index(drop=True), likes[["user", "item"]].reset_index(drop=True))


def list_quality(lists, test, n=10):
    """The mean NDCG and recall over the users of `test`. `lists` has a row for each place: user, item, best first."""
    wanted = test[["user", "item"]].drop_duplicates()
    n_wanted = wanted.groupby("user").size()
    places = lists[["user", "item"]].assign(place=lists.groupby("user").cumcount())
    found = places[places.place < n].merge(wanted)
    hits = np.zeros((len(n_wanted), n), bool)
    hits[n_wanted.index.get_indexer(found.user), found.place] = True
    counts = n_wanted.to_numpy()
    return {"ndcg": float(metrics.ndcg(hits, counts).mean()), "recall": float(metrics.recall(hits, counts).mean())}

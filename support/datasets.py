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
GENERATED = {
    "generated-10m": (10_000_000, 70_000, 11_000),
    "generated-100m": (100_000_000, 500_000, 20_000),
    "generated-100k-items": (6_000_000, 20_000, 110_000),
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
    folder = data_folder()
    if name == "ml-100k":
        return pd.read_csv(folder / "ml-100k/u.data", sep="\t", names=COLUMNS, usecols=range(3))
    if name in ("ml-1m", "douban"):
        return pd.read_csv(folder / name / "ratings.csv.gz", header=0, names=COLUMNS)
    if name == "amazon":
        return pd.read_csv(folder / "amazon-spam/profiles.txt", sep=" ", names=COLUMNS)
    if name == "senate":
        votes = pd.read_csv(folder / "us-senate/S116_votes.csv.gz").query("1 <= cast_code <= 6")
        columns = votes.icpsr, votes.rollnumber, votes.cast_code <= 3
        return pd.DataFrame(np.column_stack(columns).astype(int), columns=COLUMNS)
    if name == "jester":
        wide = pd.read_csv(folder / "formats/jester_wide_99.csv", header=None).iloc[:, 1:].replace(99, np.nan)
    else:
        wide = pd.read_csv(folder / "polis/bowling-green.csv").iloc[:, 6:]
        wide = {"bowling-green": wide.replace(0, np.nan), "bowling-green-passes": wide}[name]
    users, items = np.nonzero(wide.notna().to_numpy())
    return pd.DataFrame({"user": users, "item": items, "rating": wide.to_numpy()[users, items]})


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    liked: np.ndarray  # of each test row
    like_at: float | None  # for graded training


def reference_split(name, seed=0, share=0.95, graded=False):
    """Permute the rows and cut. A like is a rating above the mean of all rows; binary sets hold only that."""
    rows = load(name)
    mean = rows.rating.mean()
    like_at = float(rows.rating[rows.rating > mean].min()) if graded else None
    order, cut = np.random.default_rng(seed).permutation(len(rows)), int(share * len(rows))
    liked = (rows.rating > mean).to_numpy()
    if not graded:
        rows = rows.assign(rating=liked.astype(np.int8))
    train, test = (rows.iloc[part].reset_index(drop=True) for part in (order[:cut], order[cut:]))
    return Split(train, test, liked[order[cut:]], like_at)


def held_out_loss(model, split):
    return metrics.log_loss(split.liked, model.predict_proba(split.test)[:, 1])

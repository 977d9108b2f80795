"""The attacks on real data that the detector is measured on."""

import functools

import numpy as np
import pandas as pd

from fastmc import simulate_attack
from support.datasets import COLUMNS, data_folder, load, poll_votes, senate_votes

CAMOUFLAGED = {"kinds": "camouflaged"}
BURST = {"kinds": "copied", "per_target": 10, "spam_ratio": 0.05}
# For each case: the name of the table, and the options of `simulate_attack`.
CASES = {
    "first experiment": ("ml-100k", {}),
    "as a nuke": ("ml-100k", {"direction": "nuke"}),
    "camouflaged": ("ml-100k", CAMOUFLAGED),
    "camouflaged thumbs": ("thumbs", CAMOUFLAGED),
    "5% spam": ("ml-100k", {"spam_ratio": 0.05}),
    "2% spam": ("ml-100k", {"spam_ratio": 0.02}),
    "5% camouflaged": ("ml-100k", CAMOUFLAGED | {"spam_ratio": 0.05}),
    "2% camouflaged": ("ml-100k", CAMOUFLAGED | {"spam_ratio": 0.02}),
    "second experiment": ("ml-100k", {"kinds": {"random": 1, "average": 1, "bandwagon": 1, "hired": 9}}),
    "copied": ("ml-100k", BURST),
    "copied in bursts": ("ml-100k", BURST | {"burst": 0.005}),
    "ml-1m first experiment": ("ml-1m", {}),
    "ml-1m camouflaged": ("ml-1m", CAMOUFLAGED),
    "douban camouflaged": ("douban", CAMOUFLAGED),
}
GROUP_KINDS = "love_hate", "segment", "clone", "sampled", "ring", "camouflaged_ring", "one_review"
_POLLS = "biodiversity", "bowling-green", "brexit", "football", "ubi"
CLEAN_SETS = [
    *("ml-100k", "thumbs", "ml-1m", "douban", "movietweetings", "amazon's genuine users", "jester", "un"),
    *(f"senate {congress}" for congress in (88, 105, 116)),
    *(f"{form} {poll}" for poll in _POLLS for form in ("poll", "votes")),  # with the passes, and without them
]


@functools.cache
def table(name):
    """A frame of ratings. Unlike `load`, it gives ML-100K with its real times."""
    if name == "ml-100k":
        return pd.read_csv(data_folder() / "ml-100k/u.data", sep="\t", names=[*COLUMNS, "time"])
    if name == "thumbs":
        return table("ml-100k").assign(rating=lambda rows: rows.rating > 3)
    if name == "amazon's genuine users":
        return load("amazon")[~load("amazon").user.isin(spammers())]
    if name == "bitcoin-alpha":
        return pd.read_csv(data_folder() / "bitcoin-alpha/ratings.csv", names=[*COLUMNS, "time"])
    if name == "un":
        votes = pd.read_csv(data_folder() / "un/2010-2019.csv.gz", header=0, names=COLUMNS)
        return votes.assign(rating=votes.rating.map({"no": -1, "abstain": 0, "yes": 1}))
    family, _, member = name.partition(" ")
    if not member:
        return load(name)
    if family == "senate":
        return senate_votes(int(member))
    return poll_votes(member) if family == "poll" else poll_votes(member).query("rating != 0")


def group_attack(name, kind, direction, seed):
    """Three targets, with 30 accounts each."""
    rows = table(name)
    spam_ratio = 90 / (rows.user.nunique() + 90 * (kind != "hired"))
    options = {"direction": direction, "per_target": 30, "spam_ratio": spam_ratio}
    return simulate_attack(rows, kinds=kind, **options, n_jobs=1, random_state=seed)


def labelled(name):
    """The ratings of "amazon" or "bitcoin-alpha", and whether each rater with a label is fake."""
    rows = table(name)
    users = pd.Index(rows.user.unique())
    if name == "amazon":
        return rows, pd.Series(users.isin(spammers()), users)
    labels = pd.read_csv(data_folder() / "bitcoin-alpha/labels.csv", names=["user", "label"]).drop_duplicates("user")
    return rows, labels[labels.user.isin(users)].set_index("user").label == -1


def spammers():
    """The ids of the Amazon users whom the authors of that data set labelled as spammers."""
    labels = pd.read_csv(data_folder() / "amazon-spam/labels.txt", sep="\t", names=["user", "label"])
    return np.intersect1d(labels.user[labels.label == 1], load("amazon").user)

"""The attacks on real data that the detector is measured on."""

import functools

import numpy as np
import pandas as pd

from support.datasets import COLUMNS, data_folder, load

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


@functools.cache
def table(name):
    """A frame of ratings. Unlike `load`, it gives ML-100K with its real times."""
    if name == "ml-100k":
        return pd.read_csv(data_folder() / "ml-100k/u.data", sep="\t", names=[*COLUMNS, "time"])
    if name == "thumbs":
        return table("ml-100k").assign(rating=lambda rows: rows.rating > 3)
    if name == "amazon's genuine users":
        return load("amazon")[~load("amazon").user.isin(spammers())]
    return load(name)


def spammers():
    """The ids of the Amazon users whom the authors of that data set labelled as spammers."""
    labels = pd.read_csv(data_folder() / "amazon-spam/labels.txt", sep="\t", names=["user", "label"])
    return np.intersect1d(labels.user[labels.label == 1], load("amazon").user)

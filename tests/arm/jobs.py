"""The three jobs, to compare two processors. `check.sh` runs this in the folder of the inputs."""

import platform
import sys

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

import fastmc

# Of a float: the processors add in different orders, and a fit carries the rounding from one sweep to the next.
# All other columns must be equal. They hold the ids, the lists, the clusters, the flags and the reasons.
TOLERANCE = 1e-4


def predict():
    train, test = fastmc.read_ratings("stars.csv").split(test=0.1)
    model = fastmc.GS1MC().fit(train)
    assert fastmc.evaluate(model, test)["auc"] > 0.6
    return {"predictions": model.predict_frame(test, interval=0.9), "lists": model.recommend(n=3)}


def cluster():
    groups = fastmc.CDMC(3, 3).fit(fastmc.read_ratings("votes.csv"))
    assert groups.user_clusters_["cluster"].nunique() == 3
    subspaces = fastmc.SparseSubspaceClustering(5).fit(np.load("points.npy"))  # this runs the Lasso
    return {
        "user clusters": groups.user_clusters_,
        "item clusters": groups.item_clusters_,
        "subspaces": pd.DataFrame({"label": subspaces.labels_}),
    }


def detect():
    detector = fastmc.AttackDetector().fit(fastmc.read_ratings("attacked.csv"))
    assert 0 < detector.users_["flagged"].mean() < 0.5
    return {"accounts": detector.users_, "ratings": detector.ratings_, "targets": detector.items_}


def run():
    tables = {}
    for job in predict, cluster, detect:
        tables |= job()
        print(f"  {job.__name__} is done on {platform.machine()}", flush=True)
    pd.to_pickle(tables, f"{platform.machine()}.pickle")


def compare():
    expected_tables = pd.read_pickle("x86_64.pickle")
    actual_tables = pd.read_pickle("aarch64.pickle")
    for name, expected in expected_tables.items():
        actual = actual_tables[name]
        assert_frame_equal(
            actual.select_dtypes(exclude="floating"), expected.select_dtypes(exclude="floating"), obj=name
        )
        assert_frame_equal(actual, expected, rtol=TOLERANCE, atol=TOLERANCE, obj=name)
        differences = (actual.select_dtypes("floating") - expected.select_dtypes("floating")).abs()
        largest = differences.fillna(0).to_numpy().max(initial=0)
        print(f"  {name}: {len(expected):,} rows agree, and the largest difference is {largest:.0e}")
    print("The three jobs give the same results on aarch64 as on x86-64.")


if __name__ == "__main__":
    steps = {"run": run, "compare": compare}
    steps[sys.argv[1]]()

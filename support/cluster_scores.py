"""Scores of clusters against known labels, and the labels of the public data sets."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

from fastmc import read_ratings
from support.datasets import data_folder


def cluster_accuracy(truth, labels):
    """The share of points in the right cluster, under the best matching of clusters."""
    table = pd.crosstab(np.asarray(truth), np.asarray(labels)).to_numpy()
    return table[linear_sum_assignment(-table)].sum() / len(truth)


def agreement(first, second):
    """The adjusted mutual information of two Series of clusters, on the ids that both have."""
    both = pd.concat([pd.Series(first), pd.Series(second)], axis=1).dropna()
    return adjusted_mutual_info_score(*both.to_numpy().T)


def senators(model):
    """Fit the model to the Senate's votes. Returns the Democrats and the Republicans, with their clusters."""
    folder = data_folder() / "us-senate"
    columns = {"user": "icpsr", "item": "rollnumber", "rating": "cast_code"}
    codes = {"likes": [1, 2, 3], "dislikes": [4, 5, 6], "missing": [0, 7, 8, 9]}
    model.fit(read_ratings(folder / "S116_votes.csv.gz", **columns, **codes))
    members = pd.read_csv(folder / "S116_members.csv.gz").query("party_code in (100, 200)")
    return members.join(model.user_clusters_, on="icpsr", how="inner")


def party_share(model):
    """The share of those senators who are in their party's cluster."""
    members = senators(model)
    return cluster_accuracy(members.party_code, members.cluster)


def profile_clusters(profiles, n_clusters, seed):
    """scikit-learn's k-means of a frame's rows. It runs on one thread, because its result can vary on more."""
    with threadpool_limits(1):
        return KMeans(n_clusters, n_init=10, random_state=seed).fit_predict(profiles.to_numpy(float))


def genre_clusters(films, seed=0):
    """Ten k-means clusters of these MovieLens 1M films, by their genres."""
    options = {"sep": "::", "engine": "python", "header": None, "encoding": "latin-1", "index_col": 0}
    genre_lists = pd.read_csv(data_folder() / "ml-1m/movies.dat", **options)[2]
    genres = genre_lists.str.get_dummies().loc[films]
    return pd.Series(profile_clusters(genres, 10, seed), films)

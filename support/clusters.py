"""Plain NumPy versions of the clustering kernels, and scores that tests and benchmarks share."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

from fastmc import read_ratings
from support.datasets import data_folder


def unit(points):
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)


def penalties(points, gamma, anchors=slice(None)):
    """λ of each unit point."""
    out = np.empty(len(points))
    for start in range(0, len(points), 1000):
        products = abs(points[start : start + 1000] @ points.T)
        np.fill_diagonal(products[:, start:], 0)
        out[start : start + 1000] = products[:, anchors].max(axis=1) / gamma
    return out


def objectives(points, weights, gamma):
    """Each point's Lasso objective."""
    points = unit(points)
    return ((points - weights @ points) ** 2).sum(axis=1) / 2 + penalties(points, gamma) * abs(weights).sum(axis=1)


def violations(points, weights, gamma, l1_ratio, anchors=slice(None)):
    """How far each weight is from the conditions for an optimum."""
    points, weights = unit(points), weights.toarray()
    penalty = penalties(points, gamma, anchors)[:, None]
    pulls = (points - weights @ points) @ points.T - penalty * (1 / l1_ratio - 1) * weights
    np.fill_diagonal(pulls, 0)
    return np.where(weights != 0, abs(pulls - penalty * np.sign(weights)), abs(pulls) - penalty)[:, anchors]


def weigh(mixture, evidence):
    """The E-step: each row's chances and mean, its log-likelihood, and its mean and covariance in each component."""
    curvature, point, gradient = evidence[:, :16].astype(float), evidence[:, 16], evidence[:, 17]
    linear, precisions = gradient + np.einsum("nij,nj->ni", curvature, point), np.linalg.inv(mixture.covariances)
    pulls = np.einsum("gij,gj->gi", precisions, mixture.means)
    covariances = np.linalg.inv(curvature[:, None] + precisions)
    means = np.einsum("ngij,ngj->ngi", covariances, linear[:, None] + pulls)
    spread = np.linalg.slogdet(covariances)[1] - np.linalg.slogdet(mixture.covariances)[1]
    fit = (means * (linear[:, None] + pulls)).sum(axis=2) - (pulls * mixture.means).sum(axis=1)
    logs = np.log(mixture.weights) + (spread + fit) / 2
    likelihoods = logsumexp(logs, axis=1)
    chances = np.exp(logs - likelihoods[:, None])
    return chances, np.einsum("ng,ngi->ni", chances, means), likelihoods.sum(), means, covariances


def cluster_accuracy(truth, labels):
    """The share of points in the right cluster, under the best matching."""
    table = pd.crosstab(np.asarray(truth), np.asarray(labels)).to_numpy()
    return table[linear_sum_assignment(-table)].sum() / len(truth)


def agreement(one, other):
    """The AMI of two Series of clusters, on the ids that both have."""
    both = pd.concat([pd.Series(one), pd.Series(other)], axis=1).dropna()
    return adjusted_mutual_info_score(*both.to_numpy().T)


def senators(model):
    """Fit to the Senate's raw file. The Democrats and Republicans, with their clusters."""
    folder = data_folder() / "us-senate"
    columns = {"user": "icpsr", "item": "rollnumber", "rating": "cast_code"}
    codes = {"likes": [1, 2, 3], "dislikes": [4, 5, 6], "missing": [0, 7, 8, 9]}
    clusters = model.fit(read_ratings(folder / "S116_votes.csv.gz", **columns, **codes)).user_clusters_
    members = pd.read_csv(folder / "S116_members.csv.gz").query("party_code in (100, 200)")
    return members.join(clusters, on="icpsr", how="inner")


def party_share(model):
    """The share of them who sit with their party."""
    members = senators(model)
    return cluster_accuracy(members.party_code, members.cluster)


def profile_clusters(profiles, count, seed):
    """scikit-learn's k-means of a frame's rows. On more threads than one, its result can vary."""
    with threadpool_limits(1):
        return KMeans(count, n_init=10, random_state=seed).fit_predict(profiles.to_numpy(float))


def genre_clusters(films, seed=0):
    """A k-means of these MovieLens 1M films' genres."""
    options = {"sep": "::", "engine": "python", "header": None, "encoding": "latin-1", "index_col": 0}
    genres = pd.read_csv(data_folder() / "ml-1m/movies.dat", **options)[2].str.get_dummies().loc[films]
    return pd.Series(profile_clusters(genres, 10, seed), films)

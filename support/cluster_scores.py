"""Scores of clusters against known labels, and the labels of the public data sets."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score
from threadpoolctl import threadpool_limits

from fastmc import CDMC, metrics
from support.datasets import data_folder, senate_members, senate_votes


def cluster_accuracy(truth, labels):
    """The share of points in the right cluster, under the best matching of clusters."""
    table = pd.crosstab(np.asarray(truth), np.asarray(labels)).to_numpy()
    return table[linear_sum_assignment(-table)].sum() / len(truth)


def agreement(first, second):
    """The adjusted mutual information of two Series of clusters, on the ids that both have."""
    both = pd.concat([pd.Series(first), pd.Series(second)], axis=1).dropna()
    return adjusted_mutual_info_score(*both.to_numpy().T)


def senators(model, congress=116):
    """Fit the model to the Senate's votes. Returns the Democrats and the Republicans, with their clusters."""
    return senate_members(congress).join(model.fit(senate_votes(congress)).user_clusters_, on="icpsr", how="inner")


def groups_of_disturbed(votes, dropped_share, seed):
    """The users' groups after the ids are renumbered, the rows shuffled and some dropped. By the original ids."""
    random = np.random.default_rng(seed)
    kept = votes.sample(frac=1 - dropped_share, random_state=random)
    users, user_ids = pd.factorize(kept.user)
    items, _ = pd.factorize(kept.item)
    labels = CDMC(None, 1, random_state=seed).fit(kept.assign(user=users, item=items)).user_clusters_.cluster
    return labels.set_axis(user_ids[labels.index])


def hide_votes(votes, seed):
    """Training and test votes. A fifth of the agreements (1) and disagreements (-1) are hidden, and no pass (0)."""
    is_hidden = (np.random.default_rng(seed).random(len(votes)) < 0.2) & (votes.rating != 0)
    return votes[~is_hidden], votes[is_hidden]


def partition_gain(labels, train, test):
    """The share of the test votes' log-loss that like rates by item and group save, against rates by item alone."""
    train, test = (
        votes.assign(group=votes.user.map(labels), liked=votes.rating > 0).query("rating != 0")
        for votes in (train, test)
    )

    def rates(keys, prior_rates, prior_votes):
        totals = test.join(train.groupby(keys).liked.agg(["sum", "count"]), on=keys).fillna(0)
        return (totals["sum"] + prior_votes * prior_rates) / (totals["count"] + prior_votes)

    by_item = rates(["item"], 0.5, 1)
    by_group = rates(["item", "group"], by_item, 4)
    return 1 - metrics.log_loss(test.liked, by_group) / metrics.log_loss(test.liked, by_item)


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

"""The pick model in dense NumPy."""

import numpy as np
from scipy.sparse import csr_array


def dense_graph(graph):
    n_items = len(graph.indptr) - 1
    return csr_array((graph.values, graph.columns, graph.indptr), (n_items, n_items)).toarray().astype(float)


def history_weights(model, events):
    """Each user's weight for each item, in each channel. No user may have two picks at one time."""
    histories = events.block(slice(0, events.n_users))
    weights = np.zeros((len(model.graphs), events.n_users, events.n_items))
    for user in range(events.n_users):
        cells = slice(*histories.indptr[user : user + 2])
        items = histories.items[cells]
        weights[0, user, items] = 1 if histories.weights is None else histories.weights[cells]
        if model.has_order:
            latest = items[np.argsort(-histories.times[cells])][:64]
            by_age = np.power([[0.2], [0.8], [0.96]], np.arange(len(latest)))
            weights[1:, user, latest] = by_age * (by_age >= 0.03) * [[len(items) / 10], [len(items) / 10], [1]]
    return weights * model.dampings


def item_matrices(model):
    """For each channel, what each item of a history adds to each other item."""
    vectors = model.spectrum.vectors.astype(float)
    pairs = zip(model.filters, model.graphs, strict=True)
    return np.array([(vectors * filters) @ vectors.T + dense_graph(graph) for filters, graph in pairs])


def pick_scores(model, events):
    """The score of every item for every user who has picks."""
    scores = (history_weights(model, events) @ item_matrices(model)).sum(axis=0)
    return (scores + max(model.weights.popularity, 1e-5) * model.popularities) * model.item_scales


def shared_sums(is_picked, user_weights):
    """The two sums of each pair of items in the graph of shared users, and the number of those users."""
    others = 1 - np.eye(is_picked.shape[1])
    sums = (is_picked.T * user_weights) @ is_picked * others
    return np.array([sums, 0 * sums]), is_picked.T.astype(int) @ is_picked * others


def nearby_sums(is_picked, times):
    """The same for the graph of nearby picks."""
    places = np.where(is_picked, np.argsort(np.argsort(np.where(is_picked, times, np.inf))), np.nan)
    gaps = places[:, None, :] - places[:, :, None]
    follows = (gaps >= 1) & (gaps <= 16)
    sums = np.where(follows, 0.8 ** (gaps - 1), 0).sum(axis=0)
    n_users = follows.sum(axis=0)
    return np.array([sums, sums.T]), n_users + n_users.T


def edge_terms(sums, vectors, dampings, is_in_time):
    """Each term of each pair of items, or 0 where the pair has no edge."""
    g, h = sums * np.outer(dampings, dampings)
    r = vectors.astype(float) @ vectors.T
    kappa = (r / np.sqrt(np.outer(r.diagonal(), r.diagonal()))).clip(0)
    shared = g, r, g * kappa, g / dampings[:, None], g**2, g * r, np.sqrt(g)
    nearby = g, h, np.sqrt(g), np.sqrt(h), kappa**4, r, g * kappa
    return np.array(nearby if is_in_time else shared) * sums.any(axis=0)

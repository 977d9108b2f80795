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

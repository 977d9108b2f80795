"""Bringing a built model up to date after a small fold-in. Its weights and its spectrum's basis stay."""

from dataclasses import replace

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import padded
from fastmc.data.row_replacement import with_rows
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.ranking.edge_sums import Graph
from fastmc.linalg import inverse_root, sum_partners
from fastmc.picks.events import Events
from fastmc.picks.features import Features
from fastmc.picks.graph_source import item_space
from fastmc.picks.newcomers import place_new_items
from fastmc.picks.pick_model import PickModel
from fastmc.picks.sequences import latest_sequences
from fastmc.picks.spectrum import WIDTH
from fastmc.picks.table import PickTable, item_dampings, user_weights
from fastmc.picks.training_set import LocalTrainingSet, graph_sources
from fastmc.runtime.workers import Workers

FEWEST_USERS = 5  # in a model without history, nothing rests on fewer: it would nearly show one user's picks

_LEAST_GROWTH = 3  # picks; an item is placed again once it has doubled and gained so many, or has its first


def patched(model: PickModel, events: Events, features: Features, workers: Workers) -> PickModel:
    """A copy that has the items which are new in `events`, or have grown a lot, and today's trend."""
    if model.trend is not None and events.times is not None:
        model = replace(model, time_factors=model.trend.factors(events, workers))
    counts = events.rows.column_counts()
    old_counts = _lengthened(model.counts, events.n_items, 0)
    has_grown = counts >= np.where(old_counts > 0, old_counts + np.maximum(old_counts, _LEAST_GROWTH), 1)
    if len(model.counts) == events.n_items and not has_grown.any() and "item" not in features:
        return model

    model = _grown(model, events.n_items)
    if has_grown.any():
        items = np.flatnonzero(has_grown)
        table = PickTable.of(events.rows, workers)
        model.counts[items] = table.item_counts[items]
        model.spectrum.vectors[items] = 0
        model.spectrum.vectors[items] = _vectors_from_users(
            model, events.rows, table.by_item.take(items), items, workers
        )
        model = _with_edges(model, events, table, items, workers)
    place_new_items(model, features)
    return model


def patched_without_history(model: PickModel, new_users: Events, features: Features, workers: Workers) -> PickModel:
    """A copy in which the items that lack a settled vector have learned from these users."""
    model = _grown(model, new_users.n_items)
    vectors = model.spectrum.vectors
    n_users = np.where((model.counts >= FEWEST_USERS) & vectors.any(axis=1), FEWEST_USERS, 0)
    if model.vector_users is not None:
        n_users[: len(model.vector_users)] = model.vector_users
    by_item = new_users.rows.transposed(workers)
    items = np.flatnonzero((n_users < FEWEST_USERS) & (by_item.counts > 0))

    earlier_sums = vectors[items] * ((n_users[items] > 0) / item_dampings(model.counts[items]))[:, None]
    vectors[items] = 0
    model.counts[:] += by_item.counts  # all of them: their difference from the model's would show these users' picks
    n_users[items] += by_item.counts[items]
    added = _vectors_from_users(model, new_users.rows, by_item.take(items), items, workers)
    vectors[items] = added + earlier_sums * item_dampings(model.counts[items])[:, None]
    model = replace(model, vector_users=n_users)
    place_new_items(model, features)
    return model


def without_unsettled_vectors(model: PickModel) -> PickModel:
    """A copy without the vectors that `patched_without_history` has made from too few users."""
    if model.vector_users is None:
        return model
    vectors = aligned_copy(model.spectrum.vectors)
    vectors[(model.vector_users < FEWEST_USERS) & (model.counts > 0)] = 0
    return replace(model, spectrum=model.spectrum._replace(vectors=vectors), vector_users=None)


def _grown(model: PickModel, n_items: int) -> PickModel:
    """A copy with its own vectors and counts, and with items that have no picks at the end."""
    vectors = aligned_zeros(n_items, WIDTH)
    vectors[: len(model.counts)] = model.spectrum.vectors
    return replace(
        model,
        spectrum=model.spectrum._replace(vectors=vectors),
        graphs=[graph._replace(indptr=padded(graph.indptr, n_items)) for graph in model.graphs],
        counts=_lengthened(model.counts, n_items, 0),
        time_factors=None if model.time_factors is None else _lengthened(model.time_factors, n_items, 1),
    )


def _lengthened(values: Array, length: int, filler: int) -> Array:
    return np.pad(values, (0, length - len(values)), constant_values=filler)


def _vectors_from_users(
    model: PickModel, by_user: ReadableRows, users_of_items: SparseRows, items: Array, workers: Workers
) -> Array:
    """Place the users by their other items, and then these items by their users."""
    dampings = item_dampings(model.counts)
    users, columns = np.unique(users_of_items.columns, return_inverse=True)
    histories = by_user.gather(users)
    weights = user_weights(histories.counts)
    user_vectors = sum_partners(histories, aligned_copy(model.spectrum.vectors * dampings[:, None]), workers, weights)
    compact = SparseRows(users_of_items.indptr, columns.astype(np.uint32), users_of_items.codes, len(users))
    sums = sum_partners(compact, user_vectors, workers) * inverse_root(model.spectrum.eigenvalues) ** 2

    # A tiny table has eigenvalues near 0. No built vector is longer than its item's column, so neither are these.
    longest = np.sqrt(np.bincount(compact.row_numbers(), weights[columns], len(items)))
    excess = np.maximum(1, np.linalg.norm(sums, axis=1) / longest)
    return np.asarray(sums * (dampings[items] / excess)[:, None])


def _with_edges(model: PickModel, events: Events, table: PickTable, items: Array, workers: Workers) -> PickModel:
    """Build again the rows of these items, and those of their neighbours, whose edges lead back to them."""
    picks = LocalTrainingSet(table, latest_sequences(events, workers) if model.has_order else None)
    space = item_space(model.spectrum.vectors, table.dampings)
    graphs: list[Graph] = []
    for source in graph_sources(picks, 1, workers):
        rows = np.union1d(items, source.raw_rows(items, workers).columns)
        new_graphs = source.weighted_rows(rows, space, model.weights.edges[source.channels], workers)
        graphs += _with_rows(model.graphs[source.channels], rows, new_graphs)
    if picks.has_order and model.trend is None:
        model = replace(model, time_factors=picks.lateness() ** np.float32(model.weights.lateness_power))
    return replace(model, graphs=graphs)


def _with_rows(graphs: list[Graph], rows: Array, new_graphs: list[Graph]) -> list[Graph]:
    """Channels that share their edges, with these rows taken from `new_graphs`."""
    n_items = len(graphs[0].indptr) - 1
    joined: list[Graph] = []
    for old, new in zip(graphs, new_graphs, strict=True):
        both = with_rows(SparseRows(*old, n_items), rows, SparseRows(*new, n_items).take(rows), n_items)
        joined.append(joined[0]._replace(values=both.codes) if joined else Graph(both.indptr, both.columns, both.codes))
    return joined

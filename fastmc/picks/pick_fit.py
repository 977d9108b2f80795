"""From events to a pick model: learn the weights on a hold-out, and then build on all the events."""

import numpy as np

from fastmc.data.rows import SparseRows
from fastmc.kernels.ranking.edge_sums import Graph
from fastmc.picks.events import Events
from fastmc.picks.examples import examples_of
from fastmc.picks.features import Features
from fastmc.picks.graphs import GraphSource, NearbyPicks, SharedUsers, item_space
from fastmc.picks.inner_split import InnerSplit
from fastmc.picks.learning import learned_weights
from fastmc.picks.newcomers import with_feature_effects
from fastmc.picks.pick_model import PickModel
from fastmc.picks.sequences import has_order, latest_sequences
from fastmc.picks.spectrum import Spectrum
from fastmc.picks.table import PickTable
from fastmc.picks.trend import Trend
from fastmc.picks.weights import Weights
from fastmc.runtime.workers import Workers


def build_model(events: Events, features: Features, seed: int, min_users: int, workers: Workers) -> PickModel:
    """Every edge, and every item's vector, rests on at least `min_users` users."""
    table = PickTable.of(events.rows, workers)
    with_order = events.times is not None and any(has_order(events.block(users)) for users in events.rows.blocks)
    sequences = latest_sequences(events, workers) if with_order else None
    weights, spectrum = _learn(events, table, sequences, seed, min_users, workers)
    spectrum = Spectrum.of(table, seed, workers, spectrum, min_users)

    space = item_space(spectrum.vectors, table.dampings)
    items = np.arange(events.n_items)
    graphs: list[Graph] = []
    for source in _sources(table, sequences, min_users, workers):
        graphs += source.weighted_rows(items, space, weights.edges[source.channels], workers)
    trend = Trend.learned_from(events)
    model = PickModel(spectrum, graphs, weights, table.item_counts, trend, trend and trend.factors(events))
    return with_feature_effects(model, events, features, min_users, workers)


def _learn(
    events: Events, table: PickTable, sequences: SparseRows | None, seed: int, min_users: int, workers: Workers
) -> tuple[Weights, Spectrum | None]:
    """The weights, and the spectrum of the table that they were learned on."""
    start = Weights.fixed(with_order=sequences is not None)
    held_out = InnerSplit.of(events, sequences is not None, seed)
    if not len(held_out.users):
        return start, None
    table = held_out.thinned_table(table, workers)
    if sequences is not None:
        sequences = held_out.thinned_sequences(sequences, table)
    spectrum = Spectrum.of(table, seed, workers, min_users=min_users)
    sources = _sources(table, sequences, min_users, workers)
    examples = examples_of(table, spectrum, sources, held_out.queries, held_out.targets, workers)
    return learned_weights(examples, start), spectrum


def _sources(table: PickTable, sequences: SparseRows | None, min_users: int, workers: Workers) -> list[GraphSource]:
    sources: list[GraphSource] = [SharedUsers(table, min_users)]
    if sequences is not None:
        sources.append(NearbyPicks(table, sequences, min_users, workers))
    return sources

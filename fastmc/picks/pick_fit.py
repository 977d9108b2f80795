"""From events to a pick model: learn the weights on a hold-out, and then build on all the events."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.kernels.ranking.edge_sums import Graph
from fastmc.picks.events import Events
from fastmc.picks.examples import examples_of
from fastmc.picks.features import Features
from fastmc.picks.graphs import graph_sources, item_space
from fastmc.picks.inner_split import InnerSplit
from fastmc.picks.learning import learned_weights
from fastmc.picks.newcomers import with_feature_effects
from fastmc.picks.pick_model import PickModel
from fastmc.picks.sequences import has_order, lateness, latest_sequences
from fastmc.picks.spectrum import Spectrum
from fastmc.picks.table import PickTable
from fastmc.picks.trend import Trend
from fastmc.picks.weights import Weights
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_BYTES_PER_USER = 300  # a vector, and a few numbers
_BYTES_PER_ITEM = 600  # two vectors


def build_model(events: Events, features: Features, seed: int, min_users: int, workers: Workers) -> PickModel:
    """Every edge, and every item's vector, rests on at least `min_users` users."""
    _check_memory(events)
    table = PickTable.of(events.rows, workers)
    sequences = latest_sequences(events, workers) if has_order(events) else None
    weights, spectrum = _learn(events, table, sequences, seed, min_users, workers)
    spectrum = Spectrum.of(table, seed, workers, spectrum, min_users)

    space = item_space(spectrum.vectors, table.dampings)
    items = np.arange(events.n_items)
    graphs: list[Graph] = []
    for source in graph_sources(table, sequences, min_users, workers):
        graphs += source.weighted_rows(items, space, weights.edges[source.channels], workers)
    trend = Trend.learned_from(events)
    time_factors = None
    if trend is not None or sequences is not None:
        time_factors = (
            trend.factors(events) if trend else _lateness(table, sequences) ** np.float32(weights.lateness_power)
        )
        time_factors[table.item_counts < min_users] = 1  # it would tell when those few users picked the item
    model = PickModel(spectrum, graphs, weights, table.item_counts, trend, time_factors)
    return with_feature_effects(model, events, features, min_users, workers)


def _check_memory(events: Events) -> None:
    """The copies of the table and the graphs have checks of their own."""
    n_bytes = _BYTES_PER_USER * events.n_users + _BYTES_PER_ITEM * events.n_items
    job = f"Learning the picks of {events.n_users:,} users among {events.n_items:,} items"
    check_memory(n_bytes, job, "Use fewer of them, or a larger machine.")


def _learn(
    events: Events, table: PickTable, sequences: SparseRows | None, seed: int, min_users: int, workers: Workers
) -> tuple[Weights, Spectrum | None]:
    """The weights, and the spectrum of the table that they were learned on."""
    with_order = sequences is not None
    start = Weights.fixed(with_order)
    held_out = InnerSplit.of(events, with_order, seed)
    if not len(held_out.users):
        return start, None
    table = held_out.thinned_table(table, workers)
    if sequences is not None:
        sequences = held_out.thinned_sequences(sequences, table)
    spectrum = Spectrum.of(table, seed, workers, min_users=min_users)
    sources = graph_sources(table, sequences, min_users, workers)
    examples = examples_of(start, table, spectrum, sources, _lateness(table, sequences), held_out, workers)
    return learned_weights(examples, start), spectrum


def _lateness(table: PickTable, sequences: SparseRows | None) -> Array:
    return np.ones(len(table.item_counts), np.float32) if sequences is None else lateness(sequences)

"""From events to a pick model: learn the weights on a hold-out, and then build on all the events."""

from contextlib import closing

import numpy as np

from fastmc.kernels.ranking.edge_sums import Graph
from fastmc.picks.events import Events
from fastmc.picks.examples import examples_of
from fastmc.picks.features import Features
from fastmc.picks.graph_source import item_space
from fastmc.picks.inner_split import InnerSplit
from fastmc.picks.learning import learned_weights
from fastmc.picks.newcomers import with_feature_effects
from fastmc.picks.pick_model import PickModel
from fastmc.picks.sequences import has_order
from fastmc.picks.sharded_events import ShardedEvents
from fastmc.picks.sharded_training_set import ShardedTrainingSet
from fastmc.picks.spectrum import Spectrum
from fastmc.picks.training_set import LocalTrainingSet, TrainingSet, graph_sources, lateness_or_ones
from fastmc.picks.trend import Trend
from fastmc.picks.weights import Weights
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers
from fastmc.sharding.dask_workers import DaskWorkers

_BYTES_PER_USER = 300  # a vector, and a few numbers
_BYTES_PER_SHARDED_USER = 30  # only the numbers
_BYTES_PER_ITEM = 600  # two vectors


def build_model(events: Events, features: Features, seed: int, min_users: int, workers: Workers) -> PickModel:
    """Every edge, and every item's vector, rests on at least `min_users` users."""
    if not (isinstance(workers, DaskWorkers) and events.rows.is_stored):
        _check_memory(events, _BYTES_PER_USER)
        picks: TrainingSet = LocalTrainingSet.of(events, has_order(events), workers)
        return _built(events, picks, features, seed, min_users, workers)
    _check_memory(events, _BYTES_PER_SHARDED_USER)
    events = ShardedEvents.of(events, workers)
    with closing(events.rows.partition.group):
        picks = ShardedTrainingSet.of(events, has_order(events), workers)
        return _built(events, picks, features, seed, min_users, workers)


def _check_memory(events: Events, bytes_per_user: int) -> None:
    """The copies of the table and the graphs have checks of their own."""
    n_bytes = bytes_per_user * events.n_users + _BYTES_PER_ITEM * events.n_items
    job = f"Learning the picks of {events.n_users:,} users among {events.n_items:,} items"
    check_memory(n_bytes, job, "Use fewer of them, or a larger machine.")


def _built(
    events: Events, picks: TrainingSet, features: Features, seed: int, min_users: int, workers: Workers
) -> PickModel:
    table = picks.table
    weights, spectrum = _learn(events, picks, seed, min_users, workers)
    spectrum = Spectrum.of(table, seed, workers, spectrum, min_users)

    space = item_space(spectrum.vectors, table.dampings)
    items = np.arange(events.n_items)
    graphs: list[Graph] = []
    for source in graph_sources(picks, min_users, workers):
        graphs += source.weighted_rows(items, space, weights.edges[source.channels], workers)
    trend = Trend.learned_from(events, workers)
    time_factors = None
    if trend is not None or picks.has_order:
        time_factors = (
            trend.factors(events, workers) if trend else picks.lateness() ** np.float32(weights.lateness_power)
        )
        time_factors[table.item_counts < min_users] = 1  # it would tell when those few users picked the item
    model = PickModel(spectrum, graphs, weights, table.item_counts, trend, time_factors)
    return with_feature_effects(model, events, features, min_users, workers)


def _learn(
    events: Events, picks: TrainingSet, seed: int, min_users: int, workers: Workers
) -> tuple[Weights, Spectrum | None]:
    """The weights, and the spectrum of the table that they were learned on."""
    start = Weights.fixed(picks.has_order)
    held_out = InnerSplit.of(events, picks.has_order, seed)
    if not len(held_out.users):
        return start, None
    thinned = picks.without(held_out, workers)
    spectrum = Spectrum.of(thinned.table, seed, workers, min_users=min_users)
    sources = graph_sources(thinned, min_users, workers)
    examples = examples_of(start, thinned.table, spectrum, sources, lateness_or_ones(thinned), held_out, workers)
    return learned_weights(examples, start), spectrum

"""What the weights are learned from: each held-out user's likeliest items, their terms, and which were picked."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.picks.edge_terms import N_TERMS, ItemSpace, add_candidate_terms, weighted_edges
from fastmc.kernels.picks.neighbours import NewRows, PlainRows
from fastmc.kernels.ranking.edge_sums import Graph, WeightedHistories
from fastmc.kernels.ranking.group_scratch import ItemsOfQueries
from fastmc.kernels.ranking.scoring import Scoring
from fastmc.kernels.ranking.selection import Search
from fastmc.picks.events import Histories
from fastmc.picks.graph_source import GraphSource, item_space
from fastmc.picks.inner_split import InnerSplit
from fastmc.picks.pick_model import PickModel
from fastmc.picks.search import best_items
from fastmc.picks.sequences import channel_weights
from fastmc.picks.spectrum import Spectrum
from fastmc.picks.table import PickTable
from fastmc.picks.weights import Weights, band_filters
from fastmc.runtime.workers import Workers, spans

# Each query also gets a few of the most popular items as candidates. More would take longer, and teach no more.
_POPULAR_CANDIDATES = 8
_POPULAR_ITEMS = 40
_QUERIES_PER_TASK = 256


class Examples(NamedTuple):
    """The last two axes of each array are for the queries, and for their candidates."""

    terms: Array  # (terms, queries, candidates), in the order of `Weights.linear`, times the start's item scales
    log_factors: Array  # (2, queries, candidates): the logarithms of count + 1, and of the lateness
    target_weights: Array  # 0 for the other candidates; every query's held-out picks weigh 1 together
    is_filled: Array  # a small catalogue has too few candidates


def examples_of(
    start: Weights,
    table: PickTable,
    spectrum: Spectrum,
    sources: list[GraphSource],
    lateness: Array,
    split: InnerSplit,
    workers: Workers,
) -> Examples:
    """The candidates are the best items under the `start` weights. A query without a target among them is dropped."""
    queries = split.queries
    with_order = len(sources) > 1
    space = item_space(spectrum.vectors, table.dampings)
    weights = channel_weights(queries, space.dampings, with_order)

    raw_graphs = []
    graphs = []
    for source in sources:
        is_needed = np.zeros(len(table.item_counts), bool)
        is_needed[queries.items[weights[source.channels][-1] > 0]] = True
        raw_graphs.append(source.raw_rows(np.flatnonzero(is_needed), workers))
        graphs += _weighted(raw_graphs[-1], source.is_in_time, space, start.edges[source.channels], workers)

    model = PickModel(spectrum, graphs, start, table.item_counts)
    histories = WeightedHistories.of(queries.indptr, queries.items, weights, graphs)
    sums = model.channel_sums(histories, workers)
    candidates, is_filled = _candidates(model, queries, histories, sums, split.n_best, workers)
    targets = split.targets
    is_target = targets.holds(candidates) & is_filled
    has_target = is_target.any(axis=1)
    candidates = candidates[has_target]

    kept_cells = np.repeat(has_target, queries.lengths)
    kept = PlainRows(np.append(0, queries.lengths[has_target].cumsum()), queries.items[kept_cells])
    weights = np.compress(kept_cells, weights, axis=1)
    parts = [
        _edge_terms(kept, weights[source.channels], candidates, raw, source.is_in_time, space, workers)
        for source, raw in zip(sources, raw_graphs, strict=True)
    ]
    parts += [_band_terms(sums[:, has_target], candidates, spectrum, workers), model.popularities[candidates, None]]
    terms = np.multiply(np.concatenate(parts, axis=2).transpose(2, 0, 1), model.item_scales[candidates], order="C")
    log_factors = np.log([table.item_counts + 1, lateness], dtype=np.float32).take(candidates, axis=1)
    target_weights = np.divide(is_target[has_target], targets.lengths[has_target, None], dtype=np.float32)
    return Examples(terms, log_factors, target_weights, is_filled[has_target])


def _weighted(raw: NewRows, is_in_time: bool, space: ItemSpace, weights: Array, workers: Workers) -> list[Graph]:
    values = np.empty((len(weights), len(raw.columns)), np.float32)
    items = np.arange(len(raw.indptr) - 1, dtype=np.uint32)
    weights = weights.astype(np.float32)

    def fill(rows: slice) -> None:
        part = raw._replace(indptr=raw.indptr[rows.start : rows.stop + 1])
        weighted_edges(items[rows], part, is_in_time, space, weights, values)

    workers.map(fill, spans(len(items), 4096))
    return [Graph(raw.indptr, raw.columns, channel) for channel in values]


def _candidates(
    model: PickModel, queries: Histories, histories: WeightedHistories, sums: Array, n_best: int, workers: Workers
) -> tuple[Array, Array]:
    """Each query's best items, and then some popular ones. Also marks the places that count.

    Without the popular ones, nothing would warn of weights that lift such items for users who have no use for them.
    """
    vectors = model.query_vectors(sums)
    rows = np.arange(len(vectors), dtype=np.uint32)
    seen = ItemsOfQueries(histories.indptr, histories.items, rows)
    search = Search(vectors, histories, seen, seen._replace(indptr=seen.indptr[:1]), Scoring())
    best = best_items(search, model.catalogue(workers), n_best, workers)

    # The queries take turns through the most popular items.
    by_count = np.argsort(-model.counts, kind="stable")[:_POPULAR_ITEMS].astype(np.uint32)
    n_turns = max(1, len(by_count) // _POPULAR_CANDIDATES)
    popular = by_count[rows[:, None] % n_turns + n_turns * np.arange(min(_POPULAR_CANDIDATES, len(by_count)))]
    is_repeat = (best.items.T.copy()[:, None] == popular.T.copy()).any(axis=0).T | queries.holds(popular)
    return np.hstack([best.items, popular]), np.hstack([best.is_filled, ~is_repeat])


def _edge_terms(
    histories: PlainRows,
    weights: Array,
    candidates: Array,
    raw: NewRows,
    is_in_time: bool,
    space: ItemSpace,
    workers: Workers,
) -> Array:
    terms = np.zeros((*candidates.shape, len(weights), N_TERMS), np.float32)

    def add_up(queries: slice) -> None:
        part = histories._replace(indptr=histories.indptr[queries.start : queries.stop + 1])
        scratch = np.zeros(len(space.dampings), np.uint8), np.empty(candidates.shape[1] + 1, np.uintp)
        add_candidate_terms(part, weights, candidates[queries], raw, is_in_time, space, scratch, terms[queries])

    workers.map(add_up, spans(len(candidates), _QUERIES_PER_TASK))
    return terms.reshape(*candidates.shape, len(weights) * N_TERMS)


def _band_terms(sums: Array, candidates: Array, spectrum: Spectrum, workers: Workers) -> Array:
    filters = band_filters(spectrum.eigenvalues)
    terms = np.empty((*candidates.shape, len(sums) * len(filters)), np.float32)

    def fill(queries: slice) -> None:
        filtered = np.einsum("cqk,bk->qcbk", sums[:, queries], filters).reshape(-1, terms.shape[2], filters.shape[1])
        terms[queries] = spectrum.vectors[candidates[queries]] @ filtered.transpose(0, 2, 1)

    workers.map(fill, spans(len(candidates), _QUERIES_PER_TASK))
    return terms

"""The sparse part of a score: the edges that lead from the items of a query's history to other items.

There can be several graphs, which are called channels. Each cell of a history has a weight for each channel.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import read_only
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.picks.edge_terms import dot_of_rows
from fastmc.kernels.ranking.heaps import TopLists
from fastmc.kernels.simd.vector import LANES, load, prefetch, splat, store

MAX_CHANNELS = 4

_EDGES_AHEAD = 4 * LANES  # of a row that comes soon; the processor finds the rest of a longer one by itself
_PANEL_SHIFT = np.uint32(LANES.bit_length() - 1)


class Graph(NamedTuple):
    """Sparse rows of edges, with a row for each item."""

    indptr: Array
    columns: Array
    values: Array


class WeightedHistories(NamedTuple):
    """The items of each query, and the graphs whose edges start from them."""

    indptr: Array
    items: Array
    weights: Array  # (channels, cells)
    graphs: tuple[Graph, ...]  # always MAX_CHANNELS of them, so that one compiled kernel serves all

    @classmethod
    def of(cls, indptr: Array, items: Array, weights: Array, graphs: list[Graph]) -> "WeightedHistories":
        no_graph = Graph(np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32))
        all_graphs = graphs + [no_graph] * (MAX_CHANNELS - len(graphs))
        # A kernel can index a tuple only if its entries have one type, and a model's arrays may arrive read-only.
        return cls(indptr, items, weights, tuple(Graph(*map(read_only, graph)) for graph in all_graphs))

    @classmethod
    def none(cls, n_queries: int) -> "WeightedHistories":
        return cls.of(np.zeros(n_queries + 1, np.int64), np.empty(0, np.uint32), np.empty((0, 0), np.float32), [])

    def part(self, queries: slice) -> "WeightedHistories":
        return self._replace(indptr=self.indptr[queries.start : queries.stop + 1])


@inlined
def add_edges(
    histories: WeightedHistories, query: int, places: Array, sums: Array, touched_panels: Array, marks: bool
) -> None:
    """Add the query's edges to the sums at their items' places. If `marks`, set the panels that they touch to 1."""
    last_cell = histories.indptr[query + 1] - 1
    for channel in range(len(histories.weights)):
        indptr, columns, values = histories.graphs[channel]
        for cell in range(histories.indptr[query], last_cell + 1):
            weight = histories.weights[channel, cell]
            if weight == 0:
                continue
            upcoming = indptr[histories.items[min(cell + 2, last_cell)]]
            for edge in range(upcoming, upcoming + _EDGES_AHEAD, LANES):
                prefetch(columns, edge)
                prefetch(values, edge)
            item = histories.items[cell]
            for edge in range(np.uintp(indptr[item]), np.uintp(indptr[item + 1])):
                place = places[columns[edge]]
                sums[place] += weight * values[edge]
                if marks:
                    touched_panels[place >> _PANEL_SHIFT] = 1


@kernel
def find_reasons(
    histories: WeightedHistories,
    filters: Array,
    vectors: Array,
    lists: TopLists,
    scratch: tuple[Array, ...],
    out: Array,
) -> None:
    """For each item on a list, write the item of the history that adds most to its score.

    History item j adds Σ weight × (filter × vectors[j] · vectors[i] + edge from j to i) to item i, over the channels.
    `scratch` holds a 0 for each item, room for one vector, and room for a number for each place of a list.
    """
    edge_sums, filtered, largest = scratch
    width = vectors.shape[1]
    for query in range(len(out)):
        largest[:] = -np.inf
        for cell in range(histories.indptr[query], histories.indptr[query + 1]):
            item = histories.items[cell]
            for column in range(0, width, LANES):
                combined = splat(0)
                for channel in range(len(histories.weights)):
                    combined += histories.weights[channel, cell] * load(filters, channel * width + column)
                store(filtered, column, combined * load(vectors, np.intp(item) * width + column))
            _add_edges_of_cell(histories, cell, edge_sums, False)
            for slot in range(lists.lengths[query]):
                listed = lists.items[query, slot]
                share = dot_of_rows(filtered, 0, vectors, listed) + edge_sums[listed]
                if share > largest[slot]:
                    largest[slot] = share
                    out[query, slot] = item
            _add_edges_of_cell(histories, cell, edge_sums, True)


@inlined
def _add_edges_of_cell(histories: WeightedHistories, cell: int, sums: Array, clears: bool) -> None:
    """Add the edges of one cell to their items' sums, or set those sums to 0 again."""
    item = histories.items[cell]
    for channel in range(len(histories.weights)):
        indptr, columns, values = histories.graphs[channel]
        weight = histories.weights[channel, cell]
        if weight != 0:
            for edge in range(np.uintp(indptr[item]), np.uintp(indptr[item + 1])):
                sums[columns[edge]] = 0 if clears else sums[columns[edge]] + weight * values[edge]

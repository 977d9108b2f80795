"""The terms of an edge from item j to item i. The edge's value is a learned sum of them.

With the items' dampings s and their vectors W in the spectrum:
    g = s_j s_i × the edge's first sum, and h the same of its second sum;
    r = W_j · W_i, which is what the spectrum makes of g;
    κ = max(0, the cosine of W_j and W_i).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.picks.neighbours import NewRows, PlainRows
from fastmc.kernels.simd.vector import LANES, load, prefetch, splat, total

SHARED_USER_TERMS = "g", "r", "gκ", "g/s", "g²", "gr", "√g"
NEARBY_PICK_TERMS = "g", "h", "√g", "√h", "κ⁴", "r", "gκ"
N_TERMS = len(SHARED_USER_TERMS)

_EDGES_AHEAD = 6  # far enough for a prefetch to arrive in time


class ItemSpace(NamedTuple):
    """What the terms need to know of every item."""

    vectors: Array
    inverse_norms: Array  # 0 for a vector of zeros
    dampings: Array


@kernel
def weighted_edges(items: Array, rows: NewRows, is_in_time: bool, space: ItemSpace, weights: Array, out: Array) -> None:
    """out[channel, edge] = weights[channel] · the edge's terms, for the rows of these `items`."""
    n_edges = rows.indptr[len(items)]
    width = space.vectors.shape[1]
    for row in range(len(items)):
        for edge in range(rows.indptr[row], rows.indptr[row + 1]):
            upcoming = width * np.intp(rows.columns[np.uintp(min(edge + _EDGES_AHEAD, n_edges - 1))])
            for column in range(0, width, LANES):
                prefetch(space.vectors, upcoming + column)
            terms = _terms(items[row], np.uintp(edge), rows, is_in_time, space)
            for channel in range(len(weights)):
                value = np.float32(0)
                for term in range(N_TERMS):
                    value += weights[channel, term] * terms[term]
                out[channel, np.uintp(edge)] = value


@kernel
def add_candidate_terms(
    histories: PlainRows,
    weights: Array,
    candidates: Array,
    graph: NewRows,
    is_in_time: bool,
    space: ItemSpace,
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    """Add to out[query, candidate, channel] the terms of the edges from the query's history to that candidate.

    `weights[channel, cell]` is the weight of a history's cell. `scratch` holds a 0 for each item, which is left so,
    and room for one more edge than a query has candidates.
    """
    slots, hits = scratch
    for query in range(len(candidates)):
        for slot in range(candidates.shape[1] - 1, -1, -1):  # backwards, as unfilled places repeat item 0
            slots[candidates[query, slot]] = slot + 1
        for cell in range(histories.indptr[query], histories.indptr[query + 1]):
            item = histories.columns[cell]
            if weights[len(weights) - 1, cell] == 0:  # the last channel reaches furthest back
                continue
            n_hits = 0
            for edge in range(np.uintp(graph.indptr[item]), np.uintp(graph.indptr[item + 1])):
                hits[np.uintp(n_hits)] = edge  # without a branch, which would be unpredictable
                n_hits += slots[graph.columns[edge]] > 0
            for edge in hits[:n_hits]:
                slot = slots[graph.columns[edge]] - 1
                terms = _terms(item, edge, graph, is_in_time, space)
                for channel in range(len(weights)):
                    for term in range(N_TERMS):
                        out[query, np.uintp(slot), channel, term] += weights[channel, cell] * terms[term]
        for slot in range(candidates.shape[1]):
            slots[candidates[query, slot]] = 0


@inlined
def dot_of_rows(left: Array, left_row: int, right: Array, right_row: int) -> np.float32:
    """The two matrices have the same width, which is a multiple of 16."""
    width = left.shape[1]
    sums = splat(0)
    for column in range(0, width, LANES):
        sums += load(left, np.intp(left_row) * width + column) * load(right, np.intp(right_row) * width + column)
    return np.float32(total(sums))


@inlined
def _terms(item: int, edge: np.uintp, rows: NewRows, is_in_time: bool, space: ItemSpace) -> tuple[Any, ...]:
    other = rows.columns[edge]
    scale = space.dampings[item] * space.dampings[other]
    g = scale * rows.sums[edge, 0]
    r = dot_of_rows(space.vectors, item, space.vectors, other)
    kappa = max(np.float32(0), r * space.inverse_norms[item] * space.inverse_norms[other])
    if is_in_time:
        h = scale * rows.sums[edge, 1]
        kappa_squared = kappa * kappa
        return g, h, math.sqrt(g), math.sqrt(h), kappa_squared * kappa_squared, r, g * kappa
    return g, r, g * kappa, space.dampings[other] * rows.sums[edge, 0], g * g, g * r, math.sqrt(g)

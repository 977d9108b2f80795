"""Score and select in one pass: the best n items for 16 queries at a time, exactly.

A dot product screens every item. It bounds the full score from above, so few items need more. The items come
in order of falling norm, and the walk stops once no later one could make a list.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.likelihood_terms import moderated_logit, sigmoid
from fastmc.kernels.factors.logits import logit_of
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, store_tile, zero_tile
from fastmc.kernels.simd.vector import LANES, lanes_reaching, load, lowest_bit, splat, sqrt

# What a list is ranked by. With z the moderated logit:
PICK_AND_LIKE, LIKE, PRODUCT = range(3)  # max(dot, least_pick) σ(z); z; dot

_ROUNDING = 1e-4  # the screen lets through what rounding could have put just under a bar


class Catalogue(NamedTuple):
    """The items to choose from, in order of falling norm."""

    rows: Array  # uint32
    panels: Array  # (panels, depth, 16): their vectors, 16 items a panel on every processor
    norms: Array  # each panel's largest
    least_pick: float  # so that items which nobody would pick still rank by P(like)


class Lists(NamedTuple):
    """A list for each query, best first. While it is built, each is a heap with its worst entry on top."""

    items: Array  # (queries, n)
    scores: Array
    lengths: Array

    @classmethod
    def empty(cls, n_queries: int, n: int) -> "Lists":
        shape = n_queries, n
        return cls(np.zeros(shape, np.uint32), np.zeros(shape, np.float32), np.zeros(n_queries, np.int64))


class Scratch(NamedTuple):
    """One thread's working memory."""

    queries: Array  # (depth, 16)
    dots: Array  # (a panel's items, 16)
    bars: Array  # the least dot product that could still make each list
    barred: Array  # for each item, a bit for each query that may not have it

    @classmethod
    def of(cls, depth: int, n_items: int) -> "Scratch":
        bars, barred = aligned_zeros(LANES), np.zeros(n_items + 1, np.uint16)
        return cls(aligned_zeros(depth, LANES), aligned_zeros(LANES, LANES), bars, barred)


class Exclusions(NamedTuple):
    """Sparse rows of items that queries may not have."""

    indptr: Array
    columns: Array
    rows: Array  # of each query; one past the end is empty


@kernel
def top_items(
    queries: Array,
    user_rows: Array,
    users: Array,
    items: Array,
    catalogue: Catalogue,
    rated: Exclusions,
    excluded: Exclusions,
    ranked_by: int,
    lists: Lists,
    scratch: Scratch,
) -> None:
    """Fill `lists`. Of two items with one score, the lower row wins. An item whose score is NaN is left out."""
    depth, least = queries.shape[1], catalogue.least_pick
    for first in range(0, len(queries), LANES):
        count, squares = min(LANES, len(queries) - first), splat(0)
        for lane in range(LANES):
            scratch.bars[lane] = -np.inf if lane < count else np.inf
            for k in range(depth):
                scratch.queries[k, lane] = queries[first + min(lane, count - 1), k]
        for k in range(depth):
            squares += load(scratch.queries, k * LANES) * load(scratch.queries, k * LANES)
        norms = sqrt(squares) * (1 + _ROUNDING)
        _mark(rated, first, count, scratch.barred, True)
        _mark(excluded, first, count, scratch.barred, True)
        # An unused lane has no list and no user. Its bar does not stop an infinite product.
        used_lanes = (1 << count) - 1

        for panel in range(len(catalogue.panels)):
            if not lanes_reaching(norms * catalogue.norms[panel], load(scratch.bars, 0)):
                break
            _multiply(catalogue.panels, panel, scratch.queries, scratch.dots)
            for row in range(min(LANES, len(catalogue.rows) - panel * LANES)):
                hopeful = lanes_reaching(load(scratch.dots, row * LANES), load(scratch.bars, 0))
                if not hopeful:
                    continue
                item = catalogue.rows[panel * LANES + row]
                hopeful &= used_lanes & ~np.intp(scratch.barred[item])
                while hopeful:
                    lane = lowest_bit(hopeful)
                    hopeful &= hopeful - 1
                    score = _score(
                        scratch.dots[row, lane], users, user_rows[first + lane], items, item, ranked_by, least
                    )
                    if not math.isnan(score) and _offer(lists, first + lane, item, score):
                        scratch.bars[lane] = _bar(lists.scores[first + lane, 0], ranked_by, least)

        _mark(rated, first, count, scratch.barred, False)
        _mark(excluded, first, count, scratch.barred, False)
        for query in range(first, first + count):
            for length in range(lists.lengths[query] - 1, 0, -1):
                item, score = lists.items[query, length], lists.scores[query, length]
                lists.items[query, length], lists.scores[query, length] = (
                    lists.items[query, 0],
                    lists.scores[query, 0],
                )
                _sink(lists, query, length, item, score)


@inlined
def _multiply(panels: Array, panel: int, queries: Array, dots: Array) -> None:
    """The products of a panel's items with the queries, in as many tiles as this processor needs."""
    depth = len(queries)
    for top in range(0, LANES, HEIGHT):
        tile = zero_tile()
        for k in range(depth):
            tile = add_outer(tile, panels, (panel * depth + k) * LANES + top, 1, load(queries, k * LANES))
        store_tile(dots, top * LANES, LANES, tile)


@inlined
def _mark(exclusions: Exclusions, first: int, count: int, barred: Array, setting: bool) -> None:
    """Set the bits of these queries' excluded items, or clear them."""
    for lane in range(count):
        row = np.intp(exclusions.rows[first + lane])
        if row < len(exclusions.indptr) - 1:
            for cell in range(exclusions.indptr[row], exclusions.indptr[row + 1]):
                item = exclusions.columns[np.uintp(cell)]
                barred[item] = barred[item] | 1 << lane if setting else 0


@inlined
def _score(
    dot: float, users: Array, user: int, items: Array, item: int, ranked_by: int, least_pick: float
) -> np.float32:
    if ranked_by == PRODUCT:
        return np.float32(dot)
    mean, variance = logit_of(users, user, items, item)
    logit = moderated_logit(mean, variance)
    if ranked_by == LIKE:
        return np.float32(logit)
    return np.float32(max(dot, least_pick) * sigmoid(logit))


@inlined
def _bar(worst: float, ranked_by: int, least_pick: float) -> float:
    """The least dot product with which an item could beat a list's worst score."""
    if ranked_by == PRODUCT:
        return worst
    if ranked_by == LIKE:  # moderation shrinks a logit towards 0, so it lifts a negative one
        return worst - _ROUNDING if worst > 0 else -np.inf
    return worst if worst > least_pick else -np.inf


@inlined
def _is_worse(score: np.float32, item: int, other_score: np.float32, other_item: int) -> bool:
    return bool((score < other_score) | ((score == other_score) & (item > other_item)))


@inlined
def _offer(lists: Lists, query: int, item: int, score: np.float32) -> bool:
    """Put an item on a list if it belongs there. Returns whether the list is full and has changed."""
    place, n = lists.lengths[query], lists.items.shape[1]
    if place == n:
        if _is_worse(score, item, lists.scores[query, 0], lists.items[query, 0]):
            return False
        _sink(lists, query, n, item, score)
        return True
    lists.lengths[query] += 1
    while place:
        parent = (place - 1) >> 1
        if not _is_worse(score, item, lists.scores[query, parent], lists.items[query, parent]):
            break
        lists.items[query, place], lists.scores[query, place] = (
            lists.items[query, parent],
            lists.scores[query, parent],
        )
        place = parent
    lists.items[query, place], lists.scores[query, place] = item, score
    return bool(lists.lengths[query] == n)


@inlined
def _sink(lists: Lists, query: int, length: int, item: int, score: np.float32) -> None:
    """Replace the top of a heap."""
    items, scores, place = lists.items[query], lists.scores[query], 0
    while 2 * place + 1 < length:
        child = 2 * place + 1
        if child + 1 < length:
            child += _is_worse(scores[child + 1], items[child + 1], scores[child], items[child])
        if _is_worse(score, item, scores[child], items[child]):
            break
        items[place], scores[place] = items[child], scores[child]
        place = child
    items[place], scores[place] = item, score

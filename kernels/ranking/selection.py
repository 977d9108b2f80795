"""Exact top-N selection: scores the items and keeps the best n, for 16 queries at a time.

The dot product of a query and an item bounds their score from above. So the full score is computed only where the
dot product reaches a threshold, which rises as the list improves. The items come in order of falling norm, and the
scan stops when no later item can reach any threshold.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.likelihood_terms import moderated_logit, sigmoid
from fastmc.kernels.factors.logits import logit_of
from fastmc.kernels.ranking.catalogue import PackedCatalogue
from fastmc.kernels.ranking.heaps import TopLists, offer, sort_best_first
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, store_tile, zero_tile
from fastmc.kernels.simd.vector import LANES, Vector, lanes_reaching, load, lowest_bit, splat, sqrt

QUERIES_PER_GROUP = LANES  # a smaller group takes as long as a full one

_ROUNDING_MARGIN = 1e-4  # rounding must not push an item under a threshold that it reaches


class ScoreRule(IntEnum):
    """How a score follows from the dot product of a query's vector and an item's."""

    DOT = 0  # the dot product itself
    DOT_TIMES_LIKE = 1  # the dot product, raised to `pick_floor` if it is lower, times P(like)
    LIKE_LOGIT = 2  # the logit of P(like); the dot product must be that logit before its moderation


class BlockedItems(NamedTuple):
    """Sparse rows of the items that each query must not get."""

    indptr: Array
    columns: Array
    rows: Array  # each query's row; a row past the end is empty


class _Scoring(NamedTuple):
    rule: int
    user_factors: Array
    item_factors: Array
    pick_floor: float


class _GroupScratch(NamedTuple):
    """The working memory for one group of queries. Each query has one lane."""

    queries: Array  # (depth, 16)
    dots: Array  # (a panel's items, 16)
    thresholds: Array  # (16,): the least dot product with which an item could enter each list
    blocked_lanes: Array  # for each item, a bit for each query that must not get it


def pick_floor(n_items: int) -> float:
    """The least chance of a pick, so that items which nobody would pick still rank by P(like).

    It must stay below the scores that enter a list, or the kernel would score every item for that list.
    """
    return min(2.0**-20, 2.0**-7 / n_items)


def select_top_items(
    queries: Array,
    user_rows: Array,
    catalogue: PackedCatalogue,
    blocked: tuple[BlockedItems, BlockedItems],
    rule: ScoreRule,
    like_factors: tuple[Array, Array],
    lists: TopLists,
) -> None:
    """Fill `lists` with the best items for each of the vectors in `queries`.

    Of two items with the same score, the lower row wins. An item whose score is NaN is left out.
    `like_factors` are the users' and the items' factors, each with a last row for unknown ids. P(like) is computed
    from them, for the user in `user_rows`.
    """
    user_factors, item_factors = like_factors
    n_items = len(item_factors) - 1
    scoring = _Scoring(int(rule), user_factors, item_factors, pick_floor(n_items))
    scratch = _GroupScratch(
        queries=aligned_zeros(catalogue.depth, LANES),
        dots=aligned_zeros(LANES, LANES),
        thresholds=aligned_zeros(LANES),
        blocked_lanes=np.zeros(n_items + 1, np.uint16),
    )
    _select(queries, user_rows, catalogue, *blocked, scoring, lists, scratch)


@kernel
def _select(
    queries: Array,
    user_rows: Array,
    catalogue: PackedCatalogue,
    seen: BlockedItems,
    excluded: BlockedItems,
    scoring: _Scoring,
    lists: TopLists,
    scratch: _GroupScratch,
) -> None:
    for first in range(0, len(queries), LANES):
        count = min(LANES, len(queries) - first)
        query_norms = _load_group(queries, first, count, scratch) * (1 + _ROUNDING_MARGIN)
        _mark_blocked(seen, first, count, scratch.blocked_lanes, True)
        _mark_blocked(excluded, first, count, scratch.blocked_lanes, True)

        for panel in range(len(catalogue.panels)):
            # By Cauchy–Schwarz, no item from here on has a larger dot product than this.
            if not lanes_reaching(query_norms * catalogue.norms[panel], load(scratch.thresholds, 0)):
                break
            _multiply_panel(catalogue.panels, panel, scratch.queries, scratch.dots)
            _offer_panel(catalogue.rows, panel, user_rows, first, count, scoring, lists, scratch)

        _mark_blocked(seen, first, count, scratch.blocked_lanes, False)
        _mark_blocked(excluded, first, count, scratch.blocked_lanes, False)
        for query in range(first, first + count):
            sort_best_first(lists, query)


@inlined
def _load_group(queries: Array, first: int, count: int, scratch: _GroupScratch) -> Vector:
    """Put `count` queries in the lanes, and return their norms. Unused lanes repeat the last query."""
    depth = queries.shape[1]
    for lane in range(LANES):
        scratch.thresholds[lane] = -np.inf if lane < count else np.inf
        query = first + min(lane, count - 1)
        for k in range(depth):
            scratch.queries[k, lane] = queries[query, k]
    squares = splat(0)
    for k in range(depth):
        values = load(scratch.queries, k * LANES)
        squares += values * values
    return sqrt(squares)


@inlined
def _mark_blocked(blocked: BlockedItems, first: int, count: int, blocked_lanes: Array, is_blocked: bool) -> None:
    """Set the bits of the items that these queries must not get, or clear them."""
    for lane in range(count):
        row = np.intp(blocked.rows[first + lane])
        if row < len(blocked.indptr) - 1:
            for cell in range(blocked.indptr[row], blocked.indptr[row + 1]):
                item = blocked.columns[np.uintp(cell)]
                blocked_lanes[item] = (blocked_lanes[item] | (1 << lane)) if is_blocked else 0


@inlined
def _multiply_panel(panels: Array, panel: int, queries: Array, dots: Array) -> None:
    """The dot products of a panel's items with the queries, in as many tiles as this processor needs."""
    depth = len(queries)
    for top in range(0, LANES, HEIGHT):
        tile = zero_tile()
        for k in range(depth):
            tile = add_outer(tile, panels, (panel * depth + k) * LANES + top, 1, load(queries, k * LANES))
        store_tile(dots, top * LANES, LANES, tile)


@inlined
def _offer_panel(
    item_rows: Array,
    panel: int,
    user_rows: Array,
    first: int,
    count: int,
    scoring: _Scoring,
    lists: TopLists,
    scratch: _GroupScratch,
) -> None:
    """Score each item of a panel for the queries whose threshold it reaches, and offer it to their lists."""
    # An unused lane has no list and no user. Its threshold alone would not stop an infinite dot product.
    used_lanes = (1 << count) - 1
    for place in range(min(LANES, len(item_rows) - panel * LANES)):
        lanes = lanes_reaching(load(scratch.dots, place * LANES), load(scratch.thresholds, 0))
        if not lanes:
            continue
        item = item_rows[panel * LANES + place]
        lanes &= used_lanes & ~np.intp(scratch.blocked_lanes[item])
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            query = first + lane
            score = _score(scratch.dots[place, lane], user_rows[query], item, scoring)
            if not math.isnan(score) and offer(lists, query, item, score):
                scratch.thresholds[lane] = _threshold(lists.scores[query, 0], scoring)


@inlined
def _score(dot: float, user: int, item: int, scoring: _Scoring) -> np.float32:
    if scoring.rule == ScoreRule.DOT:
        return np.float32(dot)
    mean, variance = logit_of(scoring.user_factors, user, scoring.item_factors, item)
    logit = moderated_logit(mean, variance)
    if scoring.rule == ScoreRule.LIKE_LOGIT:
        return np.float32(logit)
    return np.float32(max(dot, scoring.pick_floor) * sigmoid(logit))


@inlined
def _threshold(worst_score: float, scoring: _Scoring) -> float:
    """The least dot product with which an item could beat the worst score of a full list."""
    if scoring.rule == ScoreRule.DOT:
        return worst_score
    if scoring.rule == ScoreRule.LIKE_LOGIT:  # moderation shrinks a logit towards 0, so it raises a negative one
        return worst_score - _ROUNDING_MARGIN if worst_score > 0 else -np.inf
    return worst_score if worst_score > scoring.pick_floor else -np.inf

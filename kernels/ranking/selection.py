"""Exact top-N selection: scores the items and keeps the best n, for 16 queries at a time.

An item's raw score is a dot product plus a sum of edges, and bounds its score from above. So the full score is
computed only where the raw score reaches a threshold, which rises as the list improves.

The items come in order of falling norm. Those in the head of the catalogue are touched by many edges, so their sums
join the dot products as dense tiles. In the tail, only the few touched items are scored one by one, if their sum and
their norm could make the list. The scan of dot products stops when no later item can reach any threshold.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.picks.edge_terms import dot_of_rows
from fastmc.kernels.ranking.catalogue import PackedCatalogue
from fastmc.kernels.ranking.edge_sums import WeightedHistories, add_edges
from fastmc.kernels.ranking.heaps import TopLists, sort_best_first
from fastmc.kernels.ranking.scoring import ROUNDING_MARGIN, Scoring, offer_item
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, load_tile, store_tile, transpose
from fastmc.kernels.simd.vector import (
    LANES,
    Vector,
    lanes_reaching,
    larger,
    load,
    lowest_bit,
    magnitude,
    splat,
    sqrt,
    store,
)

QUERIES_PER_GROUP = LANES  # a smaller group takes as long as a full one

HEAD_PANELS = 256  # the sums of a longer head would not stay in the second cache
_TILE_SIZE = LANES * LANES
_SMALLEST_SUM = 1e-30


class ItemsOfQueries(NamedTuple):
    """Sparse rows of items, such as those that each query must not get."""

    indptr: Array
    columns: Array
    rows: Array  # each query's row; a row past the end is empty

    def part(self, queries: slice) -> "ItemsOfQueries":
        return self._replace(rows=self.rows[queries])


class Search(NamedTuple):
    """Some queries, and how to score items for them."""

    vectors: Array  # (queries, depth), as wide as the catalogue's
    histories: WeightedHistories
    seen: ItemsOfQueries
    excluded: ItemsOfQueries
    scoring: Scoring

    def part(self, queries: slice) -> "Search":
        return Search(
            self.vectors[queries],
            self.histories.part(queries),
            self.seen.part(queries),
            self.excluded.part(queries),
            self.scoring.part(queries),
        )


class _Scratch(NamedTuple):
    """The working memory for one group of queries. Each query has one lane."""

    queries: Array  # (depth, 16)
    query_norms: Array  # (16,)
    thresholds: Array  # (16,): the least raw score with which an item could enter each list
    closed: Array  # (panels, 16): for each lane, a bit for each item that is blocked or has been dealt with
    sums: Array  # (places,): one query's edges
    touched_panels: Array  # 1 for each panel in which `sums` may hold something
    tiles: Array  # one tile of raw scores, as (items, lanes); then each lane's sums in the head
    largest_sums: Array  # (16,): of each lane's sums in the head
    head_panels: int


def select_top_items(
    search: Search, catalogue: PackedCatalogue, allowed: ItemsOfQueries | None, lists: TopLists
) -> None:
    """Fill `lists` with the best items for each query, among those `allowed` for it, or else among all.

    Of two items with the same score, the lower row wins. An item whose score is NaN is left out.
    """
    n_panels = catalogue.spare_place // LANES
    head_panels = min(n_panels, HEAD_PANELS) if len(search.histories.weights) else 0
    scratch = _Scratch(
        queries=aligned_zeros(catalogue.vectors.shape[1], LANES),
        query_norms=aligned_zeros(LANES),
        thresholds=aligned_zeros(LANES),
        closed=np.zeros((n_panels + 1, LANES), np.uint16),
        sums=aligned_zeros(catalogue.spare_place + LANES),
        touched_panels=aligned_zeros(padded_width(n_panels + 1) + LANES),
        tiles=aligned_zeros(_TILE_SIZE * (head_panels + 2)),
        largest_sums=aligned_zeros(LANES),
        head_panels=head_panels,
    )
    if allowed is None:
        _select(search, catalogue, lists, scratch)
    else:
        _select_allowed(search, catalogue, allowed, lists, scratch)


@kernel
def _select(search: Search, catalogue: PackedCatalogue, lists: TopLists, scratch: _Scratch) -> None:
    for first in range(0, len(search.vectors), LANES):
        count = min(LANES, len(search.vectors) - first)
        _load_group(search.vectors, first, count, scratch)
        for lane in range(count):
            _close_blocked(search, first + lane, lane, catalogue.places, scratch.closed, True)
            if scratch.head_panels:
                add_edges(search.histories, first + lane, catalogue.places, scratch.sums, scratch.touched_panels)
                _move_head_sums(lane, catalogue, scratch)
                _offer_touched_tail(search, first + lane, lane, catalogue, lists, scratch)

        for panel in range(len(catalogue.vectors) // LANES):
            # By Cauchy–Schwarz, no item from here on has a larger raw score than this.
            bounds = load(scratch.query_norms, 0) * catalogue.norms[panel * LANES]
            if panel < scratch.head_panels:
                bounds += load(scratch.largest_sums, 0)
            if not lanes_reaching(bounds, load(scratch.thresholds, 0)):
                break
            _score_panel(catalogue.vectors, panel, scratch)
            _offer_panel(catalogue.rows, panel, first, count, search.scoring, lists, scratch)

        for panel in range(len(scratch.closed)):
            for lane in range(LANES):
                scratch.closed[panel, lane] = 0
        for query in range(first, first + count):
            sort_best_first(lists, query)


@kernel
def _select_allowed(
    search: Search, catalogue: PackedCatalogue, allowed: ItemsOfQueries, lists: TopLists, scratch: _Scratch
) -> None:
    for query in range(len(search.vectors)):
        _close_blocked(search, query, 0, catalogue.places, scratch.closed, True)
        add_edges(search.histories, query, catalogue.places, scratch.sums, scratch.touched_panels)
        start, stop = _cells_of(allowed, query)
        for item in allowed.columns[start:stop]:
            place = catalogue.places[item]
            if place < len(catalogue.rows) and not (scratch.closed[place // LANES, 0] >> (place % LANES)) & 1:
                edges = scratch.sums[place] * catalogue.edge_scales[place]
                raw_score = edges + dot_of_rows(search.vectors, query, catalogue.vectors, place)
                offer_item(lists, query, item, raw_score, search.scoring, -np.inf)
        sort_best_first(lists, query)

        _close_blocked(search, query, 0, catalogue.places, scratch.closed, False)
        for first_panel in range(0, len(scratch.closed), LANES):
            panels = _take_touched_panels(first_panel, scratch)
            while panels:
                store(scratch.sums, (first_panel + lowest_bit(panels)) * LANES, splat(0))
                panels &= panels - 1


@inlined
def _load_group(queries: Array, first: int, count: int, scratch: _Scratch) -> None:
    """Put `count` queries in the lanes. Unused lanes repeat the last query."""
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
    store(scratch.query_norms, 0, sqrt(squares) * (1 + ROUNDING_MARGIN))


@inlined
def _cells_of(items: ItemsOfQueries, query: int) -> tuple[int, int]:
    """Where a query's cells start and stop."""
    row = np.intp(items.rows[query])
    if row >= len(items.indptr) - 1:
        return 0, 0
    return items.indptr[row], items.indptr[row + 1]


@inlined
def _close(blocked: ItemsOfQueries, query: int, lane: int, places: Array, closed: Array, is_closed: bool) -> None:
    """Set the bits of the items that a query must not get, or clear the lane in their panels."""
    start, stop = _cells_of(blocked, query)
    for cell in range(start, stop):
        place = np.intp(places[blocked.columns[np.uintp(cell)]])
        panel = np.uintp(place // LANES)
        closed[panel, lane] = (closed[panel, lane] | (1 << (place % LANES))) if is_closed else 0


@inlined
def _close_blocked(search: Search, query: int, lane: int, places: Array, closed: Array, is_closed: bool) -> None:
    _close(search.seen, query, lane, places, closed, is_closed)
    _close(search.excluded, query, lane, places, closed, is_closed)


@inlined
def _take_sums(panel: int, catalogue: PackedCatalogue, scratch: _Scratch) -> Vector:
    """The scaled sums of a panel's edges. They are set to 0 for the next query."""
    sums = load(scratch.sums, panel * LANES) * load(catalogue.edge_scales, panel * LANES)
    store(scratch.sums, panel * LANES, splat(0))
    return sums


@inlined
def _take_touched_panels(first_panel: int, scratch: _Scratch) -> int:
    """A bit for each of 16 panels that is touched. The marks are set to 0 for the next query."""
    panels: int = lanes_reaching(load(scratch.touched_panels, first_panel), 1)
    store(scratch.touched_panels, first_panel, splat(0))
    return panels


@inlined
def _head_stride(scratch: _Scratch) -> int:
    """The distance between two lanes' sums. It is no power of two, or all lanes would compete for one cache set."""
    return (scratch.head_panels + 1) * LANES


@inlined
def _move_head_sums(lane: int, catalogue: PackedCatalogue, scratch: _Scratch) -> None:
    start = _TILE_SIZE + lane * _head_stride(scratch)
    largest = splat(0)
    for panel in range(scratch.head_panels):
        sums = _take_sums(panel, catalogue, scratch)
        store(scratch.tiles, start + panel * LANES, sums)
        largest = larger(sums, largest)
    store(scratch.tiles, 0, largest)
    scratch.largest_sums[lane] = 0
    for place in range(LANES):
        scratch.largest_sums[lane] = max(scratch.largest_sums[lane], scratch.tiles[place] * (1 + ROUNDING_MARGIN))


@inlined
def _offer_touched_tail(
    search: Search, query: int, lane: int, catalogue: PackedCatalogue, lists: TopLists, scratch: _Scratch
) -> None:
    """Deal with the items after the head that the query's edges touch, and close them for the scan."""
    n_panels = len(catalogue.vectors) // LANES
    threshold = scratch.thresholds[lane]
    for first_panel in range(scratch.head_panels, n_panels, LANES):
        panels = _take_touched_panels(first_panel, scratch) & ((1 << min(LANES, n_panels - first_panel)) - 1)
        while panels:
            panel = first_panel + lowest_bit(panels)
            panels &= panels - 1
            sums = _take_sums(panel, catalogue, scratch)
            touched = lanes_reaching(magnitude(sums), _SMALLEST_SUM) & ~np.intp(scratch.closed[panel, lane])
            scratch.closed[panel, lane] |= touched
            bounds = sums + scratch.query_norms[lane] * load(catalogue.norms, panel * LANES)
            hopeful = touched & lanes_reaching(bounds + ROUNDING_MARGIN * magnitude(sums), threshold)
            store(scratch.tiles, 0, sums)
            while hopeful:
                slot = lowest_bit(hopeful)
                hopeful &= hopeful - 1
                place = panel * LANES + slot
                raw_score = scratch.tiles[slot] + dot_of_rows(search.vectors, query, catalogue.vectors, place)
                if raw_score >= threshold:
                    threshold = offer_item(lists, query, catalogue.rows[place], raw_score, search.scoring, threshold)
    scratch.thresholds[lane] = threshold


@inlined
def _score_panel(vectors: Array, panel: int, scratch: _Scratch) -> None:
    """The raw scores of a panel's items for the queries, in as many tiles as this processor needs."""
    if panel < scratch.head_panels:
        transpose(scratch.tiles, _TILE_SIZE + panel * LANES, _head_stride(scratch), 0, LANES)
    else:
        for place in range(LANES):
            store(scratch.tiles, place * LANES, splat(0))
    depth = vectors.shape[1]
    for top in range(0, LANES, HEIGHT):
        tile = load_tile(scratch.tiles, top * LANES, LANES)
        for k in range(depth):
            tile = add_outer(tile, vectors, (panel * LANES + top) * depth + k, depth, load(scratch.queries, k * LANES))
        store_tile(scratch.tiles, top * LANES, LANES, tile)


@inlined
def _offer_panel(
    item_rows: Array, panel: int, first: int, count: int, scoring: Scoring, lists: TopLists, scratch: _Scratch
) -> None:
    """Score each item of a panel for the queries whose threshold it reaches, and offer it to their lists."""
    # An unused lane has no list and no user. Its threshold alone would not stop an infinite raw score.
    used_lanes = (1 << count) - 1
    for slot in range(min(LANES, len(item_rows) - panel * LANES)):
        lanes = used_lanes & lanes_reaching(load(scratch.tiles, slot * LANES), load(scratch.thresholds, 0))
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            if not (scratch.closed[panel, lane] >> slot) & 1:
                item = item_rows[panel * LANES + slot]
                raw_score = scratch.tiles[slot * LANES + lane]
                threshold = scratch.thresholds[lane]
                scratch.thresholds[lane] = offer_item(lists, first + lane, item, raw_score, scoring, threshold)

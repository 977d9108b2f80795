"""Exact top-N selection: scores the items and keeps the best n, for 16 queries at a time.

An item's raw score is a dot product plus a sum of edges, and bounds its score from above. So the full score is
computed only where the raw score reaches a threshold, which rises as the list improves.

The items come in order of falling norm. Those in the head of the catalogue are touched by many edges, so their sums
join the dot products as dense tiles. In the tail, the few touched items are scored one by one, if their sum and their
norm could make the list. The scan of the others stops when no later item can reach any threshold.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.ranking.catalogue import TILE_SIZE, PackedCatalogue, add_dots_with_panel, dot_with_item
from fastmc.kernels.ranking.edge_sums import WeightedHistories, add_edges
from fastmc.kernels.ranking.group_scratch import (
    N_BUNDLES,
    GroupScratch,
    ItemsOfQueries,
    cells_of,
    close_items,
    load_group,
    reopen_items,
    take_sums,
    take_touched_panels,
)
from fastmc.kernels.ranking.heaps import TopLists, sort_best_first
from fastmc.kernels.ranking.scoring import ROUNDING_MARGIN, Scoring, offer_item
from fastmc.kernels.simd.tiles import transpose
from fastmc.kernels.simd.vector import (
    LANES,
    Vector,
    lanes_reaching,
    larger,
    load,
    lowest_bit,
    magnitude,
    splat,
    store,
    where_above,
)

QUERIES_PER_GROUP = LANES  # a smaller group takes as long as a full one

_FIRST_ITEMS = 128  # more would give the tail a higher threshold, but cost more than in tiles
_SMALLEST_SUM = 1e-30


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


def select_top_items(
    search: Search, catalogue: PackedCatalogue, allowed: ItemsOfQueries | None, lists: TopLists
) -> None:
    """Fill `lists` with the best items for each query, among those `allowed` for it, or else among all.

    Of two items with the same score, the lower row wins. An item whose score is NaN is left out.
    """
    if allowed is None:
        _select(search, catalogue, lists, GroupScratch.of(catalogue, len(search.histories.weights) > 0))
    else:
        _select_allowed(search, catalogue, allowed, lists, GroupScratch.of(catalogue, has_edges=False))


@kernel
def _select(search: Search, catalogue: PackedCatalogue, lists: TopLists, scratch: GroupScratch) -> None:
    n_panels = len(catalogue.panels)
    has_tail = scratch.head_panels < n_panels
    for first in range(0, len(search.vectors), LANES):
        count = min(LANES, len(search.vectors) - first)
        load_group(search.vectors, first, count, scratch)
        for lane in range(count):
            query = first + lane
            close_items(search.seen, query, lane, catalogue.places, scratch)
            close_items(search.excluded, query, lane, catalogue.places, scratch)
            if scratch.head_panels:
                add_edges(search.histories, query, catalogue.places, scratch.sums, scratch.touched_panels, has_tail)
                for panel in range(scratch.head_panels):
                    store(scratch.tiles, panel * TILE_SIZE + lane * LANES, take_sums(panel, catalogue, scratch))
            if scratch.head_panels and has_tail:
                _offer_first_items(search, query, lane, catalogue, lists, scratch)
                _offer_touched_tail(search, query, lane, catalogue, lists, scratch)

        if scratch.head_panels:
            _offer_front(catalogue, first, count, search.scoring, lists, scratch)
        _offer_rest(catalogue, first, count, search.scoring, lists, scratch)

        for panel in range(scratch.head_panels, n_panels):
            for lane in range(LANES):
                scratch.closed[panel, lane] = 0
        for query in range(first, first + count):
            sort_best_first(lists, query)


@kernel
def _select_allowed(
    search: Search, catalogue: PackedCatalogue, allowed: ItemsOfQueries, lists: TopLists, scratch: GroupScratch
) -> None:
    for query in range(len(search.vectors)):
        close_items(search.seen, query, 0, catalogue.places, scratch)
        close_items(search.excluded, query, 0, catalogue.places, scratch)
        add_edges(search.histories, query, catalogue.places, scratch.sums, scratch.touched_panels, True)
        start, stop = cells_of(allowed, query)
        for item in allowed.columns[start:stop]:
            place = catalogue.places[item]
            if place < len(catalogue.rows) and not (scratch.closed[place // LANES, 0] >> (place % LANES)) & 1:
                edges = scratch.sums[place] * catalogue.edge_scales[place]
                raw_score = edges + dot_with_item(catalogue.panels, place, search.vectors, query)
                offer_item(lists, query, item, raw_score, search.scoring, -np.inf)
        sort_best_first(lists, query)

        reopen_items(search.seen, query, catalogue.places, scratch)
        reopen_items(search.excluded, query, catalogue.places, scratch)
        for first_panel in range(0, len(scratch.closed), LANES):
            panels = take_touched_panels(first_panel, scratch)
            while panels:
                store(scratch.sums, (first_panel + lowest_bit(panels)) * LANES, splat(0))
                panels &= panels - 1


@inlined
def _offer_first_items(
    search: Search, query: int, lane: int, catalogue: PackedCatalogue, lists: TopLists, scratch: GroupScratch
) -> None:
    """Score the items with the largest norms one by one, so that the tail meets a threshold that prunes it."""
    threshold = scratch.thresholds[lane]
    for place in range(min(_FIRST_ITEMS, scratch.front_panels * LANES)):
        offset = place // LANES * TILE_SIZE + lane * LANES + place % LANES
        raw_score = scratch.tiles[offset] + dot_with_item(catalogue.panels, place, search.vectors, query)
        scratch.tiles[offset] = np.nan  # it is not offered again with the front
        if raw_score >= threshold:
            threshold = offer_item(lists, query, catalogue.rows[place], raw_score, search.scoring, threshold)
    scratch.thresholds[lane] = threshold


@inlined
def _offer_touched_tail(
    search: Search, query: int, lane: int, catalogue: PackedCatalogue, lists: TopLists, scratch: GroupScratch
) -> None:
    """Deal with the items after the head that the query's edges touch, and close them for the scan."""
    n_panels = len(catalogue.panels)
    spare_tile = scratch.head_panels * TILE_SIZE
    threshold = scratch.thresholds[lane]
    for first_panel in range(scratch.head_panels, n_panels, LANES):
        panels = take_touched_panels(first_panel, scratch) & ((1 << min(LANES, n_panels - first_panel)) - 1)
        while panels:
            panel = first_panel + lowest_bit(panels)
            panels &= panels - 1
            sums = take_sums(panel, catalogue, scratch)
            touched = lanes_reaching(magnitude(sums), _SMALLEST_SUM) & ~np.intp(scratch.closed[panel, lane])
            scratch.closed[panel, lane] |= touched
            bounds = sums + scratch.query_norms[lane] * load(catalogue.norms, panel * LANES)
            hopeful = touched & lanes_reaching(bounds + ROUNDING_MARGIN * magnitude(sums), threshold)
            store(scratch.tiles, spare_tile, sums)
            while hopeful:
                slot = lowest_bit(hopeful)
                hopeful &= hopeful - 1
                place = panel * LANES + slot
                raw_score = scratch.tiles[spare_tile + slot] + dot_with_item(
                    catalogue.panels, place, search.vectors, query
                )
                if raw_score >= threshold:
                    threshold = offer_item(lists, query, catalogue.rows[place], raw_score, search.scoring, threshold)
    scratch.thresholds[lane] = threshold


@inlined
def _offer_front(
    catalogue: PackedCatalogue, first: int, count: int, scoring: Scoring, lists: TopLists, scratch: GroupScratch
) -> None:
    """Complete the raw scores of the first panels. Offer the highest first, so that few others reach the thresholds."""
    for bundle in range(N_BUNDLES):
        store(scratch.bundle_maxima, bundle * LANES, splat(-np.inf))
    for panel in range(scratch.front_panels):
        tile = panel * TILE_SIZE
        transpose(scratch.tiles, tile, LANES, tile, LANES)
        add_dots_with_panel(catalogue.panels, panel, scratch.queries, scratch.tiles, tile)
        for offset in range(tile, tile + TILE_SIZE, LANES):
            bundle = offset % (N_BUNDLES * LANES)
            store(
                scratch.bundle_maxima, bundle, larger(load(scratch.tiles, offset), load(scratch.bundle_maxima, bundle))
            )

    pivots = _nth_largest(scratch.bundle_maxima, lists.items.shape[1])
    n_items = min(scratch.front_panels * LANES, len(catalogue.rows))
    used_lanes = (1 << count) - 1  # an unused lane has no list, and its threshold would not stop an infinite score
    for is_second_pass in range(2):
        for place in range(n_items):
            raw_scores = load(scratch.tiles, place * LANES)
            lanes = lanes_reaching(raw_scores, pivots) ^ -is_second_pass
            lanes &= used_lanes & lanes_reaching(raw_scores, load(scratch.thresholds, 0))
            if lanes:
                _offer_to_lanes(lanes, catalogue.rows[place], place * LANES, first, scoring, lists, scratch)


@inlined
def _nth_largest(rows: Array, n: int) -> Vector:
    """In each lane, or −∞ if there are too few rows. The first `n` rows end up sorted."""
    if n > len(rows):
        return splat(-np.inf)
    for row in range(1, len(rows)):
        carried = load(rows, row * LANES)
        for offset in range(0, min(row, n) * LANES, LANES):
            held = load(rows, offset)
            store(rows, offset, larger(carried, held))
            carried = where_above(carried, held, held, carried)
        store(rows, row * LANES, carried)
    return load(rows, (n - 1) * LANES)


@inlined
def _offer_rest(
    catalogue: PackedCatalogue, first: int, count: int, scoring: Scoring, lists: TopLists, scratch: GroupScratch
) -> None:
    """Scan the other panels. In the tail, an item that is not closed has no edges."""
    used_lanes = (1 << count) - 1
    for panel in range(scratch.front_panels, len(catalogue.panels)):
        # By Cauchy–Schwarz, no item from here on has a larger dot product than this.
        bounds = load(scratch.query_norms, 0) * catalogue.norms[panel * LANES]
        tile = min(panel, scratch.head_panels) * TILE_SIZE
        if panel < scratch.head_panels:
            transpose(scratch.tiles, tile, LANES, tile, LANES)
            largest = splat(-np.inf)
            for offset in range(tile, tile + TILE_SIZE, LANES):
                largest = larger(load(scratch.tiles, offset), largest)
            if not lanes_reaching(bounds + largest + ROUNDING_MARGIN * magnitude(largest), load(scratch.thresholds, 0)):
                continue
        elif lanes_reaching(bounds, load(scratch.thresholds, 0)):
            for offset in range(tile, tile + TILE_SIZE, LANES):
                store(scratch.tiles, offset, splat(0))
        else:
            break
        add_dots_with_panel(catalogue.panels, panel, scratch.queries, scratch.tiles, tile)
        for slot in range(min(LANES, len(catalogue.rows) - panel * LANES)):
            offset = tile + slot * LANES
            lanes = used_lanes & lanes_reaching(load(scratch.tiles, offset), load(scratch.thresholds, 0))
            if lanes:
                for lane in range(LANES):
                    lanes &= ~((np.intp(scratch.closed[panel, lane]) >> slot & 1) << lane)
                _offer_to_lanes(lanes, catalogue.rows[panel * LANES + slot], offset, first, scoring, lists, scratch)


@inlined
def _offer_to_lanes(
    lanes: int, item: int, offset: int, first: int, scoring: Scoring, lists: TopLists, scratch: GroupScratch
) -> None:
    """Offer an item to the lists of the lanes whose bits are set. Its raw scores are at `offset` in the tiles."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        raw_score = scratch.tiles[np.uintp(offset + lane)]
        scratch.thresholds[lane] = offer_item(lists, first + lane, item, raw_score, scoring, scratch.thresholds[lane])

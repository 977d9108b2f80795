"""The working memory of the top-N kernel for one group of 16 queries, and the steps that fill and clear it."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.compiler import inlined
from fastmc.kernels.ranking.catalogue import TILE_SIZE, PackedCatalogue
from fastmc.kernels.ranking.scoring import ROUNDING_MARGIN
from fastmc.kernels.simd.vector import LANES, Vector, lanes_reaching, load, splat, sqrt, store

HEAD_PANELS = 320  # the scores of a longer head would not stay in the second cache
_FRONT_SHARE = 5  # most of a list comes from the first fifth of a full head, which is called the front
N_BUNDLES = 8 * LANES  # the front's items are dealt into so many bundles, whose best scores give a first guess


class ItemsOfQueries(NamedTuple):
    """Sparse rows of items, such as those that each query must not get."""

    indptr: Array
    columns: Array
    rows: Array  # each query's row; a row past the end is empty

    def part(self, queries: slice) -> "ItemsOfQueries":
        return self._replace(rows=self.rows[queries])


class GroupScratch(NamedTuple):
    """Each query has one lane."""

    queries: Array  # (depth, 16)
    query_norms: Array  # (16,)
    thresholds: Array  # (16,): the least raw score with which an item could enter each list
    closed: Array  # (panels, 16): for each lane, a bit for each item that is blocked or has been dealt with
    sums: Array  # (places,): one query's edges
    touched_panels: Array  # 1 for each panel in which `sums` may hold something
    tiles: Array  # the raw scores, as (items, lanes), of each panel of the head, and of one more panel
    bundle_maxima: Array  # (bundles, 16)
    head_panels: int
    front_panels: int

    @classmethod
    def of(cls, catalogue: PackedCatalogue, has_edges: bool) -> "GroupScratch":
        n_panels, n_blocks = catalogue.panels.shape[:2]
        head_panels = min(n_panels, HEAD_PANELS) if has_edges else 0
        return cls(
            queries=aligned_zeros(n_blocks * LANES, LANES),
            query_norms=aligned_zeros(LANES),
            thresholds=aligned_zeros(LANES),
            closed=np.zeros((n_panels + 1, LANES), np.uint16),
            sums=aligned_zeros(catalogue.spare_place + LANES),
            touched_panels=aligned_zeros(padded_width(n_panels + 1) + LANES),
            tiles=aligned_zeros(TILE_SIZE * (head_panels + 1)),
            bundle_maxima=aligned_zeros(N_BUNDLES, LANES),
            head_panels=head_panels,
            front_panels=min(head_panels, 1 + HEAD_PANELS // _FRONT_SHARE),
        )


@inlined
def load_group(queries: Array, first: int, count: int, scratch: GroupScratch) -> None:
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
def cells_of(items: ItemsOfQueries, query: int) -> tuple[int, int]:
    """Where a query's cells start and stop."""
    row = np.intp(items.rows[query])
    if row >= len(items.indptr) - 1:
        return 0, 0
    return items.indptr[row], items.indptr[row + 1]


@inlined
def close_items(blocked: ItemsOfQueries, query: int, lane: int, places: Array, scratch: GroupScratch) -> None:
    """Close the items that a query must not get. In the head their sums become NaN, which reaches no threshold."""
    start, stop = cells_of(blocked, query)
    for cell in range(start, stop):
        place = np.intp(places[blocked.columns[np.uintp(cell)]])
        if place < scratch.head_panels * LANES:
            scratch.sums[np.uintp(place)] = np.nan
        else:
            scratch.closed[np.uintp(place // LANES), lane] |= 1 << (place % LANES)


@inlined
def reopen_items(blocked: ItemsOfQueries, query: int, places: Array, scratch: GroupScratch) -> None:
    """Undo `close_items` for the first lane, where there is no head."""
    start, stop = cells_of(blocked, query)
    for item in blocked.columns[start:stop]:
        scratch.closed[places[item] // LANES, 0] = 0


@inlined
def take_sums(panel: int, catalogue: PackedCatalogue, scratch: GroupScratch) -> Vector:
    """The scaled sums of a panel's edges. They are set to 0 for the next query."""
    sums = load(scratch.sums, panel * LANES) * load(catalogue.edge_scales, panel * LANES)
    store(scratch.sums, panel * LANES, splat(0))
    return sums


@inlined
def take_touched_panels(first_panel: int, scratch: GroupScratch) -> int:
    """A bit for each of 16 panels that is touched. The marks are set to 0 for the next query."""
    panels: int = lanes_reaching(load(scratch.touched_panels, first_panel), 1)
    store(scratch.touched_panels, first_panel, splat(0))
    return panels

"""The items' vectors in the layout that the top-N kernel reads."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.compiler import inlined
from fastmc.kernels.simd.tiles import HEIGHT, add_outer, load_tile, store_tile
from fastmc.kernels.simd.vector import LANES, load, splat, total

TILE_SIZE = LANES * LANES

_ITEMS_PER_TASK = 64 * LANES  # few enough that their vectors stay in the cache


class PackedCatalogue(NamedTuple):
    """The items to choose from, in order of falling norm. A panel is 16 of them, and zeros fill the last panel."""

    rows: Array  # (items,) uint32: each item's row in the model
    places: Array  # uint32: for each row of the model and one more, the item's place here, or else the spare place
    panels: Array  # (panels, depth / 16, 16 items, 16 columns): the vectors, filled up with zeros
    norms: Array  # (places,)
    edge_scales: Array  # (places,): what the sum of the edges that lead to an item is multiplied by

    @property
    def spare_place(self) -> int:
        """The first place after the last panel."""
        return len(self.norms)


def pack_catalogue(
    rows: Array,
    n_items: int,
    vectors_of: Callable[[Array], Array],
    depth: int,
    edge_scales: Array | None,
    run_tasks: Callable[[Callable[[int], None], Sequence[int]], object],
) -> PackedCatalogue:
    """Sort by norm the items in `rows`, which are some of the model's `n_items`.

    `vectors_of(rows)` gives the vectors of some items. It is asked for a few at a time, so that the result is the
    only large array. `run_tasks(function, tasks)` calls the function on each task, perhaps on threads.
    """
    starts = range(0, len(rows), _ITEMS_PER_TASK)
    norms = np.empty(len(rows), np.float32)

    def measure(start: int) -> None:
        part = slice(start, start + _ITEMS_PER_TASK)
        vectors = vectors_of(rows[part])
        norms[part] = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))

    run_tasks(measure, starts)
    order = np.argsort(-norms, kind="stable")
    n_places = padded_width(len(rows))
    catalogue = PackedCatalogue(
        rows=rows[order].astype(np.uint32),
        places=np.full(n_items + 1, n_places, np.uint32),
        panels=aligned_zeros(n_places // LANES, padded_width(depth) // LANES, LANES, LANES),
        norms=aligned_zeros(n_places),
        edge_scales=aligned_zeros(n_places),
    )
    catalogue.places[catalogue.rows] = np.arange(len(rows))
    catalogue.norms[: len(rows)] = norms[order]
    catalogue.edge_scales[: len(rows)] = 1 if edge_scales is None else edge_scales[catalogue.rows]

    def pack(start: int) -> None:
        part = catalogue.rows[start : start + _ITEMS_PER_TASK]
        vectors = np.zeros((padded_width(len(part)), padded_width(depth)), np.float32)
        vectors[: len(part), :depth] = vectors_of(part)
        panels = vectors.reshape(len(vectors) // LANES, LANES, -1, LANES).transpose(0, 2, 1, 3)
        catalogue.panels[start // LANES :][: len(panels)] = panels

    run_tasks(pack, starts)
    return catalogue


@inlined
def dot_with_item(panels: Array, place: int, queries: Array, query: int) -> np.float32:
    """The dot product of one item and one row of `queries`."""
    n_blocks = panels.shape[1]
    start = place // LANES * n_blocks * TILE_SIZE + place % LANES * LANES
    sums = splat(0)
    for block in range(n_blocks):
        sums += load(panels, start + block * TILE_SIZE) * load(queries, (query * n_blocks + block) * LANES)
    return np.float32(total(sums))


@inlined
def add_dots_with_panel(panels: Array, panel: int, queries: Array, tiles: Array, offset: int) -> None:
    """Add the dot products of a panel's items and the 16 columns of `queries` to the tile at `offset`."""
    n_blocks = panels.shape[1]
    for top in range(0, LANES, HEIGHT):  # as many rows at a time as this processor has registers for
        tile = load_tile(tiles, offset + top * LANES, LANES)
        for block in range(n_blocks):
            start = (panel * n_blocks + block) * TILE_SIZE + top * LANES
            for k in range(LANES):
                tile = add_outer(tile, panels, start + k, LANES, load(queries, block * TILE_SIZE + k * LANES))
        store_tile(tiles, offset + top * LANES, LANES, tile)

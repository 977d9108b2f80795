"""The items' vectors in the layout that the top-N kernel reads."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros, padded_width
from fastmc.kernels.simd.vector import LANES

_ITEMS_PER_TASK = 64 * LANES  # whole panels, and few enough that their vectors stay in the cache


class PackedCatalogue(NamedTuple):
    """The items to choose from, in order of falling norm."""

    rows: Array  # (items,) uint32: each item's row in the model
    panels: Array  # (panels, depth, 16): the vectors, with 16 items in a panel on every processor
    norms: Array  # (panels,): the largest norm in each panel

    @property
    def depth(self) -> int:
        """The length of an item's vector."""
        return int(self.panels.shape[1])


def pack_catalogue(
    rows: Array,
    vectors_of: Callable[[Array], Array],
    depth: int,
    run_tasks: Callable[[Callable[[int], None], Sequence[int]], object],
) -> PackedCatalogue:
    """Sort the items in `rows` by norm, and pack them in panels.

    `vectors_of(rows)` gives the vectors of some items. It is asked for a few at a time, so that the panels are the
    only large array. `run_tasks(function, tasks)` calls the function on each task, perhaps on threads.
    """
    starts = range(0, len(rows), _ITEMS_PER_TASK)
    norms = np.empty(len(rows), np.float32)

    def measure(start: int) -> None:
        part = slice(start, start + _ITEMS_PER_TASK)
        vectors = vectors_of(rows[part])
        norms[part] = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))

    run_tasks(measure, starts)
    order = np.argsort(-norms)
    sorted_rows = rows[order].astype(np.uint32)
    # The last item is repeated to fill the last panel.
    padded_rows = sorted_rows.take(np.arange(padded_width(len(rows))), mode="clip")
    panels = aligned_zeros(len(padded_rows) // LANES, depth, LANES)

    def pack(start: int) -> None:
        stop = start + _ITEMS_PER_TASK
        vectors = vectors_of(padded_rows[start:stop])
        panels[start // LANES : stop // LANES] = vectors.reshape(-1, LANES, depth).transpose(0, 2, 1)

    run_tasks(pack, starts)
    return PackedCatalogue(sorted_rows, panels, norms[order[::LANES]])

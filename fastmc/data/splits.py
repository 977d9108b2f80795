"""Which cells a split holds out."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.errors import InputError
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_LOT_BITS = 53  # as in a float
_LOTS_IN_CACHE = 1 << 16


def pairs_between(cells: RatingCells, low: float, high: float, seed: int, workers: Workers) -> Array:
    """Marks the cells whose lot lies in [low, high). A lot is uniform on [0, 1), drawn by pair and seed alone."""
    _check_room(cells)
    salts = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    users, items = _mixed(cells.users.hashes ^ salts[0]), _mixed(cells.items.hashes ^ salts[1])
    first, stop = (math.ceil(float(end) * 2**_LOT_BITS) for end in (low, high))
    rows, marked = cells.by_user, np.empty(cells.by_user.n_cells, bool)

    def mark(span: slice) -> None:
        lots = _mixed(users.take(rows.row_numbers(span)) + items.take(rows.cells(span)[0])) >> (64 - _LOT_BITS)
        marked[span] = (first <= lots) & (lots < stop)

    workers.map(mark, spans(rows.n_cells, _LOTS_IN_CACHE))
    return marked


def latest_share(cells: RatingCells, share: float) -> Array:
    """Marks the newest cells. Cells of one moment stay together, so every marked one is newer than the rest."""
    _check_room(cells)
    if (times := cells.times) is None:
        raise InputError(f"Cannot split by time. {cells.why_no_times}")
    last_kept = max(0, round((1 - share) * len(times)) - 1)
    moment = np.partition(times, last_kept)[last_kept]
    newer = times > moment
    return np.asarray(newer if newer.any() else times == moment)


def _check_room(cells: RatingCells) -> None:
    """The parts lie in memory, also those of a store."""
    n_ratings = cells.by_user.n_cells
    masks, by_user_and_by_item = 2, 2 * (4 + np.min_scalar_type(len(cells.values)).itemsize)
    check_memory(
        n_ratings * (masks + by_user_and_by_item + 8 * cells.has_times),
        f"Splitting {n_ratings:,} ratings",
        "Make one store of the training ratings and one of the test ratings with fastmc.prepare (fastmc prepare), "
        "or use a larger machine.",
    )


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser, in place: each input bit reaches every output bit."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> shift
        bits *= np.uint64(factor)
    bits ^= bits >> 31
    return bits

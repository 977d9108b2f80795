"""Which ratings a split holds out."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.errors import InputError
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_HASH_BITS = 53  # as many as a float holds
_PAIRS_IN_CACHE = 1 << 16


def pairs_between(cells: RatingCells, low: float, high: float, seed: int, workers: Workers) -> Array:
    """Mark the cells whose hash lies in [low, high). It is uniform on [0, 1), and depends only on pair and seed."""
    _check_room(cells)
    user_salt, item_salt = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    user_hashes = _mix(cells.users.hashes ^ user_salt)
    item_hashes = _mix(cells.items.hashes ^ item_salt)
    start = math.ceil(float(low) * 2**_HASH_BITS)
    stop = math.ceil(float(high) * 2**_HASH_BITS)
    rows = cells.by_user
    is_held_out = np.empty(rows.n_cells, bool)

    def mark(span: slice) -> None:
        items, _ = rows.cells(span)
        hashes = _mix(user_hashes.take(rows.row_numbers(span)) + item_hashes.take(items)) >> (64 - _HASH_BITS)
        is_held_out[span] = (start <= hashes) & (hashes < stop)

    workers.map(mark, spans(rows.n_cells, _PAIRS_IN_CACHE))
    return is_held_out


def latest_share(cells: RatingCells, share: float) -> Array:
    """Mark the newest cells. Cells of the same time stay together, so every marked one is newer than the rest."""
    _check_room(cells)
    times = cells.times
    if times is None:
        raise InputError(f"Cannot split by time. {cells.why_no_times}")
    last_kept = max(0, round((1 - share) * len(times)) - 1)
    cutoff = np.partition(times, last_kept)[last_kept]
    is_newer = times > cutoff
    return np.asarray(is_newer if is_newer.any() else times == cutoff)


def _check_room(cells: RatingCells) -> None:
    """Both parts lie in memory, even those of a store."""
    n_ratings = cells.by_user.n_cells
    mask_bytes = 2
    cell_bytes = 4 + np.min_scalar_type(len(cells.values)).itemsize  # once by user, and once by item
    time_bytes = 8 if cells.has_times else 0
    check_memory(
        n_ratings * (mask_bytes + 2 * cell_bytes + time_bytes),
        f"Splitting {n_ratings:,} ratings",
        "Make one store of the training ratings and one of the test ratings with fastmc.prepare (fastmc prepare), "
        "or use a larger machine.",
    )


def _mix(bits: Array) -> Array:
    """SplitMix64's finaliser, in place. Each input bit affects every output bit."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> shift
        bits *= np.uint64(factor)
    bits ^= bits >> 31
    return bits

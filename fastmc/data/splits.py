"""Which ratings a split holds out, and which are left without some ids."""

import bisect
import itertools
import math
from collections.abc import Callable

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.cells import RatingCells, Sliceable
from fastmc.data.marks import Marks
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_HASH_BITS = 53  # as many as a float holds
_SAMPLED_PAIRS = 1 << 15  # so many show a gap of 0.1%
_CHANCE_OF_A_FALSE_GAP = 1e-9
_N_PIVOTS = 255  # twice as many cost one more pass over the times, and halve the share of them that is copied


def pairs_between(cells: RatingCells, low: float, high: float, seed: int, workers: Workers) -> Marks:
    """Mark the cells whose hash lies in [low, high). It is uniform on [0, 1), and depends only on pair and seed.

    A part of an earlier split lacks a range of that split's hashes. So it gets the seed's next hash function.
    """
    n_cells = cells.by_user.n_cells
    sample = slice(0, min(n_cells, _SAMPLED_PAIRS))
    functions = (_pair_hash(cells, seed, number) for number in itertools.count())
    hashes_of = next(function for function in functions if not _has_gap(function(sample)))
    start = math.ceil(float(low) * 2**_HASH_BITS)
    stop = math.ceil(float(high) * 2**_HASH_BITS)

    def is_held_out(span: slice) -> Array:
        hashes = hashes_of(span)
        return np.asarray((start <= hashes) & (hashes < stop))

    return Marks.of(n_cells, is_held_out, workers)


def latest_share(cells: RatingCells, share: float, workers: Workers) -> Marks:
    """Mark the newest cells. Cells of the same time stay together, so every marked one is newer than the rest."""
    times = cells.time_column
    if times is None:
        raise InputError(f"Cannot split by time. {cells.why_no_times}")
    n_cells = cells.by_user.n_cells
    cutoff = _time_at_rank(times, n_cells, max(0, round((1 - share) * n_cells) - 1), workers)
    newer = Marks.of(n_cells, lambda span: times[span] > cutoff, workers)
    return newer if newer.count else Marks.of(n_cells, lambda span: times[span] == cutoff, workers)


def cells_without(
    by_user: ReadableRows, is_kept_user: Array, is_kept_item: Array, left_out: Array, workers: Workers
) -> Marks:
    """Mark the cells of the kept users and items, apart from those at the ascending places `left_out`."""
    drops_items = not is_kept_item.all()

    def is_kept(span: slice) -> Array:
        mask = recoded(by_user.row_numbers(span), is_kept_user)
        if drops_items:
            mask &= recoded(by_user.cells(span)[0], is_kept_item)
        first, stop = left_out.searchsorted([span.start, span.stop])
        mask[left_out[first:stop] - span.start] = False
        return mask

    return Marks.of(by_user.n_cells, is_kept, workers)


def check_room_for_split(cells: RatingCells) -> None:
    """The parts of ratings in memory are copies."""
    if cells.by_user.is_stored:
        return
    n_ratings = cells.by_user.n_cells
    cell_bytes = 4 + np.min_scalar_type(len(cells.values)).itemsize  # once by user, and once by item
    time_bytes = 8 if cells.has_times else 0
    check_memory(
        n_ratings * (2 * cell_bytes + time_bytes),
        f"Splitting {n_ratings:,} ratings",
        "Make a store of them with fastmc.prepare (fastmc prepare), whose parts stay on disk, or use a larger machine.",
    )


def _pair_hash(cells: RatingCells, seed: int, number: int) -> Callable[[slice], Array]:
    """The seed's hash function with this number. It gives an integer of `_HASH_BITS` for each cell of a span."""
    user_salt, item_salt = np.random.SeedSequence(seed).generate_state(2 * (number + 1), np.uint64)[-2:]
    user_hashes = _mix(cells.users.hashes ^ user_salt)
    item_hashes = _mix(cells.items.hashes ^ item_salt)
    rows = cells.by_user

    def hashes_of(span: slice) -> Array:
        items, _ = rows.cells(span)
        return _mix(user_hashes.take(rows.row_numbers(span)) + item_hashes.take(items)) >> (64 - _HASH_BITS)

    return hashes_of


def _has_gap(hashes: Array) -> bool:
    """Whether a range is empty that is too wide for chance."""
    gaps = np.diff(np.unique(hashes) / 2**_HASH_BITS, prepend=0, append=1)
    return bool(len(gaps) * (1 - gaps.max()) ** (len(gaps) - 1) < _CHANCE_OF_A_FALSE_GAP)


def _time_at_rank(times: Sliceable, n_times: int, rank: int, workers: Workers) -> np.generic:
    """The time that would be at this place if all were sorted. Only those between two random pivots are copied."""
    pieces = spans(n_times)
    pivot_places = np.random.default_rng(0).integers(n_times, size=_N_PIVOTS)
    pivots = np.unique(times[pivot_places])

    def count_up_to(pivot: np.generic) -> int:
        return sum(workers.map(lambda span: int(np.count_nonzero(times[span] <= pivot)), pieces))

    n_passed = bisect.bisect_right(pivots, rank, key=count_up_to)
    lower = pivots[:n_passed][-1:]  # either bound may be missing
    upper = pivots[n_passed:][:1]

    def between_pivots(span: slice) -> Array:
        piece = times[span]
        return np.asarray(piece[(piece > lower[:, None]).all(axis=0) & (piece < upper[:, None]).all(axis=0)])

    candidates = np.concatenate([*workers.map(between_pivots, pieces), upper])
    place = min(rank - sum(map(count_up_to, lower)), len(candidates) - 1)  # the upper pivot may occur many times
    return np.partition(candidates, place)[place]  # type: ignore[no-any-return]


def _mix(bits: Array) -> Array:
    """SplitMix64's finaliser, in place. Each input bit affects every output bit."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> shift
        bits *= np.uint64(factor)
    bits ^= bits >> 31
    return bits

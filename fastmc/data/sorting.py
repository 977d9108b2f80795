"""Sort ratings by user and item, and keep one rating of each pair.

A table in memory is sorted in one call. A store is sorted with one call for each bucket of users.
"""

from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError
from fastmc.runtime.workers import Workers


@dataclass
class UnsortedRatings:
    """Ratings in the order of the input. Users and items are row numbers."""

    users: Array
    items: Array
    codes: Array
    times: Array | None = None
    _: KW_ONLY
    are_counts: bool = False  # the codes are then the counts themselves, and those of a repeated pair are added


class SortedRatings(NamedTuple):
    by_user: SparseRows  # its columns count only the items that have ratings
    rated_items: Array  # the item of each column
    times: Array | None
    n_repeated: int  # the ratings that a later one of the same pair replaced
    has_conflicts: bool  # whether any of those had another value


def sort_ratings(ratings: UnsortedRatings, shape: tuple[int, int], time_error: str, workers: Workers) -> SortedRatings:
    """Two stable counting sorts: by item, then by user. Of a repeated pair, the latest rating or time stays.

    `ratings` loses its users, items and times as soon as they are used, to free their memory.
    `time_error` says why the times could not be read. It is raised only if they would decide between two ratings.
    """
    n_users, n_items = shape
    # With times, the sorts carry each rating's position. Codes and times then follow with one lookup each.
    carries_codes = ratings.times is None and ratings.codes.dtype.kind == "u"
    payload = ratings.codes if carries_codes else _positions(len(ratings.codes))
    rows = SparseRows.from_cells(ratings.items, ratings.users, payload, (n_items, n_users), workers)
    del ratings.users, ratings.items, payload

    # Between the two sorts, dropping an unused item changes no cell.
    rated_items = np.flatnonzero(rows.counts).astype(np.uint32)
    rows = rows.without_empty_rows().transposed(workers)

    times = None
    if ratings.times is not None:
        times = recoded(rows.codes, ratings.times)
        ratings.times = None
    if not carries_codes:
        rows = rows.recoded(ratings.codes)

    repeats = rows.repeats()
    has_conflicts = bool((rows.codes[repeats] != rows.codes[repeats + 1]).any())
    if len(repeats):
        if time_error and has_conflicts:
            raise InputError(f"{time_error} The times decide which of a pair's ratings counts.")
        keep = _latest_of_each_pair(repeats, rows.n_cells, times)
        kept = rows.select(keep)
        rows = kept.with_codes(_sum_of_each_pair(repeats, rows.codes)) if ratings.are_counts else kept
        times = None if times is None else times[keep]
    return SortedRatings(rows, rated_items, times, len(repeats), has_conflicts)


def last_of_each_pair(users: Array, items: Array, codes: Array, shape: tuple[int, int], workers: Workers) -> SparseRows:
    """Sorted rows of this shape. Of a repeated pair, the last in the input stays."""
    by_user, rated_items, *_ = sort_ratings(UnsortedRatings(users, items, codes), shape, "", workers)
    return SparseRows(by_user.indptr, recoded(by_user.columns, rated_items), by_user.codes, shape[1])


def _positions(n_ratings: int) -> Array:
    return np.arange(n_ratings, dtype=np.uint32 if n_ratings < 2**32 else np.uint64)


def _sum_of_each_pair(repeats: Array, counts: Array) -> Array:
    is_first = np.ones(len(counts), bool)
    is_first[repeats + 1] = False
    return np.asarray(np.add.reduceat(counts, np.flatnonzero(is_first), dtype=np.float64))


def _latest_of_each_pair(repeats: Array, n_cells: int, times: Array | None) -> Array:
    """A mask that keeps one cell of each run of repeats: the last by time, then by position."""
    keep = np.ones(n_cells, bool)
    keep[repeats] = False
    if times is not None:
        is_in_run = ~keep
        is_in_run[repeats + 1] = True
        cells = np.flatnonzero(is_in_run)
        lengths = np.diff(np.flatnonzero(keep[cells]), prepend=-1)
        starts = np.cumsum(lengths) - lengths
        run_times = times[cells]
        is_latest = run_times == np.maximum.reduceat(run_times, starts).repeat(lengths)
        keep[cells] = False
        keep[np.maximum.reduceat(cells * is_latest, starts)] = True
    return keep

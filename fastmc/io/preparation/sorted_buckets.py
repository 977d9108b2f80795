"""The ratings of each bucket of users, sorted and with each pair once."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.cells import RatingCells
from fastmc.data.counts import plain_counts
from fastmc.data.rows import SparseRows
from fastmc.data.sorting import UnsortedRatings, sort_ratings
from fastmc.data.values import integers_if_whole
from fastmc.io.preparation.buckets import Buckets
from fastmc.runtime.workers import Workers


class SortedBucket(NamedTuple):
    first_user: int
    rows: SparseRows
    times: Array | None
    n_repeated: int
    has_conflicts: bool  # whether any repeat had another value


def sorted_buckets(cells: RatingCells, buckets: Buckets, workers: Workers) -> Iterator[SortedBucket]:
    """Of implicit data, the rows hold each pair's count in place of a code."""
    for number, users in enumerate(buckets.ranges):
        yield _sort_bucket(buckets.drain(number), users, cells, workers)


def with_coded_counts(buckets: Iterable[SortedBucket], folder: Path) -> tuple[Array, Iterator[SortedBucket]]:
    """The distinct counts, and the buckets with codes for them. They wait in `folder` until the last sum is known."""
    folder.mkdir()
    waiting = []
    distinct_counts = []
    for bucket in buckets:
        rows = bucket.rows
        file = folder / f"{bucket.first_user}.npz"
        arrays = [rows.indptr, rows.columns, rows.codes]
        np.savez(file, *arrays, *([] if bucket.times is None else [bucket.times]))
        waiting.append((file, bucket._replace(rows=SparseRows.empty(0, rows.n_columns), times=None)))
        distinct_counts.append(np.unique(rows.codes))
    values = np.unique(np.concatenate(distinct_counts, dtype=np.float64))

    def restored(file: Path, bucket: SortedBucket) -> SortedBucket:
        with np.load(file) as archive:
            indptr, items, counts, *times = archive.values()
        file.unlink()
        codes = values.searchsorted(counts).astype(np.min_scalar_type(len(values)))
        rows = SparseRows(indptr, items, codes, bucket.rows.n_columns)
        return bucket._replace(rows=rows, times=times[0] if times else None)

    return integers_if_whole(values), (restored(file, bucket) for file, bucket in waiting)


def _sort_bucket(pieces: Iterable[list[Array]], users: slice, cells: RatingCells, workers: Workers) -> SortedBucket:
    """Only a single user with very many ratings comes in several pieces.

    Each piece joins what is kept of the earlier ones, so repeats never pile up.
    """
    shape = users.stop - users.start, len(cells.items)
    rows = SparseRows.empty(*shape)
    times: Array | None = None
    n_repeated = 0
    has_conflicts = False
    for fields in pieces:
        ratings = UnsortedRatings(*fields, are_counts=cells.is_implicit)
        fields.clear()  # so that the sort can free them
        if cells.is_implicit:
            ratings.codes = plain_counts(ratings.codes, cells.values)
        if rows.n_cells:
            ratings = _joined(rows, times, ratings)
        result = sort_ratings(ratings, shape, cells.time_error, workers)
        items = recoded(result.by_user.columns, result.rated_items)
        rows = SparseRows(result.by_user.indptr, items, result.by_user.codes, shape[1])
        times = result.times
        n_repeated += result.n_repeated
        has_conflicts |= result.has_conflicts
    return SortedBucket(users.start, rows, times, n_repeated, has_conflicts)


def _joined(rows: SparseRows, times: Array | None, later: UnsortedRatings) -> UnsortedRatings:
    return UnsortedRatings(
        users=np.append(rows.row_numbers(), later.users),
        items=np.append(rows.columns, later.items),
        codes=np.append(rows.codes, later.codes),
        times=None if times is None or later.times is None else np.append(times, later.times),
        are_counts=later.are_counts,
    )

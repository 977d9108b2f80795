"""From files of any length to a store: spill the columns, divide the ratings into buckets, and sort each bucket."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.building import (
    check_times_are_usable,
    find_rating_columns,
    no_ratings_error,
    read_value_column,
    with_origin,
)
from fastmc.data.cells import RatingCells
from fastmc.data.checks.chosen_columns import CHECKED_ROWS, ColumnChecks
from fastmc.data.coding import Coded
from fastmc.data.columns import PAIR, ROLES, TRIPLE, Request
from fastmc.data.ids import IdMap, checked_distinct_ids
from fastmc.data.rows import SparseRows
from fastmc.data.tables import Table
from fastmc.data.times import time_numbers, time_unit
from fastmc.io.preparation.buckets import Buckets
from fastmc.io.preparation.sorted_buckets import SortedBucket, sorted_buckets, with_coded_counts
from fastmc.io.preparation.spill import SpilledTable, spill_table
from fastmc.io.readers.input_paths import Paths
from fastmc.io.readers.source import Dialect
from fastmc.io.readers.table_reader import TableReader
from fastmc.io.store.store_writer import StoreWriter
from fastmc.runtime.workers import Workers, spans

BUCKET_SIZE = 1 << 23  # ratings; one bucket is sorted in a fraction of a second, and Ctrl-C waits for that


def write_store_from_files(paths: Paths, request: Request, dialect: Dialect, folder: Path, workers: Workers) -> None:
    """Fill an empty folder with the store of what `read_ratings` would give."""
    scratch = folder / "scratch"
    spool = scratch / "spool"
    spool.mkdir(parents=True)
    reader = TableReader(paths, request, dialect, workers, spool)
    spilled = spill_table(reader, request, spool, workers)
    cells, checks, user_buckets, item_buckets = _fill_buckets(spilled, scratch, workers)
    del spilled
    n_rows = len(checks.table)
    checks = replace(checks, table=replace(checks.table, columns=[]))  # a mapped file holds its space on the disk
    for role in ROLES:  # the copy of a pipe stays, since the checks may read it again
        (spool / role).unlink(missing_ok=True)
    buckets = sorted_buckets(cells, user_buckets, workers)
    if cells.is_implicit:
        values, buckets = with_coded_counts(buckets, scratch / "counts")
        cells = replace(cells, values=values)
    with StoreWriter(folder, len(cells.values)) as writer:
        n_repeated, has_conflicts = _write_by_user(buckets, item_buckets, writer)
        checks.check_repeats(n_rows - cells.n_empty, n_repeated, has_conflicts)
        _write_by_item(cells, item_buckets, writer, workers)
        writer.finish(replace(cells, n_repeated=n_repeated))
    shutil.rmtree(scratch)


@dataclass(frozen=True)
class _RatedIdColumn(Coded):
    """A column of ids in which only the rows with a rating count."""

    rating_codes: Array  # the codes of the rating column
    is_rating: Array  # for each such code

    def marked_rows(self, is_marked: Array, rows: slice) -> Array:
        return np.asarray(super().marked_rows(is_marked, rows) & self.is_rating[self.rating_codes[rows]])

    def counts(self) -> Array:
        """How many ratings each distinct id has."""
        total = np.zeros(len(self.distinct), np.int64)
        for rows in spans(len(self), BUCKET_SIZE):
            codes = self.codes[rows]
            if not self.is_rating.all():
                codes = codes[recoded(self.rating_codes[rows], self.is_rating)]
            total += histogram(codes, len(total))
        return total


class _Numbering(NamedTuple):
    ids: IdMap  # those that have ratings
    counts: Array  # of their ratings
    row_of_code: Array  # for each code of the spilled column


def _number_ids(column: _RatedIdColumn, kind: str, table: Table, request: Request) -> _Numbering:
    counts = column.counts()
    if not counts.any():
        raise no_ratings_error(table, request)
    distinct, codes = checked_distinct_ids(column, kind, table.where)
    ids, rows = IdMap.of(distinct)
    rows = recoded(codes, rows)
    counts = np.bincount(rows, counts, len(ids)).astype(np.int64)
    is_rated = counts > 0
    rated_rows = (np.cumsum(is_rated) - 1).astype(np.uint32)
    return _Numbering(IdMap(ids.ids[is_rated]), counts[is_rated], rated_rows[rows])


def _fill_buckets(
    spilled: SpilledTable, scratch: Path, workers: Workers
) -> tuple[RatingCells, ColumnChecks, Buckets, Buckets]:
    """Return the cells without rows, the checks, the users' buckets with all ratings, and the items' empty buckets."""
    table, request, times, time_error = spilled
    positions = find_rating_columns(table, request, workers)
    checks = ColumnChecks.of(table, positions, request)
    check_times_are_usable(time_error, request)
    columns = {kind: table.columns[positions[kind]] for kind in PAIR}
    columns["rating"], (values, value_codes, labels, words, meaning) = read_value_column(checks, request, workers)
    is_rating = value_codes < len(values)

    def number(kind: str) -> _Numbering:
        column = _RatedIdColumn(columns[kind].distinct, columns[kind].codes, columns["rating"].codes, is_rating)
        return _number_ids(column, kind, table, request)

    users, items = map(number, PAIR)
    lookups = {"user": users.row_of_code, "item": items.row_of_code, "rating": value_codes}

    def read_fields(rows: slice) -> list[Array]:
        """The fields of `UnsortedRatings`, for those of these rows that hold a rating."""
        fields = workers.map(lambda role: recoded(columns[role].codes[rows], lookups[role]), TRIPLE)
        if times is not None:
            fields.append(time_numbers(times[rows]))
        if is_rating.all():
            return fields
        is_rated = fields[2] < len(values)
        return [field[is_rated] for field in fields]

    checks.check_ratings(values, *read_fields(slice(0, min(len(table), CHECKED_ROWS)))[:3])

    bucket_size = max(BUCKET_SIZE, len(items.ids) // 4)  # each bucket's sort passes over all items
    user_buckets = Buckets(scratch / "users", users.counts, bucket_size, workers)
    item_buckets = Buckets(scratch / "items", items.counts, bucket_size, workers)
    for rows in spans(len(table), bucket_size):
        user_buckets.add(read_fields(rows))
    cells = RatingCells(
        users=users.ids,
        items=items.ids,
        by_user=SparseRows.empty(len(users.ids), len(items.ids)),
        values=values,
        labels=labels,
        words=words,
        meaning=meaning,
        time_unit=None if times is None else time_unit(times.dtype),
        time_error=time_error,
        day_first=None if times is None else times.reader.day_first,
        n_empty=len(table) - int(users.counts.sum()),
    )
    return with_origin(cells, checks, request), checks, user_buckets, item_buckets


def _write_by_user(buckets: Iterable[SortedBucket], item_buckets: Buckets, writer: StoreWriter) -> tuple[int, bool]:
    """Write each bucket of users, and pass its ratings on to the items' buckets.

    Return the number of repeats, and whether any changed a rating.
    """
    total_repeated = 0
    any_conflicts = False
    for first_user, rows, times, n_repeated, has_conflicts in buckets:
        writer.append("by_user", rows, times)
        item_buckets.add([rows.columns, rows.row_numbers() + np.uint32(first_user), rows.codes])
        total_repeated += n_repeated
        any_conflicts |= has_conflicts
    return total_repeated, any_conflicts


def _write_by_item(cells: RatingCells, item_buckets: Buckets, writer: StoreWriter, workers: Workers) -> None:
    """The users came in ascending order and each pair came once, so grouping by item is enough."""
    for bucket, items in enumerate(item_buckets.ranges):
        item_rows, user_rows, codes = map(np.concatenate, zip(*item_buckets.drain(bucket), strict=True))
        shape = items.stop - items.start, len(cells.users)
        writer.append("by_item", SparseRows.from_cells(item_rows, user_rows, codes, shape, workers))

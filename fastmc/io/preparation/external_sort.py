"""From files of any length to a store: spill the columns, deal them into buckets, and sort one bucket at a time."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.building import all_empty, described, rating_columns, settled
from fastmc.data.cells import RatingCells
from fastmc.data.ids import IdMap, id_table
from fastmc.data.rows import SparseRows
from fastmc.data.tables import Coded
from fastmc.data.values import time_numbers, value_table
from fastmc.io.preparation.buckets import Buckets
from fastmc.io.preparation.spill import SpilledTable, spilled
from fastmc.io.readers.batches import Batches
from fastmc.io.readers.input_files import Paths
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.store.store_writer import StoreWriter
from fastmc.runtime.workers import Workers, spans

BUCKET = 1 << 23  # cells that are sorted at once, in a fraction of a second: Ctrl-C waits for that


def write_files(paths: Paths, options: ReadingOptions, folder: Path, workers: Workers) -> None:
    """Fill an empty folder with the store of what `read_ratings` would give."""
    scratch, spool = folder / "scratch", folder / "scratch" / "spool"
    spool.mkdir(parents=True)
    batches = Batches(paths, options.request, options.dialect, workers, spool)
    cells, by_user, by_item, trouble = _dealt(spilled(batches, spool, workers), scratch, workers)
    shutil.rmtree(spool)

    n_repeated, n_users, n_items = 0, len(cells.users), len(cells.items)
    with StoreWriter(folder, len(cells.values)) as writer:
        for bucket, users in enumerate(by_user.ranges):
            rows, times, n_dropped = _sorted(
                by_user.drain(bucket), (users.stop - users.start, n_items), trouble, workers
            )
            writer.append("by_user", rows, times)
            by_item.add([rows.columns, rows.row_numbers() + np.uint32(users.start), rows.codes])
            n_repeated += n_dropped
        for bucket, items in enumerate(by_item.ranges):  # the users have come in ascending order, each pair once
            keys, columns, codes = map(np.concatenate, zip(*by_item.drain(bucket), strict=True))
            shape = items.stop - items.start, n_users
            writer.append("by_item", SparseRows.from_cells(keys, columns, codes, shape, workers))
        writer.finish(replace(cells, n_repeated=n_repeated))
    shutil.rmtree(scratch)


@dataclass(frozen=True)
class _RatedIds(Coded):
    """A column of ids in which only the rows with a rating count."""

    ratings: Array  # the codes of that column
    is_rating: Array  # for each such code

    def marks(self, marked: Array, rows: slice) -> Array:
        return np.asarray(super().marks(marked, rows) & self.is_rating[self.ratings[rows]])

    def counts(self) -> Array:
        """How many ratings each distinct id has."""
        total = np.zeros(len(self.distinct), np.int64)
        for rows in spans(len(self), BUCKET):
            codes = self.codes[rows]
            if not self.is_rating.all():
                codes = codes[recoded(self.ratings[rows], self.is_rating)]
            total += histogram(codes, len(total))
        return total


def _dealt(spill: SpilledTable, scratch: Path, workers: Workers) -> tuple[RatingCells, Buckets, Buckets, str | None]:
    """The cells without their rows; the users' buckets, filled; the items', empty; and the trouble with the times."""
    table, request, times, trouble = spill
    found = rating_columns(table, request, workers)
    ratings = table.columns[found["rating"]]
    values, code_of, labels = value_table(ratings, request.meaning, table.where)
    is_rating = code_of < len(values)

    def numbered(kind: str) -> tuple[IdMap, Array, Array]:
        """The ids that have ratings, how many each has, and the row for each of the column's codes."""
        column = table.columns[found[kind]]
        column = _RatedIds(column.distinct, column.codes, ratings.codes, is_rating)
        if not (counts := column.counts()).any():
            raise all_empty(table)
        distinct, places = id_table(column, kind, table.where)
        ids, rows = IdMap.of(distinct)
        rows = recoded(places, rows)
        counts = np.bincount(rows, counts, len(ids)).astype(np.int64)
        is_used = counts > 0
        return IdMap(ids.ids[is_used]), counts[is_used], (np.cumsum(is_used) - 1).astype(np.uint32)[rows]

    (users, user_counts, user_rows), (items, item_counts, item_rows) = numbered("user"), numbered("item")
    size = max(BUCKET, len(items) // 4)  # each bucket's sort passes over all items
    by_user = Buckets(scratch / "users", user_counts, size, workers)
    lookups = {"user": user_rows, "item": item_rows, "rating": code_of}

    def fields_of(rows: slice) -> list[Array]:
        fields = workers.map(lambda role: recoded(table.columns[found[role]].codes[rows], lookups[role]), [*lookups])
        fields += [] if times is None else [time_numbers(times[rows])[0]]
        return fields if is_rating.all() else [field[fields[2] < len(values)] for field in fields]

    for rows in spans(len(table), size):
        by_user.add(fields_of(rows))
    cells = RatingCells(
        users,
        items,
        SparseRows.empty(len(users), len(items)),
        values,
        labels,
        time_error=trouble or "",
        n_empty=len(table) - int(user_counts.sum()),
        time_unit=None if times is None else time_numbers(np.empty(0, times.dtype))[1],
    )
    by_item = Buckets(scratch / "items", item_counts, size, workers)
    return described(cells, table, request, found), by_user, by_item, trouble


def _sorted(
    pieces: Iterable[list[Array]], shape: tuple[int, int], trouble: str | None, workers: Workers
) -> tuple[SparseRows, Array | None, int]:
    """A bucket of users in order, its times, and how many repeats were dropped.

    Only a lone user comes in several pieces. Each joins what is kept of those before it, so repeats never pile up.
    """
    rows, n_repeated = SparseRows.empty(*shape), 0
    times: Array | None = None
    for piece in pieces:
        fields = piece
        if rows.n_cells:
            kept = [rows.row_numbers(), rows.columns, rows.codes, *([] if times is None else [times])]
            fields = [np.concatenate(both) for both in zip(kept, piece, strict=True)]
        users, items, codes, *timed = fields
        carried = np.arange(len(codes), dtype=np.uint32) if timed else codes
        rows = SparseRows.from_cells(items, users, carried, shape[::-1], workers).transposed(workers)
        if timed:
            rows, times = rows.with_codes(recoded(rows.codes, codes)), recoded(rows.codes, timed[0])
        rows, times = settled(rows, rows.repeats(), times, trouble)
        n_repeated += len(codes) - rows.n_cells
    return rows, times, n_repeated

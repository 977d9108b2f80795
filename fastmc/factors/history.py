"""Merging new ratings into a model's history. Of two ratings of one pair, the later counts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets, recoded, run_or_rows
from fastmc.data.ids import IdMap
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.overlaid_rows import OverlaidRows
from fastmc.data.ratings import Ratings
from fastmc.data.row_merging import merge_two
from fastmc.data.row_replacement import with_rows
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.data.sorting import last_of_each_pair
from fastmc.data.times import NO_TIME, SAMPLED_TIMES, comparable_times, present
from fastmc.errors import InputError
from fastmc.runtime.workers import Workers

# Two times of one pair are in different units if the larger looks like a Unix time and is this many times the other.
_LEAST_UNIX_TIME = 1e8
_UNIT_RATIO = 10


@dataclass(frozen=True)
class Times:
    """When each cell of some rows was rated."""

    values: Array | None  # None where they stay in the rows' store
    unit: str | None = None  # where the times were dates, what they count since 1970
    steer_lists: bool = True  # not after a random split: what a list must find then is no later than the history

    @classmethod
    def of(cls, ratings: Ratings) -> "Times | None":
        if not ratings.cells.has_times:
            return None
        values = None
        if not ratings.by_user.is_stored:
            values = cast(Array, ratings.cells.times)
            values = values.astype(f"{values.dtype.kind}8", copy=False)
        return cls(values, ratings.cells.time_unit, steer_lists=not ratings.cells.is_random_part)

    def numbers(self, rows: ReadableRows, cells: slice | Array = slice(None)) -> Array:
        """The times as float64, so that those of different tables compare. Dates become Unix times."""
        values = cast(LazyRows, rows).times(cells) if self.values is None else self.values[cells]
        return comparable_times(values if self.unit is None else values.view(f"M8[{self.unit}]"))

    def sample(self, rows: ReadableRows, about: int) -> Array:
        """The numbers of evenly spaced cells."""
        return self.numbers(rows, np.arange(0, rows.n_cells, 1 + rows.n_cells // about))

    def latest(self, rows: ReadableRows, users: Array) -> Array:
        """The latest number in each of these rows, or NO_TIME."""
        latest = np.full(len(users), NO_TIME)
        for group in rows.groups(users):
            indptr, places = rows.places_of(run_or_rows(users[group]))
            has_cells = np.diff(indptr) > 0
            latest[group][has_cells] = np.maximum.reduceat(self.numbers(rows, places), indptr[:-1][has_cells])
        return latest


def times_for_lists(times: Times | None) -> Times | None:
    return times if times is not None and times.steer_lists else None


def in_memory(history: ReadableRows, times: Times | None) -> tuple[ReadableRows, Times | None]:
    """A history and its times that do without their store."""
    if not isinstance(history, LazyRows):
        return history, times
    return history.in_memory(), times and replace(times, values=history.times().copy())


class RatingList(NamedTuple):
    """Ratings in a model's rows and levels."""

    users: Array
    items: Array
    levels: Array
    times: Array  # NO_TIME where there is none

    @classmethod
    def of(cls, ratings: Ratings, users: IdMap, items: IdMap, levels: Array) -> "RatingList":
        """`levels` has one for each of the ratings' values. An unknown id gets the row after the last."""
        by_user = ratings.by_user
        times = Times.of(ratings)
        return cls(
            users=users.rows_or_end(ratings.users.ids).repeat(by_user.counts),
            items=recoded(by_user.columns, items.rows_or_end(ratings.items.ids)),
            levels=recoded(by_user.codes, levels),
            times=np.full(len(ratings), NO_TIME) if times is None else times.numbers(by_user),
        )

    @classmethod
    def empty(cls) -> "RatingList":
        return cls(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0, np.uint8), np.empty(0))

    def take(self, places: Array) -> "RatingList":
        return RatingList(*(column[places] for column in self))

    def sorted(self, n_items: int, workers: Workers) -> "RatingList":
        """By user and item, with each pair once. Two spellings of an id may have found the same row."""
        users, user_rows = np.unique(self.users, return_inverse=True)
        positions = np.arange(len(user_rows), dtype=np.uint32)
        rows = last_of_each_pair(user_rows.astype(np.uint32), self.items, positions, (len(users), n_items), workers)
        return self.take(rows.codes)


class Merge(NamedTuple):
    history: ReadableRows
    times: Times | None
    changes: RatingList  # the ratings that are new, or that differ from the one that they replace
    replaced: Array  # for each change, the level that it replaces, or -1


def merged(history: ReadableRows, times: Times | None, batch: RatingList, is_timed: bool, workers: Workers) -> Merge:
    """`history` has room for the batch's ids. A batch without times is later than all before it."""
    if not len(batch.users):
        return Merge(history, times, batch, np.empty(0, np.int64))
    batch = batch.sorted(history.n_columns, workers)
    places = history.find(batch.users, batch.items)
    is_known = places >= 0
    replaced = np.full(len(places), -1)
    replaced[is_known] = history.cells(places[is_known])[1]
    is_different = replaced != batch.levels
    if is_timed:
        replaced_times = np.full(len(places), NO_TIME)
        if times is not None:
            replaced_times[is_known] = times.numbers(history, places[is_known])
        check_units(replaced_times[is_different], batch.times[is_different])
        is_accepted = np.where(is_different, batch.times >= replaced_times, batch.times > replaced_times)
    else:  # a rating that is only sent again keeps its time
        is_accepted = is_different
        if times is not None:
            batch = batch._replace(times=next_times(batch.users, history, times))

    accepted = batch.take(is_accepted)
    keeps_times = is_timed or times is not None
    if isinstance(history, LazyRows):
        history = _overlaid(history, times, accepted, ~is_known[is_accepted], keeps_times, workers)
        all_times = None
    else:
        all_times = None if times is None else times.numbers(history)
        history, all_times = _with_ratings(history, all_times, accepted, keeps_times)
    if keeps_times:
        times = Times(all_times, steer_lists=times is None or times.steer_lists)
    is_change = is_different & is_accepted
    return Merge(history, times, batch.take(is_change), replaced[is_change])


def next_times(users: Array, history: ReadableRows, times: Times) -> Array:
    """A time for a new rating of each of these users: the history's present, and after that user's other ratings."""
    distinct, positions = np.unique(users, return_inverse=True)
    latest = times.latest(history, distinct)
    now = present(times.sample(history, SAMPLED_TIMES))
    return np.where(latest < now, now, np.nextafter(latest, np.inf))[positions]


def _overlaid(
    history: LazyRows, times: Times | None, batch: RatingList, is_new: Array, keeps_times: bool, workers: Workers
) -> OverlaidRows:
    """The store stays as it is. `is_new` marks the ratings of pairs that the history lacks."""
    if not isinstance(history, OverlaidRows):
        history = OverlaidRows.over(history, times is not None, None if times is None else times.unit, workers)
    newer, newer_times = _with_ratings(history.newer, history.newer_times, batch, keeps_times)
    return history.with_newer(newer, newer_times, batch.users[is_new], batch.items[is_new])


def _with_ratings(
    table: ReadableRows, all_times: Array | None, batch: RatingList, keeps_times: bool
) -> tuple[SparseRows, Array | None]:
    """A copy of a table in memory, and of its times, in which these sorted ratings replace those of the same pairs."""
    users, counts = np.unique(batch.users, return_counts=True)
    indptr = offsets(counts)

    def with_values(old_values: Array, new_values: Array) -> SparseRows:
        old = table.with_codes(old_values)
        rows = merge_two(old.take(users), SparseRows(indptr, batch.items, new_values, table.n_columns))
        return with_rows(old, users, rows, table.n_rows)

    if keeps_times:
        all_times = with_values(np.full(table.n_cells, NO_TIME) if all_times is None else all_times, batch.times).codes
    return with_values(table.codes, batch.levels), all_times


def check_units(old_times: Array, new_times: Array) -> None:
    """A time in a finer unit would always seem the later one."""
    smaller = np.minimum(old_times, new_times)
    larger = np.maximum(old_times, new_times)
    is_unclear = (smaller > NO_TIME) & (larger > _LEAST_UNIX_TIME) & (smaller < larger / _UNIT_RATIO)
    if is_unclear.any():
        first = is_unclear.argmax()
        raise InputError(
            f"A new rating has the time {new_times[first]:.0f}, and an earlier one of the model has the time "
            f"{old_times[first]:.0f}. They seem to be in different units, so it is not clear which is later. "
            "Correct the time that is wrong, or leave the time column out, so that the new ratings count."
        )

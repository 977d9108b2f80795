"""Merging new ratings into a model's history. Of two ratings of one pair, the later counts."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.ids import IdMap
from fastmc.data.lazy_rows import LazyRows
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows
from fastmc.data.sorting import last_of_each_pair
from fastmc.data.times import SAMPLED_TIMES, comparable_times, present
from fastmc.errors import InputError
from fastmc.runtime.workers import Workers

NO_TIME = -np.inf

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

    def followed_by(self, other: "RatingList") -> "RatingList":
        return RatingList(*(np.concatenate(columns) for columns in zip(self, other, strict=True)))


class Merge(NamedTuple):
    history: ReadableRows
    times: Times | None
    changes: RatingList  # the ratings that are new, or that differ from the one that they replace
    replaced: Array  # for each change, the level that it replaces, or -1


def merged(history: ReadableRows, times: Times | None, batch: RatingList, is_timed: bool, workers: Workers) -> Merge:
    """`history` has room for the batch's ids. A batch without times is later than all before it."""
    if not len(batch.users):
        return Merge(history, times, batch, np.empty(0, np.int64))
    users = np.unique(batch.users)
    rows = history.take(users)
    all_times = _all_times(history, times) if is_timed or times is not None else None
    earlier_times = np.full(rows.n_cells, NO_TIME) if all_times is None else all_times[history.places_of(users)[1]]
    earlier = RatingList(users.repeat(rows.counts), rows.columns, rows.codes, earlier_times)

    # A new pair has the place -1, so it gets the entry that is appended.
    places = rows.find(users.searchsorted(batch.users), batch.items)
    replaced = np.append(earlier.levels.astype(np.int64), -1)[places]
    is_different = replaced != batch.levels
    if is_timed:
        replaced_times = np.append(earlier.times, NO_TIME)[places]
        check_units(replaced_times[is_different], batch.times[is_different])
        is_accepted = batch.times >= replaced_times
    else:  # a rating that is only sent again keeps its time
        is_accepted = is_different
        if all_times is not None:
            batch = batch._replace(times=next_times(batch.users, history, all_times))

    both = earlier.followed_by(batch.take(is_accepted))
    positions = np.arange(len(both.users), dtype=np.uint32)
    user_rows = users.searchsorted(both.users).astype(np.uint32)
    kept = last_of_each_pair(user_rows, both.items, positions, (len(users), history.n_columns), workers)
    if all_times is not None:
        kept_times = kept.with_codes(both.times[kept.codes])
        values = history.with_codes(all_times).with_rows(users, kept_times, history.n_rows).codes
        times = Times(values, steer_lists=times is None or times.steer_lists)
    history = history.with_rows(users, kept.with_codes(both.levels[kept.codes]), history.n_rows)
    is_change = is_different & is_accepted
    return Merge(history, times, batch.take(is_change), replaced[is_change])


def next_times(users: Array, history: ReadableRows, all_times: Array) -> Array:
    """A time for a new rating of each of these users: the history's present, and after that user's other ratings."""
    distinct, positions = np.unique(users, return_inverse=True)
    indptr, places = history.places_of(distinct)
    latest = np.full(len(distinct), NO_TIME)
    np.maximum.at(latest, np.arange(len(distinct)).repeat(np.diff(indptr)), all_times[places])
    now = present(all_times[:: 1 + len(all_times) // SAMPLED_TIMES])
    return np.where(latest < now, now, np.nextafter(latest, np.inf))[positions]


def _all_times(history: ReadableRows, times: Times | None) -> Array:
    return np.full(history.n_cells, NO_TIME) if times is None else times.numbers(history)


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

"""Merging new ratings into a model's history. Of two ratings of one pair, the later counts."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from fastmc._typing import Array
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.errors import InputError
from fastmc.io.store.stored_rows import StoredRows
from fastmc.runtime.workers import Workers

NO_TIME = -np.inf
SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

# Two times of one pair are in different units if the larger looks like a Unix time and is this many times the other.
_LEAST_UNIX_TIME = 1e8
_UNIT_RATIO = 10


@dataclass(frozen=True)
class Times:
    """When each cell of some rows was rated."""

    values: Array | None  # None where they stay in the rows' store
    unit: str | None = None  # where the times were dates, what they count since 1970

    @classmethod
    def of(cls, ratings: Ratings) -> "Times | None":
        if not ratings.cells.has_times:
            return None
        if isinstance(ratings.by_user, StoredRows):
            return cls(None, ratings.cells.time_unit)
        values = cast(Array, ratings.cells.times)
        return cls(values.astype(f"{values.dtype.kind}8", copy=False), ratings.cells.time_unit)

    def numbers(self, rows: ReadableRows) -> Array:
        """The times as float64, so that those of different tables compare. Dates become Unix times."""
        values = cast(StoredRows, rows).times() if self.values is None else self.values
        if self.unit is None:
            return values.astype(np.float64, copy=False)
        return np.where(np.isnat(values.view("M8[s]")), NO_TIME, values * SECONDS_IN[self.unit])


class Batch(NamedTuple):
    """Ratings in a model's rows and levels."""

    users: Array
    items: Array
    levels: Array
    times: Array  # NO_TIME where there is none

    def take(self, places: Array) -> "Batch":
        return Batch(*(column[places] for column in self))


class Merge(NamedTuple):
    history: ReadableRows
    times: Times | None
    changes: Batch  # the ratings that are new, or that differ from the one that they replace
    replaced: Array  # for each change, the level that it replaces, or -1


def merged(history: ReadableRows, times: Times | None, batch: Batch, is_timed: bool, workers: Workers) -> Merge:
    """`history` has room for the batch's ids. A batch without times is later than all before it."""
    users = np.unique(batch.users)
    _, cells = history.places_of(users)
    all_times = None
    if times is not None or is_timed:
        all_times = np.full(history.n_cells, NO_TIME) if times is None else times.numbers(history)
    rows = history.take(users)
    earlier_times = np.full(len(cells), NO_TIME) if all_times is None else all_times[cells]
    earlier = Batch(users.repeat(rows.counts), rows.columns, rows.codes, earlier_times)

    # A last entry serves the pairs that are not found, whose place is -1.
    found = rows.find(users.searchsorted(batch.users), batch.items)
    replaced = np.append(earlier.levels.astype(np.int64), -1)[found]
    is_change = replaced != batch.levels
    if is_timed:
        replaced_times = np.append(earlier.times, NO_TIME)[found]
        _check_units(replaced_times[is_change], batch.times[is_change])
        is_later = batch.times >= replaced_times
    else:  # a rating that is only sent again keeps its time
        is_later = is_change

    both = Batch(*map(np.concatenate, zip(earlier, batch.take(is_later), strict=True)))
    places = _last_of_each_pair(users.searchsorted(both.users), both.items, (len(users), history.n_columns), workers)
    if all_times is not None:
        new_times = places.with_codes(both.times[places.codes])
        times = Times(history.with_codes(all_times).with_rows(users, new_times, history.n_rows).codes)
    history = history.with_rows(users, places.with_codes(both.levels[places.codes]), history.n_rows)
    is_change &= is_later
    return Merge(history, times, batch.take(is_change), replaced[is_change])


def _last_of_each_pair(rows: Array, columns: Array, shape: tuple[int, int], workers: Workers) -> SparseRows:
    """Sorted rows, whose codes are places in `rows` and `columns`."""
    places = np.arange(len(rows), dtype=np.uint32)
    by_column = SparseRows.from_cells(columns, rows.astype(np.uint32), places, shape[::-1], workers)
    return by_column.transposed(workers).without_repeats()


def _check_units(old_times: Array, new_times: Array) -> None:
    """Times in a coarser unit would all seem old, and their ratings would be dropped."""
    seems_ancient = (old_times > _LEAST_UNIX_TIME) & (new_times > NO_TIME) & (new_times < old_times / _UNIT_RATIO)
    if seems_ancient.any():
        first = seems_ancient.argmax()
        raise InputError(
            f"A new rating has the time {new_times[first]:.0f}, and the model's rating of that pair has the time "
            f"{old_times[first]:.0f}. They seem to be in different units, so it is not clear which is later. "
            "Give the times as in the fit, or leave the time column out."
        )

"""Compares a day's ratings with those of the store, and writes the ones that change it as a part."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.data.times import time_numbers
from fastmc.errors import InputError
from fastmc.io.store.index import DIRECTIONS, OPPOSITE, Direction
from fastmc.io.store.layers import Layer
from fastmc.io.store.manifest import PartEntry
from fastmc.io.store.parts import stamps_of
from fastmc.io.store.store_writer import PartWriter
from fastmc.io.store.versions import converted_times, time_type_of
from fastmc.runtime.scratch import scratch_array
from fastmc.runtime.workers import Workers, spans

_UNCHANGED, _ADDED, _REPLACES = range(3)  # what a cell of the day does to the store


class Tally(NamedTuple):
    """How a day changes the counts of the store's values."""

    values: Array  # float64, ascending
    changes: Array
    n_repeated: int  # the day's pairs that the store has already

    @classmethod
    def of(cls, values: Sequence[Array], changes: Sequence[Array], n_repeated: int) -> "Tally":
        """The sum of the changes for each distinct value."""
        distinct, codes = np.unique(np.concatenate(values, dtype=np.float64), return_inverse=True)
        return cls(distinct, np.bincount(codes, np.concatenate(changes), len(distinct)).astype(np.int64), n_repeated)


class DayPart:
    """Call `compare`, and then `write`. What is known of each cell waits on disk in between.

    `row_numbers` has the store's number for each of the day's users and items. They must ascend.
    """

    def __init__(
        self, day: Ratings, row_numbers: dict[Direction, Array], time_type: np.dtype | None, scratch: Path
    ) -> None:
        self._day = day
        self._row_numbers = row_numbers
        self._time_type = time_type
        self._scratch = scratch
        self._effects = scratch_array(len(day), np.uint8, scratch)
        self._values = scratch_array(len(day), np.float64, scratch)
        self._times = None if time_type is None else time_numbers(scratch_array(len(day), time_type, scratch))
        self._by_user = day.by_user.part(slice(0, len(day.users)))

    def compare(self, layers: Sequence[Layer], time_error: str, workers: Workers) -> Tally:
        """Decide each pair as a reading of all the files would. `time_error` says why the store has no times."""
        tallies = workers.map(lambda block: self._compare_block(block, layers, time_error), self._day.by_user.blocks)
        values, changes, n_repeated = zip(*tallies, strict=True)
        return Tally.of(values, changes, sum(n_repeated))

    def write(self, commit: int, version: int, values: Array, workers: Workers) -> list[PartEntry]:
        """The part, or none if the day changes nothing. `values` are those of the new version."""
        with PartWriter(self._scratch, commit, values, version, version) as writer:
            for direction in DIRECTIONS:
                blocks = getattr(self._day, direction).blocks
                for batch in spans(len(blocks), workers.count):
                    tasks = [(direction, block) for block in blocks[batch]]
                    for rows, stamps, times in workers.map(lambda task: self._changes(*task, version, values), tasks):
                        writer.append(direction, rows, stamps, times)
            return writer.finish(self._row_numbers)

    def _compare_block(self, block: slice, layers: Sequence[Layer], time_error: str) -> Tally:
        day = self._day
        rows = day.by_user.part(block)
        cells = slice(int(day.by_user.indptr[block.start]), int(day.by_user.indptr[block.stop]))
        users = self._row_numbers["by_user"][block].repeat(rows.counts)
        items = recoded(rows.columns, self._row_numbers["by_item"])
        values = self._values[cells]
        values[:] = recoded(rows.codes, day.values)
        times = self._read_times(cells)
        repeats, old_values, old_times = _earlier_ratings(layers, users, items, times is not None)

        if day.is_implicit:
            values[repeats] += old_values
        is_change = values[repeats] != old_values
        if time_error and is_change.any():
            raise InputError(f"{time_error} The times decide which of a pair's ratings counts.")
        if times is not None:
            is_change |= times[repeats] != old_times
            if not day.is_implicit:
                is_change &= times[repeats] >= old_times
            times[repeats] = np.maximum(times[repeats], old_times)
        effects = self._effects[cells]
        effects[:] = _ADDED
        effects[repeats] = np.where(is_change, _REPLACES, _UNCHANGED)
        gained, n_gained = np.unique(values[effects != _UNCHANGED], return_counts=True)
        lost, n_lost = np.unique(old_values[is_change], return_counts=True)
        return Tally.of([gained, lost], [n_gained, -n_lost], len(repeats))

    def _read_times(self, cells: slice) -> Array | None:
        """The day's times in the store's type, where they are to wait."""
        column = self._day.cells.time_column
        day_type = time_type_of(self._day.cells)
        if self._times is None or self._time_type is None or column is None or day_type is None:
            return None
        self._times[cells] = converted_times(column[cells], day_type, self._time_type)
        return self._times[cells]

    def _changes(
        self, direction: Direction, block: slice, version: int, values: Array
    ) -> tuple[SparseRows, Array, Array | None]:
        """The cells of a block that change the store, in its numbers, with their stamps and times."""
        rows = getattr(self._day, direction).part(block)
        by_user = self._by_user
        if direction == "by_user":
            places = np.arange(by_user.indptr[block.start], by_user.indptr[block.stop])
        else:
            places = by_user.find(rows.columns, rows.row_numbers() + np.uint32(block.start))
        changed = rows.with_codes(places).select(self._effects[places] != _UNCHANGED)
        places = changed.codes
        columns = recoded(changed.columns, self._row_numbers[OPPOSITE[direction]])
        rows = SparseRows(changed.indptr, columns, values.searchsorted(self._values[places]), 0)
        times = None if self._times is None or direction == "by_item" else self._times[places]
        return rows, stamps_of(version, self._effects[places] == _REPLACES), times


def _earlier_ratings(
    layers: Sequence[Layer], users: Array, items: Array, has_times: bool
) -> tuple[Array, Array, Array]:
    """Which of these pairs the store has, and their values and times there."""
    missing = np.arange(len(users))
    found = []
    for layer in reversed(layers):
        places = layer.find(users[missing], items[missing])
        is_found = places >= 0
        places = places[is_found]
        found.append(
            (missing[is_found], layer.values_found(places), layer.times_found(places) if has_times else places)
        )
        missing = missing[~is_found]
    repeats, values, times = map(np.concatenate, zip(*found, strict=True))
    return repeats, values, times

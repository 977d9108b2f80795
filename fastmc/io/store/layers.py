"""A part as one version of the store sees it, and the merging of such layers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import CHECKSUM_BLOCK, offsets, pair_keys, recoded
from fastmc.data.row_merging import UNCHANGED, merge_two
from fastmc.data.rows import SparseRows
from fastmc.io.store.index import DIRECTIONS, OPPOSITE, Direction, Field
from fastmc.io.store.parts import StorePart, count_added
from fastmc.io.store.versions import Versions, converted_times
from fastmc.runtime.workers import row_blocks

# A search reads only a few cells of each block. To check the blocks of a part with more cells than this would make
# the time of an append grow with the store. Its damage shows when it is read.
_MOST_CHECKED = 1 << 22


class Layer:
    """Reads the cells that a part holds of one version, in the rows and codes of that version."""

    def __init__(self, part: StorePart, versions: Versions, version: int) -> None:
        self.part = part
        self.has_later_cells = version < part.entry.last
        self.row_numbers: dict[Direction, Array] = {}  # in this version, of the part's rows
        self.column_maps: dict[Direction, Array] = {}  # from the part's columns to those of this version
        for direction in DIRECTIONS:
            numbers = versions.renumbering(direction, part.entry.last, version)
            self.row_numbers[direction] = numbers[part.rows[direction].numbers]
            is_unchanged = numbers[0] == 0 and (np.diff(numbers) == 1).all()
            self.column_maps[OPPOSITE[direction]] = UNCHANGED if is_unchanged else numbers.clip(0).view(np.uint32)
        values = versions.values_at(version)
        # A value that this version lacks is only in cells that it does not show.
        codes = values.searchsorted(part.values).clip(max=len(values) - 1)
        self._code_map = codes.astype(np.min_scalar_type(len(values)))
        self._versions = versions
        self._version = version
        self._time_types = versions.time_type(part.entry.last), versions.time_type(version)

    def n_added(self, direction: Direction) -> Array:
        """For each of the part's rows, the pairs that it adds to the earlier parts."""
        rows = self.part.rows[direction]
        if not self.has_later_cells:
            return rows.n_added
        counts = []
        for block in row_blocks(rows.indptr):
            bounds = rows.indptr[block.start : block.stop + 1]
            stamps = self.field(direction, "stamps", slice(int(bounds[0]), int(bounds[-1])))
            counts.append(count_added(bounds - bounds[0], stamps, self._version))
        return np.concatenate(counts)

    def locate(self, direction: Direction, rows: slice | Array) -> tuple[Array, slice | Array]:
        """The `indptr` that some rows have in this part, and where their cells lie. An array of rows must ascend."""
        numbers = self.row_numbers[direction]
        indptr = self.part.rows[direction].indptr
        if isinstance(rows, slice):
            start, stop = numbers.searchsorted(np.array([rows.start, rows.stop], numbers.dtype))
            bounds = indptr[start : stop + 1]
            counts = np.bincount(numbers[start:stop] - rows.start, np.diff(bounds), rows.stop - rows.start)
            return offsets(counts.astype(np.int64)), slice(int(bounds[0]), int(bounds[-1]))
        own_rows, is_known = _find_numbers(numbers, rows)
        counts = (indptr[own_rows + 1] - indptr[own_rows]) * is_known
        bounds = offsets(counts)
        return bounds, np.repeat(indptr[own_rows] - bounds[:-1], counts) + np.arange(bounds[-1])

    def field(self, direction: Direction, field: Field, places: slice | Array) -> Array:
        """The part's own columns, codes or stamps, or its times in the type of this version."""
        if field == "stamps" and not self.part.entry.last:
            return np.zeros(places.stop - places.start if isinstance(places, slice) else len(places), np.uint8)
        numbers = self.part.files[f"{direction}.{field}"][places]
        return self._converted(numbers) if field == "times" else numbers

    def read(self, direction: Direction, rows: slice | Array, field: Field) -> SparseRows:
        """Some rows with the part's own columns, each pair once, and with this version's codes or times."""
        indptr, places = self.locate(direction, rows)
        cells = SparseRows(indptr, self.field(direction, "columns", places), self.field(direction, field, places), 0)
        if self.has_later_cells:
            cells = cells.select(self.field(direction, "stamps", places) <= 2 * self._version + 1)
        if field == "codes":
            cells = cells.recoded(self._code_map)
        return _last_of_each_pair(cells) if self.part.entry.is_replaced else cells

    def renumbered(self, direction: Direction, columns: Array) -> Array:
        """The part's own columns as those of this version."""
        column_map = self.column_maps[direction]
        return recoded(columns, column_map) if len(column_map) else columns

    def find(self, users: Array, items: Array) -> Array:
        """The place of each pair in the files by user, or -1. The users must ascend."""
        numbers = self.row_numbers["by_user"]
        indptr = self.part.rows["by_user"].indptr
        own_rows, is_known = _find_numbers(numbers, users)
        items = self._own_items[items]
        known = np.flatnonzero(is_known)
        places = np.full(len(users), -1)
        cuts = np.flatnonzero(np.diff(indptr[own_rows[known]] // CHECKSUM_BLOCK)) + 1
        for pairs in filter(len, np.split(known, cuts)):
            rows = own_rows[pairs]
            bounds = indptr[rows[0] : rows[-1] + 2]
            columns = self._searched("columns", slice(int(bounds[0]), int(bounds[-1])))
            found = SparseRows(bounds - bounds[0], columns, columns, 0).find(rows - rows[0], items[pairs])
            places[pairs] = np.where(found < 0, -1, bounds[0] + found)
        return places

    @cached_property
    def _own_items(self) -> Array:
        """The part's number for each item of the latest version. A later item gets a number that no cell has."""
        is_known = self._versions.first_versions["by_item"] <= self.part.entry.last
        return np.where(is_known, np.cumsum(is_known) - 1, len(is_known)).astype(np.uint32)

    def values_found(self, places: Array) -> Array:
        """The values at some places that `find` has given."""
        return self.part.values.take(self._searched("codes", places), mode="clip")

    def times_found(self, places: Array) -> Array:
        return self._converted(self._searched("times", places))

    def _searched(self, field: Field, places: slice | Array) -> Array:
        file = self.part.files[f"by_user.{field}"]
        return file[places] if self.part.n_cells <= _MOST_CHECKED else file.unchecked(places)

    def _converted(self, times: Array) -> Array:
        own_type, wanted_type = self._time_types
        assert own_type is not None
        assert wanted_type is not None
        return converted_times(times, own_type, wanted_type)


def merged_rows(direction: Direction, layers: Sequence[Layer], tables: Sequence[SparseRows]) -> SparseRows:
    """The same rows of each layer as one table, with the columns of the layers' version. Later layers win.

    Later layers are smaller, so they are merged first, and each cell of the largest is copied only once.
    """
    newest = tables[-1]
    merged = SparseRows(newest.indptr, layers[-1].renumbered(direction, newest.columns), newest.codes, 0)
    for layer, table in zip(layers[-2::-1], tables[-2::-1], strict=True):
        if table.n_cells:
            merged = merge_two(table, merged, layer.column_maps[direction])
    return merged


def _last_of_each_pair(rows: SparseRows) -> SparseRows:
    keys = pair_keys(rows.row_numbers(), rows.columns)
    return rows.select(np.diff(keys, append=-1) != 0)


def _find_numbers(numbers: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each wanted number lies among the ascending `numbers`, and whether it is there."""
    places = numbers.searchsorted(wanted.astype(numbers.dtype)).clip(max=len(numbers) - 1)
    return places, numbers[places] == wanted

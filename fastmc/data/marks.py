"""A choice among the cells of a table, at a bit for each cell."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError
from fastmc.kernels import bit_sets
from fastmc.kernels.arrays import read_only
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

_CELLS_PER_TASK = 1 << 16  # their temporary arrays stay in the cache; a multiple of CELLS_PER_RANK


class Marks:
    """Which of `n_cells` cells are marked. The marks are numbered from 0, in the order of their cells."""

    def __init__(self, bits: Array, n_cells: int) -> None:
        self.bits = read_only(bits)  # those past the last cell mean nothing
        self.n_cells = n_cells
        self._transposed: Marks | None = None

    @classmethod
    def of(cls, n_cells: int, mask_of: Callable[[slice], Array], workers: Workers) -> "Marks":
        """`mask_of` marks the chosen ones in a span of cells."""
        bits = _no_bits(n_cells)

        def fill(cells: slice) -> None:
            bits[_bytes_of(cells)] = np.packbits(mask_of(cells), bitorder="little")

        workers.map(fill, spans(n_cells, _CELLS_PER_TASK))
        return cls(bits, n_cells)

    @cached_property
    def count(self) -> int:
        return int(self.counts_before(np.array([self.n_cells]))[0])

    def __invert__(self) -> "Marks":
        return Marks(~self.bits, self.n_cells)

    def mask(self, cells: slice = slice(None)) -> Array:
        """The marks of a span of cells as booleans."""
        start, stop, _ = cells.indices(self.n_cells)
        unpacked = np.unpackbits(self.bits[_bytes_of(slice(start, stop))], bitorder="little")
        return unpacked[start % 8 :][: stop - start].view(bool)

    def counts_before(self, places: Array) -> Array:
        """The number of marks before each of the ascending places."""
        return self._counts_before(places, self._ranks)

    def cells_of(self, numbers: Array) -> Array:
        """The cell of each of these marks."""
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < self.count:
            raise IndexError(f"There are only {self.count:,} marks.")
        cells = np.empty(len(numbers), np.int64)
        bit_sets.find_marks(self.bits, self._ranks, read_only(np.ascontiguousarray(numbers, np.int64)), cells)
        return cells

    def copy_marked(self, source: Array, first_cell: int, out: Array) -> int:
        """Copy the marked entries of `source`, which starts at this cell, and count them. `out` needs one more."""
        bits = f"u{source.itemsize}"  # so that one compiled kernel serves every kind of time
        return bit_sets.copy_marked(self.bits, first_cell, read_only(source.view(bits)), out.view(bits))

    def chosen_from(self, values: Array) -> Array:
        """The marked entries of an array that has one for each cell."""
        out = np.empty(self.count + 1, values.dtype)
        self.copy_marked(values, 0, out)
        return out[:-1]

    def narrowed(self, chosen: "Marks", workers: Workers) -> "Marks":
        """Only some of these marks. `chosen` has a bit for each of them."""

        def mask_of(cells: slice) -> Array:
            mask = self.mask(cells)
            places = np.flatnonzero(mask)
            first = self._ranks[cells.start // bit_sets.CELLS_PER_RANK]
            mask[places] = chosen.mask(slice(first, first + len(places)))
            return mask

        return Marks.of(self.n_cells, mask_of, workers)

    def transposed(self, rows: ReadableRows, transposed_indptr: Array) -> "Marks":
        """The same choice among the cells of the transposed `rows`. The first call reads all of `rows`."""
        if self._transposed is None:
            bits = _no_bits(self.n_cells)
            cursors = transposed_indptr[:-1].copy()
            for cells in spans(self.n_cells):
                bit_sets.transpose_marks(self.bits, cells.start, read_only(rows.cells(cells)[0]), cursors, bits)
            if not np.array_equal(cursors, transposed_indptr[1:]):
                raise InputError("The store is damaged (its ratings by user and by item differ). Prepare it again.")
            self._transposed = Marks(bits, self.n_cells)
        return self._transposed

    def opener(self, cells: slice) -> "Callable[[], Marks]":
        """A function that gives the marks of these cells on another machine. Those further away are left behind."""
        place = _bytes_of(cells)
        return partial(_marks_with, self.bits[place], place, self.n_cells)

    def __reduce__(self) -> tuple[type["Marks"], tuple[Array, int]]:
        return Marks, (self.bits, self.n_cells)

    @cached_property
    def _ranks(self) -> Array:
        return self._counts_before(np.arange(0, self.n_cells + 1, bit_sets.CELLS_PER_RANK), np.zeros(1, np.int64))

    def _counts_before(self, places: Array, ranks: Array) -> Array:
        counts = np.empty(len(places), np.int64)
        bit_sets.count_marks(self.bits, ranks, read_only(places), counts)
        return counts


def _marks_with(some_bits: Array, place: slice, n_cells: int) -> Marks:
    bits = np.zeros(_bytes_of(slice(0, n_cells)).stop, np.uint8)  # the pages that stay 0 take no memory
    bits[place] = some_bits
    return Marks(bits, n_cells)


def _no_bits(n_cells: int) -> Array:
    n_bytes = _bytes_of(slice(0, n_cells)).stop
    check_memory(n_bytes, f"Choosing among {n_cells:,} ratings", "Use a larger machine.")
    return np.zeros(n_bytes, np.uint8)


def _bytes_of(cells: slice) -> slice:
    return slice(cells.start // 8, (cells.stop + 7) // 8)

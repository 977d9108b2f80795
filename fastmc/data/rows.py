"""Sparse rows, and the counting sorts that build them."""

import functools
import itertools
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.kernels import counting_sort
from fastmc.kernels.arrays import read_only
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, row_blocks, spans

BLOCK = 1 << 20  # cells under one checksum
_FEW_CODES, _FEW_CELLS = 8, 256


@dataclass(frozen=True)
class SparseRows:
    """Compressed sparse rows: row r holds the cells from `indptr[r]` up to `indptr[r + 1]`."""

    indptr: Array  # int64
    columns: Array  # uint32
    codes: Array  # unsigned: each cell's place in a table of values
    n_columns: int

    @classmethod
    def from_cells(
        cls, rows: Array, columns: Array, codes: Array, shape: tuple[int, int], workers: Workers
    ) -> "SparseRows":
        """Group cells by row. Within a row they keep their order."""
        return _sort_by(rows, columns.__getitem__, codes, shape, workers)

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> "SparseRows":
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.uint8), n_columns)

    @classmethod
    def one_each(cls, columns: Array, n_columns: int) -> "SparseRows":
        """One cell a row, in the given column."""
        return cls(np.arange(len(columns) + 1), columns.astype(np.uint32), np.zeros(len(columns), np.uint8), n_columns)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_cells(self) -> int:
        return int(self.indptr[-1])

    @functools.cached_property
    def counts(self) -> Array:
        """The number of cells in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    @functools.cached_property
    def blocks(self) -> list[slice]:
        """The rows in blocks of about equal work."""
        return row_blocks(self.indptr)

    def bounds(self, block: slice) -> Array:
        """The stretch of `indptr` that delimits a block of rows."""
        return self.indptr[block.start : block.stop + 1]

    def cells(self, places: slice | Array) -> tuple[Array, Array]:
        """The columns and codes of some cells."""
        return self.columns[places], self.codes[places]

    def part(self, block: slice) -> "SparseRows":
        """A block of rows by itself, without a copy of its cells."""
        bounds = self.bounds(block)
        return SparseRows(bounds - bounds[0], *self.cells(slice(int(bounds[0]), int(bounds[-1]))), self.n_columns)

    def holding(self, rows: Array) -> "tuple[SparseRows, Array]":
        """Rows in memory among which these are, and their places there. A row past the end stays past it."""
        return self, rows

    def opener(self) -> "Callable[[], SparseRows] | None":
        """What opens these rows on another machine, if they lie where it can."""
        return None

    def checksums(self) -> list[Array]:
        """With `indptr`, these tell the cells from any others."""
        return [checksums(self.columns), checksums(self.codes)]

    def with_codes(self, codes: Array) -> "SparseRows":
        return SparseRows(self.indptr, self.columns, codes, self.n_columns)

    def recoded(self, table: Array) -> "SparseRows":
        """With `table[code]` in place of each code."""
        return self.with_codes(recoded(self.codes, table))

    def grown(self, n_rows: int, n_columns: int) -> "SparseRows":
        """With empty rows and columns at the end."""
        return SparseRows(padded(self.indptr, n_rows), self.columns, self.codes, n_columns)

    def row_numbers(self, cells: slice = slice(None)) -> Array:
        """The row of each cell."""
        start, stop, _ = cells.indices(self.n_cells)
        out = np.empty(stop - start, np.uint32)
        counting_sort.spread_rows(self.indptr, int(self.indptr.searchsorted(start, "right")) - 1, start, out)
        return out

    def transposed(self, workers: Workers) -> "SparseRows":
        """The columns as rows, each in ascending order."""
        return _sort_by(self.columns, self.row_numbers, self.codes, (self.n_columns, self.n_rows), workers)

    def repeats(self) -> Array:
        """The places of the cells that the next cell repeats, given rows in ascending order."""
        earlier, later = self.columns[:-1], self.columns[1:]
        found = [np.flatnonzero(earlier[span] == later[span]) + span.start for span in spans(len(later))]
        places = np.concatenate([np.empty(0, np.int64), *found])
        ends_its_row = self.indptr[self.indptr.searchsorted(places + 1)] == places + 1
        return np.asarray(places[~ends_its_row])

    def select(self, keep: Array) -> "SparseRows":
        """Only the cells that the mask `keep` marks."""
        _check_copy(self.n_cells, 6)
        indptr = np.zeros_like(self.indptr)
        for block in self.blocks:
            counting_sort.count_kept(
                read_only(self.bounds(block)), read_only(keep), indptr[block.start : block.stop + 1]
            )
        return SparseRows(indptr, self.columns[keep], self.codes[keep], self.n_columns)

    def compacted(self, used_columns: Array) -> "SparseRows":
        """Without the empty rows, and with only the columns that the mask marks, which hold every cell."""
        columns = recoded(self.columns, (np.cumsum(used_columns) - 1).astype(np.uint32))
        return SparseRows(offsets(self.counts[self.counts > 0]), columns, self.codes, int(used_columns.sum()))

    def take(self, rows: Array) -> "SparseRows":
        """The given rows, in the given order."""
        indptr, cells = self.places_of(rows)
        return SparseRows(indptr, *self.cells(cells), self.n_columns)

    def without_repeats(self) -> "SparseRows":
        """Sorted rows, with only the last cell of each pair."""
        keep = np.ones(self.n_cells, bool)
        keep[self.repeats()] = False
        return self.select(keep)

    def find(self, rows: Array, columns: Array) -> Array:
        """The place of each pair's cell, or -1. A row past the end is empty."""
        wanted = pair_keys(rows, columns)
        order = np.argsort(wanted)
        wanted = wanted[order]
        found = np.full(len(wanted), -1)
        for block in self.blocks:
            asked = slice(*wanted.searchsorted(pair_keys(np.array([block.start, block.stop]), 0)))
            first_cell = self.indptr[block.start]
            if asked.start < asked.stop and first_cell < self.indptr[block.stop]:
                part = self.part(block)
                keys = pair_keys(part.row_numbers() + block.start, part.columns)
                places = keys.searchsorted(wanted[asked])
                found[order[asked]] = np.where(keys.take(places, mode="clip") == wanted[asked], first_cell + places, -1)
        return found

    def places_of(self, rows: Array) -> tuple[Array, Array]:
        """The `indptr` that these rows have by themselves, and where their cells lie."""
        indptr = offsets(counts := self.counts[rows])
        return indptr, np.repeat(self.indptr[rows] - indptr[:-1], counts) + np.arange(indptr[-1])

    def with_rows(self, rows: Array, replacement: "SparseRows", n_rows: int) -> "SparseRows":
        """These rows, grown to `n_rows`, with the ascending `rows` taken from `replacement`."""
        _check_copy(self.n_cells, 4 + replacement.codes.itemsize)
        old = padded(self.indptr, n_rows)
        counts = np.diff(old)
        counts[rows] = replacement.counts
        indptr, after, before = offsets(counts), np.append(0, rows + 1), np.append(rows, n_rows)
        out = SparseRows(
            indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], self.codes.dtype), replacement.n_columns
        )
        for source, starts, stops, places in (
            (self, old[after], old[before], indptr[after]),
            (replacement, replacement.indptr[:-1], replacement.indptr[1:], indptr[rows]),
        ):
            for array, target in (
                (source.columns, out.columns),
                (source.codes.astype(out.codes.dtype, copy=False), out.codes),
            ):
                stretches = target.itemsize * np.array([starts, stops, places])
                counting_sort.copy_stretches(read_only(array.view(np.uint8)), stretches, target.view(np.uint8))
        return out


def pair_keys(rows: Array, columns: Array | int) -> Array:
    """One number a pair, which sorts by row and then by column."""
    return np.asarray(rows.astype(np.int64) << 32 | columns)


def offsets(counts: Array) -> Array:
    """The `indptr` of rows with these counts."""
    indptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=indptr[1:])
    return indptr


def padded(indptr: Array, n_rows: int) -> Array:
    """The `indptr` with empty rows at the end."""
    return indptr if len(indptr) > n_rows else np.pad(indptr, (0, n_rows + 1 - len(indptr)), "edge")


def checksums(array: Array) -> Array:
    return np.array([zlib.crc32(array[block].data) for block in spans(len(array), BLOCK)], np.uint32)


def recoded(codes: Array, table: Array) -> Array:
    """table[codes], for codes within it: without NumPy's 8-byte copy of them, and no copy at all if nothing changes."""
    if len(codes) < _FEW_CELLS:
        return table.take(codes, mode="clip")
    if table.dtype == bool:
        return recoded(codes, table.view(np.uint8)).view(bool)
    if table.dtype == codes.dtype and len(table) <= len(codes) and (table == np.arange(len(table))).all():
        return codes
    out = np.empty(len(codes), table.dtype)
    has_kernel = codes.dtype == np.uint32 and table.dtype in (np.uint8, np.uint32) and codes.flags.c_contiguous
    for span in spans(len(codes)):
        if has_kernel:
            counting_sort.recode(read_only(codes[span]), np.require(table, requirements=["C", "W"]), out[span])
        else:
            table.take(codes[span], out=out[span], mode="clip")
    return out


def histogram(codes: Array, size: int) -> Array:
    """How often each code occurs."""
    counts = np.zeros(size, np.int64)
    for span in spans(len(codes)):
        if size <= _FEW_CODES:  # a counter that is raised again and again stalls; comparing does not
            counts += [np.count_nonzero(codes[span] == code) for code in range(size)]
        else:
            counting_sort.count_keys(codes[span], counts)
    return counts


def _check_copy(n_cells: int, bytes_a_cell: int) -> None:
    check_memory(bytes_a_cell * n_cells, f"A copy of {n_cells:,} ratings", "Use fewer ratings, or a larger machine.")


def _sort_by(
    keys: Array, columns_of: Callable[[slice], Array], codes: Array, shape: tuple[int, int], workers: Workers
) -> SparseRows:
    """A stable counting sort. Each thread fills its own stretch of every row."""
    _check_copy(len(keys), 4 + codes.itemsize)
    lanes = workers.thread_spans(len(keys))
    counts = workers.map(lambda lane: histogram(keys[lane], shape[0]), lanes)
    indptr = offsets(functools.reduce(np.add, counts))
    cursors = list(itertools.accumulate(counts[:-1], initial=indptr[:-1].copy()))
    rows = SparseRows(indptr, np.empty(len(keys), np.uint32), np.empty_like(codes), shape[1])

    def fill(lane: int) -> None:
        for piece in workers.pieces(lanes[lane]):
            counting_sort.scatter(keys[piece], columns_of(piece), codes[piece], cursors[lane], rows.columns, rows.codes)

    workers.map(fill, range(len(lanes)))
    return rows

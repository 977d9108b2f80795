"""One shard's rows of a sparse table, on its worker."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import histogram
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import aligned_empty, aligned_zeros
from fastmc.runtime.workers import Pass, Workers, row_blocks
from fastmc.sharding.partition import in_order
from fastmc.sharding.worker_memory import WorkerMemory

# For passes by column, the rows are transposed in tiles. The factors of a small tile's rows stay in the cache, but
# each tile has a cost for every column.
_LEAST_TILE = 1 << 22  # cells
_LEAST_CELLS_PER_COLUMN = 256


class ShardTable:
    """The rows `span` of a table in a store or in memory, numbered from 0."""

    def __init__(self, source: SparseRows | Callable[[], ReadableRows], span: slice | None = None) -> None:
        self._source = source
        self._span = span
        self._tiles: dict[int, SparseRows] = {}

    def __reduce__(self) -> Any:
        """Another worker opens the store itself."""
        return ShardTable, (self._source, self._span)

    @functools.cached_property
    def _rows(self) -> ReadableRows:
        self._memory = WorkerMemory()
        return self._source if isinstance(self._source, SparseRows) else self._source()

    @functools.cached_property
    def indptr(self) -> Array:
        bounds = self._rows.indptr if self._span is None else self._rows.bounds(self._span)
        return np.asarray(bounds - bounds[0])

    @functools.cached_property
    def blocks(self) -> list[slice]:
        return row_blocks(self.indptr)

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_columns(self) -> int:
        return self._rows.n_columns

    @property
    def n_cells(self) -> int:
        return int(self.indptr[-1])

    @property
    def nbytes(self) -> int:
        tables = [self._source, *self._tiles.values()]
        return sum(table.columns.nbytes + table.codes.nbytes for table in tables if isinstance(table, SparseRows))

    def opener(self) -> None:
        return None

    def in_memory(self) -> SparseRows:
        return self.part(slice(0, self.n_rows))

    def row_counts(self) -> Array:
        return np.diff(self.indptr)

    def part(self, block: slice) -> SparseRows:
        rows = self._rows
        if self._memory.is_crowded:
            rows.release()
        first_row = 0 if self._span is None else self._span.start
        return rows.part(slice(first_row + block.start, first_row + block.stop))

    def cells(self, workers: Workers, places: Array) -> list[Array]:
        """The columns and the codes at these ascending places."""

        def of_block(block: slice) -> tuple[Array, Array]:
            first_cell = self.indptr[block.start]
            start, stop = places.searchsorted([first_cell, self.indptr[block.stop]])
            return self.part(block if start < stop else slice(0, 0)).cells(places[start:stop] - first_cell)

        parts = workers.map(of_block, self.blocks or [slice(0, 0)])
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def column_counts(self, columns: Array | slice = slice(None)) -> Array:
        """The number of cells in these columns, or in all."""
        counts = np.zeros(self.n_columns, np.int64)
        for block in self.blocks:
            counts += histogram(self.part(block).columns, self.n_columns)
        return counts[columns]

    def column_cells(self, workers: Workers, columns: Array, ranks: Array) -> list[Array]:
        """The row and the code of some cells. Each is given by its column, and by its place among that column's."""
        answers = [self.part(slice(0, 0)).cells(slice(0))]
        places = [np.empty(0, np.intp)]
        for span, tile in self._transposed_tiles(workers):
            own = np.flatnonzero((ranks >= 0) & (ranks < tile.counts[columns]))
            rows, codes = tile.cells(tile.indptr[columns[own]] + ranks[own])
            answers.append((rows + np.uint32(span.start), codes))
            places.append(own)
            ranks = ranks - tile.counts[columns]
        return in_order(answers, places)

    def over_columns(self, work: Pass, workers: Workers) -> list[Any]:
        """A pass over the transposed table, a tile at a time."""
        results = []
        for span, tile in self._transposed_tiles(workers):
            results += workers.over(tile, work._replace(partners=tuple(array[span] for array in work.partners)))
        return results

    def sum_over_columns(self, work: Pass, row_shape: tuple[int, ...], workers: Workers) -> Array:
        """The array that such a pass fills, summed over the tiles."""
        total = aligned_zeros(self.n_columns, *row_shape)
        adding = functools.partial(_add_filled, work.task, len(work.given), threading.local())
        self.over_columns(work._replace(task=adding, updated=(total,)), workers)
        return total

    def _transposed_tiles(self, workers: Workers) -> Iterator[tuple[slice, SparseRows]]:
        """A tile that does not fit in memory is made anew each time."""
        n_tiles = max(1, self.n_cells // max(_LEAST_TILE, _LEAST_CELLS_PER_COLUMN * self.n_columns))
        starts = self.indptr.searchsorted(np.arange(n_tiles) * self.n_cells // n_tiles)
        for start, stop in itertools.pairwise([*starts.tolist(), self.n_rows]):
            if start == stop:
                continue
            span = slice(start, stop)
            tile = self._tiles.pop(start, None) or self.part(span).transposed(workers)
            if not self._memory.is_full:
                self._tiles[start] = tile
            yield span, tile


def _add_filled(
    task: Callable[..., Any], n_given: int, of_thread: threading.local, part: SparseRows, *arguments: Any
) -> None:
    """Run a task that fills an array, and add that to the array in its place."""
    total = arguments[n_given]
    if len(getattr(of_thread, "buffer", ())) < len(total):  # it is reused, since fresh memory is slow on a worker
        of_thread.buffer = aligned_empty(2 * len(total), *total.shape[1:])
    filled = of_thread.buffer[: len(total)]
    filled[:] = 0
    task(part, *arguments[:n_given], filled, *arguments[n_given + 1 :])
    total += filled

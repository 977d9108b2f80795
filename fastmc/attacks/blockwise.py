"""Passes over the ratings in small blocks, so that their memory does not grow with the number of ratings."""

import itertools
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.attacks.renumbering import next_places
from fastmc.runtime.scratch import scratch_array
from fastmc.runtime.workers import Workers, even_spans

Result = TypeVar("Result")

_BLOCK_WORK = 1 << 16  # in ratings; a larger block has fewer calls to Python, and its temporary arrays leave the cache
_ROW_COST = 10  # the arrays of one row take as much memory as this many ratings


def small_blocks(counts: Array, row_cost: int = _ROW_COST, work: int = _BLOCK_WORK) -> list[slice]:
    """Rows with these numbers of cells, in blocks of a fixed size. Only a single long row makes a larger one."""
    work_before_row = offsets(counts + row_cost)
    starts = work_before_row.searchsorted(np.arange(0, work_before_row[-1], work))
    cuts = np.unique(np.append(starts, len(counts))).tolist()
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts)]


def map_parts(function: Callable[[slice, SparseRows], Result], rows: ReadableRows, workers: Workers) -> list[Result]:
    """The result of `function(block, rows.part(block))` for each small block."""
    return workers.map(lambda block: function(block, rows.part(block)), small_blocks(rows.counts))


def cells_of(rows: ReadableRows, block: slice) -> slice:
    """Where the cells of a block of rows lie."""
    return slice(int(rows.indptr[block.start]), int(rows.indptr[block.stop]))


def cell_array(rows: ReadableRows, dtype: DTypeLike, n_cells: int | None = None) -> Array:
    """Room for a value for each cell, or for `n_cells` of them. For a store, it lies in a temporary file."""
    size = rows.n_cells if n_cells is None else n_cells
    return scratch_array(size, dtype) if rows.is_stored else np.empty(size, dtype)


def in_column_order(
    values_of: Callable[[slice, SparseRows], Array],
    dtype: DTypeLike,
    rows: ReadableRows,
    transposed: ReadableRows,
    workers: Workers,
) -> Array:
    """A `cell_array` for `transposed`, with the values that `values_of(block, part)` gives to the cells of `rows`."""
    out = cell_array(transposed, dtype)
    blocks = small_blocks(rows.counts)
    runs = [blocks[span] for span in even_spans(len(blocks), min(workers.count, len(blocks)))]
    # Each thread takes one run of blocks, and fills its own part of every column.
    cursors = np.zeros((len(runs), rows.n_columns), np.int64)
    cursors[0] = transposed.indptr[:-1]

    def count(thread: int) -> None:
        for block in runs[thread]:
            _take_places(rows.part(block), cursors[thread + 1])

    def fill(thread: int) -> None:
        for block in runs[thread]:
            if workers.is_cancelled:
                return
            part = rows.part(block)
            out[_take_places(part, cursors[thread])] = values_of(block, part).astype(out.dtype, copy=False)

    workers.map(count, range(len(runs) - 1))
    for earlier, later in itertools.pairwise(cursors):
        later += earlier
    workers.map(fill, range(len(runs)))
    return out


def _take_places(part: SparseRows, cursors: Array) -> Array:
    """The place of each cell in its column. The cursors move past them."""
    places = np.empty(part.n_cells, np.int64)
    next_places(read_only(part.columns), cursors, places)
    return places

"""Sets of cells, with a bit for each cell. Cell c has the bit c % 8 of byte c // 8, counted from the lowest."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel

CELLS_PER_RANK = 1024  # between two stored counts of marks; fewer would find a cell sooner, and take more memory

_N_MARKS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


@inlined
def _bit(bits: Array, cell: int) -> int:
    return (bits[np.uintp(cell >> 3)] >> (cell & 7)) & 1  # type: ignore[no-any-return]


@kernel
def count_marks(bits: Array, ranks: Array, places: Array, out: Array) -> None:
    """The number of marks before each of the ascending `places`. Any `ranks`, as in `find_marks`, save time."""
    byte = 0
    n_marks = 0
    for i in range(len(places)):
        rank = min(places[i] // CELLS_PER_RANK, len(ranks) - 1)
        if byte < rank * CELLS_PER_RANK // 8:
            byte = rank * CELLS_PER_RANK // 8
            n_marks = ranks[rank]
        while byte < places[i] >> 3:
            n_marks += _N_MARKS[bits[np.uintp(byte)]]
            byte += 1
        out[i] = n_marks
        for cell in range(8 * byte, places[i]):
            out[i] += _bit(bits, cell)


@kernel
def find_marks(bits: Array, ranks: Array, numbers: Array, out: Array) -> None:
    """The cell of each mark in `numbers`. `ranks` counts the marks before every CELLS_PER_RANK-th cell."""
    cell = 0
    n_before = 0  # the marks before `cell`
    for i in range(len(numbers)):
        wanted = numbers[i]
        if not n_before <= wanted < n_before + CELLS_PER_RANK // 8:
            low = 0
            high = len(ranks)
            while high - low > 1:
                middle = (low + high) // 2
                if ranks[middle] <= wanted:
                    low = middle
                else:
                    high = middle
            cell = low * CELLS_PER_RANK
            n_before = ranks[low]
        while n_before <= wanted:
            n_in_rest_of_byte = _N_MARKS[bits[np.uintp(cell >> 3)] >> (cell & 7)]
            if n_before + n_in_rest_of_byte <= wanted:
                n_before += n_in_rest_of_byte
                cell = (cell | 7) + 1
            else:
                n_before += _bit(bits, cell)
                cell += 1
        out[i] = cell - 1


@kernel
def copy_marked(bits: Array, first_cell: int, source: Array, out: Array) -> int:
    """Copy the marked entries of `source`, which starts at `first_cell`, and count them. `out` has a spare entry."""
    n_copied = 0
    for i in range(len(source)):
        out[np.uintp(n_copied)] = source[i]
        n_copied += _bit(bits, first_cell + i)
    return n_copied


@kernel
def transpose_marks(bits: Array, first_cell: int, columns: Array, cursors: Array, out: Array) -> None:
    """Mark in `out` where the marked cells from `first_cell` on lie in the transposed table.

    `cursors` holds the next place of each column there. In a damaged store, one may run past the end.
    """
    for i in range(len(columns)):
        place = cursors[columns[i]]
        cursors[columns[i]] += 1
        out[min(np.uintp(place >> 3), np.uintp(len(out) - 1))] |= _bit(bits, first_cell + i) << (place & 7)

"""The passes that turn a table of ratings into sorted sparse rows."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.vector import prefetch

_PREFETCH_DISTANCE = 64  # cells; far enough to hide a read from memory
_ROWS_IN_CACHE = 100_000  # up to here, the cache holds the current line of every row


@kernel
def wrap_around(values: Array, size: int, out: Array) -> tuple[int, int]:
    """out = values % size, a power of two. Returns the smallest and the largest value."""
    low = high = values[0]
    for i in range(len(values)):
        low = min(low, values[i])
        high = max(high, values[i])
        out[i] = values[i] & (size - 1)
    return low, high


@kernel
def mark_present(codes: Array, present: Array) -> None:
    """present[codes] = 1."""
    for code in codes:
        if not present[code]:  # a write would take the cache line away from the other threads
            present[code] = 1


@kernel
def recode(codes: Array, table: Array, out: Array) -> None:
    """out = table[codes], where a code past the end takes the last entry."""
    for i in range(len(codes)):
        out[i] = table[min(np.uintp(codes[i]), np.uintp(len(table) - 1))]


@kernel
def count_keys(keys: Array, counts: Array) -> None:
    """Add the histogram of `keys` to `counts`."""
    for key in keys:
        counts[key] += 1


@kernel
def spread_rows(indptr: Array, row: int, start: int, out: Array) -> None:
    """The row number of each cell from `start` on. `row` holds the cell at `start`."""
    n_filled = 0
    while n_filled < len(out):
        stop = min(indptr[row + 1] - start, len(out))
        for cell in range(n_filled, stop):
            out[np.uintp(cell)] = row
        n_filled = stop
        row += 1


@kernel
def find_rows(indptr: Array, cells: Array, out: Array) -> None:
    """The row number of each of the ascending `cells`."""
    row = 0
    for i in range(len(cells)):
        while indptr[row + 1] <= cells[i]:
            row += 1
        out[i] = row


@kernel
def scatter(keys: Array, columns: Array, codes: Array, cursors: Array, out_columns: Array, out_codes: Array) -> None:
    """Append each (column, code) to the row that its key names, at that row's cursor."""
    # Each row's next cache line is fetched just before it fills.
    # Among many rows, even its current line has left the cache.
    ahead = _PREFETCH_DISTANCE if len(cursors) > _ROWS_IN_CACHE else 0
    for i in range(len(keys)):
        later = min(i + ahead, len(keys) - 1) if ahead else i
        upcoming = cursors[keys[np.uintp(later)]] + 3
        prefetch(out_columns, upcoming)
        prefetch(out_codes, upcoming)
        place = np.uintp(cursors[keys[i]])
        cursors[keys[i]] += 1
        out_columns[place] = columns[i]
        out_codes[place] = codes[i]


@kernel
def count_kept(indptr: Array, keep: Array, out: Array) -> None:
    """Fill `out` with the `indptr` of the kept cells, starting from out[0]."""
    for row in range(len(indptr) - 1):
        count = 0
        for cell in range(indptr[row], indptr[row + 1]):
            count += keep[np.uintp(cell)]
        out[row + 1] = out[row] + count


@kernel
def copy_ranges(source: Array, ranges: Array, out: Array) -> None:
    """For each column (start, stop, destination) of `ranges`, copy source[start:stop] to `out`."""
    for column in range(ranges.shape[1]):
        start = ranges[0, column]
        stop = ranges[1, column]
        destination = ranges[2, column]
        for offset in range(stop - start):
            out[np.uintp(destination + offset)] = source[np.uintp(start + offset)]


@kernel
def find_cells(indptr: Array, all_columns: Array, rows: Array, columns: Array, out: Array) -> None:
    """The place of each pair's cell, or -1, by bisection in its ascending row. A row past the end is empty."""
    for i in range(len(rows)):
        out[i] = -1
        if rows[i] >= len(indptr) - 1:
            continue
        place = indptr[rows[i]]
        length = indptr[rows[i] + 1] - place
        while length > 1:
            half = length >> 1
            place += half * (all_columns[np.uintp(place + half)] <= columns[i])
            length -= half
        if length and all_columns[np.uintp(place)] == columns[i]:
            out[i] = place

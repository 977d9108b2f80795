"""The passes that turn a table of ratings into sorted sparse rows."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.vector import prefetch

_AHEAD, _ROWS_IN_CACHE = 64, 100_000


@kernel
def wrap_around(values: Array, size: int, out: Array) -> tuple[int, int]:
    """out = values % size, a power of two. Returns the least and the greatest value."""
    low = high = values[0]
    for at in range(len(values)):
        low, high = min(low, values[at]), max(high, values[at])
        out[at] = values[at] & (size - 1)
    return low, high


@kernel
def mark_present(codes: Array, present: Array) -> None:
    """present[codes] = 1."""
    for code in codes:
        if not present[code]:  # threads that only read share the cache lines in peace
            present[code] = 1


@kernel
def recode(codes: Array, table: Array, out: Array) -> None:
    """out = table[codes], where a code past the end takes the last entry."""
    for at in range(len(codes)):
        out[at] = table[min(np.uintp(codes[at]), np.uintp(len(table) - 1))]


@kernel
def count_keys(keys: Array, counts: Array) -> None:
    """Add the histogram of `keys` to `counts`."""
    for key in keys:
        counts[key] += 1


@kernel
def spread_rows(indptr: Array, row: int, start: int, out: Array) -> None:
    """The row number of each cell from `start` on. `row` holds the cell at `start`."""
    at = 0
    while at < len(out):
        stop = min(indptr[row + 1] - start, len(out))
        for cell in range(at, stop):
            out[np.uintp(cell)] = row
        at = stop
        row += 1


@kernel
def find_rows(indptr: Array, cells: Array, out: Array) -> None:
    """The row number of each of the ascending `cells`."""
    row = 0
    for at in range(len(cells)):
        while indptr[row + 1] <= cells[at]:
            row += 1
        out[at] = row


@kernel
def scatter(keys: Array, columns: Array, codes: Array, cursors: Array, out_columns: Array, out_codes: Array) -> None:
    """Append each (column, code) to the row that its key names, at that row's cursor."""
    # Each row's next cache line is fetched just before it fills. Among many rows, even its present one has gone.
    ahead = _AHEAD if len(cursors) > _ROWS_IN_CACHE else 0
    for at in range(len(keys)):
        upcoming = cursors[keys[np.uintp(min(at + ahead, len(keys) - 1) if ahead else at)]] + 3
        prefetch(out_columns, upcoming)
        prefetch(out_codes, upcoming)
        place = np.uintp(cursors[keys[at]])
        cursors[keys[at]] += 1
        out_columns[place] = columns[at]
        out_codes[place] = codes[at]


@kernel
def count_kept(indptr: Array, keep: Array, out: Array) -> None:
    """Go on from out[0] with the `indptr` that only the kept cells have."""
    for row in range(len(indptr) - 1):
        count = 0
        for cell in range(indptr[row], indptr[row + 1]):
            count += keep[np.uintp(cell)]
        out[row + 1] = out[row] + count


@kernel
def copy_stretches(source: Array, stretches: Array, out: Array) -> None:
    """For each column of `stretches`, copy source[start:stop] to a place in `out`."""
    for k in range(stretches.shape[1]):
        start, stop, place = stretches[0, k], stretches[1, k], stretches[2, k]
        for at in range(stop - start):
            out[np.uintp(place + at)] = source[np.uintp(start + at)]

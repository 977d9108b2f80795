"""The passes that turn a table of ratings into sorted sparse rows."""

import numpy as np

from fastmc.kernels.compiler import Array, kernel
from fastmc.kernels.vector import prefetch

_AHEAD = 24


@kernel
def mark_present(values: Array, low: int, present: Array) -> None:
    """present[values - low] = 1."""
    for value in values:
        if not present[np.uintp(value - low)]:  # threads that only read share the cache lines in peace
            present[np.uintp(value - low)] = 1


@kernel
def look_up(values: Array, low: int, table: Array, out: Array) -> None:
    """out = table[values - low]."""
    for at in range(len(values)):
        out[at] = table[np.uintp(values[at] - low)]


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
def scatter(keys: Array, columns: Array, codes: Array, cursors: Array, out_columns: Array, out_codes: Array) -> None:
    """Append each (column, code) to the row that its key names, at that row's cursor."""
    for at in range(len(keys)):
        upcoming = cursors[keys[np.uintp(min(at + _AHEAD, len(keys) - 1))]]
        prefetch(out_columns, upcoming)
        prefetch(out_codes, upcoming)
        place = np.uintp(cursors[keys[at]])
        cursors[keys[at]] += 1
        out_columns[place] = columns[at]
        out_codes[place] = codes[at]

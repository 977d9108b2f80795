"""Keeps the merged cells of an appended store in a temporary file, since a fit reads them many times."""

import threading
import time

import numpy as np

from fastmc._typing import Array
from fastmc.data.row_merging import ReadRows, read_cells
from fastmc.data.rows import SparseRows
from fastmc.runtime.disk_cache import CacheFile
from fastmc.runtime.workers import row_blocks

_COLUMN_BYTES = 4

# A block that is read twice is taken to be read so many more times, as in a short fit. With a higher number, more
# jobs would write a file that does not pay.
_EXPECTED_READINGS = 8
_MANY_READINGS = 32  # by then, merging has cost more than even a slow write


class MergeCache:
    """The cells of one direction. A block of rows is kept from its second reading on, so a single pass writes nothing.

    Writing a block takes from one to thirty times as long as merging it, depending on the machine. So both are timed,
    and where writing is slow, a block is kept only after many readings. The cells are the same either way.

    Blocks that find no room are merged for each reading. `n_spare_bytes` of the room are left to other uses.
    """

    def __init__(self, indptr: Array, code_type: np.dtype, n_spare_bytes: int) -> None:
        self._indptr = indptr
        self._code_type = code_type
        self._n_spare_bytes = n_spare_bytes
        self._blocks = row_blocks(indptr)
        self._bounds = indptr[[0, *(block.stop for block in self._blocks)]]  # of the blocks' cells
        self._sizes = np.diff(self._bounds)
        self._n_merged = np.zeros(len(self._blocks))  # the cells of each block that were merged and not kept
        self._is_kept = np.zeros(len(self._blocks), bool)
        self._block_locks = [threading.Lock() for _ in self._blocks]
        self._file_lock = threading.Lock()
        self._file: CacheFile | None = None  # all columns, and then all codes
        self._merge_seconds = 0.0  # of the blocks that were kept
        self._write_seconds = 0.0

    def cells(self, places: slice | Array, merge: ReadRows) -> tuple[Array, Array]:
        """The columns and codes of some cells. `merge` reads rows from the store's parts."""
        blocks = self._blocks_of(places)
        missing = blocks[~self._is_kept[blocks]]
        for block in missing.tolist():
            if self._is_due(block):
                self._keep(block, merge)
        if self._file is None or not self._is_kept[blocks].all():
            return read_cells(self._indptr, places, lambda rows: self._counted(rows, merge(rows)))
        n_cells = int(self._indptr[-1])
        columns = np.frombuffer(self._file.map, np.uint32, n_cells)
        codes = np.frombuffer(self._file.map, self._code_type, n_cells, _COLUMN_BYTES * n_cells)
        return columns[places], codes[places]

    def keep_all(self, merge: ReadRows) -> bool:
        """Returns False if there is no room for all cells."""
        missing = np.flatnonzero(~self._is_kept)
        if len(missing) and not self._has_room(self._sizes[missing].sum()):
            return False
        return all(self._keep(block, merge) for block in missing.tolist())

    def release(self) -> None:
        if self._file is not None:
            self._file.release()

    def _blocks_of(self, places: slice | Array) -> Array:
        if isinstance(places, slice):
            start, stop, _ = places.indices(int(self._indptr[-1]))
            first, last = self._block_of(np.array([start, stop - 1])).tolist()
            return np.arange(first, last + 1 if start < stop else 0)
        return np.flatnonzero(np.bincount(self._block_of(places)))

    def _block_of(self, places: Array) -> Array:
        return np.asarray(self._bounds.searchsorted(places, "right") - 1)

    def _counted(self, rows: slice | Array, merged: SparseRows) -> SparseRows:
        """Note that these rows have been merged. If threads lose a count, a block is only kept later."""
        if isinstance(rows, slice):
            self._n_merged += np.diff(self._bounds.clip(self._indptr[rows.start], self._indptr[rows.stop]))
        else:
            self._n_merged += np.bincount(self._block_of(self._indptr[rows]), merged.counts, len(self._blocks))
        return merged

    def _is_due(self, block: int) -> bool:
        n_readings = self._n_merged[block] / self._sizes[block]
        is_quick_to_write = self._write_seconds <= _EXPECTED_READINGS * self._merge_seconds
        return bool(n_readings >= (1 if is_quick_to_write else _MANY_READINGS))

    def _keep(self, block: int, merge: ReadRows) -> bool:
        with self._block_locks[block]:
            if not self._is_kept[block] and self._has_room(self._sizes[block]):
                started = time.perf_counter()
                rows = merge(self._blocks[block])
                merged = time.perf_counter()
                self._is_kept[block] = self._try_to_write(int(self._bounds[block]), rows)
                self._merge_seconds += merged - started
                self._write_seconds += time.perf_counter() - merged
            self._n_merged[block] = 0  # without room, the next try waits for another whole reading
            return bool(self._is_kept[block])

    def _has_room(self, n_cells: int) -> bool:
        n_bytes = n_cells * (_COLUMN_BYTES + self._code_type.itemsize)
        return CacheFile.is_on_disk() and CacheFile.room() >= n_bytes + self._n_spare_bytes

    def _try_to_write(self, first_cell: int, rows: SparseRows) -> bool:
        codes_start = _COLUMN_BYTES * int(self._indptr[-1])
        code_bytes = self._code_type.itemsize
        try:
            with self._file_lock:
                file = self._file = self._file or CacheFile(codes_start + code_bytes * int(self._indptr[-1]))
        except OSError:  # a limit on open files, or on their size
            return False
        has_columns = file.try_to_write(_COLUMN_BYTES * first_cell, rows.columns.data)
        return has_columns and file.try_to_write(codes_start + code_bytes * first_cell, rows.codes.data)

"""A store's files on object storage. Blocks are fetched when they are first used, and cached on the local disk."""

import threading
from collections import OrderedDict

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import CHECKSUM_BLOCK
from fastmc.io.store.mapped_columns import BlockCheck, CheckedColumn, MappedColumn
from fastmc.runtime.disk_cache import CacheFile
from fastmc.runtime.locations import Place
from fastmc.runtime.memory import check_memory
from fastmc.runtime.remote_path import RemotePath, at_once

# Blocks that the cache has no room for, but that the next reads may want too. Each takes up to 8 MB of memory.
_RECENT_BLOCKS = 4


def open_column(file: Place, dtype: np.dtype, size: int, sums: Array, is_valid: BlockCheck) -> CheckedColumn:
    if isinstance(file, RemotePath):
        return FetchedColumn(file, dtype, size, sums, is_valid)
    return MappedColumn(file, dtype, size, sums, is_valid)


class FetchedColumn(CheckedColumn):
    """Each block is checked whenever it arrives."""

    def __init__(self, file: RemotePath, dtype: np.dtype, size: int, sums: Array, is_valid: BlockCheck) -> None:
        super().__init__(file, dtype, size, sums, is_valid)
        self._remote_file = file
        try:
            self._check_length(file.stat().st_size)
        except FileNotFoundError:
            raise self._missing() from None
        self._cache = CacheFile(self.n_bytes)
        self._map = self._cache.map
        self._array = np.frombuffer(self._map, dtype)
        self._is_cached = np.zeros(len(sums), bool)
        self._block_locks = [threading.Lock() for _ in sums]  # two threads that want one block fetch it once
        self._recent: OrderedDict[int, Array] = OrderedDict()
        self._recent_lock = threading.Lock()

    def __getitem__(self, cells: slice | Array) -> Array:
        self.prefetch(cells)
        blocks = self._blocks_of(cells)
        if self._is_cached[blocks].all():
            return np.asarray(self._array[cells])
        return self._joined(cells, blocks) if isinstance(cells, slice) else self._gathered(cells, blocks)

    def unchecked(self, cells: slice | Array) -> Array:
        return self[cells]

    def prefetch(self, cells: slice | Array) -> None:
        blocks = self._blocks_of(cells)
        missing = blocks[~self._is_cached[blocks]]
        if len(missing):
            block_bytes = min(CHECKSUM_BLOCK, len(self._array)) * self.dtype.itemsize
            at_once(lambda block: len(self._block(block)), missing[: CacheFile.room() // block_bytes])

    def _joined(self, cells: slice, blocks: Array) -> Array:
        start, stop, _ = cells.indices(len(self._array))
        job = f"Reading {stop - start:,} ratings past the cache"
        check_memory(2 * (stop - start) * self.dtype.itemsize, job, "Give it room, with TMPDIR or FASTMC_CACHE_GB.")

        def piece(block: int) -> Array:
            first = block * CHECKSUM_BLOCK
            return self._block(block)[max(start - first, 0) : stop - first]

        return np.concatenate(at_once(piece, blocks))

    def _gathered(self, cells: Array, blocks: Array) -> Array:
        order = np.argsort(cells)
        ascending = cells[order]
        result = np.empty(len(cells), self.dtype)

        def fill(block: int) -> None:
            first = block * CHECKSUM_BLOCK
            run = slice(*ascending.searchsorted([first, first + CHECKSUM_BLOCK]))
            result[order[run]] = self._block(block)[ascending[run] - first]

        at_once(fill, blocks)
        return result

    def _block(self, block: int) -> Array:
        first = block * CHECKSUM_BLOCK
        with self._block_locks[block]:
            if self._is_cached[block]:
                return self._array[first : first + CHECKSUM_BLOCK]
            numbers = self._recent.get(block)
            if numbers is None:
                numbers = self._fetch(block)
                self._keep(block, numbers)
            return numbers

    def _fetch(self, block: int) -> Array:
        cells = self._cells_to_check(block)
        n_bytes = (cells.stop - cells.start) * self.dtype.itemsize
        try:
            content = self._remote_file.read_range(cells.start * self.dtype.itemsize, n_bytes)
        except FileNotFoundError:
            raise self._missing() from None
        if len(content) != n_bytes:
            raise self._damaged(f"{self._file.name} was cut short")
        return self._checked_block(block, np.frombuffer(content, self.dtype))

    def _keep(self, block: int, numbers: Array) -> None:
        if self._cache.try_to_write(block * CHECKSUM_BLOCK * self.dtype.itemsize, numbers.data):
            self._is_cached[block] = True
            return
        with self._recent_lock:
            self._recent[block] = numbers
            if len(self._recent) > _RECENT_BLOCKS:
                self._recent.popitem(last=False)

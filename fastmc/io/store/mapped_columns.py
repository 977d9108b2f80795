"""A store's files with a number for each rating: raw little-endian arrays, with a checksum for each block."""

import mmap
import os
import weakref
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.data.array_ops import CHECKSUM_BLOCK, checksums
from fastmc.errors import InputError
from fastmc.runtime.locations import Place

BlockCheck = Callable[[Array, int], bool]  # whether a run of numbers is valid, given the place of the first

_BYTES_PER_SYNC = 1 << 26  # Ctrl-C waits until the disk has taken them


def damaged_store(folder: Place, cause: object) -> InputError:
    return InputError(f"The store {folder} is damaged ({cause}). Restore it or prepare it again, then reopen it.")


def count_blocks(size: int) -> int:
    """The number of checksums for so many entries."""
    return -(-size // CHECKSUM_BLOCK)


class CheckedColumn(ABC):
    """A file to read from. Each block is checked before its first use, because kernels check no bounds."""

    _map: mmap.mmap

    def __init__(self, file: Place, dtype: np.dtype, size: int, sums: Array, is_valid: BlockCheck) -> None:
        self.checksums = sums
        self.dtype = dtype
        self.n_bytes = size * dtype.itemsize
        self._file = file
        self._size = size
        self._is_valid = is_valid

    @abstractmethod
    def __getitem__(self, cells: slice | Array) -> Array: ...

    @abstractmethod
    def unchecked(self, cells: slice | Array) -> Array:
        """For a search that reads a few cells of each block, and that can bear any value in them."""

    @abstractmethod
    def prefetch(self, cells: slice | Array) -> None:
        """Bring cells to this machine, if they are not there. They are to be read soon."""

    def release(self) -> None:
        """Leave the pages that were read to the file cache, so that they no longer count as this process's."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)

    def _blocks_of(self, cells: slice | Array) -> Array:
        if isinstance(cells, slice):
            start, stop, _ = cells.indices(self._size)
            return np.arange(start // CHECKSUM_BLOCK, count_blocks(stop) if start < stop else 0)
        return np.flatnonzero(np.bincount(cells // CHECKSUM_BLOCK))

    def _cells_to_check(self, block: int) -> slice:
        """A block and the cell before it, since the order of the cells is checked too."""
        start = int(block) * CHECKSUM_BLOCK
        return slice(max(start - 1, 0), min(start + CHECKSUM_BLOCK, self._size))

    def _checked_block(self, block: int, numbers: Array) -> Array:
        """The numbers of a block, from those of its `_cells_to_check`."""
        own_numbers = numbers[1:] if block else numbers
        if checksums(own_numbers)[0] != self.checksums[block]:
            raise self._damaged(f"block {block:,} of {self._file.name} has changed")
        if not self._is_valid(numbers, self._cells_to_check(block).start):
            raise self._damaged(f"block {block:,} of {self._file.name} has impossible values")
        return own_numbers

    def _check_length(self, n_bytes: int) -> None:
        if n_bytes != self.n_bytes:
            raise self._damaged(f"{self._file.name} has {n_bytes:,} bytes, not {self.n_bytes:,}")

    def _missing(self) -> InputError:
        return self._damaged(f"{self._file.name} is missing")

    def _damaged(self, cause: str) -> InputError:
        return damaged_store(self._file.parent, cause)


class MappedColumn(CheckedColumn):
    """A memory-mapped file. Its blocks are checked again if it has changed.

    A mapping shows whatever is copied over its file, and a read past the file's end kills the process. So do not
    keep the arrays that this returns: ask again for each use.
    """

    def __init__(self, file: Path, dtype: np.dtype, size: int, sums: Array, is_valid: BlockCheck) -> None:
        super().__init__(file, dtype, size, sums, is_valid)
        if not file.is_file():
            raise self._missing()
        # An open handle keeps the same file, even when `prepare` puts another store in its place.
        self._handle = os.open(file, os.O_RDONLY)
        weakref.finalize(self, os.close, self._handle)
        self._checked = self._change_times(), np.zeros(len(sums), bool)
        self._map = mmap.mmap(self._handle, 0, access=mmap.ACCESS_READ)
        self._array = np.frombuffer(self._map, dtype)

    def __getitem__(self, cells: slice | Array) -> Array:
        self._check(self._blocks_of(cells))
        return np.asarray(self._array[cells])

    def unchecked(self, cells: slice | Array) -> Array:
        self._change_times()
        return np.asarray(self._array[cells])

    def prefetch(self, cells: slice | Array) -> None:
        """The operating system reads ahead by itself."""

    def _change_times(self) -> tuple[int, int]:
        """When the file last changed. This also checks that it has its full length."""
        try:
            status = os.fstat(self._handle)
        except OSError as error:  # another machine has deleted it from a network's disk
            raise self._damaged(f"{self._file.name}: {error.strerror}") from error
        self._check_length(status.st_size)
        return status.st_mtime_ns, status.st_ctime_ns

    def _check(self, blocks: Array) -> None:
        checked_at, is_checked = self._checked  # one attribute, so that other threads see both or neither
        change_times = self._change_times()
        if change_times != checked_at:
            is_checked = np.zeros_like(is_checked)
            self._checked = change_times, is_checked
        for block in blocks[~is_checked[blocks]]:
            self._checked_block(block, self._array[self._cells_to_check(block)])
            is_checked[block] = True


class ColumnWriter:
    """Appends to such a file. Use it in a `with` block."""

    def __init__(self, file: Path, dtype: np.dtype) -> None:
        self.dtype = dtype.newbyteorder("<")
        self.size = 0
        self._file = file
        self._n_synced = 0
        self._sums = [0]  # the last one is still growing

    def __enter__(self) -> Self:
        self._stream = self._file.open("xb")
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def sync(self) -> None:
        self._stream.flush()
        os.fsync(self._stream.fileno())
        self._n_synced = self.size

    def append(self, numbers: Array) -> None:
        while len(numbers):
            room = CHECKSUM_BLOCK - self.size % CHECKSUM_BLOCK
            piece = np.ascontiguousarray(numbers[:room], self.dtype)
            numbers = numbers[room:]
            self._stream.write(piece.data)
            self._sums[-1] = zlib.crc32(piece.data, self._sums[-1])
            self.size += len(piece)
            if len(piece) == room:
                self._sums.append(0)
            if (self.size - self._n_synced) * self.dtype.itemsize >= _BYTES_PER_SYNC:
                self.sync()

    @property
    def checksums(self) -> Array:
        return np.array(self._sums[: count_blocks(self.size)], np.uint32)

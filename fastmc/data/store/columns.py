"""A store's files with a number for each rating: raw little-endian arrays, with a checksum for each block."""

import mmap
import os
import zlib
from pathlib import Path

import numpy as np
from typing_extensions import Self

from fastmc.data.rows import BLOCK, checksums
from fastmc.errors import InputError
from fastmc.kernels.compiler import Array

_SYNCED_AT_ONCE = 1 << 26  # bytes: Ctrl-C waits for the disk to take them


def damaged_store(folder: Path, cause: object) -> InputError:
    return InputError(f"The store {folder} is damaged ({cause}). Restore it, or prepare it again.")


class MappedColumn:
    """Kernels check no bounds, so each block is checked before its first use, and no sooner."""

    def __init__(self, file: Path, dtype: np.dtype, size: int, sums: Array, limit: int | None) -> None:
        """Every number must be below `limit`."""
        self._file, self.checksums, self._limit = file, sums, limit
        self._is_checked = np.zeros(len(sums), bool)
        try:
            if (found := file.stat().st_size) != size * dtype.itemsize:
                raise damaged_store(file.parent, f"{file.name} has {found:,} bytes, not {size * dtype.itemsize:,}")
            with file.open("rb") as stream:
                self._map = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            self._array = np.frombuffer(self._map, dtype)
        except FileNotFoundError:
            raise damaged_store(file.parent, f"{file.name} is missing") from None

    def __getitem__(self, cells: slice | Array) -> Array:
        if isinstance(cells, slice):
            start, stop, _ = cells.indices(len(self._array))
            self._check(np.arange(start // BLOCK, -(-stop // BLOCK)))
        else:
            self._check(np.flatnonzero(np.bincount(cells // BLOCK)))
        return np.asarray(self._array[cells])

    def release(self) -> None:
        """Leave the pages that were read to the file cache, so that they no longer count as this process's."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)

    def _check(self, blocks: Array) -> None:
        for block in blocks[~self._is_checked[blocks]]:
            numbers = self._array[block * BLOCK : (block + 1) * BLOCK]
            if checksums(numbers)[0] != self.checksums[block] or (
                self._limit is not None and numbers.max() >= self._limit
            ):
                raise damaged_store(self._file.parent, f"block {block:,} of {self._file.name} has changed")
            self._is_checked[block] = True


class ColumnWriter:
    """Appends to such a file. Use it in a `with` block."""

    def __init__(self, file: Path, dtype: np.dtype) -> None:
        self.dtype, self.size, self._n_synced = dtype.newbyteorder("<"), 0, 0
        self._file, self._sums = file, [0]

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
            room = BLOCK - self.size % BLOCK
            piece, numbers = np.ascontiguousarray(numbers[:room], self.dtype), numbers[room:]
            self._stream.write(piece.data)
            self._sums[-1] = zlib.crc32(piece.data, self._sums[-1])
            self.size += len(piece)
            if len(piece) == room:
                self._sums.append(0)
            if (self.size - self._n_synced) * self.dtype.itemsize >= _SYNCED_AT_ONCE:
                self.sync()

    @property
    def checksums(self) -> Array:
        return np.array(self._sums[: -(-self.size // BLOCK)], np.uint32)

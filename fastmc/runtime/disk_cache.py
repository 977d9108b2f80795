"""Room on the local disk for what has been fetched from object storage."""

import functools
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from typing import ClassVar

from fastmc.errors import InputError, shown
from fastmc.runtime.memory import available_memory
from fastmc.runtime.mounts import is_in_memory
from fastmc.runtime.scratch import has_scratch_folder, temporary_folder

_LIMIT_VARIABLE = "FASTMC_CACHE_GB"

_is_ram_disk = functools.cache(is_in_memory)  # to read the table of mounts takes as long as to write a block


class CacheFile:
    """A sparse file in the temporary folder, mapped for reading.

    It has no name. So no other process can open it, and it is gone with this object, or when the process is killed.
    Nothing is evicted from it: a fit reads its blocks in a circle, and would always evict the one that it needs next.
    """

    _all: ClassVar["weakref.WeakSet[CacheFile]"] = weakref.WeakSet()
    _lock = threading.Lock()

    def __init__(self, n_bytes: int) -> None:
        self._n_used = 0
        self._file = tempfile.TemporaryFile(dir=temporary_folder())  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._file.truncate(n_bytes)
        self.map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        with self._lock:
            self._all.add(self)

    @classmethod
    def room(cls) -> int:
        """The bytes that this process may add. It never holds more than the disk has left for others."""
        with cls._lock:
            return cls._room()

    @staticmethod
    def is_on_disk() -> bool:
        """False if the files would take memory, or if there is no folder for them."""
        return has_scratch_folder() and not _is_ram_disk(temporary_folder())

    def release(self) -> None:
        """Leave the pages that were read to the file cache."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self.map.madvise(mmap.MADV_DONTNEED)

    def try_to_write(self, offset: int, content: memoryview) -> bool:
        with self._lock:
            if content.nbytes > self._room():
                return False
            self._n_used += content.nbytes
        try:
            return os.pwrite(self._file.fileno(), content, offset) == content.nbytes
        except OSError:  # another process has filled the disk
            return False

    @classmethod
    def _room(cls) -> int:
        n_used = sum(file._n_used for file in cls._all)
        folder = temporary_folder()
        n_free = shutil.disk_usage(folder).free
        if _is_ram_disk(folder):
            n_free = min(n_free, available_memory())
        return int(max(0, min((n_free + n_used) / 2, _limit()) - n_used))


def _limit() -> float:
    text = os.environ.get(_LIMIT_VARIABLE) or "inf"
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"{_LIMIT_VARIABLE} must be a number of gigabytes, not {shown(text)}.") from None

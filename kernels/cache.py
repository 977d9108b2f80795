"""The cache of compiled kernels. A file that is damaged, or cannot be written, only costs a compilation.

Numba's own files have no checksum, so a flipped bit would be run as machine code. They also share an index, which
two processes can overwrite for each other. Here each compiled version is one file that starts with its checksum.
"""

import contextlib
import hashlib
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, with our own files. Raises RuntimeError if no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _KernelFiles(Path(self.cache_path), self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba would first load all that its compiler knows, SciPy's BLAS included, in a sixth of a second.

        A compiled kernel needs none of it, as it does without Numba's runtime. The compiler loads it for itself.
        """
        return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # such as a full disk; the job can go on without the file
            super().save_overload(signature, compiled)


class _KernelFiles:
    """One kernel's compiled versions. A key names the argument types and the processor."""

    def __init__(self, folder: Path, kernel_name: str, source_stamp: Any) -> None:
        self._folder = folder
        self._kernel_name = kernel_name
        self._source_stamp = source_stamp

    def load(self, key: Any) -> Any:
        """The compiled kernel, or None. Numba then compiles it and saves it again."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum = content[:_CHECKSUM_BYTES]
        payload = content[_CHECKSUM_BYTES:]
        if checksum != self._checksum(key, payload):
            return None
        return pickle.loads(payload)

    def save(self, key: Any, compiled: Any) -> None:
        payload = dumps(compiled)
        unfinished = self._folder / f"{uuid.uuid4().hex}.part"
        try:
            unfinished.write_bytes(self._checksum(key, payload) + payload)
            unfinished.replace(self._path(key))
        finally:
            unfinished.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._kernel_name}.*.kernel"):
            path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        # Numba's key leaves out whether the code checks its bounds.
        version = hashlib.sha256(repr((key, numba.config.BOUNDSCHECK)).encode()).hexdigest()[:16]
        return self._folder / f"{self._kernel_name}.{version}.kernel"

    def _checksum(self, key: Any, payload: bytes) -> bytes:
        """It covers the origin too, so a sound file of another kernel, source or release of Numba does not match."""
        origin = self._path(key).name, self._source_stamp, numba.__version__
        return hashlib.sha256(repr(origin).encode() + payload).digest()

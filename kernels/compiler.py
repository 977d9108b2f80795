"""How kernels are compiled: lazily, without the GIL, and cached where a folder is writable."""

import contextlib
import ctypes
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from fastmc.kernels.cache import KernelCache

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Without nnan and ninf: the kernels compare against infinities.
FAST_MATH = ("contract", "reassoc", "nsz", "arcp")

# Kernels allocate nothing, so they need no reference counts, which threads would contend for.
_OPTIONS = {"error_model": "numpy", "fastmath": set(FAST_MATH), "no_cfunc_wrapper": True, "_nrt": False}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_EDITION = hashlib.sha256(_SOURCES).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls."""
    # Numba's cache misses edits to an imported file, but it files entries under this name.
    function.__qualname__ += f"_{_EDITION}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: each process compiles for itself
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that its vectors stay in registers."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def aligned_zeros(*shape: int) -> Array:
    """float32 zeros that start on a cache line, so that no vector straddles two."""
    return _aligned(np.zeros(math.prod(shape) + 16, np.float32), shape)


def aligned_empty(*shape: int) -> Array:
    return _aligned(np.empty(math.prod(shape) + 16, np.float32), shape)


def aligned_copy(array: Array) -> Array:
    out = aligned_empty(*array.shape)
    out[...] = array
    return out


def _aligned(memory: Array, shape: tuple[int, ...]) -> Array:
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # several times faster than memory.ctypes
    return np.ndarray(shape, np.float32, memory, -address % 64)


def read_only(array: Array) -> Array:
    """A view that is as pandas and mapped files hand arrays out, so that one compiled version serves all."""
    view = array.view()
    view.flags.writeable = False
    return view

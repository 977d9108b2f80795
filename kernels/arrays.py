"""Arrays as the kernels need them: aligned, and as wide as whole vectors."""

import ctypes
import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.simd.vector import LANES

# One Newton step solves this many columns together. The stored formats and the mixtures depend on the number, so it
# stays whatever the processor is.
BLOCK_SIZE = 16

CACHE_LINE = 64  # bytes
_SPARE_FLOATS = CACHE_LINE // 4  # room to move the start of an array to a cache line


def padded_width(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


def aligned_zeros(*shape: int) -> Array:
    """float32 zeros that start on a cache line, so that no vector lies across two lines."""
    return _aligned(np.zeros(math.prod(shape) + _SPARE_FLOATS, np.float32), shape)


def aligned_empty(*shape: int) -> Array:
    return _aligned(np.empty(math.prod(shape) + _SPARE_FLOATS, np.float32), shape)


def aligned_copy(array: Array) -> Array:
    """A contiguous float32 copy."""
    out = aligned_empty(*array.shape)
    out[...] = array
    return out


def _aligned(memory: Array, shape: tuple[int, ...]) -> Array:
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # several times faster than memory.ctypes
    return np.ndarray(shape, np.float32, memory, -address % CACHE_LINE)


def read_only(array: Array) -> Array:
    """A read-only view. pandas and mapped files give such arrays, and so one compiled version serves them all."""
    view = array.view()
    view.flags.writeable = False
    return view

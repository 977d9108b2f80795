"""Arrays as the kernels need them: aligned, and as wide as whole vectors."""

import ctypes
import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.simd.vector import LANES

# One Newton step solves this many columns together. The stored formats and the mixtures depend on the number, so it
# stays whatever the processor is.
BLOCK_SIZE = 16


def padded_width(count: int) -> int:
    """`count`, rounded up to whole vectors."""
    return -(-count // LANES) * LANES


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

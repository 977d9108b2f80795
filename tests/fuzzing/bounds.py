"""Bounds checks for the kernels. Import this before anything has imported Numba.

Numba checks only indexing with brackets. So the vector loads and stores get a check of their own here.
"""

import os
import tempfile
from pathlib import Path

# Numba's cache does not tell a checked kernel from a plain one, so these must never share a folder.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(os.environ.get("NUMBA_CACHE_DIR", tempfile.gettempdir()), "fastmc-checked"))

import numpy as np
import pytest
from numba import types
from numba.core import cgutils

from fastmc.kernels.simd.vector import LANES, Emitter

_convert = Emitter.convert
_address = Emitter._address


def _convert_and_note_size(code, value, kind, wanted):
    converted = _convert(code, value, kind, wanted)
    if isinstance(kind, types.Array):
        converted.n_elements = code.context.make_array(kind)(code.context, code.builder, value).nitems
    return converted


def _checked_address(code, array, offset, index):
    for lane in 0, LANES - 1:
        element = code.builder.add(offset, offset.type(index * LANES + lane))
        cgutils.do_boundscheck(code.context, code.builder, element, array.n_elements)
    return _address(code, array, offset, index)


def switch_on():
    """Switch the checks on, and prove that both kinds work. The views end where reading on is still safe."""
    from fastmc.kernels import counting_sort
    from fastmc.kernels.linalg import dense_products

    Emitter.convert = _convert_and_note_size
    Emitter._address = _checked_address
    with pytest.raises(IndexError):
        counting_sort.count_keys(np.array([2], np.uint32), np.zeros(4, np.int64)[:2])
    tall = np.zeros((2, LANES), np.float32)
    with pytest.raises(IndexError):
        dense_products.scale_rows(tall, np.ones(2, np.float32), tall[:1])

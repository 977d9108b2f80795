"""Functions that work on NumPy arrays in Python, and on vectors or float32 numbers in a kernel.

With these and the operators, one formula serves all three.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastmc.kernels.compiler import in_kernels
from fastmc.kernels.simd import vector

Numbers: TypeAlias = Any  # an array, a vector or a float32

_LIMIT = np.float32(vector.EXP_LIMIT)


def sqrt(x: Numbers) -> Numbers:
    return np.sqrt(x)


def clamped_exp(x: Numbers) -> Numbers:
    """e to the x, for x clamped to [−30, 30]."""
    return np.exp(np.clip(x, -vector.EXP_LIMIT, vector.EXP_LIMIT))


def _clamped_exp_of_number(x: Numbers) -> Numbers:
    # Unlike min and max, these comparisons keep a NaN.
    if x < -_LIMIT:
        x = -_LIMIT
    if x > _LIMIT:
        x = _LIMIT
    return np.exp(x)


def _define(
    function: Callable[..., Any], on_vectors: Callable[..., Any], on_numbers: Callable[..., Any] | None = None
) -> None:
    """Say what `function` does in a kernel. Without `on_numbers`, Numba's own version serves for numbers."""
    in_kernels(function)(lambda x: on_vectors if x == vector.vector else on_numbers)


_define(sqrt, lambda x: vector.sqrt(x), lambda x: np.sqrt(x))
_define(clamped_exp, lambda x: vector.exp(x), _clamped_exp_of_number)
_define(abs, lambda x: vector.magnitude(x))
_define(operator.neg, lambda x: 0 - x)

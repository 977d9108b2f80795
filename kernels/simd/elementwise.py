"""Functions that work on NumPy arrays in Python, and on vectors or float32 numbers in a kernel.

With these and the operators, one formula serves all three.
"""

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from fastmc.kernels.compiler import define_in_kernels
from fastmc.kernels.simd.vector import INTS, LANES, Emitter, Value, magnitude, primitive, vector
from fastmc.kernels.simd.vector import sqrt as vector_sqrt

Numbers: TypeAlias = Any  # an array, a vector or a float32

_EXP_LIMIT = np.float32(30)  # e to this power is far from overflow, and its inverse is far from subnormal
_EXP_DEGREE = 6  # of the Taylor series; a lower one is faster, but less exact than float32
_MANTISSA_BITS = 23


def sqrt(x: Numbers) -> Numbers:
    return np.sqrt(x)


def clamped_exp(x: Numbers) -> Numbers:
    """e to the x, for x clamped to [−30, 30]. On a vector, the relative error is below 2e-6."""
    return np.exp(np.clip(x, -_EXP_LIMIT, _EXP_LIMIT))


def _exp_of_number(x: Numbers) -> Numbers:
    # Unlike min and max, these comparisons keep a NaN.
    if x < -_EXP_LIMIT:
        x = -_EXP_LIMIT
    if x > _EXP_LIMIT:
        x = _EXP_LIMIT
    return np.exp(x)


@primitive(vector, vector)
def _exp_of_vector(code: Emitter, x: Value) -> Value:
    """e^x = 2^whole × 2^fraction. A series gives the second part, and the first is added to its exponent bits."""
    builder = code.builder
    x = code.pick(">", x, code.constant(-_EXP_LIMIT))
    x = code.pick("<", x, code.constant(_EXP_LIMIT))
    power = builder.fmul(x, code.constant(1 / math.log(2)))

    # Adding 1.5 × 2²³ leaves the nearest integer in the low bits, on any processor. It is taken out again as an
    # integer, because fast-math would cancel a subtraction of floats against the addition.
    rounder = code.constant(1.5 * 2**_MANTISSA_BITS)
    rounded = builder.fadd(power, rounder)
    whole = builder.sub(builder.bitcast(rounded, INTS), builder.bitcast(rounder, INTS))
    fraction = builder.fsub(power, builder.sitofp(whole, x.type))

    coefficients = [math.log(2) ** degree / math.factorial(degree) for degree in range(_EXP_DEGREE + 1)]
    series = code.constant(coefficients.pop())
    for coefficient in reversed(coefficients):
        series = code.multiply_add(series, fraction, code.constant(coefficient))

    exponent = builder.shl(whole, ir.Constant(INTS, [_MANTISSA_BITS] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(series, INTS), exponent), x.type)


def _define(function: Any, on_vectors: Any, on_numbers: Any = None) -> None:
    """Without `on_numbers`, Numba's own version serves for numbers."""
    define_in_kernels(function, lambda argument_type: on_vectors if argument_type == vector else on_numbers)


_define(sqrt, lambda x: vector_sqrt(x), sqrt)
_define(clamped_exp, lambda x: _exp_of_vector(x), _exp_of_number)
_define(abs, lambda x: magnitude(x))
_define(operator.neg, lambda x: 0 - x)

"""Symmetric 16 × 16 matrices, kept as nine vectors and solved 16 at a time.

Band d holds the entries d places to the right of the diagonal, wrapping round; by symmetry, nine bands hold them
all. Each is the product of two rotations of a vector, and three rotations of each operand give all nine.
"""

from collections.abc import Sequence

import numpy as np
from numba import types

from fastmc._typing import Array
from fastmc.kernels.simd.vector import LANES, Emitter, Value, has_wide_registers, primitive, vector

BANDS = 9
# A system is the bands, then these.
RIDGE, TARGET = BANDS, BANDS + 1

# With few registers, a system is summed in three passes. This is the pass of each of its vectors.
PASSES = 1 if has_wide_registers() else 3
_PASS_OF = [number % PASSES for number in (0, 1, 1, 1, 1, 2, 2, 2, 2, 0, 0)]

_system = types.UniTuple(vector, TARGET + 1)


def _entries() -> Array:
    """The row and the column of each element of the bands, in the shape (2, BANDS, 16)."""
    band, lane = np.indices((BANDS, LANES))
    entries = np.array([lane - band % 3, lane + band - band % 3]) % LANES
    if not has_wide_registers():
        # After the diagonal come all first halves, then all second ones. Each lot needs only half the rotations.
        entries[:, 1:] = np.concatenate(np.split(entries[:, 1:], 2, axis=2), axis=1).reshape(2, -1, LANES)
    return np.asarray(entries)


_ROWS, _COLUMNS = _entries()
# Where each entry of the matrix lies among the bands' elements.
PLACES = np.empty((LANES, LANES), np.uint8)
PLACES[_ROWS, _COLUMNS] = PLACES[_COLUMNS, _ROWS] = np.arange(BANDS * LANES).reshape(BANDS, LANES)


@primitive(_system, types.Array, types.intp)
def load_system(code: Emitter, array: Value, offset: Value) -> Value:
    return code.pack([code.load(array, offset, k) for k in range(TARGET + 1)])


@primitive(types.void, types.Array, types.intp, _system, types.intp)
def store_system(code: Emitter, array: Value, offset: Value, system: Value, its_pass: Value) -> None:
    """Store the vectors of one pass, which is a constant. LLVM then drops the work on the others."""
    for k, x in enumerate(code.unpack(system)):
        with code.builder.if_then(code.builder.icmp_signed("==", its_pass, its_pass.type(_PASS_OF[k]))):
            code.store(array, offset, x, k)


@primitive(_system, _system, vector, vector, vector, vector)
def add_observation(code: Emitter, system: Value, x: Value, variance: Value, weight: Value, residual: Value) -> Value:
    """Add weight × outer(x, x) to the matrix, weight × variance to the ridge, and residual × x to the target."""
    weighted = code.builder.fmul(weight, x)
    products = [
        (code.shuffle(weighted, weighted, rows), code.shuffle(x, x, columns))
        for rows, columns in zip(_ROWS.tolist(), _COLUMNS.tolist(), strict=True)
    ]
    terms = zip([*products, (weight, variance), (residual, x)], code.unpack(system), strict=True)
    return code.pack([code.lanewise("fmuladd", *operands, sums) for operands, sums in terms])


@primitive(types.void, types.Array, types.intp)
def solve_lanes(code: Emitter, system: Value, offset: Value) -> None:
    """Replace the target by the x with (matrix + diag(ridge)) x = target, for a system in each lane.

    Each element of the system is a whole vector here. It is an LDLᵀ factorisation; where rounding leaves a pivot
    below its ridge, the ridge takes its place.
    """
    builder = code.builder

    def less_products(x: Value, lefts: Sequence[Value], rights: Sequence[Value]) -> Value:
        for left, right in zip(lefts, rights, strict=True):
            x = code.lanewise("fmuladd", builder.fneg(left), right, x)
        return x

    lower: list[list[Value]] = [[] for _ in range(LANES + 1)]  # the rows of L, and last the target's
    pivots: list[Value] = []
    for k in range(LANES):
        scaled = [builder.fmul(entry, pivot) for entry, pivot in zip(lower[k], pivots, strict=True)]
        places = [*PLACES[k:, k].tolist(), TARGET * LANES + k]
        bare, *column = (
            less_products(code.load(system, offset, place), row, scaled)
            for place, row in zip(places, lower[k:], strict=True)
        )
        ridge = code.load(system, offset, RIDGE * LANES + k)
        pivots.append(builder.fadd(code.pick(">", bare, code.constant(0.0)), ridge))
        inverse = builder.fdiv(code.constant(1.0), pivots[k])
        for row, entry in zip(lower[k + 1 :], column, strict=True):
            row.append(builder.fmul(entry, inverse))
    solution: list[Value] = []  # from the last element back
    for k in reversed(range(LANES)):
        solution.append(less_products(lower[LANES][k], [row[k] for row in lower[LANES - 1 : k : -1]], solution))
        code.store(system, offset, solution[-1], TARGET * LANES + k)

"""Symmetric 16 × 16 matrices, kept as nine vectors and solved 16 at a time.

Band d holds the entries d places to the right of the diagonal, wrapping round; by symmetry, nine bands hold them
all. Each is the product of two rotations of a vector, and three rotations of each operand give all nine.
"""

from collections.abc import Sequence

import numpy as np
from numba import types

from fastmc.kernels.vector import LANES, Emitter, Value, primitive, vector

BANDS = 9
# A system is the bands, then these.
RIDGE, TARGET = BANDS, BANDS + 1

_bands = types.UniTuple(vector, BANDS)


def _place(row: int, column: int) -> int:
    band = (column - row) % LANES
    return band * LANES + (row + band % 3) % LANES if band < BANDS else _place(column, row)


# Where each entry of the matrix lies among the bands' elements.
PLACES = np.array([[_place(row, column) for column in range(LANES)] for row in range(LANES)], np.uint8)


@primitive(_bands, types.Array, types.intp)
def load_bands(code: Emitter, array: Value, offset: Value) -> Value:
    return code.pack([code.load(array, offset, band) for band in range(BANDS)])


@primitive(types.void, types.Array, types.intp, _bands)
def store_bands(code: Emitter, array: Value, offset: Value, bands: Value) -> None:
    for band, x in enumerate(code.unpack(bands)):
        code.store(array, offset, x, band)


@primitive(_bands, _bands, vector, vector)
def add_square(code: Emitter, bands: Value, weight: Value, x: Value) -> Value:
    """bands + weight × outer(x, x)."""

    def rotated(x: Value, by: int) -> Value:
        return code.shuffle(x, x, [(lane + by) % LANES for lane in range(LANES)])

    weighted = code.builder.fmul(weight, x)
    return code.pack(
        [
            code.lanewise("fmuladd", rotated(weighted, -(band % 3)), rotated(x, band - band % 3), sums)
            for band, sums in enumerate(code.unpack(bands))
        ]
    )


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

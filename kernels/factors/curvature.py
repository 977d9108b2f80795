"""Linear systems with a symmetric 16 × 16 matrix. A matrix is kept as nine vectors, and 16 systems are solved at once.

Band d holds the entries that lie d places to the right of the diagonal, wrapping round. By symmetry, nine bands
hold all the entries. Each band of outer(x, x) is the product of two rotations of x, and three rotations of each
operand give all nine.
"""

from collections.abc import Sequence

import numpy as np
from numba import types

from fastmc._typing import Array
from fastmc.kernels.processor import has_wide_registers
from fastmc.kernels.simd.vector import LANES, Emitter, Value, primitive, vector

# A system (matrix + diag(ridge)) x = target consists of these vectors: the bands, the ridge and the target.
BANDS = 9
RIDGE = BANDS
TARGET = BANDS + 1
SYSTEM_VECTORS = BANDS + 2

# Narrow registers cannot hold a whole system, so it is summed in three passes.
PASSES = 1 if has_wide_registers() else 3
_PASS_OF_VECTOR = [0] * SYSTEM_VECTORS if PASSES == 1 else [0, 1, 1, 1, 1, 2, 2, 2, 2, 0, 0]

_system = types.UniTuple(vector, SYSTEM_VECTORS)


def _order_in_memory() -> Array:
    """The number of the element at each offset of a system. Elements are numbered vector by vector."""
    order = np.arange(SYSTEM_VECTORS * LANES).reshape(SYSTEM_VECTORS, LANES)
    if PASSES > 1:
        # After the diagonal come the first halves of all bands, and then the second halves. Each of those two passes
        # then needs only half of the rotations.
        order[1:BANDS] = np.concatenate(np.split(order[1:BANDS], 2, axis=1)).reshape(-1, LANES)
    return order


def _band_entries() -> Array:
    """The row and the column in the matrix at each offset of the bands, in the shape (2, BANDS, 16)."""
    band, lane = np.divmod(_order_in_memory()[:BANDS], LANES)
    rows = lane - band % 3
    return np.asarray(np.array([rows, rows + band]) % LANES)


# The order in memory depends on the processor. A system that leaves the machine goes in the order of these halves.
HALF = LANES // 2
HALF_OFFSETS = np.argsort(_order_in_memory(), axis=None)[::HALF].astype(np.uintp)

_ROWS, _COLUMNS = _band_entries()
# For each entry of the matrix, its offset among the elements of the bands.
ENTRY_OFFSETS = np.empty((LANES, LANES), np.uint8)
ENTRY_OFFSETS[_ROWS, _COLUMNS] = ENTRY_OFFSETS[_COLUMNS, _ROWS] = np.arange(BANDS * LANES).reshape(BANDS, LANES)


@primitive(_system, types.Array, types.intp)
def load_system(code: Emitter, array: Value, offset: Value) -> Value:
    return code.pack([code.load(array, offset, index) for index in range(SYSTEM_VECTORS)])


@primitive(types.void, types.Array, types.intp, _system, types.intp)
def store_system(code: Emitter, array: Value, offset: Value, system: Value, pass_number: Value) -> None:
    """Store the vectors of one pass. Its number must be a constant, so that LLVM drops the work on the others."""
    for index, x in enumerate(code.unpack(system)):
        is_in_pass = code.builder.icmp_signed("==", pass_number, pass_number.type(_PASS_OF_VECTOR[index]))
        with code.builder.if_then(is_in_pass):
            code.store(array, offset, x, index)


@primitive(_system, _system, vector, vector, vector, vector)
def add_observation(code: Emitter, system: Value, x: Value, variance: Value, weight: Value, residual: Value) -> Value:
    """Add weight × outer(x, x) to the matrix, weight × variance to the ridge, and residual × x to the target."""
    sums = code.unpack(system)
    weighted = code.builder.fmul(weight, x)
    for band in range(BANDS):
        left = code.shuffle(weighted, weighted, _ROWS[band].tolist())
        right = code.shuffle(x, x, _COLUMNS[band].tolist())
        sums[band] = code.multiply_add(left, right, sums[band])
    sums[RIDGE] = code.multiply_add(weight, variance, sums[RIDGE])
    sums[TARGET] = code.multiply_add(residual, x, sums[TARGET])
    return code.pack(sums)


@primitive(types.void, types.Array, types.intp)
def solve_systems(code: Emitter, array: Value, offset: Value) -> None:
    """Solve 16 systems, one in each lane, and replace their targets by the solutions.

    Here each element of a system is a whole vector, which holds that element of all 16 systems.
    """
    lower = _factorize(code, array, offset)
    scaled_target = lower.pop()
    solution: list[Value] = []  # from the last element to the first
    for k in reversed(range(LANES)):
        column = [row[k] for row in reversed(lower[k + 1 :])]
        solution.append(_subtract_products(code, scaled_target[k], column, solution))
        code.store(array, offset, solution[-1], TARGET * LANES + k)


def _factorize(code: Emitter, array: Value, offset: Value) -> list[list[Value]]:
    """The rows of L in matrix + diag(ridge) = LDLᵀ, without the diagonal. One more row holds (LD)⁻¹ target."""
    builder = code.builder
    lower: list[list[Value]] = [[] for _ in range(LANES + 1)]
    pivots: list[Value] = []
    for k in range(LANES):
        scaled_row = [builder.fmul(entry, pivot) for entry, pivot in zip(lower[k], pivots, strict=True)]
        indices = [*ENTRY_OFFSETS[k:, k].tolist(), TARGET * LANES + k]
        diagonal, *column = (
            _subtract_products(code, code.load(array, offset, index), row, scaled_row)
            for index, row in zip(indices, lower[k:], strict=True)
        )
        # Rounding can make the diagonal negative. The pivot is then the ridge alone.
        ridge = code.load(array, offset, RIDGE * LANES + k)
        pivots.append(builder.fadd(code.pick(">", diagonal, code.constant(0)), ridge))
        inverse = builder.fdiv(code.constant(1), pivots[k])
        for row, entry in zip(lower[k + 1 :], column, strict=True):
            row.append(builder.fmul(entry, inverse))
    return lower


def _subtract_products(code: Emitter, x: Value, lefts: Sequence[Value], rights: Sequence[Value]) -> Value:
    for left, right in zip(lefts, rights, strict=True):
        x = code.multiply_add(code.builder.fneg(left), right, x)
    return x

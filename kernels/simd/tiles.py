"""Small matrices of 16-lane rows, worked on in registers."""

from numba import types

from fastmc.kernels.compiler import FAST_MATH
from fastmc.kernels.simd.vector import LANES, Emitter, Value, has_wide_registers, primitive, vector

# The rows of a tile: as many as leave registers for the operands. It divides 16. It depends on the processor, so it
# must not shape an array that is stored, pickled or sent.
HEIGHT = 16 if has_wide_registers() else 4

_tile = types.UniTuple(vector, HEIGHT)


@primitive(_tile)
def zero_tile(code: Emitter) -> Value:
    return code.pack([code.constant(0.0)] * HEIGHT)


def _row_offsets(code: Emitter, offset: Value, stride: Value, count: int = HEIGHT) -> list[Value]:
    return [code.builder.add(offset, code.builder.mul(stride, stride.type(row))) for row in range(count)]


@primitive(_tile, types.Array, types.intp, types.intp)
def load_tile(code: Emitter, array: Value, offset: Value, stride: Value) -> Value:
    """The rows lie `stride` elements apart."""
    return code.pack([code.load(array, at) for at in _row_offsets(code, offset, stride)])


@primitive(types.void, types.Array, types.intp, types.intp, _tile)
def store_tile(code: Emitter, array: Value, offset: Value, stride: Value, tile: Value) -> None:
    for at, row in zip(_row_offsets(code, offset, stride), code.unpack(tile), strict=True):
        code.store(array, at, row)


@primitive(_tile, _tile, types.Array, types.intp, types.intp, vector)
def add_outer(code: Emitter, tile: Value, array: Value, offset: Value, stride: Value, right: Value) -> Value:
    """tile + outer(array[offset::stride], right)."""
    builder = code.builder
    left = [code.splat(builder.load(builder.gep(array, [at]))) for at in _row_offsets(code, offset, stride)]
    return code.pack([code.lanewise("fmuladd", x, right, row) for x, row in zip(left, code.unpack(tile), strict=True)])


def _exchanged(code: Emitter, x: Value, y: Value, distance: int) -> tuple[Value, Value]:
    """x and y, cut into groups of `distance` lanes, with x's odd groups and y's even ones changing places."""
    first = [lane + (LANES - distance) * bool(lane & distance) for lane in range(LANES)]
    return code.shuffle(x, y, first), code.shuffle(x, y, [lane + distance for lane in first])


def _folded(code: Emitter, x: Value, y: Value, distance: int) -> Value:
    """The sum of the two that `_exchanged` gives, for a blend and one shuffle."""
    keep = [lane + LANES * bool(lane & distance) for lane in range(LANES)]
    swap = [(lane ^ distance) + LANES * bool(lane & distance) for lane in range(LANES)]
    return code.builder.fadd(code.shuffle(x, y, keep), code.shuffle(x, y, swap))


@primitive(vector, vector, vector)
def side_by_side(code: Emitter, x: Value, y: Value) -> Value:
    """Eight lanes that add up to the total of x, then eight that add up to that of y."""
    return _folded(code, x, y, LANES // 2)


@primitive(types.UniTuple(vector, 2), types.Array, types.intp)
def half_totals(code: Emitter, array: Value, offset: Value) -> Value:
    """For 16 consecutive vectors, one a lane: the sums of their first halves, and of their second halves."""
    rows = [code.load(array, offset, row) for row in range(LANES)]
    for distance in 1, 2, 4:
        rows = [_folded(code, x, y, distance) for x, y in zip(rows[::2], rows[1::2], strict=True)]
    return code.pack(_exchanged(code, rows[0], rows[1], LANES // 2))


@primitive(types.void, types.Array, types.intp, types.intp, types.intp, types.intp)
def transpose(code: Emitter, array: Value, source: Value, source_stride: Value, target: Value, stride: Value) -> None:
    """Copy a 16 × 16 matrix within an array, with its rows as columns."""
    rows = [code.load(array, at) for at in _row_offsets(code, source, source_stride, LANES)]
    for distance in 1, 2, 4, 8:
        for row in range(LANES):
            if not row & distance:
                rows[row], rows[row + distance] = _exchanged(code, rows[row], rows[row + distance], distance)
    for at, row in zip(_row_offsets(code, target, stride, LANES), rows, strict=True):
        code.store(array, at, row)


@primitive(vector, types.Array, types.intp, types.Array, types.intp, types.Array, types.intp)
def invert_sum(
    code: Emitter, first: Value, first_at: Value, second: Value, second_at: Value, out: Value, out_at: Value
) -> Value:
    """Store the inverse of the sum of two positive definite 16 × 16 matrices. Returns the pivots.

    Their product is the determinant.
    """
    builder, zero, one = code.builder, code.constant(0.0), code.constant(1.0)
    columns = [builder.fadd(code.load(first, first_at, k), code.load(second, second_at, k)) for k in range(LANES)]
    pivots = one
    for k in range(LANES):
        pivot = code.pick(">", code.lane(columns[k], k), code.constant(1e-6))
        pivots = code.with_lane(pivots, k, pivot)
        columns[k] = builder.fmul(code.with_lane(builder.fneg(columns[k]), k, one), builder.fdiv(one, pivot))
        for j in [*range(k + 1, LANES), *range(k)]:  # the next pivot's column first
            rest = code.with_lane(columns[j], k, zero)
            columns[j] = code.lanewise("fmuladd", columns[k], code.lane(columns[j], k), rest)
    for k in range(LANES):
        code.store(out, out_at, columns[k], k)
    return pivots


@primitive(vector, types.Array, types.intp, vector)
def times_vector(code: Emitter, matrix: Value, offset: Value, x: Value) -> Value:
    """A symmetric 16 × 16 matrix times x."""
    parts = [code.builder.fmul(code.load(matrix, offset, k), code.lane(x, k)) for k in range(LANES)]
    while len(parts) > 1:
        parts = [code.builder.fadd(a, b, flags=FAST_MATH) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]

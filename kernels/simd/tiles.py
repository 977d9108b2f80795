"""Small matrices whose rows are vectors, worked on in registers. A stride is the distance between two rows."""

from collections.abc import Iterator

from numba import types

from fastmc.kernels.compiler import FAST_MATH
from fastmc.kernels.processor import has_wide_registers
from fastmc.kernels.simd.vector import LANES, Emitter, Value, primitive, vector

# The rows of a tile: as many as leave registers for the operands. It divides 16. It depends on the processor, so it
# must not shape an array that is stored, pickled or sent.
HEIGHT = 16 if has_wide_registers() else 4

_MIN_PIVOT = 1e-6  # rounding can bring the pivot of a nearly singular matrix to 0, or below

_tile = types.UniTuple(vector, HEIGHT)


@primitive(_tile)
def zero_tile(code: Emitter) -> Value:
    return code.pack([code.constant(0)] * HEIGHT)


@primitive(_tile, types.Array, types.intp, types.intp)
def load_tile(code: Emitter, array: Value, offset: Value, stride: Value) -> Value:
    return code.pack([code.load(array, row_offset) for row_offset in _row_offsets(code, offset, stride)])


@primitive(types.void, types.Array, types.intp, types.intp, _tile)
def store_tile(code: Emitter, array: Value, offset: Value, stride: Value, tile: Value) -> None:
    for row_offset, row in zip(_row_offsets(code, offset, stride), code.unpack(tile), strict=True):
        code.store(array, row_offset, row)


@primitive(_tile, _tile, types.Array, types.intp, types.intp, vector)
def add_outer(code: Emitter, tile: Value, array: Value, offset: Value, stride: Value, right: Value) -> Value:
    """tile + outer(array[offset::stride], right)."""
    rows = []
    for left_offset, row in zip(_row_offsets(code, offset, stride), code.unpack(tile), strict=True):
        left = code.builder.load(code.builder.gep(array, [left_offset]))
        rows.append(code.multiply_add(code.splat(left), right, row))
    return code.pack(rows)


@primitive(vector, vector, vector)
def side_by_side(code: Emitter, x: Value, y: Value) -> Value:
    """Eight lanes that add up to the total of x, then eight that add up to the total of y."""
    return _exchange_and_add(code, x, y, LANES // 2)


@primitive(types.UniTuple(vector, 2), types.Array, types.intp)
def half_totals(code: Emitter, array: Value, offset: Value) -> Value:
    """For 16 consecutive vectors: the sums of their first halves, and of their second halves. Each has a lane."""
    rows = [code.load(array, offset, row) for row in range(LANES)]
    for group_size in 1, 2, 4:
        rows = [_exchange_and_add(code, x, y, group_size) for x, y in _pairs(rows)]
    return code.pack(_exchange(code, rows[0], rows[1], LANES // 2))


@primitive(types.void, types.Array, types.intp, types.intp, types.intp, types.intp)
def transpose(
    code: Emitter, array: Value, source: Value, source_stride: Value, target: Value, target_stride: Value
) -> None:
    """Copy a 16 × 16 matrix within an array, with its rows as columns. `source` and `target` are offsets."""
    rows = [code.load(array, row_offset) for row_offset in _row_offsets(code, source, source_stride, LANES)]
    for group_size in 1, 2, 4, 8:
        for upper in range(LANES):
            if not _is_in_odd_group(upper, group_size):
                lower = upper + group_size
                rows[upper], rows[lower] = _exchange(code, rows[upper], rows[lower], group_size)
    for row_offset, row in zip(_row_offsets(code, target, target_stride, LANES), rows, strict=True):
        code.store(array, row_offset, row)


@primitive(vector, types.Array, types.intp, types.Array, types.intp, types.Array, types.intp)
def invert_sum(
    code: Emitter, first: Value, first_offset: Value, second: Value, second_offset: Value, out: Value, out_offset: Value
) -> Value:
    """Store the inverse of the sum of two positive definite 16 × 16 matrices, by Gauss–Jordan elimination.

    Returns the pivots. Their product is the determinant of the sum.
    """
    builder = code.builder
    zeros = code.constant(0)
    ones = code.constant(1)
    columns = [
        builder.fadd(code.load(first, first_offset, k), code.load(second, second_offset, k)) for k in range(LANES)
    ]
    pivots = ones
    for k in range(LANES):
        pivot = code.pick(">", code.splat_lane(columns[k], k), code.constant(_MIN_PIVOT))
        pivots = code.with_lane(pivots, k, pivot)
        negated = code.with_lane(builder.fneg(columns[k]), k, ones)
        columns[k] = builder.fmul(negated, builder.fdiv(ones, pivot))
        for j in [*range(k + 1, LANES), *range(k)]:  # the next pivot's column first, since the next round waits for it
            rest = code.with_lane(columns[j], k, zeros)
            columns[j] = code.multiply_add(columns[k], code.splat_lane(columns[j], k), rest)
    for k in range(LANES):
        code.store(out, out_offset, columns[k], k)
    return pivots


@primitive(vector, types.Array, types.intp, vector)
def times_vector(code: Emitter, matrix: Value, offset: Value, x: Value) -> Value:
    """A symmetric 16 × 16 matrix times x."""
    terms = [code.builder.fmul(code.load(matrix, offset, k), code.splat_lane(x, k)) for k in range(LANES)]
    while len(terms) > 1:
        terms = [code.builder.fadd(left, right, flags=FAST_MATH) for left, right in _pairs(terms)]
    return terms[0]


def _row_offsets(code: Emitter, offset: Value, stride: Value, n_rows: int = HEIGHT) -> list[Value]:
    return [code.builder.add(offset, code.builder.mul(stride, stride.type(row))) for row in range(n_rows)]


def _pairs(values: list[Value]) -> Iterator[tuple[Value, Value]]:
    """The first with the second, the third with the fourth, and so on."""
    return zip(values[::2], values[1::2], strict=True)


def _is_in_odd_group(lane: int, group_size: int) -> bool:
    return lane // group_size % 2 == 1


def _exchange(code: Emitter, x: Value, y: Value, group_size: int) -> tuple[Value, Value]:
    """Cut x and y into groups of lanes, and swap the odd groups of x with the even groups of y."""
    new_x = [LANES + lane - group_size if _is_in_odd_group(lane, group_size) else lane for lane in range(LANES)]
    new_y = [lane + group_size for lane in new_x]
    return code.shuffle(x, y, new_x), code.shuffle(x, y, new_y)


def _exchange_and_add(code: Emitter, x: Value, y: Value, group_size: int) -> Value:
    """The sum of the two results of `_exchange`. It is cheaper, because one of its shuffles moves no lane."""
    staying = []
    moving = []
    for lane in range(LANES):
        source = LANES if _is_in_odd_group(lane, group_size) else 0
        staying.append(source + lane)
        moving.append(source + (lane ^ group_size))
    return code.builder.fadd(code.shuffle(x, y, staying), code.shuffle(x, y, moving))

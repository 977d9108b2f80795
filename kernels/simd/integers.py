"""Runs of 16 integers, of any width. Nothing checks an offset."""

from llvmlite import ir
from numba import types

from fastmc.kernels.simd.vector import INTS, LANES, Emitter, Value, primitive


@primitive(types.void, types.Array, types.intp, types.Array, types.intp)
def copy_lanes(code: Emitter, source: Value, start: Value, out: Value, out_start: Value) -> None:
    """out[out_start : out_start + 16] = source[start : start + 16]. Both arrays have the same type."""
    builder = code.builder
    run = ir.VectorType(source.type.pointee, LANES).as_pointer()
    numbers = builder.load(builder.bitcast(builder.gep(source, [start]), run), align=1)
    builder.store(numbers, builder.bitcast(builder.gep(out, [out_start]), run), align=1)


@primitive(types.intp, types.Array, types.intp, types.uint32)
def lanes_at_least(code: Emitter, numbers: Value, start: Value, limit: Value) -> Value:
    """A bit for each of numbers[start : start + 16] that is ≥ limit. They are uint32."""
    builder = code.builder
    is_reached = builder.icmp_unsigned(">=", builder.bitcast(code.load(numbers, start), INTS), code.splat(limit))
    return builder.zext(builder.bitcast(is_reached, ir.IntType(LANES)), code.context.get_value_type(types.intp))

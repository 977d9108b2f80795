"""A vector of 16 float32 lanes for Numba. LLVM maps it to the processor's registers: AVX-512, AVX2, SSE or NEON.

Vectors take +, -, * and /, with each other and with numbers. An offset counts elements from the start of a
C-contiguous array, whatever its shape. Nothing checks an offset.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastmc.kernels.compiler import FAST_MATH

LANES = 16

Vector: TypeAlias = Any  # in a kernel, a vector
Value: TypeAlias = Any  # in a primitive, an LLVM value

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_BIT = ir.IntType(1)
_FLOATS = ir.VectorType(_FLOAT, LANES)
INTS = ir.VectorType(_INT, LANES)

_TINY = 2.0**-30  # the product of four such numbers is not yet subnormal


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="float32x16")


register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOATS))
vector = _VectorType()


class Emitter:
    """LLVM's builder of instructions, with the few operations that the primitives share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context = context
        self.builder = builder

    def convert(self, value: Value, given_type: Any, wanted_type: Any) -> Value:
        """An argument as a primitive sees it: an array as its address, and a number as a vector if one is wanted."""
        if isinstance(given_type, types.Array):
            return self.context.make_array(given_type)(self.context, self.builder, value).data
        if wanted_type == vector and given_type != vector:
            return self.splat(self.context.cast(self.builder, value, given_type, types.float32))
        return self.context.cast(self.builder, value, given_type, wanted_type)

    def splat(self, number: Value) -> Value:
        """A number in every lane."""
        zeros = ir.Constant(ir.VectorType(number.type, LANES), None)
        return self.splat_lane(self.builder.insert_element(zeros, number, _INT(0)), 0)

    def splat_lane(self, x: Value, lane: int) -> Value:
        """One lane of x in every lane."""
        return self.shuffle(x, x, [lane] * LANES)

    def shuffle(self, x: Value, y: Value, lanes: Sequence[int]) -> Value:
        """The chosen lanes, where those of x count from 0 and those of y from 16."""
        return self.builder.shuffle_vector(x, y, ir.Constant(INTS, list(lanes)))

    def with_lane(self, x: Value, lane: int, source: Value) -> Value:
        """x, with one lane taken from `source`."""
        lanes = list(range(LANES))
        lanes[lane] += LANES
        return self.shuffle(x, source, lanes)

    def constant(self, number: Any) -> Value:
        return ir.Constant(_FLOATS, [float(number)] * LANES)

    def load(self, array: Value, offset: Value, index: int = 0) -> Value:
        """Of the vectors that lie in a row from `offset` on, the one with this index."""
        return self.builder.load(self._address(array, offset, index), align=4)

    def store(self, array: Value, offset: Value, x: Value, index: int = 0) -> None:
        self.builder.store(x, self._address(array, offset, index), align=4)

    def pack(self, vectors: Sequence[Value]) -> Value:
        """A tuple, as kernels see it."""
        return self.context.make_tuple(self.builder, types.UniTuple(vector, len(vectors)), vectors)

    def unpack(self, vectors: Value) -> list[Value]:
        return list(cgutils.unpack_tuple(self.builder, vectors))

    def call(self, name: str, return_type: Any, *arguments: Value, **options: Any) -> Value:
        """Call one of LLVM's intrinsic functions."""
        signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments, **options)

    def lanewise(self, name: str, *arguments: Value) -> Value:
        return self.call(f"{name}.v16f32", _FLOATS, *arguments)

    def multiply_add(self, x: Value, y: Value, z: Value) -> Value:
        """x × y + z."""
        return self.lanewise("fmuladd", x, y, z)

    def pick(self, comparison: str, x: Value, y: Value) -> Value:
        """x in the lanes where the comparison with y is true, and y in the others."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, x, y), x, y)

    def _address(self, array: Value, offset: Value, index: int) -> Value:
        start = self.builder.bitcast(self.builder.gep(array, [offset]), _FLOATS.as_pointer())
        return self.builder.gep(start, [_INT(index)])


def primitive(return_type: Any, *argument_types: Any) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Turn a function that emits LLVM into one that kernels can call. They leave out its first argument."""

    def decorate(emit: Callable[..., Value]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
            code = Emitter(context, builder)
            arguments = map(code.convert, values, signature.args, argument_types)
            result = emit(code, *arguments)
            return context.get_dummy_value() if result is None else result

        @functools.wraps(emit)
        def choose_signature(_: Any, *given_types: Any) -> Any:
            return return_type(*given_types), generate

        callable_in_kernels: Callable[..., Any] = intrinsic(choose_signature)
        return callable_in_kernels

    return decorate


def _define_operators(operators: Sequence[Callable[..., Any]], instruction: str) -> None:
    operand_types = (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)

    def result_type(x: Any, y: Any) -> Any:
        is_defined = any(isinstance(x, left) and isinstance(y, right) for left, right in operand_types)
        return vector if is_defined else None

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
        operands = map(Emitter(context, builder).convert, values, signature.args, (vector, vector))
        return getattr(builder, instruction)(*operands, flags=FAST_MATH)

    for function in operators:
        type_callable(function)(lambda _: result_type)
        for left, right in operand_types:
            lower_builtin(function, left, right)(generate)


_define_operators((operator.add, operator.iadd), "fadd")
_define_operators((operator.sub, operator.isub), "fsub")
_define_operators((operator.mul, operator.imul), "fmul")
_define_operators((operator.truediv, operator.itruediv), "fdiv")


@primitive(vector, vector)
def splat(code: Emitter, x: Value) -> Value:
    """A number in every lane."""
    return x


@primitive(vector, types.Array, types.intp)
def load(code: Emitter, array: Value, offset: Value) -> Value:
    return code.load(array, offset)


@primitive(types.void, types.Array, types.intp, vector)
def store(code: Emitter, array: Value, offset: Value, x: Value) -> None:
    code.store(array, offset, x)


@primitive(types.void, types.Array, types.intp, vector)
def add_to(code: Emitter, array: Value, offset: Value, x: Value) -> None:
    code.store(array, offset, code.builder.fadd(code.load(array, offset), x, flags=FAST_MATH))


@primitive(types.void, types.Array, types.intp)
def prefetch(code: Emitter, array: Value, offset: Value) -> None:
    """Start to bring an element into the cache. An offset outside the array does no harm."""
    address = code.builder.bitcast(code.builder.gep(array, [offset]), ir.IntType(8).as_pointer())
    # The three numbers mean: for reading, into the nearest cache, and as data.
    code.call("prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


@primitive(vector, vector, types.Array, types.intp)
def look_up(code: Emitter, table: Value, indices: Value, offset: Value) -> Value:
    """table[indices[offset : offset + 16]]. The indices are int32, and below 16."""
    builder = code.builder
    chosen = builder.bitcast(code.load(indices, offset), INTS)
    result = ir.Constant(_FLOATS, None)
    for lane in range(LANES):
        entry = builder.extract_element(table, builder.extract_element(chosen, _INT(lane)))
        result = builder.insert_element(result, entry, _INT(lane))
    return result


@primitive(vector, vector, types.int32)
def first_lanes(code: Emitter, x: Value, count: Value) -> Value:
    """x with zeros from lane `count` on."""
    is_kept = code.builder.icmp_signed("<", ir.Constant(INTS, list(range(LANES))), code.splat(count))
    return code.builder.select(is_kept, x, code.constant(0))


@primitive(vector, vector, types.uint16)
def without_lanes(code: Emitter, x: Value, bits: Value) -> Value:
    """x with zeros in the lanes whose bits are set."""
    is_dropped = code.builder.bitcast(bits, ir.VectorType(_BIT, LANES))
    return code.builder.select(is_dropped, code.constant(0), x)


@primitive(vector, vector, vector, vector, vector)
def where_above(code: Emitter, x: Value, threshold: Value, then: Value, otherwise: Value) -> Value:
    """Like np.where(x > threshold, then, otherwise)."""
    return code.builder.select(code.builder.fcmp_ordered(">", x, threshold), then, otherwise)


@primitive(types.intp, vector, vector)
def lanes_reaching(code: Emitter, x: Value, threshold: Value) -> Value:
    """A bit for each lane where x ≥ threshold."""
    bits = code.builder.bitcast(code.builder.fcmp_ordered(">=", x, threshold), ir.IntType(LANES))
    return code.builder.zext(bits, code.context.get_value_type(types.intp))


@primitive(types.intp, types.intp)
def lowest_bit(code: Emitter, bits: Value) -> Value:
    """The position of the lowest bit that is set. At least one must be set."""
    return code.builder.cttz(bits, _BIT(1))


@primitive(vector, vector)
def sqrt(code: Emitter, x: Value) -> Value:
    return code.lanewise("sqrt", x)


@primitive(vector, vector)
def magnitude(code: Emitter, x: Value) -> Value:
    return code.lanewise("fabs", x)


@primitive(vector, vector, vector)
def larger(code: Emitter, x: Value, y: Value) -> Value:
    """The larger of x and y in each lane, or y where there is a NaN."""
    return code.pick(">", x, y)


@primitive(vector, vector)
def flush_to_zero(code: Emitter, x: Value) -> Value:
    """x with tiny lanes set to 0. Their products would become subnormal, which is very slow on some processors."""
    is_tiny = code.builder.fcmp_ordered("<", code.lanewise("fabs", x), code.constant(_TINY))
    return code.builder.select(is_tiny, code.constant(0), x)


@primitive(types.float32, vector)
def total(code: Emitter, x: Value) -> Value:
    """The sum of the lanes."""
    return code.call("vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(0.0), x, fastmath=FAST_MATH)


@primitive(types.float32, vector)
def product(code: Emitter, x: Value) -> Value:
    """The product of the lanes."""
    return code.call("vector.reduce.fmul.v16f32", _FLOAT, _FLOAT(1.0), x, fastmath=FAST_MATH)

"""A 16-lane float32 value for Numba. LLVM lowers it to the host's registers: AVX-512, AVX2, SSE or NEON.

Vectors take +, -, * and /, with each other and with scalars. Offsets count elements from the start of a
C-contiguous array, whatever its shape, and nothing checks them.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fastmc.kernels.compiler import FAST_MATH

LANES = 16
EXP_LIMIT = 30.0  # e to this power is far from overflow, and its inverse far from subnormal numbers

Vector: TypeAlias = Any  # in a kernel, a vector
Value: TypeAlias = Any  # in a primitive, an LLVM value

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="float32x16")


register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
vector = _VectorType()


def has_wide_registers() -> bool:
    """Whether Numba's target holds a vector in one register."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
    return "+avx512f" in features


class Emitter:
    """LLVM's builder, with the few moves that the primitives share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def convert(self, value: Value, kind: Any, wanted: Any) -> Value:
        """An argument as a primitive sees it: an array as its address, a scalar as a vector if one is wanted."""
        if isinstance(kind, types.Array):
            return self.context.make_array(kind)(self.context, self.builder, value).data
        if wanted == vector and kind != vector:
            return self.splat(self.context.cast(self.builder, value, kind, types.float32))
        return self.context.cast(self.builder, value, kind, wanted)

    def splat(self, scalar: Value) -> Value:
        kind = ir.VectorType(scalar.type, LANES)
        return self.lane(self.builder.insert_element(ir.Constant(kind, None), scalar, _INT(0)), 0)

    def lane(self, x: Value, lane: int) -> Value:
        """One lane in every lane."""
        return self.shuffle(x, x, [lane] * LANES)

    def shuffle(self, x: Value, y: Value, lanes: Sequence[int]) -> Value:
        return self.builder.shuffle_vector(x, y, ir.Constant(_INTS, list(lanes)))

    def with_lane(self, x: Value, lane: int, source: Value) -> Value:
        """x, with one lane taken from `source`."""
        return self.shuffle(x, source, [at + LANES * (at == lane) for at in range(LANES)])

    def constant(self, number: float) -> Value:
        return ir.Constant(_FLOATS, [number] * LANES)

    def load(self, array: Value, offset: Value, vectors_on: int = 0) -> Value:
        return self.builder.load(self._address(array, offset, vectors_on), align=4)

    def store(self, array: Value, offset: Value, x: Value, vectors_on: int = 0) -> None:
        self.builder.store(x, self._address(array, offset, vectors_on), align=4)

    def pack(self, vectors: Sequence[Value]) -> Value:
        return self.context.make_tuple(self.builder, types.UniTuple(vector, len(vectors)), vectors)

    def unpack(self, vectors: Value) -> list[Value]:
        return list(cgutils.unpack_tuple(self.builder, vectors))

    def call(self, name: str, returns: Any, *arguments: Value, **options: Any) -> Value:
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments, **options)

    def lanewise(self, name: str, *arguments: Value) -> Value:
        return self.call(f"{name}.v16f32", _FLOATS, *arguments)

    def pick(self, comparison: str, x: Value, y: Value) -> Value:
        """x where it compares so with y, else y."""
        return self.builder.select(self.builder.fcmp_ordered(comparison, x, y), x, y)

    def _address(self, array: Value, offset: Value, vectors_on: int) -> Value:
        start = self.builder.bitcast(self.builder.gep(array, [offset]), _FLOATS.as_pointer())
        return self.builder.gep(start, [_INT(vectors_on)])


def primitive(returns: Any, *takes: Any) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Turn a function that emits LLVM into one that kernels call, without its first argument."""

    def decorate(emit: Callable[..., Value]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
            code = Emitter(context, builder)
            result = emit(code, *map(code.convert, values, signature.args, takes))
            return context.get_dummy_value() if result is None else result

        @functools.wraps(emit)
        def typed(_: Any, *kinds: Any) -> Any:
            return returns(*kinds), generate

        callable_in_kernels: Callable[..., Any] = intrinsic(typed)
        return callable_in_kernels

    return decorate


def _define_operator(operations: Sequence[Callable[..., Any]], instruction: str) -> None:
    def typer(x: Any, y: Any) -> Any:
        fits = vector in (x, y) and all(kind == vector or isinstance(kind, types.Number) for kind in (x, y))
        return vector if fits else None

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
        operands = map(Emitter(context, builder).convert, values, signature.args, (vector, vector))
        return getattr(builder, instruction)(*operands, flags=FAST_MATH)

    for operation in operations:
        type_callable(operation)(lambda _: typer)
        for kinds in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
            lower_builtin(operation, *kinds)(generate)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")


@primitive(vector, vector)
def splat(code: Emitter, x: Value) -> Value:
    """A scalar in every lane."""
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
    address = code.builder.bitcast(code.builder.gep(array, [offset]), ir.IntType(8).as_pointer())
    code.call("prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


@primitive(vector, vector, types.Array, types.intp)
def look_up(code: Emitter, table: Value, places: Value, offset: Value) -> Value:
    """The lanes of `table` that 16 int32 `places` name, each below 16."""
    builder, result = code.builder, ir.Constant(_FLOATS, None)
    wanted = builder.bitcast(code.load(places, offset), _INTS)
    for lane in map(_INT, range(LANES)):
        entry = builder.extract_element(table, builder.extract_element(wanted, lane))
        result = builder.insert_element(result, entry, lane)
    return result


@primitive(vector, vector, types.int32)
def first_lanes(code: Emitter, x: Value, count: Value) -> Value:
    """x with zeros from lane `count` on."""
    kept = code.builder.icmp_signed("<", ir.Constant(_INTS, list(range(LANES))), code.splat(count))
    return code.builder.select(kept, x, code.constant(0.0))


@primitive(vector, vector, types.uint16)
def without_lanes(code: Emitter, x: Value, bits: Value) -> Value:
    """x with zeros in the lanes whose bits are set."""
    return code.builder.select(code.builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES)), code.constant(0.0), x)


@primitive(vector, vector, vector, vector, vector)
def where_above(code: Emitter, x: Value, bar: Value, then: Value, otherwise: Value) -> Value:
    return code.builder.select(code.builder.fcmp_ordered(">", x, bar), then, otherwise)


@primitive(types.intp, vector, vector)
def lanes_reaching(code: Emitter, x: Value, bar: Value) -> Value:
    """A bit for each lane where x ≥ bar."""
    bits = code.builder.bitcast(code.builder.fcmp_ordered(">=", x, bar), ir.IntType(LANES))
    return code.builder.zext(bits, code.context.get_value_type(types.intp))


@primitive(types.intp, types.intp)
def lowest_bit(code: Emitter, bits: Value) -> Value:
    """The place of the lowest bit that is set."""
    return code.builder.cttz(bits, ir.IntType(1)(1))


@primitive(vector, vector)
def sqrt(code: Emitter, x: Value) -> Value:
    return code.lanewise("sqrt", x)


@primitive(vector, vector)
def magnitude(code: Emitter, x: Value) -> Value:
    return code.lanewise("fabs", x)


@primitive(vector, vector, vector)
def larger(code: Emitter, x: Value, y: Value) -> Value:
    return code.pick(">", x, y)


@primitive(vector, vector)
def flush_to_zero(code: Emitter, x: Value) -> Value:
    """x with tiny lanes set to 0. Left to decay, their products turn subnormal, which some CPUs crawl through."""
    tiny = code.builder.fcmp_ordered("<", code.lanewise("fabs", x), code.constant(2.0**-30))
    return code.builder.select(tiny, code.constant(0.0), x)


@primitive(vector, vector)
def exp(code: Emitter, x: Value) -> Value:
    """e to the x, within 2e-6 of its value, for x clamped to [−30, 30]."""
    builder, constant = code.builder, code.constant
    power = builder.fmul(
        code.pick("<", code.pick(">", x, constant(-EXP_LIMIT)), constant(EXP_LIMIT)), constant(1 / math.log(2))
    )
    # Adding 1.5 × 2²³ leaves the nearest integer in the low bits, on any CPU. It is taken out again as an
    # integer, because fast-math would cancel a subtraction of floats against the addition.
    magic = constant(1.5 * 2**23)
    whole = builder.sub(builder.bitcast(builder.fadd(power, magic), _INTS), builder.bitcast(magic, _INTS))
    fraction = builder.fsub(power, builder.sitofp(whole, _FLOATS))
    series = constant(0.0)
    for degree in reversed(range(7)):
        term = constant(math.log(2) ** degree / math.factorial(degree))
        series = term if degree == 6 else code.lanewise("fmuladd", series, fraction, term)
    exponent = builder.shl(whole, ir.Constant(_INTS, [23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)


@primitive(types.float32, vector)
def total(code: Emitter, x: Value) -> Value:
    """The sum of the lanes."""
    return code.call("vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(0.0), x, fastmath=FAST_MATH)


@primitive(types.float32, vector)
def product(code: Emitter, x: Value) -> Value:
    """The product of the lanes."""
    return code.call("vector.reduce.fmul.v16f32", _FLOAT, _FLOAT(1.0), x, fastmath=FAST_MATH)

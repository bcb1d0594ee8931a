"""A Numba type of 16 float32 lanes, which LLVM maps onto whatever vector registers the processor has.

Loops over a splat's few pixels are too short for automatic vectorization, so the kernels spell it out.
Lanes take +, -, * and / with each other and with scalars. These functions run only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)
MANTISSA_BITS = 23


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes = LanesType()


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, FLOATS)


def _emit(result: Any, operands: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code: `build(builder, *vectors)`, with scalars spread over all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def as_vector(value: Any, kind: Any) -> Any:
            if kind == lanes:
                return value
            scalar = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(FLOATS(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, INTEGERS(None))

        return build(builder, *map(as_vector, values, signature.args))

    return result(*operands), generate


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, **options)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _emit(lanes, (a, b), lambda ll, a, b: getattr(ll, instruction)(a, b, flags=["contract"]))

    def implement(a: Any, b: Any) -> Any:
        return apply(a, b)

    @overload(function)
    def resolve(a: Any, b: Any) -> Any:
        return implement if lanes in (a, b) else None


for _function, _instruction in [
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _define_operator(_function, _instruction)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _emit(lanes, (value,), lambda ll, value: value)


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""
    return _emit(
        lanes, (a, b, then, otherwise), lambda ll, a, b, x, y: ll.select(ll.fcmp_ordered("<", a, b), x, y)
    )


@intrinsic
def all_less(_: Any, a: Any, b: Any) -> Any:
    """Whether a < b in every lane."""

    def build(ll: Any, a: Any, b: Any) -> Any:
        bits = ll.bitcast(ll.fcmp_ordered("<", a, b), ir.IntType(LANES))
        return ll.icmp_unsigned("==", bits, bits.type(-1))

    return _emit(types.boolean, (a, b), build)


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def build(ll: Any, value: Any) -> Any:
        zero = ir.FloatType()(-0.0)
        return _call(ll, "vector.reduce.fadd", zero.type, zero, value, fastmath=["reassoc"])

    return _emit(types.float32, (value,), build)


@intrinsic
def nearest_whole(_: Any, value: Any) -> Any:
    return _emit(lanes, (value,), lambda ll, value: _call(ll, "rint", FLOATS, value))


@intrinsic
def times_power_of_two(_: Any, value: Any, exponent: Any) -> Any:
    """value * 2 ** exponent, for whole exponents that leave the result a normal float."""

    def build(ll: Any, value: Any, exponent: Any) -> Any:
        shifted = ll.shl(ll.fptosi(exponent, INTEGERS), INTEGERS([MANTISSA_BITS] * LANES))
        return ll.bitcast(ll.add(ll.bitcast(value, INTEGERS), shifted), FLOATS)

    return _emit(lanes, (value, exponent), build)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, FLOATS.as_pointer()), [values[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """One row of a contiguous float32 array [rows, 16]."""
    return lanes(array, types.intp), lambda context, builder, signature, values: builder.load(
        _address(context, builder, signature, values), align=4
    )


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Overwrite one row of a contiguous float32 array [rows, 16]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, lanes), generate

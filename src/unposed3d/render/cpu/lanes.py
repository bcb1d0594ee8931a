"""A Numba type of 16 float32 lanes, which LLVM maps onto whatever vector registers the processor has.

Loops over a splat's few pixels are too short for automatic vectorization, so the kernels spell it out.
Lanes take +, -, * and / with each other and with scalars. These functions run only inside compiled code,
and don't check bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

BLOCK = 4  # pixels on each side of the square that fills the lanes
LANES = BLOCK * BLOCK
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)
MANTISSA_BITS = 23
PREFETCH_FOR_READING = (0, 3, 1)  # LLVM's flags: read, keep in every cache level, data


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


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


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
    return _emit(lanes, (a, b, then, otherwise), lambda ll, a, b, x, y: ll.select(ll.fcmp_ordered("<", a, b), x, y))


@intrinsic
def all_less(_: Any, a: Any, b: Any) -> Any:
    """Whether a < b in every lane."""

    def build(ll: Any, a: Any, b: Any) -> Any:
        bits = ll.bitcast(ll.fcmp_ordered("<", a, b), ir.IntType(LANES))
        return ll.icmp_unsigned("==", bits, bits.type(-1))

    return _emit(types.boolean, (a, b), build)


@intrinsic
def nearest_whole(_: Any, value: Any) -> Any:
    return _emit(lanes, (value,), lambda ll, value: _call(ll, f"llvm.rint.v{LANES}f32", FLOATS, value))


@intrinsic
def times_power_of_two(_: Any, value: Any, exponent: Any) -> Any:
    """value * 2 ** exponent, for whole exponents that leave the result a normal float."""

    def build(ll: Any, value: Any, exponent: Any) -> Any:
        shifted = ll.shl(ll.fptosi(exponent, INTEGERS), INTEGERS([MANTISSA_BITS] * LANES))
        return ll.bitcast(ll.add(ll.bitcast(value, INTEGERS), shifted), FLOATS)

    return _emit(lanes, (value, exponent), build)


def _access(result: Any, operands: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    """Like `_emit`, for operands (array, index, ...): `build(builder, data, row length, index, ...)`."""
    array, *rest = operands
    if array.ndim != 2 or array.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        return build(builder, parts.data, builder.extract_value(parts.shape, 1), *values[1:])

    return result(array, *(types.intp if isinstance(kind, types.Integer) else kind for kind in rest)), generate


def _vector_address(builder: Any, data: Any, index: Any, size: int = LANES) -> Any:
    """The address of the index-th run of `size` floats."""
    start = builder.gep(data, [builder.mul(index, index.type(size))])
    return builder.bitcast(start, ir.VectorType(ir.FloatType(), size).as_pointer())


def _block_rows(builder: Any, data: Any, width: Any, row: Any, column: Any) -> list[Any]:
    lines = (builder.add(builder.mul(row, row.type(BLOCK)), row.type(y)) for y in range(BLOCK))
    starts = (builder.gep(data, [builder.mul(line, width)]) for line in lines)
    return [_vector_address(builder, start, column, BLOCK) for start in starts]


def _pick(builder: Any, a: Any, b: Any, indices: range) -> Any:
    """Some elements of vectors a and b, laid end to end."""
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(indices))(list(indices)))


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """One row of a float32 array [rows, 16]."""
    return _access(lanes, (array, row), lambda ll, data, _, row: ll.load(_vector_address(ll, data, row), align=4))


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Overwrite one row of a float32 array [rows, 16]."""

    def build(ll: Any, data: Any, _: Any, row: Any, value: Any) -> None:
        ll.store(value, _vector_address(ll, data, row), align=4)

    return _access(types.void, (array, row, value), build)


@intrinsic
def load_block(_: Any, image: Any, row: Any, column: Any) -> Any:
    """One 4x4 block of a float32 image. `row` and `column` count blocks."""

    def build(ll: Any, *place: Any) -> Any:
        a, b, c, d = (ll.load(address, align=4) for address in _block_rows(ll, *place))
        return _pick(ll, _pick(ll, a, b, range(2 * BLOCK)), _pick(ll, c, d, range(2 * BLOCK)), range(LANES))

    return _access(lanes, (image, row, column), build)


@intrinsic
def store_block(_: Any, image: Any, row: Any, column: Any, value: Any) -> Any:
    """The reverse of `load_block`."""

    def build(ll: Any, data: Any, width: Any, row: Any, column: Any, value: Any) -> None:
        for y, address in enumerate(_block_rows(ll, data, width, row, column)):
            ll.store(_pick(ll, value, value, range(y * BLOCK, (y + 1) * BLOCK)), address, align=4)

    return _access(types.void, (image, row, column, value), build)


@intrinsic
def store_totals(_: Any, array: Any, row: Any, values: Any) -> Any:
    """Sum the lanes of each of K `values` into a row of a float32 array [rows, K], sharing the shuffles."""

    def build(ll: Any, data: Any, _: Any, row: Any, packed: Any) -> None:
        vectors, even, odd = cgutils.unpack_tuple(ll, packed), range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
        for _ in range(LANES.bit_length() - 1):  # each round adds neighbours, packing two vectors into one
            pairs = zip(vectors[::2], [*vectors[1::2], FLOATS(None)], strict=False)
            vectors = [ll.fadd(_pick(ll, a, b, even), _pick(ll, a, b, odd)) for a, b in pairs]
        totals = _pick(ll, vectors[0], vectors[0], range(len(values)))
        ll.store(totals, _vector_address(ll, data, row, len(values)), align=4)

    return _access(types.void, (array, row, values), build)


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """Start bringing one row of a 2D array into the cache."""

    def build(ll: Any, data: Any, length: Any, row: Any) -> None:
        address = ll.bitcast(ll.gep(data, [ll.mul(row, length)]), cgutils.voidptr_t)
        flags = map(ir.IntType(32), PREFETCH_FOR_READING)
        _call(ll, "llvm.prefetch.p0", ir.VoidType(), address, *flags)

    return _access(types.void, (array, row), build)

"""A vector of 32 float32 for kernels, held in registers: one number for each unit of the network.

Each operation is exact IEEE arithmetic in a fixed order, so every processor gives the same bits.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from streamrec.jit.intrinsics import address

LANES = 32

_VECTOR, _WORD = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_ZERO = _VECTOR([0.0] * LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()
_operation: Callable[..., Any] = intrinsic  # kernels call an operation without its first argument


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_WORD, len(places))(places))


@_operation
def load(typing: Any, array: Any, at: Any) -> Any:
    """The lanes from a flat index of a contiguous float32 array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, values, _VECTOR), align=4)

    return _LANES(array, types.intp), build


@_operation
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], address(context, builder, array, values, _VECTOR), align=4)

    return types.void(array, types.intp, lanes), build


@_operation
def spread(typing: Any, number: Any) -> Any:
    """The number in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, builder.insert_element(_ZERO, values[0], _WORD(0)), [0] * LANES)

    return _LANES(types.float32), build


@_operation
def add_product(typing: Any, total: Any, first: Any, second: Any) -> Any:
    """total + first * second."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(values[0], builder.fmul(values[1], values[2]))

    return _LANES(total, first, second), build


@_operation
def where_above(typing: Any, lanes: Any, floor: Any, chosen: Any) -> Any:
    """`chosen` where `lanes` is above `floor`, and 0 elsewhere."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], values[1]), values[2], _ZERO)

    return _LANES(lanes, floor, chosen), build


@_operation
def dot(typing: Any, first: Any, second: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.fmul(*values)
        while (half := vector.type.count // 2) > 0:
            low, high = (_shuffle(builder, vector, list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _WORD(0))

    return types.float32(first, second), build


@intrinsic(prefer_literal=True)
def _raise_to(typing: Any, target: Any, to: Any, source: Any, at: Any, count: Any) -> Any:
    vector = ir.VectorType(ir.FloatType(), count.literal_value)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def run_of(array: Any, place: Any) -> Any:
            # The length is counted in numbers, since LLVM pads a vector's own size to a power of two.
            first = address(context, builder, array, place, vector.element, values[1].type(vector.count))
            return builder.bitcast(first, vector.as_pointer())

        own = run_of(target, values)
        old = builder.load(own, align=4)
        new = builder.load(run_of(source, values[2:]), align=4)
        builder.store(builder.select(builder.fcmp_ordered(">", new, old), new, old), own, align=4)

    return types.void(target, types.intp, source, types.intp, count), build


# raise_to(target, to, source, at, count) raises each of a constant number of float32 to the source's, if that
# is higher. Both runs start at flat indexes.
raise_to: Any = _raise_to

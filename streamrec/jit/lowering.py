"""A shorter way from numba's typed code to LLVM's, for the two commonest steps of a kernel.

numba copies an array's seven fields to the stack for each element that it reads, and works out the type of
each sum anew. LLVM later removes the copies, so the machine code is the same here, and comes sooner.
"""

import operator
from typing import Any

from numba.core import cgutils, compiler_machinery, ir, lowering, typed_passes, types

_DATA, _SHAPE = 4, 5  # among the fields of an array
_SCALARS = (types.Integer, types.Float, types.Boolean)


class _Lowerer(lowering.Lower):
    def lower_inst(self, instruction: Any) -> None:
        if self.context.enable_nrt or not isinstance(instruction, ir.Del):  # there is nothing to free
            super().lower_inst(instruction)

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        is_plain = all(isinstance(kind, _SCALARS) for kind in signature.args)
        if not is_plain or operation in (operator.pow, operator.ipow):  # a constant power has its own code
            return super().lower_binop(result, expression, operation)
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        value = self.context.get_function(operation, signature)(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if not self._is_element(array, index):
            return super().lower_getitem(result, expression, array, index, signature)
        number = self.typeof(array.name).dtype
        value = self.context.unpack_value(self.builder, number, self._address(array, index))
        return self.context.cast(self.builder, value, number, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if not self._is_element(array, index):
            return super().lower_setitem(array, index, value, signature)
        number = self.typeof(array.name).dtype
        return self.context.pack_value(
            self.builder, number, self._cast_var(value, number), self._address(array, index)
        )

    def _is_element(self, array: Any, index: Any) -> bool:
        """Whether an index names one number of a contiguous array, and is not to be checked."""
        kind, axes = self.typeof(array.name), _axes(self.typeof(index.name))
        return (
            isinstance(kind, types.Array)
            and kind.layout == "C"
            and kind.aligned
            and isinstance(kind.dtype, _SCALARS)
            and len(axes) == kind.ndim > 0
            and all(isinstance(axis, types.Integer) for axis in axes)
            and not self.context.enable_boundscheck
        )

    def _address(self, array: Any, index: Any) -> Any:
        builder, fields, kind = self.builder, self.loadvar(array.name), self.typeof(index.name)
        given = self.loadvar(index.name)
        places = [given] if isinstance(kind, types.Integer) else cgutils.unpack_tuple(builder, given)
        offset = None
        for number, (axis, place) in enumerate(zip(_axes(kind), places)):
            length = builder.extract_value(fields, [_SHAPE, number])
            place = self.context.cast(builder, place, axis, types.intp if axis.signed else types.uintp)
            if axis.signed:  # a negative index counts from the end
                is_negative = builder.icmp_signed("<", place, place.type(0))
                place = builder.select(is_negative, builder.add(place, length), place)
            offset = place if offset is None else builder.add(builder.mul(offset, length), place)
        return builder.gep(builder.extract_value(fields, _DATA), [offset])


def _axes(index: Any) -> tuple:
    """The type of each part of an index."""
    return index.types if isinstance(index, types.Tuple | types.UniTuple) else (index,)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class ShortLowering(typed_passes.NativeLowering):
    """Takes the place of numba's last pass."""

    _name = "streamrec_lowering"

    @property
    def lowering_class(self) -> type:
        return _Lowerer

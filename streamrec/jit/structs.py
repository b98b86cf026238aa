"""Records of arrays that a kernel gets as one pointer.

numba passes a named tuple field by field, seven words for each array. For the model's fifty arrays that
took most of the time of compiling, and most of the time of a short call from Python.
"""

import array as packed
import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property, partial, reduce
from typing import Any, ClassVar, Self, dataclass_transform
from zlib import crc32

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, models, register_model, unbox
from numba.np.numpy_support import as_dtype

_WORD = ir.IntType(64)
_pointers: dict[tuple, "_Pointer"] = {}


class Scalar:
    """Declares an int64 of a `Struct` that kernels and Python can assign to. It starts at 0.

    >>> class Stack(Struct):
    ...     items: np.ndarray
    ...     size = Scalar()
    >>> stack = Stack(np.zeros(8))
    >>> stack.size += 1
    >>> stack.size, stack.scalars
    (1, array([1]))
    """

    index: int  # in `Struct.scalars`

    def __get__(self, struct: "Struct", owner: type) -> int:
        return struct.scalars.item(self.index)

    def __set__(self, struct: "Struct", value: int) -> None:
        struct.scalars[self.index] = value


@dataclass_transform(frozen_default=True)
class Struct:
    """Like a named tuple, of contiguous arrays, numbers, other structs, and tuples of structs of one kind.

    Kernels read its fields and write into its arrays. They cannot make one, nor return its arrays.
    A struct that declares any `Scalar` gets a last field, `scalars`, which holds them all.
    """

    _fields: ClassVar[tuple[str, ...]]
    _scalar_names: ClassVar[tuple[str, ...]]
    scalars: np.ndarray

    def __init_subclass__(cls) -> None:
        cls._scalar_names = tuple(name for name, value in vars(cls).items() if isinstance(value, Scalar))
        for index, name in enumerate(cls._scalar_names):
            vars(cls)[name].index = index
        if cls._scalar_names:
            cls.__annotations__["scalars"] = np.ndarray
            zeros = partial(np.zeros, len(cls._scalar_names), np.int64)
            cls.scalars = dataclasses.field(default_factory=zeros)
        cls._fields = tuple(cls.__annotations__)
        dataclasses.dataclass(cls, eq=False, repr=False)

    def __iter__(self) -> Iterator[Any]:
        return map(vars(self).__getitem__, self._fields)

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), tuple(self)  # without the addresses

    @classmethod
    def _make(cls, fields: Iterable[Any]) -> Self:
        return cls(*fields)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self))

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | changes)

    @cached_property
    def _numba_type_(self) -> "_Pointer":
        key = type(self), *map(_signature, self)  # numba's types are slow to hash, and requests make structs
        if key not in _pointers:
            _pointers[key] = _Pointer(type(self), tuple(map(_kind, self)))
        return _pointers[key]

    @cached_property
    def _table(self) -> "packed.array[int]":
        """What a kernel's pointer points to: 64-bit words for each field in turn.

        An array has its address and then its shape, a struct the address of its table, and a number its bits.
        A tuple of structs has the index at which their addresses follow, after all fields.
        """
        words: list[Any] = []
        tuples: dict[int, tuple] = {}
        for field in self:
            if isinstance(field, np.ndarray):
                if not field.flags.c_contiguous:
                    raise ValueError(f"An array of a {type(self).__name__} is not contiguous.")
                words += (field.ctypes.data, *field.shape)
            elif isinstance(field, Struct):
                words.append(field._address)
            elif isinstance(field, tuple):
                tuples[len(words)] = field
                words.append(0)
            elif isinstance(field, float):
                words.append(int(np.float64(field).view(np.int64)))
            else:
                words.append(int(field))
        for at, structs in tuples.items():
            words[at] = len(words)
            words += (one._address for one in structs)
        return packed.array("q", words)

    @cached_property
    def _address(self) -> int:
        return self._table.buffer_info()[0]


def _signature(field: Any) -> Any:
    """What decides a field's type in kernels, in a form that is quick to hash."""
    if isinstance(field, np.ndarray):
        return field.dtype, field.ndim
    if isinstance(field, Struct):
        return field._numba_type_.name
    return (_signature(field[0]),) if isinstance(field, tuple) else type(field)


def _kind(field: Any) -> Any:
    """A field's type in kernels."""
    if isinstance(field, np.ndarray):
        return types.Array(from_dtype(field.dtype), field.ndim, "C")
    if isinstance(field, Struct):
        return field._numba_type_
    if isinstance(field, tuple):
        return types.CPointer(field[0]._numba_type_)
    if isinstance(field, bool | np.bool_):
        return types.boolean
    return types.float64 if isinstance(field, float) else types.int64


class _Pointer(types.Type):
    """A struct's type in kernels: the address of its table."""

    def __init__(self, struct: type[Struct], kinds: tuple) -> None:
        self.fields = {}  # each one's first word in the table, and its type
        self.scalar_names = struct._scalar_names
        at = 0
        for field, kind in zip(struct._fields, kinds):
            self.fields[field] = at, kind
            at += 1 + getattr(kind, "ndim", 0)
        super().__init__(f"{struct.__name__}{crc32(str((self.fields, self.scalar_names)).encode())}")


@register_model(_Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(_Pointer)
def _unbox(kind: Any, struct: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(struct, "_address")
    with call.builder.if_then(call.builder.icmp_unsigned("==", address, address.type(None))):
        call.builder.ret(address)  # Python's error is set
    table = call.builder.bitcast(call.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    call.pyapi.decref(address)
    return NativeValue(table)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Pointer

    def generic_resolve(self, struct: _Pointer, name: str) -> Any:  # type: ignore[override]
        if name in struct.scalar_names:
            return types.int64
        return struct.fields[name][1] if name in struct.fields else None


def _word(builder: Any, table: Any, at: int) -> Any:
    loaded = builder.load(builder.gep(table, [_WORD(at)]))
    # A table never changes, so a loop need read it only once. Without this, scoring takes twice as long.
    loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
    return loaded


def _scalar_address(builder: Any, struct: _Pointer, table: Any, name: str) -> Any:
    data = builder.inttoptr(_word(builder, table, struct.fields["scalars"][0]), _WORD.as_pointer())
    return builder.gep(data, [_WORD(struct.scalar_names.index(name))])


@lower_setattr_generic(_Pointer)
def _assign(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    struct, (table, value) = signature.args[0], values
    if name not in struct.scalar_names:
        raise TypeError(f"A kernel cannot assign to {name!r}, which is not declared as a Scalar.")
    builder.store(value, _scalar_address(builder, struct, table, name))


@lower_getattr_generic(_Pointer)
def _field(context: Any, builder: Any, struct: _Pointer, table: Any, name: str) -> Any:
    if name in struct.scalar_names:
        return builder.load(_scalar_address(builder, struct, table, name))
    at, kind = struct.fields[name]
    value, first = context.get_value_type(kind), _word(builder, table, at)
    if isinstance(kind, types.Array):
        shape = [_word(builder, table, at + 1 + axis) for axis in range(kind.ndim)]
        return _array(context, builder, kind, first, shape)
    if isinstance(kind, types.CPointer):
        return builder.bitcast(builder.gep(table, [first]), value)
    if isinstance(kind, _Pointer):
        return builder.inttoptr(first, value)
    return builder.trunc(first, value) if kind == types.boolean else builder.bitcast(first, value)


def _array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """A contiguous array that nothing owns. numba's `populate_array` emits three times the code for it."""
    strides = [_WORD(as_dtype(kind.dtype).itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    fields = {
        "nitems": reduce(builder.mul, shape),
        "itemsize": strides[-1],
        "data": builder.inttoptr(address, context.get_data_type(kind.dtype).as_pointer()),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model, array = context.data_model_manager[kind], context.get_constant_null(kind)
    for name, field in fields.items():
        array = model.set(builder, array, field, name)
    return array

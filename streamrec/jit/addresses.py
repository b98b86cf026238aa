"""Arrays by their address, so that a kernel can reach any of many without taking each as an argument."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def _array_at(typing: Any, address: Any, shape: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.instance_type, len(shape), "C")

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        lengths = cgutils.unpack_tuple(builder, values[1])
        strides = [context.get_constant(types.intp, context.get_abi_sizeof(element))]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(values[0], element.as_pointer())
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return kind(types.int64, types.UniTuple(types.intp, len(shape)), dtype), build


# array_at(address, shape, dtype) is `numba.carray` for kernels without reference counts. The array's owner
# must outlive the kernel's call.
array_at: Any = _array_at

"""What emitted passes need beyond `gramc.backend.simd`."""

from typing import Any

from numba import types
from numba.core import cgutils

from gramc.backend.jit import inlined, primitive
from gramc.backend.simd import functions
from gramc.backend.simd.vector import Lanes, where


@primitive
def array_at(typing: Any, address: Any, dtype: Any) -> Any:
    """The entries from an address on. Nothing tells how many there are."""
    entries = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(entries)(context, builder)
        size = context.get_abi_sizeof(context.get_data_type(entries.dtype))
        data = builder.inttoptr(values[0], array.data.type)
        shape, strides = [cgutils.intp_t(2**31 - 1)], [cgutils.intp_t(size)]
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
        )
        return array._getvalue()

    return entries(address, dtype), generate


@primitive
def product(typing: Any, a: Any, b: Any) -> Any:
    """Never contracted with a sum, since another rounding could turn a comparison."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fmul(*values)

    return a(a, b), generate


@inlined
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """NaN where either is."""
    return where(a == a, functions.minimum(a, b), a)


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """NaN where either is."""
    return where(a == a, functions.maximum(a, b), a)

"""What the kernels for dots add to `gramc.simd`: lengths, angles, pointers and calls."""

import math
from typing import Any

from numba import types
from numba.core import cgutils

from gramc.simd.functions import absolute, maximum, minimum, polynomial, sqrt
from gramc.simd.vector import Lanes, inlined, primitive, where

_ARCTANGENT = tuple((-1) ** n / (2 * n + 1) for n in range(12))
_TAN_OF_EIGHTH = math.tan(math.pi / 8)


@inlined
def norm(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return sqrt(x * x + y * y + z * z)


@inlined
def angle(ux: Lanes, uy: Lanes, uz: Lanes, vx: Lanes, vy: Lanes, vz: Lanes) -> Lanes:
    across = norm(uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx)
    along = ux * vx + uy * vy + uz * vz
    low, high = minimum(across, absolute(along)), maximum(across, absolute(along))
    wide = low > _TAN_OF_EIGHTH * high
    tangent = where(wide, low - high, low) / where(wide, low + high, high)
    found = tangent * polynomial(tangent * tangent, _ARCTANGENT)
    found = where(wide, found + math.pi / 4, found)
    found = where(across > absolute(along), math.pi / 2 - found, found)
    return where(high == 0, math.pi / 2, where(along < 0, math.pi - found, found))


@primitive
def pointers(typing: Any, value: Any) -> Any:
    """An array as a pointer to its first entry; a tuple with each of its arrays so.

    An index is then flat, and does not count from the end. Helpers that take pointers compile far
    sooner, since numba hands an array on as seven or more numbers. Arrays of bool are not served.
    """

    def bare(kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            named = getattr(kind, "instance_class", None)
            return types.BaseTuple.from_types([bare(each) for each in kind], named)
        assert getattr(kind, "layout", "C") == "C"
        return types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def converted(kind: Any, held: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                parts = map(converted, kind, cgutils.unpack_tuple(builder, held))
                return context.make_tuple(builder, bare(kind), list(parts))
            if isinstance(kind, types.Array):
                return context.data_model_manager[kind].get(builder, held, "data")
            return held

        return converted(value, values[0])

    return bare(value)(value), generate


@primitive
def call(typing: Any, where: Any, arguments: Any) -> Any:
    """Calls the kernel at an address. It returns nothing, and takes exactly this tuple's types.

    A kernel that calls another by its address is compiled once, whatever the grammar.
    """
    kinds = tuple(types.unliteral(kind) for kind in arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = context.call_conv.get_function_type(types.none, kinds)
        function = builder.inttoptr(values[0], shape.as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        context.call_conv.call_function(builder, function, types.none, kinds, given)

    return types.void(where, arguments), generate

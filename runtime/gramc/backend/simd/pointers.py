"""Bare pointers in place of arrays, inside kernels that hand many tables to their helpers.

An array is seven values that numba copies at each use, so such kernels are slow to compile. A
pointer is one. Nothing is checked, and no index wraps.

    entries[n], entries[vector]     one entry; or one for each lane
    rows[n], rows[n, lane]          a vector; or one lane of it
    rows[vector]                    in each lane, that lane of the row which the vector names
    pointer + n                     what follows the first n
"""

import operator
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from gramc.backend.jit import primitive
from gramc.backend.numba_internals import (
    array_parts,
    call_at,
    intp_t,
    type_operator,
    unpack_tuple,
)
from gramc.backend.simd.vector import INT32, Vector, call_llvm, spread

Entries: TypeAlias = Any  # a pointer to scalars or records; outside a kernel, their array
Rows: TypeAlias = Any  # the same for vectors, which are an array's last axis
signed: Any = np.intp  # a table's entry as an index, since a helper is compiled for each type


class Pointer(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int | None) -> None:
        self.element, self.width = element, width
        super().__init__(f"Pointer({element}, {width})")

    def item(self, index: Any) -> Any:
        if isinstance(index, Vector):
            return Vector(self.element, index.count)
        if self.width and not isinstance(index, types.BaseTuple):
            return Vector(self.element, self.width)
        return self.element


@register_model(Pointer)
class PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: Pointer) -> None:
        held = manager.lookup(pointer.element).get_data_type()
        super().__init__(manager, pointer, held.as_pointer())


type_operator(operator.getitem, Pointer, Pointer.item)
type_operator(operator.setitem, Pointer, lambda pointer, index, value: types.void)
type_operator(operator.add, Pointer, lambda pointer, count: pointer)


def _address(context: Any, builder: Any, pointer: Pointer, base: Any, row: Any, kind: Any) -> Any:
    index = context.cast(builder, row, kind, types.intp)
    if pointer.width:
        index = builder.mul(index, intp_t(pointer.width))
    return builder.gep(base, [index], inbounds=True)


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """The address of the item, or of each lane's if the index is a vector."""
    (pointer, kind, *_), (base, index, *_) = signature.args, values
    if isinstance(kind, Vector):
        for lane in map(INT32, range(kind.count)):
            row = builder.extract_element(index, lane)
            first = _address(context, builder, pointer, base, row, kind.element)
            yield builder.gep(first, [lane]) if pointer.width else first
    elif isinstance(kind, types.BaseTuple):
        row, lane = unpack_tuple(builder, index)
        yield builder.gep(_address(context, builder, pointer, base, row, kind[0]), [lane])
    else:
        first = _address(context, builder, pointer, base, index, kind)
        yield builder.bitcast(first, context.get_data_type(pointer.item(kind)).as_pointer())


@lower_builtin(operator.add, Pointer, types.Integer)  # type: ignore[untyped-decorator]
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _address(context, builder, signature.args[0], values[0], values[1], signature.args[1])


@lower_builtin(operator.getitem, Pointer, types.Any)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    addresses, item = _addresses(context, builder, signature, values), signature.return_type
    if not isinstance(signature.args[1], Vector):
        return context.unpack_value(builder, item, next(addresses), align=1)
    found = context.get_value_type(item)(None)
    for lane, address in enumerate(addresses):
        found = builder.insert_element(found, builder.load(address), INT32(lane))
    return found


@lower_builtin(operator.setitem, Pointer, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer, index, given = signature.args
    addresses, item = _addresses(context, builder, signature, values), pointer.item(index)
    if isinstance(item, Vector):
        value = spread(context, builder, values[2], given, item)
    else:
        value = context.cast(builder, values[2], given, item)
    if isinstance(index, Vector):
        for lane, address in enumerate(addresses):
            builder.store(builder.extract_element(value, INT32(lane)), address)
    else:
        context.pack_value(builder, item, value, next(addresses), align=1)
    return context.get_dummy_value()


def _bare_type(kind: Any, width: int | None) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = [_bare_type(member, width) for member in kind]
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    if isinstance(kind, types.Array):
        assert kind.layout == "C"
        return Pointer(kind.dtype, width)
    return kind


def _bare(context: Any, builder: Any, kind: Any, bare: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, bare, unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, bare, [_bare(context, builder, *m) for m in members])
    if isinstance(kind, types.Array):
        return array_parts(context, builder, kind, value).data
    return value


def _generate_bare(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _bare(context, builder, signature.args[0], signature.return_type, values[0])


@primitive
def as_entries(typing: Any, arrays: Any) -> Any:
    """An array, or nested tuples with some arrays, with a flat pointer for each."""
    return _bare_type(arrays, None)(arrays), _generate_bare


@primitive
def as_rows(typing: Any, arrays: Any, width: Any) -> Any:
    """As `as_entries`, but with pointers to vectors of a constant number of lanes."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    return _bare_type(arrays, width.literal_value)(arrays, width), _generate_bare


@primitive
def like_row(typing: Any, value: Any, rows: Any) -> Any:
    """A scalar or a vector, as it would be if written to some rows and read back."""
    vector = Vector(rows.element, rows.width)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return spread(context, builder, values[0], value, vector)

    return vector(value, rows), generate


@primitive
def prefetch(typing: Any, pointer: Any) -> Any:
    """Starts to bring its cache line in. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(values[0], ir.IntType(8).as_pointer())
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))

    return types.void(pointer), generate


@primitive
def lanes_of(typing: Any, rows: Any) -> Any:
    return types.intp(rows), lambda *_: intp_t(rows.width)


@primitive
def call(typing: Any, where: Any, arguments: Any) -> Any:
    """Calls the kernel at an address. It returns nothing, and takes exactly this tuple's types.

    A kernel that calls another by its address is compiled once, whatever the grammar.
    """
    kinds = tuple(types.unliteral(kind) for kind in arguments)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        call_at(context, builder, values[0], kinds, unpack_tuple(builder, values[1]))

    return types.void(where, arguments), generate

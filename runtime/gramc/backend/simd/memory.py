"""Loads, stores, gathers and table look-ups: vectors in and out of C-contiguous arrays.

Indices are flat, and no bound is checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from gramc.backend.jit import primitive
from gramc.backend.numba_internals import (
    array_over,
    array_parts,
    cpu_features,
    intp_t,
)
from gramc.backend.simd.vector import INT32, LANES, Vector, call_llvm, spread, vector_of

LARGEST_PERMUTED, LARGEST_SHUFFLED = 4, 64  # entries; beyond those, loads are quicker
_PERMUTE, _SHUFFLE = "llvm.x86.avx.vpermilvar.ps.256", "llvm.x86.avx2.pshuf.b"


def entry_address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    assert kind.layout == "C"
    return builder.gep(array_parts(context, builder, kind, array).data, [index])


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, held: Any) -> Any:
    return builder.bitcast(entry_address(context, builder, kind, array, index), held.as_pointer())


def lane_constants(*numbers: int) -> Any:
    return ir.VectorType(INT32, len(numbers))(list(numbers))


@primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    vector = vector_of(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = context.get_value_type(vector)
        return builder.load(_address(context, builder, array, values[0], values[1], held), align=1)

    return vector(array, types.intp), generate


@primitive
def vectors(typing: Any, array: Any, row: Any) -> Any:
    """An aligned array from some row on, as a pointer to vectors."""
    pointer = types.CPointer(vector_of(array.dtype))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.mul(values[1], intp_t(LANES))
        address = entry_address(context, builder, array, values[0], first)
        return builder.bitcast(address, context.get_value_type(pointer))

    return pointer(array, types.intp), generate


@primitive
def array_at(typing: Any, address: Any, dtype: Any) -> Any:
    """The entries from an address on. Nothing tells how many there are."""
    entries = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return array_over(context, builder, entries, values[0], 2**31 - 1)

    return entries(address, dtype), generate


@primitive
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Writes a vector, or a scalar in every lane, cast to the array's type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        written = spread(context, builder, values[2], value, vector_of(array.dtype))
        address = _address(context, builder, array, values[0], values[1], written.type)
        builder.store(written, address, align=1)

    return types.void(array, types.intp, value), generate


def _gather(context: Any, builder: Any, kind: Any, array: Any, base: Any, indices: Any) -> Any:
    result = context.get_value_type(Vector(kind.dtype))(ir.Undefined)
    first = _address(context, builder, kind, array, base, result.type.element)
    for number in map(INT32, range(LANES)):
        entry = builder.load(builder.gep(first, [builder.extract_element(indices, number)]))
        result = builder.insert_element(result, entry, number)
    return result


def _in_both_halves(builder: Any, address: Any) -> Any:
    """Sixteen bytes, twice over: AVX2 shuffles are quick only within a half of a register."""
    half = builder.load(address, align=1)
    return builder.shuffle_vector(half, half, lane_constants(*[*range(half.type.count)] * 2))


def _permute(context: Any, builder: Any, kind: Any, values: Any, indices: Any) -> Any:
    """Chooses among four floats."""
    four = ir.VectorType(ir.FloatType(), LARGEST_PERMUTED)
    entries = _in_both_halves(builder, _address(context, builder, kind, values[0], values[1], four))
    registers = (
        builder.shuffle_vector(indices, indices, lane_constants(*range(start, start + LANES // 2)))
        for start in (0, LANES // 2)
    )
    found = (call_llvm(builder, _PERMUTE, entries.type, entries, each) for each in registers)
    return builder.shuffle_vector(*found, lane_constants(*range(LANES)))


def _shuffle(context: Any, builder: Any, kind: Any, values: Any, indices: Any, size: int) -> Any:
    """Looks up the lower and the upper 16 bits apart, among eight entries at a time."""
    words, octets = indices.type, ir.VectorType(ir.IntType(8), 2 * LANES)
    array = array_parts(context, builder, kind, values[0])
    lower = builder.gep(builder.bitcast(array.data, words.element.as_pointer()), [array.nitems])
    upper = builder.gep(lower, [builder.lshr(array.nitems, intp_t(1))])
    # This order is undone for nothing when the two parts are interleaved.
    order = [*range(4), *range(8, 12), *range(4, 8), *range(12, 16)]
    indices = builder.shuffle_vector(indices, indices, lane_constants(*order))
    pairs = builder.add(builder.mul(indices, words([0x0202] * LANES)), words([0x0100] * LANES))
    found = [octets(None), octets(None)]
    for first in range(0, size, 8):
        # Indices among other entries get their top bit set, for which a shuffle gives 0.
        near = builder.sub(builder.bitcast(pairs, octets), octets([2 * first] * 2 * LANES))
        chosen = call_llvm(builder, "llvm.uadd.sat.v32i8", octets, near, octets([0x70] * 2 * LANES))
        for n, parts in enumerate((lower, upper)):
            start = builder.gep(parts, [builder.add(values[1], intp_t(first))])
            sixteen = builder.bitcast(start, ir.VectorType(octets.element, 16).as_pointer())
            entries = _in_both_halves(builder, sixteen)
            found[n] = builder.or_(found[n], call_llvm(builder, _SHUFFLE, octets, entries, chosen))
    interleaved = lane_constants(*(at for lane in order for at in (lane, lane + LANES)))
    whole = builder.shuffle_vector(*(builder.bitcast(each, words) for each in found), interleaved)
    return builder.bitcast(whole, ir.VectorType(ir.FloatType(), LANES))


def for_lookups(table: NDArray[Any]) -> NDArray[Any]:
    """A table as `lookup` needs it: padded, and if float32, followed by its low and high bits."""
    padded = np.concatenate([table, np.zeros(8, table.dtype)])
    if table.dtype != np.float32:
        return padded
    parts = padded.view(np.uint16).reshape(-1, 2).T.ravel()
    return np.concatenate([padded, parts.view(np.float32)])


@primitive
def gather(typing: Any, array: Any, base: Any, indices: Any) -> Any:
    """`array[base + indices]`, by one load a lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = spread(context, builder, values[2], indices, Vector(types.int64))
        return _gather(context, builder, array, values[0], values[1], wide)

    return Vector(array.dtype)(array, types.intp, indices), generate


@primitive
def lookup(typing: Any, array: Any, base: Any, indices: Any, size: Any) -> Any:
    """`array[base + indices]`, for indices below the constant `size`, from `for_lookups`."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def at(element: Any) -> Any:
            return spread(context, builder, values[2], indices, Vector(element))

        shuffles = "+avx2" in cpu_features(context) and array.dtype == types.float32
        if not shuffles or size.literal_value > LARGEST_SHUFFLED:
            return _gather(context, builder, array, values[0], values[1], at(types.int32))
        if size.literal_value <= LARGEST_PERMUTED:
            return _permute(context, builder, array, values, at(types.int32))
        return _shuffle(context, builder, array, values, at(types.int16), size.literal_value)

    return Vector(array.dtype)(array, types.intp, indices, size), generate


@primitive
def scratch(typing: Any, like: Any, count: Any) -> Any:
    """Space on the stack for a constant number of vectors; a few end up in registers."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = context.get_value_type(like)
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(held, count.literal_value))
            # Unless something in it must be aligned, LLVM spills vectors across cache lines.
            marker = builder.alloca(ir.IntType(8))
            marker.align = 64
            builder.asm(ir.FunctionType(ir.VoidType(), [marker.type]), "", "r", [marker], True)
        return builder.bitcast(space, held.as_pointer())

    return types.CPointer(like)(like, count), generate

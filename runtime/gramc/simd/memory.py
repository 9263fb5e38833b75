"""Vectors in and out of C-contiguous arrays. Indices are flat, and no bound is checked."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gramc.simd.vector import LANES, Vector, call_llvm, primitive, spread, vector_of

REGISTER = 8  # floats that one AVX2 permutation chooses among
LARGEST_WITHIN_HALVES = 4
LARGEST_PERMUTED = 64  # beyond this many entries, loads are quicker than permutations


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, held: Any) -> Any:
    assert kind.layout == "C"
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), held.as_pointer())


def _lanes(*numbers: int) -> Any:
    return ir.VectorType(cgutils.int32_t, len(numbers))(list(numbers))


@primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    vector = vector_of(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = context.get_value_type(vector)
        return builder.load(_address(context, builder, array, values[0], values[1], held), align=1)

    return vector(array, types.intp), generate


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
    for number in map(cgutils.int32_t, range(LANES)):
        entry = builder.load(builder.gep(first, [builder.extract_element(indices, number)]))
        result = builder.insert_element(result, entry, number)
    return result


def _permute(context: Any, builder: Any, kind: Any, values: Any, indices: Any, size: int) -> Any:
    register = ir.VectorType(ir.FloatType(), REGISTER)
    # Permuting within the halves of a register is several times quicker than across them.
    width = REGISTER // 2 if size <= LARGEST_WITHIN_HALVES else REGISTER
    instruction = "llvm.x86.avx2.permps" if width == REGISTER else "llvm.x86.avx.vpermilvar.ps.256"
    first = _address(
        context, builder, kind, values[0], values[1], ir.VectorType(ir.FloatType(), width)
    )
    halves = []
    for start in range(0, LANES, REGISTER):
        half = builder.shuffle_vector(indices, indices, _lanes(*range(start, start + REGISTER)))
        found = []
        for part in range(-(-size // width)):
            entries = builder.load(builder.gep(first, [cgutils.intp_t(part)]), align=1)
            entries = builder.shuffle_vector(
                entries, entries, _lanes(*(n % width for n in range(REGISTER)))
            )
            found.append(call_llvm(builder, instruction, register, entries, half))
        # Each further bit of the index halves the registers, moved to the sign for one blend.
        bit = width.bit_length() - 1
        while len(found) > 1:
            moved = builder.shl(half, _lanes(*[31 - bit] * REGISTER))
            upper = builder.icmp_signed("<", moved, half.type(None))
            pairs = [found[n : n + 2] for n in range(0, len(found), 2)]
            found = [builder.select(upper, pair[-1], pair[0]) for pair in pairs]
            bit += 1
        halves.append(found[0])
    return builder.shuffle_vector(*halves, _lanes(*range(LANES)))


@primitive
def gather(typing: Any, array: Any, base: Any, indices: Any) -> Any:
    """`array[base + indices]`, by one load a lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = spread(context, builder, values[2], indices, Vector(types.int64))
        return _gather(context, builder, array, values[0], values[1], wide)

    return Vector(array.dtype)(array, types.intp, indices), generate


@primitive
def lookup(typing: Any, array: Any, base: Any, indices: Any, size: Any) -> Any:
    """`array[base + indices]`, for indices below the constant `size`.

    A small float32 table is permuted in registers, which reads up to 7 entries past its end.
    """
    if not isinstance(size, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        narrow = spread(context, builder, values[2], indices, Vector(types.int32))
        permutes = "+avx2" in context.codegen().magic_tuple()[2] and array.dtype == types.float32
        if permutes and size.literal_value <= LARGEST_PERMUTED:
            return _permute(context, builder, array, values, narrow, size.literal_value)
        return _gather(context, builder, array, values[0], values[1], narrow)

    return Vector(array.dtype)(array, types.intp, indices, size), generate


@primitive
def scratch(typing: Any, like: Any, count: Any) -> Any:
    """Room on the stack for a constant number of vectors; a few end up in registers."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = context.get_value_type(like)
        with builder.goto_entry_block():
            room = builder.alloca(ir.ArrayType(held, count.literal_value))
        return builder.bitcast(room, held.as_pointer())

    return types.CPointer(like)(like, count), generate

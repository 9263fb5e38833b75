"""Words as sets of sites: counting and finding their bits, and reading a byte for each bit."""

from typing import Any

from llvmlite import ir
from numba import types

from gramc.backend.jit import primitive
from gramc.backend.simd.memory import entry_address
from gramc.backend.simd.vector import Vector, call_llvm, llvm_suffix

WORD_BITS = 64


@primitive
def popcount(typing: Any, words: Any) -> Any:
    """The number of set bits in an integer, or in each lane."""
    suffix = llvm_suffix(words) if isinstance(words, Vector) else f"i{words.bitwidth}"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"llvm.ctpop.{suffix}", values[0].type, values[0])

    return words(words), generate


@primitive
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest set bit of a word that is not 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.intp(types.uint64), generate


@primitive
def load_bytes(typing: Any, array: Any, index: Any) -> Any:
    """64 bytes, so that `bits_of` a comparison fills a word."""
    vector = Vector(types.uint8, WORD_BITS)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = entry_address(context, builder, array, values[0], values[1])
        held = context.get_value_type(vector)
        return builder.load(builder.bitcast(address, held.as_pointer()), align=1)

    return vector(array, types.intp), generate

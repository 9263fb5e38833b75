"""What an emitted update calls, for one site or one word: the counterpart of `gramc.backend.simd`.

An index is made unsigned, which drops the test for a negative one.
"""

import math
from typing import Any

import numpy as np
from numba import cuda

from gramc.backend.arrays import Array
from gramc.backend.jit import Function
from gramc.mcmc.gibbs.cuda import SIMULATED

# The simulator runs plain Python, where `math` would raise at infinities and widen to float64.
_library: Any = np if SIMULATED else math
exp, log, sqrt, absolute = _library.exp, _library.log, _library.sqrt, _library.fabs
sin, cos, floor, power = _library.sin, _library.cos, _library.floor, _library.pow
_ONE, _LAST_BIT = np.uint64(1), np.uint64(63)


def inlined(function: Function) -> Function:
    """A device function that dissolves into the kernel that calls it."""
    jitted: Function = function if SIMULATED else cuda.jit(function, device=True, forceinline=True)
    return jitted


@inlined
def cast(value: Any, dtype: Any) -> Any:
    return dtype(value)


@inlined
def where(condition: Any, then: Any, otherwise: Any) -> Any:
    return then if condition else otherwise


@inlined
def mask_of(lanes: int) -> Any:
    return lanes != 0


@inlined
def lane_numbers(dtype: Any) -> Any:
    """A thread's own lane is already part of its place."""
    return dtype(0)


@inlined
def load(array: Array, index: Any) -> Any:
    return array[np.uint64(index)]


@inlined
def store(array: Array, index: Any, value: Any) -> None:
    array[np.uint64(index)] = value


@inlined
def gather(array: Array, base: Any, index: Any) -> Any:
    return load(array, base + np.int64(index))


@inlined
def lookup(array: Array, base: Any, index: Any, size: int) -> Any:
    return gather(array, base, index)


@inlined
def minimum(a: Any, b: Any) -> Any:
    return a if a < b else b


@inlined
def maximum(a: Any, b: Any) -> Any:
    return a if a > b else b


@inlined
def modulo(a: Any, b: Any) -> Any:
    return a - b * floor(a / b)


@inlined
def times(a: Any, b: Any) -> Any:
    """A product in which 0·∞ is 0."""
    product = a * b
    return np.float32(0) if product != product and a == a and b == b else product


@inlined
def copy_cell(state: Array, place: int, distance: int, depth: int, span: int) -> None:
    """Copies a site to a ghost, in each of its field's `depth` planes."""
    for plane in range(depth):
        store(state, place + plane * span + distance, load(state, place + plane * span))


@inlined
def load_bits(state: Array, word: int, offset: int) -> Any:
    """64 bits, from `offset` bits past the start of a word."""
    first, shift = word + (offset >> 6), np.uint64(offset & 63)
    return load(state, first) >> shift | load(state, first + 1) << _ONE << (shift ^ _LAST_BIT)


@inlined
def any_bit(word: Any) -> Any:
    return word != np.uint64(0)


@inlined
def turned(word: Any, turn: Any, mask: Any) -> Any:
    """The bits under `mask` of a word that is rotated to the left."""
    left, right = np.uint64(turn & 63), np.uint64(-turn & 63)
    return (word << left | word >> right) & np.uint64(mask)

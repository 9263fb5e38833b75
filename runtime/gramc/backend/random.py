"""Streams of random vectors. In comes a key; out come bits, uniforms and normals.

A stream is keyed by the piece of work that it serves, never by its thread.

A stream is eight SFC64 generators side by side, started from a SplitMix64 hash of the key. SFC64
needs no multiplication, so a word costs about a third of what Philox's does on AVX2.
"""

from typing import Any

import numpy as np
from numba import types

from gramc.backend.jit import inlined, primitive
from gramc.backend.numba_internals import definition_of
from gramc.backend.simd.functions import cos, log, sqrt
from gramc.backend.simd.memory import scratch
from gramc.backend.simd.vector import Lanes, cast, lane_numbers, reinterpret, vector_of

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_MIX_SECOND = np.uint64(0x94D049BB133111EB)


@primitive
def new_stream(typing: Any) -> Any:
    """A stream's state, on the stack of the kernel that calls this."""
    words, count = vector_of(types.uint64), types.literal(4)
    signature, generate = definition_of(scratch)(typing, words, count)
    return signature.return_type(), generate


@inlined
def _mix(z: Lanes) -> Lanes:
    z = (z ^ (z >> np.uint64(30))) * _MIX_FIRST
    z = (z ^ (z >> np.uint64(27))) * _MIX_SECOND
    return z ^ (z >> np.uint64(31))


@inlined
def subkey(key: Any, number: Any) -> Any:
    """The key of one numbered part of the work that `key` stands for."""
    return _mix(_mix(np.uint64(key)) + (np.uint64(number) + np.uint64(1)) * _GOLDEN)


@inlined
def start_stream(stream: Lanes, key: Any) -> None:
    counters = lane_numbers(np.uint64) * 3
    for part in range(3):
        stream[part] = _mix((counters + (part + 1)) * _GOLDEN + key)
    stream[3] = cast(1, np.uint64)


@inlined
def random_words(stream: Lanes) -> Lanes:
    """512 random bits."""
    a, b, c = stream[0], stream[1], stream[2]
    words = a + b + stream[3]
    stream[0] = b ^ (b >> 11)
    stream[1] = c + (c << 3)
    stream[2] = ((c << 24) | (c >> 40)) + words
    stream[3] += 1
    return words


@inlined
def uniform(stream: Lanes) -> Lanes:
    """float32 lanes, strictly between 0 and 1."""
    bits = reinterpret(reinterpret(random_words(stream), np.uint32) >> 9, np.int32)
    return cast(bits, np.float32) * 2.0**-23 + 2.0**-24


@inlined
def normal(stream: Lanes) -> Lanes:
    """Standard normal float32 lanes, by Box and Muller's method."""
    return sqrt(-2 * log(uniform(stream))) * cos(uniform(stream) * (2 * np.pi))

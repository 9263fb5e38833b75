"""Random numbers on a GPU, by Philox4x32 (Salmon, Moraes, Dror and Shaw, 2011).

A stream is only a key and a counter that names the site, the pass and the sweep. So nothing is
stored, and results do not depend on how many threads the GPU has. An update may take one uniform
and one normal from it, which come from different words, or else any number of numbered pairs.
"""

import importlib
from typing import Any

import numpy as np

from gramc.mcmc.gibbs.cuda import SIMULATED
from gramc.mcmc.gibbs.cuda.scalars import cos, inlined, log, sqrt

ROUNDS = 7  # the fewest with which its authors found it to pass BigCrush
_MULTIPLIERS = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
_KEY_STEPS = np.uint64(0x9E3779B9), np.uint64(0xBB67AE85)
_HALF, _LOW_BITS = np.uint64(32), np.uint64(0xFFFFFFFF)


@inlined
def _low(word: Any) -> Any:
    return np.uint32(word & _LOW_BITS)


if SIMULATED:

    def _upper_half(a: Any, b: Any) -> Any:
        return np.uint64(a) * b >> _HALF

else:  # From a 64-bit product, the assembler would make an extra addition of each half.
    _upper_half = importlib.import_module("numba.cuda.libdevice").umulhi


@inlined
def _product(a: Any, b: Any) -> Any:
    """The upper and lower 32 bits of a product."""
    return np.uint32(_upper_half(a, b)), _low(np.uint64(a) * np.uint64(b))


@inlined
def new_stream(key: Any, site: int, pass_number: int, sweep: int) -> Any:
    return key, np.uint32(site), np.uint32(pass_number), np.uint32(sweep)


@inlined
def philox(stream: Any, number: int) -> Any:
    """Four 32-bit words. `number` stands where the first round multiplies nothing by it."""
    key, a, c, d = stream
    b, first_key, second_key = np.uint32(number), _low(key), _low(key >> _HALF)
    for _ in range(ROUNDS):
        first, second = _product(a, _MULTIPLIERS[0]), _product(c, _MULTIPLIERS[1])
        a, b = np.uint32(second[0] ^ b ^ first_key), second[1]
        c, d = np.uint32(first[0] ^ d ^ second_key), first[1]
        first_key, second_key = _low(first_key + _KEY_STEPS[0]), _low(second_key + _KEY_STEPS[1])
    return a, b, c, d


@inlined
def random_pair(stream: Any, number: int) -> Any:
    """Twice 64 random bits."""
    a, b, c, d = philox(stream, number)
    return np.uint64(a) << _HALF | np.uint64(b), np.uint64(c) << _HALF | np.uint64(d)


@inlined
def _fraction(word: Any) -> Any:
    return np.float32(np.uint32(word >> np.uint32(8) | np.uint32(1))) * np.float32(2.0**-24)


@inlined
def uniform(stream: Any) -> Any:
    """A float32, strictly between 0 and 1."""
    return _fraction(philox(stream, 0)[0])


@inlined
def normal(stream: Any) -> Any:
    """A standard normal float32, by Box and Muller's method."""
    words = philox(stream, 0)
    radius = sqrt(np.float32(-2) * log(_fraction(words[1])))
    return radius * cos(_fraction(words[2]) * np.float32(2 * np.pi))

"""The language's functions on real vectors, right at infinities and NaN.

Vectors of float32 or float64 go in, and vectors of the same precision come out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba.extending import overload

from gramc.backend.jit import INLINE_OPTIONS, inlined, primitive
from gramc.backend.numba_internals import (
    unpack_tuple,
)
from gramc.backend.simd.vector import (
    FUSED,
    Lanes,
    Vector,
    call_llvm,
    llvm_suffix,
    reinterpret,
    spread,
    where,
)


def _instruction(name: str) -> Callable[..., Any]:
    def definition(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            function = f"llvm.{name}.{llvm_suffix(vector)}"
            return call_llvm(builder, function, values[0].type, values[0])

        return vector(vector), generate

    return primitive(definition)


sqrt, absolute, floor, nearest = map(_instruction, ("sqrt", "fabs", "floor", "nearbyint"))


@primitive
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """A polynomial by Estrin's scheme, whose steps overlap. The constant term comes first."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def fused(low: Any, high: Any, by: Any) -> Any:
            return builder.fadd(builder.fmul(high, by, flags=FUSED), low, flags=FUSED)

        step = values[0]
        parts = [
            spread(context, builder, coefficient, coefficients.dtype, x)
            for coefficient in unpack_tuple(builder, values[1])
        ]
        while len(parts) > 1:
            odd = parts[-1:] if len(parts) % 2 else []
            parts = [
                fused(*pair, step) for pair in zip(parts[::2], parts[1::2], strict=False)
            ] + odd
            step = builder.fmul(step, step)
        return parts[0]

    return x(x, coefficients), generate


@primitive
def product(typing: Any, a: Any, b: Any) -> Any:
    """A product that is never fused with a sum: another rounding could turn a comparison."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fmul(*values)

    return a(a, b), generate


@dataclass(frozen=True)
class Precision:
    real: Any
    integer: Any
    mantissa: int
    bias: int
    terms: int  # of a power series on a reduced argument


_PRECISIONS = {
    32: Precision(np.float32, np.int32, 23, 127, 7),
    64: Precision(np.float64, np.int64, 52, 1023, 13),
}
Unary = Callable[[Lanes], Lanes]


def _by_precision(build: Callable[[Precision], Unary]) -> Unary:
    """A function of one vector, whose body is built for the vector's precision."""

    def function(x: Lanes) -> Lanes:
        raise TypeError("vector functions run only inside kernels")

    def choose(x: Lanes) -> Lanes:
        return cache(build)(_PRECISIONS[x.element.bitwidth]) if isinstance(x, Vector) else None

    overload(function, jit_options=INLINE_OPTIONS)(choose)
    return function


# Constants in two parts, of which the first has few bits and so multiplies exactly.
_LOG2_HEAD, _LOG2_TAIL = 0.693359375, -2.1219444005469058e-4
_PI_HEAD, _PI_TAIL = 3.140625, 9.676535897932385e-4


@_by_precision
def exp(precision: Precision) -> Unary:
    real, integer, mantissa = precision.real, precision.integer, precision.mantissa
    series = tuple(1 / math.factorial(n) for n in range(precision.terms))
    # At these ends the power of two is exactly 0 and infinity.
    least, most = -precision.bias * math.log(2), (precision.bias + 1) * math.log(2)
    # Adding this rounds to a whole number, and leaves its biased exponent in the lowest bits.
    rounder = 1.5 * 2.0**mantissa + precision.bias

    def body(x: Lanes) -> Lanes:
        x = where(x < least, least, x)
        x = where(x > most, most, x)
        rounded = x * (1 / math.log(2)) + rounder
        whole = rounded - rounder
        rest = x - whole * _LOG2_HEAD - whole * _LOG2_TAIL
        power = reinterpret(reinterpret(rounded, integer) << mantissa, real)
        return polynomial(rest, series) * power

    return body


@_by_precision
def log(precision: Precision) -> Unary:
    real, integer, mantissa = precision.real, precision.integer, precision.mantissa
    series = tuple(2 / (2 * n + 1) for n in range(precision.terms - 2))
    lowest = int(np.array(math.sqrt(0.5), real).view(integer))
    rounder = 1.5 * 2.0**mantissa
    rounder_bits = int(np.array(rounder, real).view(integer))

    def body(x: Lanes) -> Lanes:
        bits = reinterpret(x, integer)
        exponent = (bits - lowest) >> mantissa
        near_one = reinterpret(bits - (exponent << mantissa), real)
        whole = reinterpret(exponent + rounder_bits, real) - rounder
        ratio = (near_one - 1) / (near_one + 1)
        value = ratio * polynomial(ratio * ratio, series) + whole * math.log(2)
        value = where(x < math.inf, value, x)
        return where(x < 0, math.nan, where(x == 0, -math.inf, value))

    return body


@_by_precision
def sin(precision: Precision) -> Unary:
    series = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(precision.terms - 1))

    def body(x: Lanes) -> Lanes:
        turns = nearest(x * (1 / math.pi))
        rest = x - turns * _PI_HEAD - turns * _PI_TAIL
        # Where x is so large that rounding spans whole turns, this keeps the value a sine.
        rest = where(rest > 2, 2, where(rest < -2, -2, rest))
        value = rest * polynomial(rest * rest, series)
        return where(floor(turns * 0.5) * 2 == turns, value, -value)

    return body


@inlined
def cos(x: Lanes) -> Lanes:
    return sin(x + math.pi / 2)


@inlined
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The lesser; `b` where either is NaN."""
    return where(a < b, a, b)


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The greater; `b` where either is NaN."""
    return where(a > b, a, b)


@inlined
def modulo(a: Lanes, b: Lanes) -> Lanes:
    return a - b * floor(a / b)


@inlined
def times(a: Lanes, b: Lanes) -> Lanes:
    """A product in which 0·∞ is 0."""
    product = a * b
    return where((product != product) & (a == a) & (b == b), 0, product)


@inlined
def power(base: Lanes, exponent: Lanes) -> Lanes:
    size = exp(times(exponent, log(absolute(base))))
    signed = where(modulo(exponent, 2) == 1, -size, size)
    return where(base < 0, where(floor(exponent) == exponent, signed, math.nan), size)

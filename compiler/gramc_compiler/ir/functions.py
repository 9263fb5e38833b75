"""The functions of the language. An entry of `FUNCTIONS` is all that a new one needs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

Call = Callable[..., Any]  # applies a function of the language, given its name and its arguments

# Of 1/z, 1/z³, … in Stirling's series, which is right to 14 places from z = 8.
_STIRLING, _STIRLING_FROM = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360), 8
_TABULATED_COUNTS = 4096


@dataclass(frozen=True)
class Function:
    numeric: Callable[..., Any]  # on numpy arrays
    # The same in arithmetic and other functions, from which kernels are printed for any device.
    # Only those that `gramc.backend.simd` and `gramc.mcmc.gibbs.cuda` have built in go without.
    steps: Callable[[Call, Any], Any] | None = None
    folds: bool = False  # takes two or more arguments, not one
    bounded: bool = True  # is finite wherever its arguments are


def numeric_call(name: str, *arguments: Any) -> Any:
    return FUNCTIONS[name].numeric(*arguments)


def _polynomial(x: Any, coefficients: Iterable[float]) -> Any:
    """The constant term comes first."""
    first, *rest = map(float, coefficients)
    return first + x * _polynomial(x, rest) if rest else first


def _lgamma_steps(call: Call, x: Any) -> Any:
    """Stirling's series at z = x + 8, less the log of x (x + 1) … (x + 7)."""
    z = x + _STIRLING_FROM
    shares = math.prod(1 - n / z for n in range(1, _STIRLING_FROM))  # of z, so none overflows
    series = _polynomial(1 / z**2, _STIRLING) / z + math.log(2 * math.pi) / 2
    return (x + 0.5) * call("log", z) - z + series - call("log", shares) - call("log", x)


@cache
def _lgamma_of_counts() -> Any:
    return np.array([math.inf, *map(math.lgamma, range(1, _TABULATED_COUNTS))])


def _lgamma(x: Any) -> Any:
    """Counts are looked up, which is quicker, and gives exactly 0 at 1 and 2."""
    whole = np.fmin(np.fmax(x, 0), _TABULATED_COUNTS - 1).astype(np.intp)
    found, is_count = _lgamma_of_counts()[whole], whole == x
    return found if is_count.all() else np.where(is_count, found, _lgamma_steps(numeric_call, x))


def _erf_steps(call: Call, x: Any) -> Any:
    """For x > 0 it is 1 − (1 − x·h) exp(−x²), with an h that a polynomial fits to 15 places."""
    bend, end = 3.0, 6.0  # from `end` on, erf rounds to 1

    def h(t: float) -> float:
        size = bend * (1 + t) / (1 - t)
        return (math.exp(size**2) * math.erfc(size) - 1) / -size

    domain = [-1, (end - bend) / (end + bend)]
    fitted = np.polynomial.Chebyshev.interpolate(np.vectorize(h), 18, domain)
    coefficients = fitted.convert(kind=np.polynomial.Polynomial).coef
    x = call("max", -end, call("min", end, x))
    size, bell = call("abs", x), call("exp", -x * x)
    sign = x / call("max", 1e-30, size)
    return sign * (1 - bell) + x * bell * _polynomial((size - bend) / (size + bend), coefficients)


def _erf(x: Any) -> Any:
    from scipy.special import erf  # slow to import

    return erf(x)


def norm(x: Any, y: Any, z: Any) -> Any:
    return np.asarray(np.sqrt(x * x + y * y + z * z))


def angle(ux: Any, uy: Any, uz: Any, vx: Any, vy: Any, vz: Any) -> Any:
    across = norm(uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx)
    along = ux * vx + uy * vy + uz * vz
    return np.where((across == 0) & (along == 0), np.pi / 2, np.arctan2(across, along))


FUNCTIONS = {
    "exp": Function(np.exp, bounded=False),
    "log": Function(np.log, bounded=False),
    "sqrt": Function(np.sqrt, bounded=False),
    "abs": Function(np.absolute),
    "min": Function(np.minimum, folds=True),
    "max": Function(np.maximum, folds=True),
    "sin": Function(np.sin),
    "cos": Function(np.cos),
    "tanh": Function(np.tanh, lambda call, x: 1 - 2 / (call("exp", 2 * x) + 1)),
    "erf": Function(_erf, _erf_steps),
    "lgamma": Function(_lgamma, _lgamma_steps, bounded=False),
}
MEASURES = {"norm": 3, "angle": 6}  # of vectors, in visual grammars; the components that each takes
_SPELLINGS = {"abs": "absolute", "min": "minimum", "max": "maximum"}


def code_name(function: str) -> str:
    """What a function of the language is called in code."""
    return _SPELLINGS.get(function, function)

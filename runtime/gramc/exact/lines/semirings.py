"""The semirings in which paths are added up: sum-product, log-sum-exp and min-plus.

Each function takes one of them and some vectors, and gives a vector.

SUM holds weights, and is quick but can underflow. LOG holds their costs, and is safe. MIN holds
costs and keeps only the least. The data decide between the first two, so one kernel serves both.
"""

import math

from gramc.backend.jit import inlined
from gramc.backend.simd.functions import exp, log, maximum, minimum
from gramc.backend.simd.vector import Lanes, where

SUM, LOG, MIN = range(3)
# In nats. Smaller chances count as 0, since their products are subnormal, which is very slow.
NEGLIGIBLE = 330.0
LEAST_CHANCE = math.exp(-NEGLIGIBLE)


@inlined
def sum_or_log(semiring: int) -> int:
    """Lets the compiler see that no code for MIN is needed."""
    return SUM if semiring == SUM else LOG


@inlined
def nothing(semiring: int) -> float:
    """The sum over no paths."""
    return 0.0 if semiring == SUM else math.inf


@inlined
def plus(semiring: int, a: Lanes, b: Lanes) -> Lanes:
    if semiring == SUM:
        return a + b
    least = minimum(a, b)
    if semiring == MIN:
        return least
    return where(least < math.inf, least - log(1 + exp(least - maximum(a, b))), least)


@inlined
def times(semiring: int, a: Lanes, b: Lanes) -> Lanes:
    return a * b if semiring == SUM else a + b


@inlined
def inverse(semiring: int, a: Lanes) -> Lanes:
    return 1 / a if semiring == SUM else -a


@inlined
def lighter(semiring: int, a: Lanes, b: Lanes) -> Lanes:
    return a < b if semiring == SUM else a > b


@inlined
def heavier_of(semiring: int, a: Lanes, b: Lanes) -> Lanes:
    return maximum(a, b) if semiring == SUM else minimum(a, b)


@inlined
def from_chance(semiring: int, chance: Lanes) -> Lanes:
    return chance if semiring == SUM else -log(chance)


@inlined
def to_chance(semiring: int, a: Lanes) -> Lanes:
    return a if semiring == SUM else exp(where(a < NEGLIGIBLE, -a, -math.inf))

"""The three ways to add up paths. Each function here takes one as a constant first argument.

SUM holds weights, and is quick but can underflow. LOG holds their costs, and is safe. MIN holds
costs and keeps only the least.
"""

import math
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import overload

from gramc.simd.functions import exp, log, maximum, minimum
from gramc.simd.jit import INLINE_OPTIONS
from gramc.simd.vector import Lanes, where

SUM, LOG, MIN = range(3)
Operation = Callable[..., Any]


def _by_semiring(on_weights: Operation, on_costs: Operation, least: Operation | None = None) -> Any:
    bodies = {SUM: on_weights, LOG: on_costs, MIN: least or on_costs}

    def operation(semiring: int, a: Lanes, b: Lanes = None) -> Lanes:
        raise TypeError("semirings run only inside kernels")

    def choose(semiring: Any, a: Any, b: Any = None) -> Any:
        constant = isinstance(semiring, types.IntegerLiteral)
        return bodies[semiring.literal_value] if constant else None

    for function in (choose, *bodies.values()):
        function.__annotations__ = {}  # numba wants the signatures to be the same
    overload(operation, jit_options=INLINE_OPTIONS, prefer_literal=True)(choose)
    return operation


def _add_as_weights(semiring: int, a: Lanes, b: Lanes = None) -> Lanes:
    least = minimum(a, b)
    return where(least < math.inf, least - log(1 + exp(least - maximum(a, b))), least)


plus = _by_semiring(
    lambda semiring, a, b=None: a + b, _add_as_weights, lambda semiring, a, b=None: minimum(a, b)
)
times = _by_semiring(lambda semiring, a, b=None: a * b, lambda semiring, a, b=None: a + b)
inverse = _by_semiring(lambda semiring, a, b=None: 1 / a, lambda semiring, a, b=None: -a)
lighter = _by_semiring(lambda semiring, a, b=None: a < b, lambda semiring, a, b=None: a > b)
heavier_of = _by_semiring(
    lambda semiring, a, b=None: maximum(a, b), lambda semiring, a, b=None: minimum(a, b)
)
impossible = _by_semiring(
    lambda semiring, a, b=None: a == 0, lambda semiring, a, b=None: a == math.inf
)
from_cost = _by_semiring(lambda semiring, a, b=None: exp(-a), lambda semiring, a, b=None: a)
from_chance = _by_semiring(lambda semiring, a, b=None: a, lambda semiring, a, b=None: -log(a))
to_chance = _by_semiring(lambda semiring, a, b=None: a, lambda semiring, a, b=None: exp(-a))

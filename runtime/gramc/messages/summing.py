"""The update of sum-product belief propagation at one site.

A belief and a line's old and new messages go in, and are renewed in place.

Beliefs and messages are stored as costs. A pass works in weights, which never fall below a floor
unless they are 0, so that only what is impossible is ever ruled out.
"""

import math
from typing import Any

import numpy as np

from gramc.backend.jit import inlined
from gramc.backend.simd.functions import absolute, exp, log, maximum, minimum
from gramc.backend.simd.vector import Lanes, where

# No product of four weights above these underflows; in float32, if two are those of soft arcs.
LEAST_WEIGHT: dict[type, float] = {np.float32: 1e-12, np.float64: 1e-50}


@inlined
def weigh(symbols: int, site: Any, deepest: float, zero: Lanes) -> None:
    """On the way out: the weights of the beliefs without this line's message."""
    (beliefs, messages, weights), least = site, zero + math.inf
    for symbol in range(symbols):
        least = minimum(least, beliefs[symbol] - messages[symbol])
    for symbol in range(symbols):
        cost = beliefs[symbol] - messages[symbol]
        # The exponent is held well above the subnormal numbers, which are slow.
        weights[symbol] = where(cost < math.inf, exp(maximum(least - cost, zero + deepest)), 0)


@inlined
def renew(symbols: int, site: Any, own: Lanes, pace: float, zero: Lanes) -> Lanes:
    """On the way back: moves the messages towards the weights in `own`. Returns how far it was."""
    (beliefs, messages, _), most, moved = site, zero, zero
    for symbol in range(symbols):
        most = maximum(most, own[symbol])
    scale = 1 / most
    for symbol in range(symbols):
        possible, old = own[symbol] > 0, messages[symbol]
        change = where(possible, -log(own[symbol] * scale) - old, 0)
        messages[symbol] = old + change * pace
        beliefs[symbol] = where(possible, beliefs[symbol] - old + messages[symbol], math.inf)
        moved += absolute(change)
    return moved


@inlined
def lift(weights: Lanes, count: int, floor: float) -> None:
    for number in range(count):
        weight = weights[number]
        weights[number] = where((weight > 0) & (weight < floor), floor, weight)

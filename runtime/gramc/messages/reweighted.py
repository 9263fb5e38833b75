"""The update of TRW-S at one site, and the decoding of its label.

A belief and a line's old and new messages go in, and what the line carries on with comes out.

A line carries on with its share of the belief, less its own message. The shares of a site's lines
add up to 1 at most, so the lines' least costs add up to a lower bound.
"""

import math
from typing import Any

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.simd.functions import absolute, maximum, minimum
from gramc.backend.simd.vector import Lanes, where
from gramc.messages.bundles import BACK, BOUND
from gramc.messages.steps import Work, fill, finite, symbol_of


@inlined
def reweigh(stage: int, symbols: int, site: Any, own: Lanes, share: float, zero: Lanes) -> Lanes:
    """Turns the new message in `own` into what the line carries on with. The way back stores it,
    and a bound is of the old one. Returns the size of what was rounded."""
    (beliefs, messages, _), least, size = site, zero + math.inf, zero
    if stage == BOUND:
        for symbol in range(symbols):
            taken = beliefs[symbol] * share
            own[symbol] = taken - messages[symbol]
            size = maximum(size, absolute(messages[symbol]) + finite(taken))
        return size
    for symbol in range(symbols):
        least = minimum(least, beliefs[symbol] - messages[symbol] + own[symbol])
    for symbol in range(symbols):
        rest = beliefs[symbol] - messages[symbol]
        belief = rest + own[symbol] - finite(least)
        message = where(belief < math.inf, belief - rest, 0)
        own[symbol] = belief * share - message
        if stage == BACK:
            beliefs[symbol], messages[symbol] = belief, message
            size = maximum(size, absolute(message) + finite(belief))
    return size


@inlined
def decode(
    width: int, states: Array, step: Any, site: Any, kept: Lanes, work: Work, zero: Lanes
) -> None:
    """Labels a site, and shuts all its states but the best, so that the path stays legal."""
    (beliefs, messages, chosen), (_, there, own) = site, work
    count, least, best, label = width if width else step.states, zero + math.inf, zero, zero
    for state in range(count):
        symbol = symbol_of(width, states, step, state)
        cost = kept[state] + (beliefs[symbol] - messages[symbol]) + there[state]
        better = cost < least
        best, label = where(better, state, best), where(better, symbol, label)
        least = minimum(cost, least)
    chosen[0] = label
    for state in range(count):
        there[state] = where(best == state, zero, math.inf)
    fill(own, width if width else step.symbols, zero)


@inlined
def largest_finite(costs: Lanes, count: int, zero: Lanes) -> Lanes:
    largest = zero
    for number in range(count):
        largest = maximum(largest, finite(costs[number]))
    return largest

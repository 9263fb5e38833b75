"""The steps of a pass from node to node, in weights where `summing` and otherwise in costs.

With a `width`, every node has that many states, one a symbol, and the loops over them unroll.
`gramc.lines` has a recursion too, but it cannot change a site's costs on its way, nor walk back.
"""

import math
from typing import Any

import numpy as np

from gramc.messages import walk as node
from gramc.messages.bundles import Room
from gramc.messages.transfer import vectors
from gramc.messages.walk import Walk
from gramc.simd.functions import minimum
from gramc.simd.vector import LANES, Lanes, cast, inlined, where


@inlined
def _plus(summing: bool, a: Lanes, b: Lanes) -> Lanes:
    return a + b if summing else minimum(a, b)


@inlined
def _times(summing: bool, a: Lanes, b: Lanes) -> Lanes:
    return a * b if summing else a + b


@inlined
def finite(cost: Lanes) -> Lanes:
    return where(cost < math.inf, cost, 0)


@inlined
def rolling(room: Room) -> tuple[Lanes, Lanes, Lanes]:
    part = len(room.rolling) // LANES // 3
    return vectors(room.rolling, 0), vectors(room.rolling, part), vectors(room.rolling, 2 * part)


@inlined
def shape_of(width: int, walk: Walk, at: int) -> tuple[int, int, int, int]:
    """A node's states and symbols, and its first row among the beliefs and among what is kept."""
    if width:
        return width, width, (at - 1) * width, (at - 1) * width
    states, symbols = walk.nodes[at, node.STATES], walk.nodes[at, node.SYMBOLS]
    return states, symbols, walk.nodes[at, node.ROW], walk.nodes[at, node.KEPT]


@inlined
def symbol_of(width: int, walk: Walk, at: int, state: int) -> int:
    if width:
        return state
    symbol: int = walk.symbol[np.uintp(walk.nodes[at, node.FIRST_STATE] + state)]
    return symbol


@inlined
def fill(values: Lanes, count: int, value: Lanes) -> None:
    for number in range(count):
        values[number] = value


@inlined
def carry(
    summing: bool, width: int, walk: Walk, costs: Any, at: int, way: int, here: Lanes, there: Lanes
) -> None:
    """Takes `here`, as `absorb` scaled it, along the arcs that lead to a node, into `there`."""
    local, varies = costs
    first, column = np.uintp(walk.nodes[at, way]), walk.nodes[at, way + 1]
    arc, change, real = np.intp(walk.first_arc[first]), walk.change[first], walk.weight.dtype
    if width and change == change and not varies:
        for state in range(width):
            stay = walk.weight[np.uintp(arc + state * (width + 1))]
            stayed = here[state] * (stay - change) if summing else here[state] + stay
            there[state] = _plus(summing, stayed, cast(change, real))
        return
    for state in range(width if width else walk.nodes[at, node.STATES]):
        count = width if width else np.intp(walk.first_arc[first + np.uintp(state + 1)]) - arc
        reached = cast(0 if summing else math.inf, real)
        for number in range(count):
            own = np.uintp(arc + number)
            source = number if width else np.intp(walk.source[own])
            brought = _times(summing, here[source], cast(walk.weight[own], real))
            if varies:
                brought = _times(summing, brought, local[column + walk.label[own]])
            reached = _plus(summing, reached, brought)
        there[state] = reached
        arc += count


@inlined
def absorb(
    summing: bool, width: int, walk: Walk, at: int, there: Lanes, own: Lanes, here: Lanes
) -> Lanes:
    """`there` times each symbol's `own`, into `here`, scaled by the total that it returns."""
    states = shape_of(width, walk, at)[0]
    whole = cast(0 if summing else math.inf, walk.weight.dtype)
    for state in range(states):
        here[state] = _times(summing, there[state], own[symbol_of(width, walk, at, state)])
        whole = _plus(summing, whole, here[state])
    scale = where(whole > 0, 1 / whole, 0) if summing else -finite(whole)
    for state in range(states):
        here[state] = _times(summing, here[state], scale)
    return whole


@inlined
def meet_halfway(
    summing: bool, width: int, walk: Walk, at: int, kept: Lanes, there: Lanes, message: Lanes
) -> None:
    """Joins what reached a node from its two sides into a message, and keeps the later."""
    states, symbols, _, first = shape_of(width, walk, at)
    fill(message, symbols, cast(0 if summing else math.inf, walk.weight.dtype))
    for state in range(states):
        symbol = symbol_of(width, walk, at, state)
        both = _times(summing, kept[first + state], there[state])
        message[symbol] = both if width else _plus(summing, message[symbol], both)
        kept[first + state] = there[state]

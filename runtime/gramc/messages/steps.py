"""One step of a message along a chain, in weights where `summing` and otherwise in costs.

The values at a node's states go in, and those at the next node come out.

With a `width`, every node has that many states, one a symbol, and the loops over them unroll.
The recursion of `gramc.exact.lines` cannot change a site's costs on its way, nor walk back.
"""

import math
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.simd.functions import minimum
from gramc.backend.simd.vector import Lanes, cast, where
from gramc.messages.walk import Walk

# For each state of the node before, `here`; of this node, `there`; and for its symbols, `own`.
Work = tuple[Lanes, Lanes, Lanes]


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
def symbol_of(width: int, states: Array, step: Any, state: int) -> int:
    symbol: int = state if width else states[np.uintp(step.first_state + state)].symbol
    return symbol


@inlined
def fill(values: Lanes, count: int, value: Lanes) -> None:
    for number in range(count):
        values[number] = value


@inlined
def carry(summing: bool, width: int, walk: Walk, step: Any, costs: Any, work: Work) -> None:
    """Takes `here`, as `absorb` scaled it, along the arcs that lead to a node, into `there`.

    The junctions on the way come first, and are put before `here`, for later arcs to start from."""
    (local, varies, real), (here, there, _), first = costs, work, step.first_arc
    state = walk.states[np.uintp(step.first_state)]
    if width and state.arcs == 1:
        base = cast(state.base, real)
        for number in range(width):
            stay = cast(walk.arcs[np.uintp(first + number)].weight, real)
            there[number] = _plus(summing, base, _times(summing, here[number], stay))
        return
    for number in range(0 if width else -step.junctions, width if width else step.states):
        state = walk.states[np.uintp(step.first_state + number)]
        reached = cast(state.base, real)
        for source in range(width if width else state.arcs):
            arc = walk.arcs[np.uintp(first + source)]
            brought = here[source if width else arc.source]
            brought = _times(summing, brought, cast(arc.weight, real))
            if varies:
                brought = _times(summing, brought, local[step.local + arc.label])
            reached = _plus(summing, reached, brought)
        (there if width or number >= 0 else here)[number] = reached
        first += state.arcs


@inlined
def meet_halfway(
    summing: bool, width: int, states: Array, step: Any, kept: Lanes, work: Work, none: Lanes
) -> None:
    """Joins what reached a node from its two sides into a message in `own`, and keeps the later."""
    _, there, own = work
    fill(own, width if width else step.symbols, none)
    for state in range(width if width else step.states):
        symbol = symbol_of(width, states, step, state)
        both = _times(summing, kept[state], there[state])
        own[symbol] = both if width else _plus(summing, own[symbol], both)
        kept[state] = there[state]


@inlined
def absorb(summing: bool, width: int, states: Array, step: Any, work: Work, none: Lanes) -> Lanes:
    """`there` times each symbol's `own`, into `here`, scaled by the total that it returns."""
    (here, there, own), count, whole = work, width if width else step.states, none
    for state in range(count):
        here[state] = _times(summing, there[state], own[symbol_of(width, states, step, state)])
        whole = _plus(summing, whole, here[state])
    scale = where(whole > 0, 1 / whole, 0) if summing else -finite(whole)
    for state in range(count):
        here[state] = _times(summing, here[state], scale)
    return whole

"""The kernel of sum-product belief propagation, for any trellis.

Beliefs and messages are stored as costs. A pass works in weights, which never fall below a floor
unless they are 0, so that only what is impossible is ever ruled out.
"""

import math
from functools import cache
from typing import Any

from gramc.kernels import Kernel
from gramc.messages import walk as node
from gramc.messages.bundles import (
    RENEW,
    Bundles,
    Call,
    Room,
    exchange,
    own_bundles,
    put_back,
    report,
)
from gramc.messages.steps import absorb, carry, fill, meet_halfway, rolling, shape_of
from gramc.messages.transfer import vectors
from gramc.messages.walk import Walk
from gramc.simd.functions import absolute, exp, log, maximum, minimum
from gramc.simd.memory import scratch
from gramc.simd.team import meet
from gramc.simd.vector import Lanes, cast, inlined, where


@cache
def summing_kernel(width: int) -> Kernel:
    """It reports how far the messages were from where they now point."""

    def run(walk: Walk, lines: Bundles, room: Room, call: Call, pace: float, floor: float) -> None:
        zero = cast(0, call.sheet.dtype)
        if width:
            work = scratch(zero, width), scratch(zero, width), scratch(zero, width)
        else:
            work = rolling(room)
        for batch in range(len(lines.batches) - 1):
            for bundle in own_bundles(lines, batch, call):
                exchange(False, False, lines, bundle, room.beliefs, call.sheet)
                messages = vectors(lines.messages, bundle * lines.columns * lines.rows)
                costs = vectors(lines.local, bundle * lines.local_rows), lines.local_rows > 0
                line = walk, costs, room, messages
                _out(width, line, work, floor)
                least, moved = _back(width, line, work, pace, floor)
                put_back(lines, bundle, room, call.sheet, RENEW)
                report(lines, bundle, least, moved)
            meet(call.barrier, call.members)

    return Kernel(run)


@inlined
def _advance(width: int, walk: Walk, at: int, room: Room, work: Any, floor: float) -> None:
    (here, there, _), (states, _, row, _) = work, shape_of(width, walk, at)
    absorb(True, width, walk, at, there, vectors(room.spare, row), here)
    for state in range(states):
        here[state] = where((here[state] > 0) & (here[state] < floor), floor, here[state])


@inlined
def _out(width: int, line: Any, work: Any, floor: float) -> None:
    (walk, costs, room, messages), (here, there, _) = line, work
    beliefs, weights = vectors(room.beliefs, 0), vectors(room.spare, 0)
    kept, zero = vectors(room.kept, 0), cast(0, room.kept.dtype)
    fill(here, max(1, width), zero + 1)
    for at in range(1, len(walk.nodes) - 1):
        states, symbols, row, first = shape_of(width, walk, at)
        least = zero + math.inf
        for symbol in range(symbols):
            beliefs[row + symbol] -= messages[row + symbol]
            least = minimum(least, beliefs[row + symbol])
        for symbol in range(symbols):
            cost = beliefs[row + symbol]
            # The exponent is held well above the subnormal numbers, which are slow.
            weight = exp(maximum(least - cost, zero + math.log(floor)))
            weights[row + symbol] = where(cost < math.inf, weight, 0)
        carry(True, width, walk, costs, at, node.AHEAD, here, there)
        for state in range(states):
            kept[first + state] = there[state]
        _advance(width, walk, at, room, work, floor)


@inlined
def _back(width: int, line: Any, work: Any, pace: float, floor: float) -> tuple[Lanes, Lanes]:
    (walk, costs, room, messages), (here, there, weight) = line, work
    beliefs, kept, zero = vectors(room.beliefs, 0), vectors(room.kept, 0), cast(0, room.kept.dtype)
    moved = zero
    fill(here, max(1, width), zero + 1)
    for at in range(len(walk.nodes) - 2, -1, -1):
        carry(True, width, walk, costs, at, node.BACK, here, there)
        if walk.nodes[at, node.SITE]:
            _, symbols, row, _ = shape_of(width, walk, at)
            meet_halfway(True, width, walk, at, kept, there, weight)
            most = zero
            for symbol in range(symbols):
                most = maximum(most, weight[symbol])
            scale = 1 / most
            for symbol in range(symbols):
                possible, old = weight[symbol] > 0, messages[row + symbol]
                change = where(possible, -log(weight[symbol] * scale) - old, 0)
                messages[row + symbol] = old + change * pace
                belief = beliefs[row + symbol] + messages[row + symbol]
                beliefs[row + symbol] = where(possible, belief, math.inf)
                moved += absolute(change)
        if at:
            _advance(width, walk, at, room, work, floor)
    return where(there[0] > 0, zero, math.inf), moved

"""The kernel of tree-reweighted min-plus passes, for any trellis.

At each site a line carries on with its share of the belief, less its own message. The shares of
a site's lines add up to 1 at most, so the lines' least costs add up to a lower bound.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from gramc.kernels import Kernel
from gramc.messages import walk as node
from gramc.messages.bundles import (
    BOUND,
    DECODE,
    Bundles,
    Call,
    Room,
    exchange,
    own_bundles,
    put_back,
    report,
)
from gramc.messages.steps import (
    absorb,
    carry,
    fill,
    finite,
    meet_halfway,
    rolling,
    shape_of,
    symbol_of,
)
from gramc.messages.transfer import vectors
from gramc.messages.walk import Walk
from gramc.problem import Array
from gramc.simd.functions import absolute, maximum, minimum
from gramc.simd.memory import scratch
from gramc.simd.team import meet
from gramc.simd.vector import Lanes, cast, inlined, where


@cache
def reweighted_kernel(width: int) -> Kernel:
    """It reports a line's least cost, if asked for a bound; and the size of what was rounded."""

    def run(walk: Walk, lines: Bundles, room: Room, call: Call, task: int, shares: Array) -> None:
        zero = cast(0, call.sheet.dtype)
        if width:
            work = scratch(zero, width), scratch(zero, width), scratch(zero, width)
        else:
            work = rolling(room)
        for batch in range(len(lines.batches) - 1):
            for bundle in own_bundles(lines, batch, call):
                exchange(False, False, lines, bundle, room.beliefs, call.sheet)
                messages = vectors(lines.messages, bundle * lines.columns * lines.rows)
                kept = vectors(lines.kept, bundle * lines.kept_rows)
                costs = vectors(lines.local, bundle * lines.local_rows), lines.local_rows > 0
                line = walk, costs, room, messages, kept, shares[min(bundle, len(shares) - 1)]
                if task == BOUND:
                    least, size = _least(width, line, work)
                else:
                    _pass(width, line, work, False)
                    if task == DECODE:
                        _decode(width, line, work)
                    least, size = _pass(width, line, work, True)
                put_back(lines, bundle, room, call.sheet, task)
                report(lines, bundle, least, size)
            meet(call.barrier, call.members)

    return Kernel(run)


@inlined
def _pass(width: int, line: Any, work: Any, back: bool) -> tuple[Lanes, Lanes]:
    """On the way out, the beliefs lose their old messages. On the way back they gain the new."""
    (walk, costs, room, messages, kept, shares), (here, there, own) = line, work
    beliefs, zero = vectors(room.beliefs, 0), cast(0, room.beliefs.dtype)
    last, worst, size = len(walk.nodes) - 1, zero, zero
    fill(here, max(1, width), zero)
    for step in range(1, last):
        at = last - step if back else step
        _, symbols, row, _ = shape_of(width, walk, at)
        carry(False, width, walk, costs, at, node.BACK if back else node.AHEAD, here, there)
        meet_halfway(False, width, walk, at, kept, there, own)
        if not width and not walk.nodes[at, node.SITE]:
            fill(own, symbols, zero)
        else:
            least, largest = zero + math.inf, zero
            for symbol in range(symbols):
                if not back:
                    beliefs[row + symbol] -= messages[row + symbol]
                least = minimum(least, beliefs[row + symbol] + own[symbol])
            worst, share = maximum(worst, least), shares[at]
            for symbol in range(symbols):
                rest = beliefs[row + symbol]
                belief = rest + own[symbol] - finite(least)
                possible = belief < math.inf
                message = where(possible, belief - rest, 0)
                own[symbol] = belief * share - message
                if back:
                    beliefs[row + symbol], messages[row + symbol] = belief, message
                    largest = maximum(largest, absolute(message) + finite(belief))
            size += largest
        absorb(False, width, walk, at, there, own, here)
    return cast(worst, np.float64), size


@inlined
def _least(width: int, line: Any, work: Any) -> tuple[Lanes, Lanes]:
    (walk, costs, room, messages, _, shares), (here, there, own) = line, work
    beliefs, zero = vectors(room.beliefs, 0), cast(0, room.beliefs.dtype)
    least, size = cast(0, np.float64), zero
    fill(here, max(1, width), zero)
    for at in range(1, len(walk.nodes)):
        carry(False, width, walk, costs, at, node.AHEAD, here, there)
        if at < len(walk.nodes) - 1:
            states, symbols, row, _ = shape_of(width, walk, at)
            largest = zero
            for symbol in range(symbols):
                taken, message = beliefs[row + symbol] * shares[at], messages[row + symbol]
                own[symbol] = taken - message
                largest = maximum(largest, absolute(message) + finite(taken))
            best = absorb(False, width, walk, at, there, own, here)
            for state in range(states):
                largest = maximum(largest, finite(here[state]))
            least, size = least + cast(best, np.float64), size + largest + absolute(best)
    return least + cast(there[0], np.float64), size + absolute(there[0])


@inlined
def _decode(width: int, line: Any, work: Any) -> None:
    """Traces a legal path back, by shutting all states but the best at each node in turn."""
    (walk, costs, room, _, kept, _), (here, there, _) = line, work
    beliefs, chosen = vectors(room.beliefs, 0), vectors(room.spare, 0)
    zero = cast(0, room.beliefs.dtype)
    fill(here, max(1, width), zero)
    for at in range(len(walk.nodes) - 2, 0, -1):
        states, _, row, first = shape_of(width, walk, at)
        carry(False, width, walk, costs, at, node.BACK, here, there)
        least, best, label = zero + math.inf, zero, zero
        for state in range(states):
            symbol = symbol_of(width, walk, at, state)
            cost = kept[first + state] + beliefs[row + symbol] + there[state]
            better = cost < least
            best, label = where(better, state, best), where(better, symbol, label)
            least = minimum(cost, least)
        chosen[row] = label
        for state in range(states):
            here[state] = where(best == state, zero, math.inf)

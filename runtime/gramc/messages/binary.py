"""The pass of TRW-S for soft pairs of two symbols, with a single number a site.

A line's beliefs and messages go in, and are renewed in place.

That number is the second symbol's cost less the first's, and a step along a line only clamps it.
This is here because it is more than twice as fast, in half the memory.
"""

from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.simd.functions import absolute, maximum, minimum
from gramc.backend.simd.memory import scratch
from gramc.backend.simd.vector import Lanes, cast, where
from gramc.messages.bundles import BACK, BOUND, DECODE, SCORE


@inlined
def _arcs(arcs: Array, step: Any, costs: Any) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The costs of a step: from 0 to 0, from 1 to 0, from 0 to 1 and from 1 to 1."""
    local, varies, real = costs
    found = scratch(cast(0, real), 4)
    for number in range(4):
        arc = arcs[np.uintp(step.first_arc + number)]
        found[number] = cast(arc.weight, real)
        if varies:
            found[number] += local[step.local + arc.label]
    return found[0], found[1], found[2], found[3]


@inlined
def binary_pass(
    stage: int, steps: Array, arcs: Array, costs: Any, line: Any, shares: Array, zero: Lanes
) -> tuple[Lanes, Lanes]:
    """Returns the line's least cost under `BOUND`, or that of its labels under `SCORE`; and the
    size of what was rounded."""
    (beliefs, messages, chosen, kept), varies, last = line, costs[1], len(steps) - 2
    arrived, size, least = zero, zero, cast(0, np.float64)
    a = b = c = d = zero
    for number in range(last + 1):
        if varies or number == 0 or last == number:  # the steps between a line's ends are all alike
            a, b, c, d = _arcs(arcs, steps[np.uintp(number + 1)], costs)
        site = last - number if stage >= BACK else number
        belief, message, before = beliefs[site], messages[site], kept[site]
        rest, share = belief - message, shares[np.uintp(site)]
        if stage == SCORE:
            onward = (beliefs[site + 1] if number < last else zero) > 0
            paid = where(belief > 0, where(onward, d, b) - message, where(onward, c, a))
            least += cast(paid, np.float64)
            continue
        if stage == DECODE:
            one = rest + before + arrived < 0
            chosen[site], arrived = where(one, zero + 1, zero), where(one, d - b, c - a)
            continue
        if stage == BOUND:
            going = arrived + (belief * share - message)
        else:
            # Grouped so that only one operation waits for the step before.
            going, kept[site] = arrived * share + ((rest + before) * share - before), arrived
        first = minimum(a, going + b)
        if stage == BACK:
            beliefs[site], messages[site] = rest + (before + arrived), before + arrived
            size += absolute(rest) + absolute(messages[site])
        elif stage == BOUND:
            taken = belief * share
            size += absolute(taken) + absolute(message) + absolute(arrived) + absolute(first)
            # As in the other pass, a site's least belief counts as 0.
            least += cast(first + maximum(-taken, zero), np.float64)
        arrived = minimum(c, going + d) - first
    return least, size

"""The reweighted kernel again, for soft pairs of two symbols, with a single number a site.

That number is the second symbol's cost less the first's, and a step along a line only clamps it.
This is here because it is more than twice as fast, in half the memory.
"""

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
from gramc.messages.transfer import vectors
from gramc.messages.walk import Walk
from gramc.problem import Array
from gramc.simd.functions import absolute, maximum, minimum
from gramc.simd.team import meet
from gramc.simd.vector import Lanes, cast, inlined, where


@inlined
def _arcs(walk: Walk, at: int, way: int, local: Lanes | None) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The costs of coming to a node: from 0 to 0, from 1 to 0, from 0 to 1 and from 1 to 1."""
    first, real = np.intp(walk.first_arc[np.uintp(walk.nodes[at, way])]), walk.weight.dtype
    weight, label = walk.weight[first:], walk.label[first:]
    a, b = cast(weight[0], real), cast(weight[1], real)
    c, d = cast(weight[2], real), cast(weight[3], real)
    if local is None:
        return a, b, c, d
    row = walk.nodes[at, way + 1]
    a, b = a + local[row + label[0]], b + local[row + label[1]]
    return a, b, c + local[row + label[2]], d + local[row + label[3]]


@inlined
def _across(arcs: Any, difference: Lanes) -> tuple[Lanes, Lanes]:
    """The least costs of the next site's two symbols, if this site's are 0 and `difference`."""
    return minimum(arcs[0], difference + arcs[1]), minimum(arcs[2], difference + arcs[3])


@inlined
def _renew(walk: Walk, local: Lanes | None, line: Any, decode: bool) -> Lanes:
    beliefs, chosen, messages, kept, shares = line
    last, zero = len(walk.nodes) - 3, cast(0, walk.weight.dtype)
    arcs, arrived, size = _arcs(walk, 2, node.AHEAD, local), zero, zero
    for site in range(last):
        rest, share = beliefs[site] - messages[site], shares[site + 1]
        # Grouped so that only one operation waits for the step before.
        going = arrived * share + ((rest + kept[site]) * share - kept[site])
        beliefs[site], kept[site] = rest, arrived
        if local is not None:
            arcs = _arcs(walk, site + 2, node.AHEAD, local)
        first, second = _across(arcs, going)
        arrived = second - first
    beliefs[last], kept[last] = beliefs[last] - messages[last], arrived

    arcs, arrived, held = _arcs(walk, last, node.BACK, local), zero, zero
    for site in range(last, -1, -1):
        rest, before, share = beliefs[site], kept[site], shares[site + 1]
        message = before + arrived
        beliefs[site], messages[site], kept[site] = rest + message, message, arrived
        size += absolute(rest) + absolute(message)
        if local is not None:
            arcs = _arcs(walk, max(1, site), node.BACK, local)
        first, second = _across(arcs, arrived * share + ((rest + before) * share - before))
        arrived = second - first
        if decode:
            one = rest + before + held < 0
            chosen[site] = where(one, zero + 1, zero)
            held = where(one, arcs[3] - arcs[1], arcs[2] - arcs[0])
    return size


@inlined
def _least(walk: Walk, local: Lanes | None, line: Any) -> tuple[Lanes, Lanes]:
    beliefs, _, messages, _, shares = line
    last, zero = len(walk.nodes) - 3, cast(0, walk.weight.dtype)
    arcs, arrived, size = _arcs(walk, 2, node.AHEAD, local), zero, zero
    least = cast(0, np.float64)
    for site in range(last + 1):
        taken = beliefs[site] * shares[site + 1]
        going = taken - messages[site] + arrived
        if site == last:
            arcs = zero, zero, zero, zero
        elif local is not None:
            arcs = _arcs(walk, site + 2, node.AHEAD, local)
        first, second = _across(arcs, going)
        arrived = second - first
        size += absolute(taken) + absolute(messages[site]) + absolute(arrived) + absolute(first)
        # As in the other kernel, a site's least belief counts as 0.
        least += cast(first + maximum(-taken, zero), np.float64)
    return least, size


@Kernel
def binary_kernel(
    walk: Walk, lines: Bundles, room: Room, call: Call, task: int, shares: Array
) -> None:
    for batch in range(len(lines.batches) - 1):
        for bundle in own_bundles(lines, batch, call):
            exchange(False, False, lines, bundle, room.beliefs, call.sheet)
            messages = vectors(lines.messages, bundle * lines.columns)
            kept = vectors(lines.kept, bundle * lines.columns)
            local, varies = vectors(lines.local, bundle * lines.local_rows), lines.local_rows > 0
            own = shares[min(bundle, len(shares) - 1)]
            line = vectors(room.beliefs, 0), vectors(room.spare, 0), messages, kept, own
            least = cast(0, np.float64)
            if task == BOUND:
                least, size = _least(walk, local, line) if varies else _least(walk, None, line)
            elif varies:
                size = _renew(walk, local, line, task == DECODE)
            else:
                size = _renew(walk, None, line, task == DECODE)
            put_back(lines, bundle, room, call.sheet, task)
            report(lines, bundle, least, size)
        meet(call.barrier, call.members)

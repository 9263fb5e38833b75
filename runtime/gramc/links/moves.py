"""The kernel for moves on links, which serves Metropolis sampling, annealing and descent.

A move is judged first by the guide, a product over dots that costs a few nanoseconds, and only
then by the exact energies of the curves that it changes (delayed acceptance).
"""

import math
from typing import Any, NamedTuple

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import as_entries, call
from gramc.links.forward import WHOLE
from gramc.links.proposals import EXCHANGE, FORMS, Edits, mate_of, propose

ILLEGAL = 1e7  # for each dot of an impossible curve, so that moves can lead out of one
CURVES, WORK = range(2)  # what `State.counts` holds: the work is what may still be done
_TINY = 1e-50
# Work is counted, not timed, so that results repeat. Its unit is roughly a nanosecond.
_PRICE_OF_A_STEP = 5


class Guide(NamedTuple):
    """Weights with each link's way and step summed out, as belief propagation expects them."""

    steps: int
    comes: Array  # [arc, step]
    goes: Array
    ends: Array  # [arc]: of its tail, if it has no other link
    lone: Array
    chances: Array  # [arc]: of being proposed, up to a factor


class LinkState(NamedTuple):
    """The links of one grouping, and the energies of its curves."""

    ports: Array  # [2 · dot + port]
    labels: Array  # [dot]: its curve's lesser end
    energies: Array  # [dot]: its curve's
    counts: Array


class MoveWorkspace(NamedTuple):
    """The workspace for one move, and the curves that it makes, each listed both ways."""

    edits: Edits
    dots: Array
    bounds: Array
    forced: Array  # empty, since any production may place a dot
    running: Array
    energies: Array  # [curve]
    work: Array  # the scorer's


class AcceptanceTest(NamedTuple):
    """How the two stages of delayed acceptance judge a move."""

    scorer: int  # the address of the exact energy's kernel, or 0 to judge by the guide alone
    price: int  # of scoring one dot both ways
    temperature: float
    trust: float  # the power of the guide
    reversible: bool  # else a move must lower the exact energy, and may drop two links for one
    may_close: bool


@inlined
def _guide_weight(arcs: Any, guide: Any, dot: int, one: int, other: int) -> float:
    """The guide's weight for a dot whose ports hold those arcs."""
    if one < 0 or other < 0:
        return float(guide.lone[dot] if one == other else guide.ends[one + other + 1])
    steps, first = guide.steps, arcs.first[dot]
    size, weight = (arcs.first[dot + 1] - first) * steps, 0.0
    corner = arcs.squares[dot] - first * steps * (size + 1)
    for s in range(one * steps, (one + 1) * steps):
        for t in range(other * steps, (other + 1) * steps):
            weight += guide.comes[s] * arcs.turns[corner + s * size + t] * guide.goes[t]
            weight += guide.comes[t] * arcs.turns[corner + t * size + s] * guide.goes[s]
    return weight


@inlined
def _swap(ports: Array, edits: Any, count: int) -> None:
    """Makes a move, or takes it back."""
    for edit in range(count):
        ports[edits.ports[edit]], edits.arcs[edit] = edits.arcs[edit], ports[edits.ports[edit]]


@inlined
def _list_touched(edits: Any, count: int) -> int:
    touched = 0
    for edit in range(count):
        edits.dots[touched], known = edits.ports[edit] >> 1, False
        for earlier in range(touched):
            known |= edits.dots[earlier] == edits.dots[touched]
        touched += not known
    return touched


@inlined
def _walk(arcs: Any, state: Any, start: int, dots: Array, at: int) -> int:
    """Lists the dots from `start` to an end, and gives where the list stops; negated on a loop."""
    port = 2 * start + (state.ports[2 * start] < 0)
    while True:
        dots[at] = port >> 1
        at += 1
        state.counts[WORK] -= _PRICE_OF_A_STEP
        mate = mate_of(arcs, state.ports, port)
        if mate < 0 or mate >> 1 == start:
            return at if mate < 0 else -at
        port = mate ^ 1


@inlined
def _list_curves(
    arcs: Any, state: Any, workspace: Any, touched: int, exact: bool, may_close: bool
) -> tuple[int, float]:
    """The number of curves through the touched dots, and the energy of those that they replace.

    There are −1 if one closes and may not. Unless `exact`, that is all that is looked for.
    A closed curve is listed from its lowest dot: twice round, and then two dots more.
    """
    dots, bounds, curves, replaced = workspace.dots, workspace.bounds, 0, 0.0
    for number in range(touched):
        dot, at = workspace.edits.dots[number], bounds[2 * curves]
        stop, dots[at] = at + 1, dot
        for _ in range(1 + exact):  # to one end, and from there to the other
            stop = _walk(arcs, state, dots[stop - 1], dots, at)
            if stop < 0 and not may_close:
                return -1, 0.0
            if stop < 0:
                length, lowest = -stop - at, 0
                for step in range(length):
                    lowest = step if dots[at + step] < dots[at + lowest] else lowest
                for step in range(length, 3 * length + 2):
                    dots[at + step] = dots[at + step - length]
                for step in range(2 * length + 2):
                    dots[at + step] = dots[at + lowest + step]
                stop = at + 2 * length + 2
                break
        old = new = exact
        for earlier in range(number):
            old &= state.labels[workspace.edits.dots[earlier]] != state.labels[dot]
        for earlier in range(2 * curves):
            new &= dots[bounds[earlier]] != dots[at]
        replaced += state.energies[dot] if old else 0.0
        if new:
            for step in range(stop - at):
                dots[stop + step] = dots[stop - 1 - step]
            bounds[2 * curves + 1], bounds[2 * curves + 2] = stop, 2 * stop - at
            curves += 1
    return curves, replaced


@inlined
def _summed_ways(workspace: Any, curve: int, temperature: float) -> float:
    stop = workspace.bounds[2 * curve + 1]
    length = stop - workspace.bounds[2 * curve]
    forth, back = workspace.running[stop - 1], workspace.running[stop + length - 1]
    if length > 2 and workspace.dots[stop - 2] == workspace.dots[stop - length]:
        lap, running = (length >> 1) - 1, workspace.running
        forth, back = running[stop - 2], running[stop + length - 2]
        forth -= running[stop - 2 - lap] if forth < math.inf else 0.0
        back -= running[stop + length - 2 - lap] if back < math.inf else 0.0
        length = lap
    energy = forth if forth < back else back
    if energy > ILLEGAL * length:
        return float(ILLEGAL * length)
    share = math.exp(-abs(forth - back) / temperature) if length > 1 else 0.0
    return float(energy - temperature * math.log1p(share))


@Kernel
def try_moves(given: Any, chain: Any, test: Any, moves: Array, threshold: Array) -> None:
    """A move is FORMS · arc + its form. `threshold[move]` has each stage's acceptance threshold.

    `given` holds the arcs, the guide, the state and the workspace.
    """
    arcs, guide, state, workspace = as_entries(given)
    ports, edits, exact = state.ports, workspace.edits, test.scorer != 0
    for number in range(len(moves)):
        if state.counts[WORK] < 0:
            break
        arc, form = moves[number] // FORMS, moves[number] % FORMS
        count, fairness = propose(arcs, guide.chances, ports, edits, arc, form, test.reversible)
        if count == 0:
            continue
        touched, ratio, ends = _list_touched(edits, count), 1.0, 0
        for sign in range(-1, 2, 2):  # before the move, and after it
            if sign > 0:
                _swap(ports, edits, count)
            weight = 1.0
            for place in range(touched):
                dot = edits.dots[place]
                one, other = ports[2 * dot], ports[2 * dot + 1]
                own = _guide_weight(arcs, guide, dot, one, other)
                weight *= (own if own > _TINY else _TINY) * (one != other or one < 0)
                ends += sign * ((one >= 0) + (other >= 0))
                # A dot with links has two ways to hold them in its ports, and a lone dot one.
                fairness *= 1.0 if one != other else 2.0 if sign > 0 else 0.5
            ratio = weight / ratio
        gain, links, curves = test.trust * math.log(ratio), ends >> 1, -1
        if gain + test.reversible * test.temperature * math.log(fairness) > threshold[number, 0]:
            may_loop = form >> 2 < EXCHANGE and (links > 0 or count > 2)
            may_loop &= not test.may_close
            curves, fall = _list_curves(
                arcs, state, workspace, touched * (exact or may_loop), exact, test.may_close
            )
            if curves > 0:
                whole = given[3]
                listed = whole.dots, whole.bounds, 2 * curves, whole.forced
                call(test.scorer, (chain, *listed, WHOLE, whole.work, whole.running))
                state.counts[WORK] -= test.price * (workspace.bounds[2 * curves] >> 1)
                for curve in range(curves):
                    workspace.energies[curve] = _summed_ways(workspace, curve, test.temperature)
                    fall -= workspace.energies[curve]
                fewer = state.counts[CURVES] + (links < 0)
                fall -= links * math.log(fewer if fewer > 1 else 1)
                if not fall - gain * test.reversible > threshold[number, 1]:
                    curves = -1
        if curves < 0:
            _swap(ports, edits, count)
            continue
        state.counts[CURVES] -= links
        for curve in range(curves):
            first, stop = workspace.bounds[2 * curve], workspace.bounds[2 * curve + 1]
            one, other = workspace.dots[first], workspace.dots[stop - 1]
            for place in range(first, stop):
                state.labels[workspace.dots[place]] = one if one < other else other
                state.energies[workspace.dots[place]] = workspace.energies[curve]

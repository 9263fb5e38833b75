"""The kernel for moves on links, which serves Metropolis sampling, annealing and descent.

A move is judged first by the guide, a product over dots that costs a few nanoseconds, and only
then by the exact energies of the curves that it changes (delayed acceptance).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.kernels import Kernel
from gramc.links.forward import ROOTED, STOPPED
from gramc.links.lanes import call
from gramc.links.proposals import ARC, FORMS, PORT, far_port, propose
from gramc.problem import Array
from gramc.simd.vector import inlined

ILLEGAL = 1e7  # for each dot of an impossible curve, so that moves can lead out of one
_SAVED, _TOUCHED = 2, 3  # rows of `State.edits`, after PORT and ARC
_TINY = 1e-50
# Work is counted, not timed, so that results repeat. Its unit is roughly a nanosecond.
_PRICE_OF_A_STEP = 5


class Guide(NamedTuple):
    """Weights with each link's way and step summed out, as belief propagation expects them."""

    comes: Array  # [arc, step]
    goes: Array
    ends: Array  # [arc]: of its tail, if it has no other link
    lone: Array
    chances: Array  # [arc]: of being proposed, up to a factor


class State(NamedTuple):
    ports: Array  # [2 · dot + port]
    labels: Array  # [dot]: its curve's lesser end
    energies: Array  # [dot]: its curve's
    counts: Array  # curves, and the work that may still be done
    dots: Array  # the rest is room for the curves of one move
    running: Array
    bounds: Array
    found: Array
    edits: Array
    work: Array


class Judge(NamedTuple):
    scorer: int  # the address of the exact energy's kernel, or 0 to judge by the guide alone
    price: int  # of scoring one dot both ways
    temperature: float
    trust: float  # the power of the guide
    reversible: bool  # else a move must lower the exact energy, and may drop two links for one


@inlined
def _guide_weight(arcs: Any, guide: Any, ports: Array, dot: int) -> float:
    one, other = max(ports[2 * dot], ports[2 * dot + 1]), min(ports[2 * dot], ports[2 * dot + 1])
    if other < 0:
        return float(guide.lone[dot] if one < 0 else guide.ends[one])
    steps, first = guide.comes.shape[1], arcs.first[dot]
    size, weight = (arcs.first[dot + 1] - first) * steps, 0.0
    for _ in range(2):
        corner = arcs.squares[dot] + (one - first) * steps * size + (other - first) * steps
        for s in range(steps):
            for t in range(steps):
                weight += (
                    guide.comes[one, s] * arcs.turns[corner + s * size + t] * guide.goes[other, t]
                )
        one, other = other, one
    return weight


@inlined
def _walk(arcs: Any, ports: Array, start: int, dots: Array, at: int) -> int:
    """Lists the dots from `start` to an end, and returns where the list stops; −1 on a loop."""
    dot, arc = start, max(ports[2 * start], ports[2 * start + 1])
    while True:
        dots[at] = dot
        at += 1
        if arc < 0:
            return at
        dot, arc = arcs.heads[arc], ports[far_port(arcs, ports, arc) ^ 1]
        if dot == start:
            return -1


@inlined
def _rescore(arcs: Any, chain: Any, state: Any, judge: Any, touched: Any) -> tuple[int, float]:
    """The curves through the touched dots, each listed both ways, and the change in their energy.

    There are −1 curves if one is a loop.
    """
    dots, bounds, curves, change = state.dots, state.bounds, 0, 0.0
    for number in range(len(touched)):
        dot, at = touched[number], bounds[2 * curves]
        stop, dots[at] = at + 1, dot
        for _ in range(2 if judge.scorer else 1):  # to one end, and from there to the other
            stop = _walk(arcs, state.ports, dots[stop - 1], dots, at)
            if stop < 0:
                return -1, 0.0
            state.counts[1] -= _PRICE_OF_A_STEP * (stop - at)
        if not judge.scorer:
            continue
        old, new = True, True
        for earlier in range(number):
            old &= state.labels[touched[earlier]] != state.labels[dot]
        for earlier in range(2 * curves):
            new &= dots[bounds[earlier]] != dots[at]
        change -= state.energies[dot] if old else 0.0
        if new:
            length = stop - at
            for step in range(length):
                dots[stop + step] = dots[stop - 1 - step]
            bounds[2 * curves + 1], bounds[2 * curves + 2] = stop, stop + length
            both = bounds[2 * curves : 2 * curves + 3]
            arguments = chain, dots, both, bounds[:0], ROOTED | STOPPED, state.work, state.running
            call(judge.scorer, arguments)
            forth, back = state.running[stop - 1], state.running[stop + length - 1]
            energy = min(forth, back, ILLEGAL * length)
            if length > 1 and max(forth, back) < np.inf:
                gap = abs(forth - back) / judge.temperature
                energy -= judge.temperature * math.log1p(math.exp(-gap))
            state.found[curves] = energy
            state.counts[1] -= judge.price * length
            change += energy
            curves += 1
    return curves, change


@Kernel
def try_moves(
    arcs: Any, guide: Any, chain: Any, state: Any, judge: Any, moves: Array, luck: Array
) -> None:
    """A move is FORMS · arc + its form. Its two stages must gain more than `luck[move]`."""
    ports, edits = state.ports, state.edits
    for number in range(len(moves)):
        if state.counts[1] < 0:
            break
        arc, form = moves[number] // FORMS, moves[number] % FORMS
        count, fairness = propose(arcs, guide.chances, ports, edits, arc, form, judge.reversible)
        if count == 0:
            continue
        dots = 0
        for edit in range(count):
            edits[_SAVED, edit] = ports[edits[PORT, edit]]
            edits[_TOUCHED, dots], known = edits[PORT, edit] >> 1, False
            for earlier in range(dots):
                known |= edits[_TOUCHED, earlier] == edits[_TOUCHED, dots]
            dots += not known
        touched, ratio, ends = edits[_TOUCHED, :dots], 1.0, 0
        for sign in (-1, 1):
            weight = 1.0
            for dot in touched:
                one, other = ports[2 * dot], ports[2 * dot + 1]
                weight *= max(_guide_weight(arcs, guide, ports, dot), _TINY) * (
                    one != other or one < 0
                )
                ends += sign * ((one >= 0) + (other >= 0))
                # A dot with links has two ways to hold them in its ports, and a lone dot one.
                fairness *= 1.0 if one != other else 2.0 if sign > 0 else 0.5
            ratio = weight / ratio
            for edit in range(count):
                ports[edits[PORT, edit]] = edits[ARC, edit]
        gain, links, curves = judge.trust * math.log(ratio), ends // 2, -1
        if gain + judge.reversible * judge.temperature * math.log(fairness) > luck[number, 0]:
            curves, change = _rescore(arcs, chain, state, judge, touched)
            change += links * math.log(max(state.counts[0] + (links < 0), 1))
            if judge.scorer and not -change - gain * judge.reversible > luck[number, 1]:
                curves = -1
        if curves < 0:
            for edit in range(count):
                ports[edits[PORT, edit]] = edits[_SAVED, edit]
            continue
        state.counts[0] -= links
        for curve in range(curves):
            first, stop = state.bounds[2 * curve], state.bounds[2 * curve + 1]
            for dot in state.dots[first:stop]:
                state.labels[dot] = min(state.dots[first], state.dots[stop - 1])
                state.energies[dot] = state.found[curve]

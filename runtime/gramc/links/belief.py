"""Belief propagation over candidate links. A dot is lone, or has a link in, a link out, or both.

The factor C! for the root's orders is met by weighing every start by the expected number of them.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import as_entries
from gramc.links.graph import DOTS_A_BLOCK, Arcs, LinkGraph
from gramc.links.rivalry import rivalry
from gramc.links.teams import pieces, shared_out

MOST_SWEEPS = 60
_UNDAMPED_SWEEPS = 3
_MOST_BLOCKS = 64
_WAKING = 0.02**4  # a message's relative change to the fourth, times its link's variance
_SAME_CHILDREN = 0.05  # in the logarithm of their number
_RESTLESS_SHARE = 0.002  # of dots, which may still be awake at the end
_ROUNDING, _TINY, _HUGE = 1e-13, 1e-60, 1e40


@dataclass
class LinkBeliefs:
    """Messages [arc, step] into an arc's tail: the odds that the curve comes, or goes, that way."""

    comes: Array
    goes: Array
    odds: Array  # [arc]: of its pair, by the messages that cross it
    linked: Array  # [arc]: the probability of its pair
    children: float
    log_evidence: float  # Bethe's estimate of log p(dots)
    sweeps: int
    restless: float  # the share of dots that had not settled


class _Weights(NamedTuple):
    """A link graph's weights, as flat arrays for the kernel."""

    links: Array
    openings: Array
    lone: Array
    stops: Array


class _State(NamedTuple):
    """The messages, and what a sweep keeps of each dot."""

    comes: Array
    goes: Array
    linked: Array
    starting: Array  # [dot]: the probability that a curve starts there
    totals: Array  # [dot]: the weight of all its choices
    awake: Array
    onwards: Array  # [arc, step] of one dot: the weight of all that may follow its coming that way
    behinds: Array  # and of all that may precede its going that way


@inlined
def _damped(old: float, new: float, damped: bool) -> float:
    new = _TINY if new < _TINY else _HUGE if new > _HUGE else new
    return math.sqrt(old * new) if damped else new


@inlined
def _larger(one: float, other: float) -> float:
    return other if other > one else one


@Kernel
def _sweep(given: Any, dots: Array, children: float, damped: bool, backwards: bool) -> None:
    """Updates these dots' messages once. `given` holds the arcs, the weights and the state."""
    count, steps = len(dots), given[1].stops.shape[1]
    arcs, (links, openings, lone, all_stops), state = as_entries(given)
    comes, goes, onwards, behinds = state.comes, state.goes, state.onwards, state.behinds
    for turn in range(count):
        dot = dots[count - 1 - turn if backwards else turn]
        if not state.awake[dot]:
            continue
        state.awake[dot] = False
        first, size = arcs.first[dot] * steps, (arcs.first[dot + 1] - arcs.first[dot]) * steps
        stops = all_stops + dot * steps
        alone = children * lone[dot] + _TINY
        started, stopped, passing = alone, 0.0, 0.0
        for out in range(size):
            behinds[out] = children * openings[first + out]
            started += behinds[out] * goes[first + out]
        step = 0
        for back in range(size):
            row, onward, came = arcs.squares[dot] + back * size, stops[step], comes[first + back]
            step = step + 1 if step + 1 < steps else 0
            stopped += came * onward
            for out in range(size):
                weight = arcs.turns[row + out]
                onward += weight * goes[first + out]
                behinds[out] += came * weight
            onwards[back] = onward
            passing += came * onward
        total = started + passing
        state.starting[dot], state.totals[dot] = started / total, total
        for arc in range(arcs.first[dot], arcs.first[dot + 1]):
            own, twin, used, ended = arc * steps, arcs.twins[arc] * steps, 0.0, started + stopped
            for step in range(steps):
                at = own + step
                used += comes[at] * onwards[at - first] + goes[at] * behinds[at - first]
                ended -= comes[at] * stops[step] + goes[at] * children * openings[at]
            unused = _larger(total - used, _larger(alone, _ROUNDING * total))
            state.linked[arc] = linked = used / total
            if used > unused:
                unused += _larger(unused - ended, 0.0) * rivalry(used / unused)
            change, share = 0.0, 1 / unused
            for step in range(steps):
                at, far = own + step, twin + step
                old = goes[far] + comes[far]
                goes[far] = _damped(goes[far], links[far] * onwards[at - first] * share, damped)
                comes[far] = _damped(comes[far], links[at] * behinds[at - first] * share, damped)
                new = goes[far] + comes[far]
                change = _larger(change, abs(new - old) / (new + old))
            change *= change
            if change * change * linked * (1 - linked) > _WAKING:
                state.awake[arcs.heads[arc]] = True
                state.awake[dot] = damped


def _pair_odds(graph: LinkGraph, comes: Array, goes: Array) -> Array:
    twins = graph.arcs.twins
    onward = goes * comes.take(twins, axis=0) / np.maximum(graph.links, _TINY)
    odds = np.einsum("ij->i", onward)
    return np.asarray(odds + odds.take(twins))


def _blocks(arcs: Arcs) -> tuple[list[Array], Array]:
    """The dots within each block, which share no link with those of another; and all the rest."""
    count = len(arcs.first) - 1
    size = max(DOTS_A_BLOCK, count // _MOST_BLOCKS)
    bordering = np.zeros(count, bool)
    bordering[arcs.tails[arcs.tails // size != arcs.heads // size]] = True
    inner = [low + np.flatnonzero(~bordering[low:high]) for low, high in pieces(count, size)]
    return inner, np.flatnonzero(bordering)


def propagate(graph: LinkGraph, sweeps: int | None = None) -> LinkBeliefs:
    arcs, count, children = graph.arcs, len(graph.lone), graph.children
    # A curve's two ways begin in the proportion that its start and its stop will give them.
    stops = graph.stops.take(arcs.tails, axis=0) + _TINY
    ways = np.sqrt(np.clip(children * graph.openings[arcs.twins] / stops, 1e-3, 1e3))
    comes, goes = graph.links.take(arcs.twins, axis=0) * ways + _TINY, graph.links / ways + _TINY
    linked, starting, totals = np.zeros(len(goes)), np.zeros(count), np.ones(count)
    awake = np.ones(count, np.uint8)
    weights = _Weights(graph.links, graph.openings, graph.lone, graph.stops)
    room, (blocks, borders) = np.diff(arcs.first).max() * graph.stops.shape[1], _blocks(arcs)

    def update(sweep: int, children: float, dots: Array) -> None:
        state = _State(comes, goes, linked, starting, totals, awake, *np.zeros((2, room)))
        _sweep((arcs, weights, state), dots, children, sweep >= _UNDAMPED_SWEEPS, sweep % 2 == 1)

    for sweep in range(sweeps or MOST_SWEEPS):
        shared_out(partial(update, sweep, children), blocks)
        update(sweep, children, borders)
        expected = float(starting.sum()) + 0.5
        if sweep <= _UNDAMPED_SWEEPS or abs(math.log(expected / children)) > _SAME_CHILDREN:
            awake[:], children = True, expected
        elif sweeps is None and awake.sum() <= _RESTLESS_SHARE * count:
            break
    made = float(starting.sum())
    root = math.log(graph.triples.law.finish) + math.lgamma(made + 1) - made * math.log(children)
    odds, restless = _pair_odds(graph, comes, goes), float(awake.mean())
    evidence = np.log(totals).sum() - np.log1p(odds).sum() / 2 + root - graph.gauge
    linked = np.clip((linked + linked.take(arcs.twins)) / 2, 0, 1)
    return LinkBeliefs(comes, goes, odds, linked, children, evidence, sweep + 1, restless)

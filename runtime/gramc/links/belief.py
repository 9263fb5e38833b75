"""Belief propagation over candidate links. A dot is lone, or has a link in, a link out, or both.

The factor C! for the root's orders is met by weighing every start by the expected number of them.

Two close curves can trade links around a cycle of four dots, where plain belief propagation drives
one choice to certainty. So a dot that favours a link counts the rival links in its place more, by
the link's odds to the power 3/16. That power was chosen for calibration on simulated scenes.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.kernels import Kernel
from gramc.links.graph import Graph
from gramc.problem import Array
from gramc.simd.vector import inlined

MOST_SWEEPS = 60
_UNDAMPED_SWEEPS = 3
_SETTLED = 0.02  # the relative change in a message that wakes a dot, less for links beyond doubt
_SAME_CHILDREN = 0.05  # in the logarithm of their number
_RESTLESS_SHARE = 0.002  # of dots, which may still be awake at the end
_ROUNDING, _TINY, _HUGE = 1e-13, 1e-60, 1e40


@dataclass
class Beliefs:
    """Messages [arc, step] into an arc's tail: the odds that the curve comes, or goes, that way."""

    comes: Array
    goes: Array
    odds: Array  # [arc]: of its pair, by the messages that cross it
    linked: Array  # [arc]: the probability of its pair
    children: float
    log_evidence: float  # Bethe's estimate of log p(dots)
    sweeps: int
    restless: float  # the share of dots that had not settled


@inlined
def _damped(old: float, new: float, damped: bool) -> float:
    new = min(max(new, _TINY), _HUGE)
    return math.sqrt(old * new) if damped else new


@Kernel
def _sweep(
    arcs: Any,
    weights: Any,
    state: Any,
    scratch: Any,
    children: float,
    damped: bool,
    backwards: bool,
) -> None:
    """Arrays over arcs and steps are flat here."""
    links, openings, lone, stops = weights
    comes, goes, linked, starting, totals, awake = state
    onwards, behinds = scratch
    steps, count = len(stops), len(lone)
    for turn in range(count):
        dot = count - 1 - turn if backwards else turn
        if not awake[dot]:
            continue
        awake[dot] = False
        first, size = arcs.first[dot] * steps, (arcs.first[dot + 1] - arcs.first[dot]) * steps
        come, go = comes[first : first + size], goes[first : first + size]
        alone = children * lone[dot] + _TINY
        started, stopped = alone, 0.0
        for out in range(size):
            behinds[out] = children * openings[first + out]
            started += behinds[out] * go[out]
        total = started
        for back in range(size):
            row = arcs.turns[arcs.squares[dot] + back * size :]
            onward, came = stops[back % steps], come[back]
            stopped += came * onward
            for out in range(np.uint64(size)):
                onward += row[out] * go[out]
                behinds[out] += came * row[out]
            onwards[back] = onward
            total += came * onward
        starting[dot], totals[dot] = started / total, total
        for arc in range(arcs.first[dot], arcs.first[dot + 1]):
            own, twin, used, ended = (
                arc * steps - first,
                arcs.twins[arc] * steps,
                0.0,
                started + stopped,
            )
            for step in range(steps):
                at = own + step
                used += come[at] * onwards[at] + go[at] * behinds[at]
                ended -= come[at] * stops[step] + go[at] * children * openings[first + at]
            unused = max(total - used, alone, _ROUNDING * total)
            linked[arc] = used / total
            if used > unused:
                eighth = math.sqrt(math.sqrt(math.sqrt(used / unused)))
                unused += max(unused - ended, 0.0) * (eighth * math.sqrt(eighth) - 1)
            change, share = 0.0, 1 / unused
            for step in range(steps):
                old = goes[twin + step] + comes[twin + step]
                sent = links[twin + step] * onwards[own + step] * share
                goes[twin + step] = _damped(goes[twin + step], sent, damped)
                sent = links[arc * steps + step] * behinds[own + step] * share
                comes[twin + step] = _damped(comes[twin + step], sent, damped)
                new = goes[twin + step] + comes[twin + step]
                change = max(change, abs(new - old) / (new + old))
            if change**4 * linked[arc] * (1 - linked[arc]) > _SETTLED**4:
                awake[arcs.heads[arc]] = True
                awake[dot] = damped


def _pair_odds(graph: Graph, comes: Array, goes: Array) -> Array:
    twins = graph.arcs.twins
    onward = goes * comes.take(twins, axis=0) / np.maximum(graph.links, _TINY)
    odds = np.einsum("ij->i", onward)
    return np.asarray(odds + odds.take(twins))


def propagate(graph: Graph, sweeps: int | None = None) -> Beliefs:
    arcs, count, children = graph.arcs, len(graph.lone), graph.children
    # A curve's two ways begin in the proportion that its start and its stop will give them.
    ways = np.sqrt(
        np.clip(children * graph.openings[arcs.twins] / (graph.stops + _TINY), 1e-3, 1e3)
    )
    comes, goes = graph.links.take(arcs.twins, axis=0) * ways + _TINY, graph.links / ways + _TINY
    linked, starting, totals = np.zeros(len(goes)), np.zeros(count), np.ones(count)
    awake = np.ones(count, bool)
    weights = graph.links.reshape(-1), graph.openings.reshape(-1), graph.lone, graph.stops
    state = comes.reshape(-1), goes.reshape(-1), linked, starting, totals, awake
    scratch = tuple(np.zeros((2, np.diff(arcs.first).max() * len(graph.stops))))
    for sweep in range(sweeps or MOST_SWEEPS):
        _sweep(arcs, weights, state, scratch, children, sweep >= _UNDAMPED_SWEEPS, sweep % 2 == 1)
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
    return Beliefs(comes, goes, odds, linked, children, evidence, sweep + 1, restless)

"""A scene's candidate links, with the weights of starts, links, turns and stops.

Each pair is two arcs, one from each of its dots. A step is an alternative that continues a curve.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramc.kernels import Kernel
from gramc.links.candidates import find_candidates
from gramc.links.quadrature import log_sum
from gramc.links.scene import Scene
from gramc.links.triples import Triples
from gramc.memory import require_memory
from gramc.problem import Array

MOST_PARTNERS = 24
_FAINTEST = (
    50.0  # nats; an option of a dot's that is possible weighs at least this far below its best
)
_BYTES_AN_ARC = 150


class Arcs(NamedTuple):
    first: Array  # [dot + 1]: a dot's arcs are consecutive
    heads: Array
    twins: Array  # the same pair, from the other dot
    squares: Array  # [dot + 1]: where its turns begin
    turns: Array  # for each dot, [arc back, step, arc onward, step]

    @property
    def tails(self) -> Array:
        return np.asarray(self.heads[self.twins])


@dataclass(frozen=True)
class Graph:
    """Every dot is entered once, by a start or a link, so its weights share a factor, exp(−gauge)."""

    scene: Scene
    triples: Triples
    arcs: Arcs
    links: Array  # [arc, step]
    openings: Array  # [arc, step]: of starting at the arc's tail, and leaving by it
    lone: Array  # [dot]
    stops: Array  # [step]: of stopping after it
    gauge: float
    children: float  # a guess at the number of curves and lone dots
    crowded: float


@Kernel
def _look_up_turns(arcs: Any, units: Array, bins: Array, table: Array) -> None:
    steps, top = table.shape[0], table.shape[4] - 1
    for dot in range(len(arcs.first) - 1):
        at = arcs.squares[dot]
        for back in range(arcs.first[dot], arcs.first[dot + 1]):
            for s in range(steps):
                for onward in range(arcs.first[dot], arcs.first[dot + 1]):
                    x, y = units[back, 0] + units[onward, 0], units[back, 1] + units[onward, 1]
                    z = units[back, 2] + units[onward, 2]
                    place = np.sqrt(np.sqrt(x * x + y * y + z * z) * np.float32(0.5)) * top
                    low = min(int(place), top - 1)
                    for t in range(steps):
                        row = table[s, bins[back, s], t, bins[onward, t]]
                        weight = row[low] + (row[low + 1] - row[low]) * min(place - low, 1.0)
                        arcs.turns[at] = 0.0 if back == onward else weight
                        at += 1


def _fill_turns(triples: Triples, scene: Scene, arcs: Arcs) -> None:
    tails, steps = arcs.tails, len(triples.steps)
    if triples.table is not None:
        vectors = scene.points.take(arcs.heads, axis=0) - scene.points.take(tails, axis=0)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        units = (vectors / np.where(lengths > 0, lengths, 1)[:, None]).astype(np.float32)
        bins = np.zeros((len(tails), steps), np.uint8)
        for step, at in enumerate(triples.table_lengths[:, : triples.table.shape[1]]):
            if len(at) > 1:
                bins[:, step] = np.searchsorted((at[1:] + at[:-1]) / 2, lengths)
        _look_up_turns(arcs, units, bins, triples.table)
        return
    for dot in np.flatnonzero(np.diff(arcs.first) > 1):
        near = arcs.heads[arcs.first[dot] : arcs.first[dot + 1]]
        back, onward = np.nonzero(near[:, None] != near)
        rows = np.column_stack([near[back], np.full(len(back), dot), near[onward]])
        square = arcs.turns[arcs.squares[dot] : arcs.squares[dot + 1]]
        square.reshape(len(near), steps, len(near), steps)[back, :, onward] = triples.turn_weights(
            scene, rows
        )


def _arcs(pairs: Array, count: int, steps: int) -> Arcs:
    tails = pairs.reshape(-1)
    order = np.argsort(tails, kind="stable")
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    degrees = np.bincount(tails, minlength=count)
    squares = np.concatenate([[0], np.cumsum((degrees * steps) ** 2)])
    require_memory(4 * squares[-1] + _BYTES_AN_ARC * len(tails) * steps, f"linking {count:,} dots")
    return Arcs(
        np.concatenate([[0], np.cumsum(degrees)]),
        pairs[::-1].reshape(-1).astype(np.int32)[order],
        np.roll(places, pairs.shape[1])[order],
        squares,
        np.zeros(squares[-1], np.float32),
    )


def _weights(costs: Array, gauge: Array) -> Array:
    return np.where(costs < np.inf, np.exp(np.maximum(gauge - costs, -_FAINTEST)), 0.0)


def build_graph(triples: Triples, scene: Scene, most: int = MOST_PARTNERS) -> Graph:
    law = triples.law
    require_memory(10 * _BYTES_AN_ARC * len(scene), f"linking {len(scene):,} dots")
    children = max(1.0, len(scene) / law.dots_a_child())
    starts, kinds = triples.start_costs(scene), law.targets[triples.starts]
    stops = law.stops[law.targets[triples.steps]]
    growing = starts[:, np.isin(kinds, law.sources[triples.steps])]
    breaks = -log_sum(-growing, axis=1) - np.log(children * stops[stops > 0].min(initial=1))
    found = find_candidates(triples, scene, breaks, most)
    arcs = _arcs(found.pairs, len(scene), len(triples.steps))
    _fill_turns(triples, scene, arcs)
    tails = arcs.tails
    links = triples.link_costs(scene, tails, arcs.heads)
    gauge = starts.min(axis=1)
    np.minimum.at(gauge, arcs.heads, links.min(axis=1, initial=np.inf))
    gauge[gauge == np.inf] = 0
    return Graph(
        scene,
        triples,
        arcs,
        _weights(links, gauge[arcs.heads, None]),
        _weights(
            triples.opening_costs(scene, tails, arcs.heads, links, starts), gauge[tails, None]
        ),
        _weights(starts, gauge[:, None]) @ law.stops[kinds],
        stops,
        float(gauge.sum()),
        children,
        found.crowded,
    )

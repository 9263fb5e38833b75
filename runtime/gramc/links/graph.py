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
    tails: Array
    heads: Array
    twins: Array  # the same pair, from the other dot
    squares: Array  # [dot + 1]: where its turns begin
    turns: Array  # for each dot, [arc back, step, arc onward, step]


@dataclass(frozen=True)
class Graph:
    """Each dot is entered once, by a start or a link, so all groupings share exp(−gauge)."""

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
def _look_up_turns(arcs: Any, points: Array, limits: Array, table: Array, scratch: Any) -> None:
    """`limits` [step, bin] are the lengths at which each of the table's bins ends."""
    units, bins, places = scratch
    steps, top, half = len(table), np.float32(table.shape[4] - 1.001), np.float32(0.5)
    for dot in range(len(points)):
        first, degree = arcs.first[dot], np.uint64(arcs.first[dot + 1] - arcs.first[dot])
        for arc in range(degree):
            head = arcs.heads[first + np.int64(arc)]
            x, y = points[head, 0] - points[dot, 0], points[head, 1] - points[dot, 1]
            z = points[head, 2] - points[dot, 2]
            length = np.sqrt(x * x + y * y + z * z)
            scale = 1 / length if length > 0 else 0.0
            units[0, arc], units[1, arc], units[2, arc] = x * scale, y * scale, z * scale
            for step in range(steps):
                bins[arc, step] = 0
                while length > limits[step, bins[arc, step]]:
                    bins[arc, step] += 1
        at = np.uint64(arcs.squares[dot])
        for back in range(degree):
            for onward in range(degree):
                u, v = units[0, back] + units[0, onward], units[1, back] + units[1, onward]
                w = units[2, back] + units[2, onward]
                places[onward] = np.sqrt(np.sqrt(u * u + v * v + w * w) * half) * top
            for s in range(np.uint64(steps)):
                rows = table[s, bins[back, s]]
                for onward in range(degree):
                    low = np.uint32(places[onward])
                    share, possible = places[onward] - np.float32(low), np.float32(back != onward)
                    for t in range(np.uint64(steps)):
                        lower = rows[t, bins[onward, t], low]
                        upper = rows[t, bins[onward, t], np.uint32(low + 1)]
                        arcs.turns[at] = (lower + (upper - lower) * share) * possible
                        at += np.uint64(1)


def _fill_turns(triples: Triples, scene: Scene, arcs: Arcs) -> None:
    steps = len(triples.steps)
    if triples.table is not None:
        at, most = triples.table_lengths[:, : triples.table.shape[1]], np.diff(arcs.first).max()
        limits = np.column_stack([(at[:, 1:] + at[:, :-1]) / 2, np.full(steps, np.inf)])
        units, places = np.zeros((3, most), np.float32), np.zeros(most, np.float32)
        scratch = units, np.zeros((most, steps), np.uint8), places
        _look_up_turns(arcs, scene.points, np.ascontiguousarray(limits), triples.table, scratch)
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
    order = np.sort(tails << 32 | np.arange(len(tails))) & 2**32 - 1  # far quicker than argsort
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    degrees = np.bincount(tails, minlength=count)
    squares = np.concatenate([[0], np.cumsum((degrees * steps) ** 2)])
    require_memory(4 * squares[-1] + _BYTES_AN_ARC * len(tails) * steps, f"linking {count:,} dots")
    return Arcs(
        np.concatenate([[0], np.cumsum(degrees)]),
        tails.astype(np.int32).take(order),
        pairs[::-1].reshape(-1).astype(np.int32).take(order),
        np.roll(places, pairs.shape[1]).take(order),
        squares,
        np.zeros(squares[-1], np.float32),
    )


def _weights(costs: Array, gauge: Array) -> Array:
    return np.asarray(np.exp(np.maximum(gauge - costs, -_FAINTEST)) * (costs < np.inf))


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
        _weights(links, gauge.take(arcs.heads)[:, None]),
        _weights(
            triples.opening_costs(scene, tails, arcs.heads, links, starts),
            gauge.take(tails)[:, None],
        ),
        _weights(starts, gauge[:, None]) @ law.stops[kinds],
        stops,
        float(gauge.sum()),
        children,
        found.crowded,
    )

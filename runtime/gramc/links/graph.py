"""A scene's candidate links, with the weights of starts, links, turns and stops.

Each pair is two arcs, one from each of its dots. A step is an alternative that continues a curve.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.memory import require_memory
from gramc.backend.simd.pointers import as_entries
from gramc.links.candidates import Candidates, find_candidates
from gramc.links.film import stop_chances
from gramc.links.quadrature import log_sum
from gramc.links.scene import Scene
from gramc.links.teams import pieces, shared_out
from gramc.links.triples import Triples

MOST_PARTNERS = 24
DOTS_A_BLOCK = 8192  # for one thread
_FAINTEST = 50.0  # nats; a dot's possible options weigh at most this far below its best
_BYTES_AN_ARC = 150
_TURNS_AT_ONCE = 2**17


class Arcs(NamedTuple):
    """The directed candidate links, sorted by their tails, with the weights of turns."""

    first: Array  # [dot + 1]: a dot's arcs are consecutive
    tails: Array
    heads: Array
    twins: Array  # the same pair, from the other dot
    squares: Array  # [dot + 1]: where its turns begin
    turns: Array  # for each dot, [arc back, step, arc onward, step]


@dataclass(frozen=True)
class LinkGraph:
    """Arcs and their weights. Each dot is entered once, so all groupings share exp(−gauge)."""

    scene: Scene
    triples: Triples
    arcs: Arcs
    links: Array  # [arc, step]
    openings: Array  # [arc, step]: of starting at the arc's tail, and leaving by it
    lone: Array  # [dot]
    stops: Array  # [dot, step]: of stopping there, after that step
    gauge: float
    children: float  # a guess at the number of curves and lone dots
    crowded: float


class _Spokes(NamedTuple):
    """The workspace for the arcs of one dot."""

    x: Array  # of their unit vectors
    y: Array
    z: Array
    rows: Array  # [arc, step]: its step and its length's bin, as one number
    places: Array  # of its turn from one other arc, along the table's last axis


@Kernel
def _look_up_turns(given: Any, points: Array, limits: Array, table: Array, dots: Any) -> None:
    """Fills in turns from a table. `limits` [step, bin] are the lengths at which its bins end."""
    (steps, bins), turns = limits.shape, table.shape[4]
    (arcs, (x, y, z, rows, places)), points, limits, table = as_entries(
        (given, points, limits, table)
    )
    top, half = np.float32(turns - 1.001), np.float32(0.5)
    for dot in range(dots[0], dots[1]):
        first, degree = arcs.first[dot], arcs.first[dot + 1] - arcs.first[dot]
        for arc in range(degree):
            head, tail = 3 * arcs.heads[first + arc], 3 * dot
            dx, dy = points[head] - points[tail], points[head + 1] - points[tail + 1]
            dz = points[head + 2] - points[tail + 2]
            length = math.sqrt(dx * dx + dy * dy + dz * dz)
            scale = 1 / length if length > 0 else 0.0
            x[arc], y[arc], z[arc] = dx * scale, dy * scale, dz * scale
            for step in range(steps):
                row = step * bins
                while length > limits[row]:
                    row += 1
                rows[arc * steps + step] = row
        at = arcs.squares[dot]
        for back in range(degree):
            for onward in range(degree):
                u, v, w = x[back] + x[onward], y[back] + y[onward], z[back] + z[onward]
                places[onward] = math.sqrt(math.sqrt(u * u + v * v + w * w) * half) * top
            for came in range(back * steps, (back + 1) * steps):
                for onward in range(degree):
                    low = np.int32(places[onward])
                    share, possible = places[onward] - np.float32(low), np.float32(back != onward)
                    for goes in range(onward * steps, (onward + 1) * steps):
                        entry = (rows[came] * steps * bins + rows[goes]) * turns + low
                        lower, upper = table[entry], table[entry + 1]
                        arcs.turns[at] = (lower + (upper - lower) * share) * possible
                        at += 1


def _turns_from_table(triples: Triples, table: Array, scene: Scene, arcs: Arcs) -> None:
    steps, most = len(triples.steps), np.diff(arcs.first).max()
    at = triples.table_lengths[:, : table.shape[1]]
    limits = np.column_stack([(at[:, 1:] + at[:, :-1]) / 2, np.full(steps, np.inf)])

    def look_up(dots: tuple[int, int]) -> None:
        x, y, z, places = np.zeros((4, most), np.float32)
        spokes = _Spokes(x, y, z, np.zeros(most * steps, np.int64), places)
        _look_up_turns((arcs, spokes), scene.points, np.ascontiguousarray(limits), table, dots)

    shared_out(look_up, pieces(len(scene), DOTS_A_BLOCK))


def _turns_by_scoring(triples: Triples, links: Array, scene: Scene, arcs: Arcs) -> None:
    """Works turns out from exact energies. `links` [arc, step] are costs."""
    steps, degrees = len(triples.steps), np.diff(arcs.first)
    every = np.arange(len(arcs.tails))
    for backs in np.array_split(every, 1 + len(arcs.turns) // _TURNS_AT_ONCE):
        counts = degrees[arcs.tails[backs]]
        back = np.repeat(backs, counts)
        place = np.arange(len(back)) - np.repeat(counts.cumsum() - counts, counts)
        onward = arcs.first[arcs.tails[back]] + place
        back, onward, place = (each[back != onward] for each in (back, onward, place))
        dot = arcs.tails[back]
        rows = np.column_stack([arcs.heads[back], dot, arcs.heads[onward]])
        weights = triples.turn_weights(scene, rows, links[arcs.twins[back]], links[onward])
        size = degrees[dot] * steps
        corner = arcs.squares[dot] + ((back - arcs.first[dot]) * size + place) * steps
        for s, t in np.ndindex(steps, steps):
            arcs.turns[corner + s * size + t] = weights[:, s, t]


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


def build_graph(
    triples: Triples, scene: Scene, most: int = MOST_PARTNERS, found: Candidates | None = None
) -> LinkGraph:
    """The candidates are looked for, unless they have been `found`."""
    law = triples.law
    require_memory(10 * _BYTES_AN_ARC * len(scene), f"linking {len(scene):,} dots")
    children = max(1.0, len(scene) / law.dots_a_child())
    starts, kinds = triples.start_costs(scene), law.targets[triples.starts]
    stops = law.stops[law.targets[triples.steps]]
    growing = starts[:, np.isin(kinds, law.sources[triples.steps])]
    breaks = -log_sum(-growing, axis=1) - np.log(children * stops[stops > 0].min(initial=1))
    found = found or find_candidates(triples, scene, breaks, most)
    arcs = _arcs(found.pairs, len(scene), len(triples.steps))
    tails = arcs.tails
    links = triples.link_costs(scene, tails, arcs.heads)
    if triples.table is None:
        _turns_by_scoring(triples, links, scene, arcs)
    else:
        _turns_from_table(triples, triples.table, scene, arcs)
    gauge = starts.min(axis=1)
    np.minimum.at(gauge, arcs.heads, links.min(axis=1, initial=np.inf))
    gauge[gauge == np.inf] = 0
    stopping = stop_chances(law, scene)
    return LinkGraph(
        scene,
        triples,
        arcs,
        _weights(links, gauge.take(arcs.heads)[:, None]),
        _weights(
            triples.opening_costs(scene, tails, arcs.heads, links, starts),
            gauge.take(tails)[:, None],
        ),
        (_weights(starts, gauge[:, None]) * stopping[:, kinds]).sum(axis=1),
        np.ascontiguousarray(stopping[:, law.targets[triples.steps]]),
        float(gauge.sum()),
        children,
        found.crowded,
    )

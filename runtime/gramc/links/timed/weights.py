"""The weights of a film's starts, links and stops: a law and candidate pairs in, a graph out.

With no hidden direction, a curve's weight is exactly their product. A step that reads a velocity
has a weight for each link that may come before it, and any other step has one.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel, emitted_module
from gramc.backend.memory import require_memory
from gramc.backend.simd.functions import exp, maximum, minimum
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.pointers import as_entries, call
from gramc.backend.simd.vector import LANES, cast, where
from gramc.links.film import margins_of
from gramc.links.geometry import evaluate, named
from gramc.links.law import REMEMBERED, Law
from gramc.links.teams import pieces, shared_out
from gramc.links.timed.pairs import DOTS_AT_ONCE, Film, LaterPairs, durations_of
from gramc_compiler.visual.form import Visual

ROW = 9 * LANES  # of the emitted kernel: p, the velocity and q
_QUEUED = 16 * LANES
_ENERGIES, _OFFSETS = 9 * _QUEUED, 10 * _QUEUED  # in the work array, after the queue's rows
_LARGEST_LOG = 60.0  # weights are float32
_BYTES_A_PAIR = 100


def is_explicit(visual: Visual) -> bool:
    """Whether the grammar has frames, and nothing hidden but its choices."""
    hidden = any(kind.directed for kind in visual.kinds)
    near = bool(visual.steps) and all(step.chart.centre for step in visual.steps)
    return bool(visual.frames) and near and not hidden


class Routes(NamedTuple):
    """The steps of each duration, as [duration, slot]. Those that read a velocity come last.

    Kinds are numbered so that those which steps lead to come first. An empty slot weighs 0.
    """

    productions: Array  # or −1
    sources: Array
    targets: Array
    started: Array  # [start]: its kind


class FilmSizes(NamedTuple):
    """The sizes that kernels are compiled for."""

    kinds: int
    reached: int  # kinds that a step leads to
    starts: int
    durations: int
    plain: int  # slots
    moving: int


@lru_cache(maxsize=REMEMBERED)
def routes_of(visual: Visual) -> tuple[Routes, FilmSizes, list[int]]:
    """Also the grammar's number for each kind."""
    reached = sorted({step.target for step in visual.steps})
    kinds = reached + [kind for kind in range(len(visual.kinds)) if kind not in reached]
    steps, durations = list(enumerate(visual.steps, len(visual.starts))), durations_of(visual)
    parts = []
    for moving in (False, True):
        alike = [(n, step) for n, step in steps if visual.kinds[step.source].moving == moving]
        rows = [[n for n, step in alike if step.frames == frames] for frames in durations]
        width = max(map(len, rows))
        parts.append(np.array([row + [-1] * (width - len(row)) for row in rows], np.int64))
    productions = np.hstack(parts)
    ends = np.array([[kinds.index(each.source), kinds.index(each.target)] for _, each in steps])
    ends = np.vstack([np.zeros((len(visual.starts), 2), np.int64), ends, [0, 0]])
    started = np.array([kinds.index(start.target) for start in visual.starts])
    sizes = len(kinds), len(reached), len(started), len(durations), *(p.shape[1] for p in parts)
    return (
        Routes(productions, ends[productions, 0], ends[productions, 1], started),
        FilmSizes(*sizes),
        kinds,
    )


class FilmLinks(NamedTuple):
    """Candidate links, as both of their dots see them."""

    first: Array  # see `LaterPairs`
    tails: Array
    heads: Array
    first_in: Array  # [dot + 1], in `incoming`
    incoming: Array  # links, by their heads
    squares: Array  # [dot + 1]: where its turns begin, for each moving slot


class FilmWeights(NamedTuple):
    """Each dot is entered once, so its starts and the links into it are scaled alike."""

    starts: Array  # [dot, start]
    stops: Array  # [dot, kind]
    links: Array  # [link, plain slot]
    turns: Array  # for each dot, [link out, moving slot, link in]
    gauge: float  # the energy that the scaling took from every grouping


@Kernel
def _sort_by_heads(heads: Array, places: Array, incoming: Array) -> None:
    for link in range(len(heads)):
        incoming[places[heads[link]]] = link
        places[heads[link]] += 1


def links_of(pairs: LaterPairs, layout: FilmSizes) -> FilmLinks:
    leaving = np.diff(pairs.first[:: layout.durations])
    entering = np.bincount(pairs.heads, minlength=len(leaving))
    first_in, squares = np.append(0, entering.cumsum()), np.append(0, (leaving * entering).cumsum())
    needed = _BYTES_A_PAIR * len(pairs.heads) + 4 * layout.moving * int(squares[-1])
    require_memory(needed, f"linking {len(leaving):,} dots")
    _sort_by_heads(pairs.heads, first_in.copy(), incoming := np.empty_like(pairs.heads))
    tails = np.repeat(np.arange(len(leaving), dtype=np.int32), leaving)
    return FilmLinks(pairs.first, tails, pairs.heads, first_in, incoming, squares)


@inlined
def _flush(emitted: Any, work: Array, queued: int, places: Array, out: Array) -> None:
    address, production, params = emitted
    rows = (queued + LANES - 1) // LANES
    call(address, (production, params, work, rows, _ENERGIES))
    for row in range(rows):
        logs = load(work, _OFFSETS + LANES * row) - load(work, _ENERGIES + LANES * row)
        bounded = minimum(
            maximum(logs, cast(-_LARGEST_LOG, np.float64)), cast(_LARGEST_LOG, np.float64)
        )
        store(work, _ENERGIES + LANES * row, where(logs > -np.inf, exp(bounded), 0.0))
    cells = as_entries(work)
    for place in range(queued):
        out[places[place]] = cells[_ENERGIES + place]


@Kernel
def _weigh(given: Any, emitted: Any, step: Any, low: int, high: int, work: Array, out: Any) -> None:
    """Fills in one step's weights, for the links that leave some dots."""
    (links, points, times, gauge), (places, weights) = as_entries((given, out))
    duration, durations, slot, slots, moving, cost = step
    cells, queued = as_entries(work), 0
    for dot in range(low, high):
        first_in, entering = links.first_in[dot], links.first_in[dot + 1] - links.first_in[dot]
        first, stop = (
            links.first[dot * durations + duration],
            links.first[dot * durations + duration + 1],
        )
        corner = (links.squares[dot] - links.first[dot * durations] * entering) * slots
        vx = vy = vz = 0.0
        x, y, z = points[3 * dot], points[3 * dot + 1], points[3 * dot + 2]
        for came in range(entering if moving else 1):
            if moving:
                tail = links.tails[links.incoming[first_in + came]]
                rate = 1 / (times[dot] - times[tail])
                vx, vy = (x - points[3 * tail]) * rate, (y - points[3 * tail + 1]) * rate
                vz = (z - points[3 * tail + 2]) * rate
            for link in range(first, stop):
                head, at = links.heads[link], ROW * (queued >> 4) + (queued & LANES - 1)
                cells[at], cells[at + LANES], cells[at + 2 * LANES] = x, y, z
                cells[at + 3 * LANES], cells[at + 4 * LANES], cells[at + 5 * LANES] = vx, vy, vz
                for axis in range(3):
                    cells[at + (6 + axis) * LANES] = points[3 * head + axis]
                cells[_OFFSETS + queued], place = gauge[head] - cost, link * slots + slot
                places[queued] = corner + place * entering + came if moving else place
                queued += 1
                if queued == _QUEUED:
                    _flush(emitted, work, queued, places, weights)
                    queued = 0
    _flush(emitted, work, queued, places, weights)


def kernel_params(law: Law) -> Array:
    return np.array([*law.values.values(), 0.0])


def start_energies(law: Law, points: Array) -> Array:
    """[dot, start], without the box."""
    found = np.empty((len(points), len(law.visual.starts)))
    for number, start in enumerate(law.visual.starts):
        found[:, number] = evaluate(start.energy, {**law.values, **named(q=points.T)})
    return found


def weights_of(law: Law, film: Film, links: FilmLinks) -> FilmWeights:
    (routes, layout, kinds), scene, margins = routes_of(law.visual), film.scene, margins_of(law)
    assert scene.frames is not None
    with np.errstate(divide="ignore"):
        entries = [each.log_z for each in law.densities] - np.log(law.chances)
    params = kernel_params(law)
    starts = start_energies(law, scene.points) + margins.start_costs(scene.frames)
    for number, start in enumerate(law.visual.starts):
        starts[:, number] += entries[number] + (0 if start.chart.centre else scene.uniform)
    gauge = np.minimum.reduce(list(starts.T))
    # A dot at which no curve can start is measured like the others.
    gauge[gauge == np.inf] = gauge[gauge < np.inf].max(initial=0)
    weights = FilmWeights(
        np.exp(gauge[:, None] - starts),
        np.ascontiguousarray(margins.stop_chances(scene.frames)[:, kinds]),
        np.zeros((len(links.heads), layout.plain), np.float32),
        np.zeros(links.squares[-1] * layout.moving + LANES, np.float32),
        float(gauge.sum()),
    )
    address = emitted_module(law.visual.kernel).steps.address(0, params, params, 0, 0)
    given = links, scene.points, film.times, gauge

    def weigh(rows: tuple[int, int]) -> None:
        work, places = np.zeros(11 * _QUEUED), np.zeros(_QUEUED, np.int64)
        for (duration, slot), number in np.ndenumerate(routes.productions):
            if number >= 0:
                moving = slot >= layout.plain
                own = (slot - layout.plain, layout.moving) if moving else (slot, layout.plain)
                step = duration, layout.durations, *own, moving, float(entries[number])
                out = places, weights.turns if moving else weights.links.reshape(-1)
                _weigh(given, (address, int(number), params), step, *rows, work, out)

    shared_out(weigh, pieces(len(scene), 4 * DOTS_AT_ONCE))
    return weights

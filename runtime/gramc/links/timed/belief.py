"""Belief propagation through a film: weighted links in, their probabilities out.

A dot is entered by a start or by one link, and left by a stop or by one link. A message says, for
each kind that the link's head may be, what the link is worth against its absence. As for dots
without frames, a favoured link counts its rivals more: see `gramc.links.rivalry`.
"""

import math
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.pointers import as_entries
from gramc.backend.simd.vector import LANES, cast
from gramc.backend.simd.vector import total as sum_of_lanes
from gramc.links.law import Law
from gramc.links.rivalry import rivalry
from gramc.links.teams import shared_out, team_of
from gramc.links.timed.pairs import DOTS_AT_ONCE, Film
from gramc.links.timed.weights import FilmLinks, FilmSizes, FilmWeights, routes_of

MOST_SWEEPS = 100
_WAKING = 0.07**4  # as in `gramc.links.belief`; with less, probabilities only grow too sure
_SAME_CHILDREN = 0.05  # in the logarithm of their number
_RESTLESS_SHARE = 0.002  # of dots, which may still be awake at the end
_NEGLIGIBLE = 1e-6  # the probability of a link that is not worth counting
_ROUNDING, _TINY, _HUGE = 1e-13, 1e-60, 1e40


class Messages(NamedTuple):
    """The messages, and what a sweep keeps of each link and dot."""

    forth: Array  # [link, kind], to its head
    back: Array
    linked: Array  # [link]: its probability
    starting: Array  # [dot, start]: the probability of each
    stopping: Array  # [dot, kind]
    totals: Array  # [dot]: the weight of all its choices
    awake: Array


class Taken(NamedTuple):
    """The steps that the dots are expected to take. Unlikely ones stand in for each other."""

    quantum: float  # the least weight of a row; 0 if none are wanted
    owed: Array  # [production]: the probability that no row stands for yet
    filled: Array  # the number of rows
    rows: Array  # [row, 3]: the production, the link, and the link before or −1
    weights: Array


@inlined
def _take(taken: Any, production: int, link: int, before: int, weight: float) -> None:
    if weight < taken.quantum:
        taken.owed[production] += weight
        if taken.owed[production] < taken.quantum:
            return
        taken.owed[production] -= taken.quantum
        weight = taken.quantum
    row = taken.filled[0]
    taken.rows[3 * row], taken.rows[3 * row + 1], taken.rows[3 * row + 2] = production, link, before
    taken.weights[row], taken.filled[0] = weight, row + 1


@inlined
def _send(
    sent: Array, received: Array, worth: Array, stride: int, kinds: int, total: float, ends: float
) -> tuple[float, bool]:
    """Sends one link its message. Gives its probability, and whether the other dot should wake.

    `ends` is the weight of the dot's choices that have no link on this side.
    """
    used = before = 0.0
    for kind in range(kinds):
        used += worth[kind * stride] * received[kind]
        before += sent[kind] * received[kind]
    unused = total - used
    unused = unused if unused > ends + _ROUNDING * total else ends + _ROUNDING * total
    if used > unused:
        unused += (unused - ends) * rivalry(used / unused)
    share = 1 / unused
    for kind in range(kinds):
        value = worth[kind * stride] * share
        sent[kind] = 0.0 if value < _TINY else value if value < _HUGE else _HUGE
    # The odds of the link, before and now.
    now = used * share
    moved = (now - before) * (now - before)
    spread = (now + before) * (now + before)
    larger = now if now > before else before
    return used, moved * moved * larger > _WAKING * spread * spread * (1 + now) * (1 + before)


@cache
def _sweeper(layout: FilmSizes) -> Kernel:
    kinds, reached, starts, durations, plain, moving = layout
    slots = plain + moving

    def sweep(given: Any, children: float, low: int, high: int, way: int, own: Any) -> None:
        """Updates the dots that are awake: forwards in time if `way` is 1, and back if it is −1.

        If it is 0, nothing is sent. `own` holds this thread's work space, and a `Taken`.
        """
        space, all_turns, most = own[0], given[1].turns, len(own[0]) // (3 * kinds)
        (links, weights, routes, state), (work, taken) = as_entries((given, own))
        # By kind: the weight of all that enters, and that follows; then the same for each link.
        entering, following, reach = work, work + kinds, work + 2 * kinds
        came, onward = work + most * kinds, work + 2 * most * kinds
        for turn in range(high - low):
            dot = low + turn if way > 0 else high - 1 - turn
            if not state.awake[dot]:
                continue
            state.awake[dot] = False
            first_in, count = links.first_in[dot], links.first_in[dot + 1] - links.first_in[dot]
            first, stops = links.first[dot * durations], weights.stops + dot * kinds
            for kind in range(kinds):
                entering[kind], following[kind] = 0.0, stops[kind]
            for start in range(starts):
                entering[routes.started[start]] += children * weights.starts[dot * starts + start]
            for kind in range(reached):
                summed = 0.0
                store(space, (kinds + kind) * most + (count & -LANES), 0.0)
                for k in range(count):
                    value = state.forth[links.incoming[first_in + k] * reached + kind]
                    came[kind * most + k], onward[kind * most + k] = value, 0.0
                    summed += value
                entering[kind] += summed
            stopped = _TINY
            for kind in range(kinds):
                stopped += entering[kind] * stops[kind]
            total, corner = stopped, links.squares[dot] * moving
            for duration in range(durations):
                place = dot * durations + duration
                for link in range(links.first[place], links.first[place + 1]):
                    worth, back = reach + (link - first) * reached, state.back + link * reached
                    for kind in range(reached):
                        worth[kind] = 0.0
                    for slot in range(slots):
                        source = routes.sources[duration * slots + slot]
                        target, summed = routes.targets[duration * slots + slot], 0.0
                        ahead = back[target]
                        if slot < plain:
                            weight = weights.links[link * plain + slot]
                            summed = entering[source] * weight
                            following[source] += weight * ahead
                        else:
                            # Lanes past the last link in meet zeros, or are never read.
                            row = corner + ((link - first) * moving + slot - plain) * count
                            lanes = cast(0.0, np.float64)
                            for k in range(0, count, LANES):
                                turned = cast(load(all_turns, row + k), np.float64)
                                at = (kinds + source) * most + k
                                lanes += load(space, at) * turned
                                at += kinds * most
                                store(space, at, load(space, at) + turned * ahead)
                            summed = sum_of_lanes(lanes)
                        worth[target] += summed
                        total += summed * ahead
            state.totals[dot], share, started = total, 1 / total, 0.0
            for start in range(starts):
                weight = children * weights.starts[dot * starts + start]
                weight *= following[routes.started[start]]
                state.starting[dot * starts + start] = weight * share
                started += weight
            for kind in range(kinds):
                state.stopping[dot * kinds + kind] = entering[kind] * stops[kind] * share
            for duration in range(durations if taken.quantum else 0):
                place = dot * durations + duration
                for link in range(links.first[place], links.first[place + 1]):
                    for slot in range(slots if state.linked[link] > _NEGLIGIBLE else 0):
                        route = duration * slots + slot
                        source, number = routes.sources[route], routes.productions[route]
                        ahead = state.back[link * reached + routes.targets[route]] * share
                        if number >= 0 and slot < plain:
                            weight = entering[source] * weights.links[link * plain + slot]
                            _take(taken, number, link, -1, weight * ahead)
                        elif number >= 0:
                            row = (
                                weights.turns
                                + corner
                                + ((link - first) * moving + slot - plain) * count
                            )
                            for k in range(count):
                                weight = came[source * most + k] * row[k] * ahead
                                _take(taken, number, link, links.incoming[first_in + k], weight)
            if not way:
                continue
            for link in range(first, links.first[(dot + 1) * durations]):
                at, worth = link * reached, reach + (link - first) * reached
                used, wakes = _send(
                    state.forth + at, state.back + at, worth, 1, reached, total, stopped
                )
                state.linked[link] = used * share
                if wakes:
                    state.awake[links.heads[link]] = True
            for k in range(count):
                link = links.incoming[first_in + k]
                for kind in range(reached):
                    onward[kind * most + k] += following[kind]
                at = link * reached
                used, wakes = _send(
                    state.back + at, state.forth + at, onward + k, most, reached, total, started
                )
                state.linked[link] = used * share
                if wakes:
                    state.awake[links.tails[link]] = True

    return Kernel(sweep)


def _reels(film: Film, longest: int) -> list[tuple[int, int]]:
    """Runs of whole frames, so long that a link never passes over one."""
    edges = [0]
    while edges[-1] < len(film.times):
        last = film.times[min(edges[-1] + DOTS_AT_ONCE, len(film.times) - 1)]
        time = max(film.times[edges[-1]] + longest, last + 1)
        edges.append(int(np.searchsorted(film.times, time)))
    return list(pairwise(edges))


class FilmBeliefs:
    """The messages on one set of links. They last while the weights change."""

    def __init__(self, law: Law, film: Film, links: FilmLinks) -> None:
        self.routes, layout, _ = routes_of(law.visual)
        self.links, self._sweep = links, _sweeper(layout)
        self._reels = _reels(film, max(step.frames for step in law.visual.steps))
        count, pairs = len(film.scene), len(links.heads)
        self.state = Messages(
            np.zeros((pairs, layout.reached)),
            np.zeros((pairs, layout.reached)),
            np.zeros(pairs),
            np.zeros((count, layout.starts)),
            np.zeros((count, layout.kinds)),
            np.ones(count),
            np.ones(count, np.uint8),
        )
        degrees = np.diff(links.first_in), np.diff(links.first[:: layout.durations])
        self._work = 3 * layout.kinds * (LANES + int(max(map(np.max, degrees))))
        self._productions = len(law.chances)
        self.children, self.sweeps = max(1.0, count / law.dots_a_child()), 0

    @property
    def restless(self) -> float:
        """The share of dots that have not settled, if they are more than a few."""
        share = np.count_nonzero(self.state.awake) / len(self.state.awake)
        return share if share > _RESTLESS_SHARE else 0.0

    def log_evidence(self, law: Law, weights: FilmWeights) -> float:
        """Bethe's estimate of log p(dots, frames)."""
        # The errors of unsettled messages cancel only if dots and links read the same ones.
        self.state.awake[:] = True
        given, own = (self.links, weights, self.routes, self.state), np.zeros(self._work)
        self._sweep(given, self.children, 0, len(self.state.awake), 0, (own, self._taken(0.0)))
        state, made = self.state, float(self.state.starting.sum())
        root = math.log(law.finish) + math.lgamma(made + 1) - made * math.log(self.children)
        odds = np.einsum("ij,ij->i", state.forth, state.back)
        return float(np.log(state.totals).sum() - np.log1p(odds).sum() + root - weights.gauge)

    def _taken(self, quantum: float) -> Taken:
        rows = int(len(self.state.awake) / quantum) + self._productions if quantum else 0
        owed, filled = np.full(self._productions, quantum / 2), np.zeros(1, np.int64)
        return Taken(quantum, owed, filled, np.empty((rows, 3), np.int64), np.empty(rows))

    def _pass(self, weights: FilmWeights, taken: Taken) -> None:
        """One sweep. Every other reel goes at once, since no two of those share a link."""
        given, way = (self.links, weights, self.routes, self.state), 1 - 2 * (self.sweeps % 2)

        def sweep(reel: tuple[int, int]) -> None:
            self._sweep(given, self.children, *reel, way, (np.zeros(self._work), taken))

        for reels in (self._reels[::2], self._reels[1::2])[::way]:
            shared_out(sweep, reels)
        self.sweeps += 1

    def settle(self, weights: FilmWeights, most: int = MOST_SWEEPS, early: bool = True) -> None:
        """Sweeps until few dots are awake, or if not `early`, `most` times."""
        awake, nothing = self.state.awake, self._taken(0.0)
        awake[:] = True
        for _ in range(most):
            self._pass(weights, nothing)
            expected = float(self.state.starting.sum()) + 0.5
            if self.sweeps < 3 or abs(math.log(expected / self.children)) > _SAME_CHILDREN:
                awake[:] = True
                self.children = self.children if self.sweeps < 2 else expected
            elif early and not self.restless:
                break

    def steps_taken(self, weights: FilmWeights, quantum: float) -> tuple[Array, Array]:
        """The rows and the weights of a `Taken`, from one more sweep."""
        self.state.awake[:] = True
        with team_of(1):  # the rows are filled in turn
            self._pass(weights, taken := self._taken(quantum))
        return taken.rows[: taken.filled[0]], taken.weights[: taken.filled[0]]

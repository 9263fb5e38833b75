"""Fits params to films without labels, by EM on the probabilities of belief propagation.

A small piece of the films finds the params roughly, and a large one then settles them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.binding import Binding
from gramc.links.film import in_film
from gramc.links.fitting import TOO_FEW, DotFit
from gramc.links.law import Law
from gramc.links.scene import Scene
from gramc.links.simulate import step_lengths
from gramc.links.timed.belief import FilmBeliefs
from gramc.links.timed.expected import Expected, newton_step
from gramc.links.timed.pairs import LOST, Film, durations_of, reaches_of
from gramc.links.timed.weights import is_explicit, links_of, routes_of, weights_of
from gramc.links.unknowns import Unknowns
from gramc.solving import Options, progress
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.functions import norm

_STAGES = ((4000, 40), (50_000, 6))  # the dots of a piece, and the most rounds on it
_FEWEST_FRAMES, _FEWEST_DOTS = 10, 500  # of the piece that one scene gives
_QUANTUM = 0.1  # of probability, for a row of the first stage
_FRESH_SWEEPS, _SWEEPS = 5, 2  # in a round, on new links and on the last round's
_ROUGH = 10  # times more steps may be out of reach while the params are a guess
_SPARE_REACH = 1.15  # so that links last while the steps grow a little
_RANGE, _LONGEST_STEP = 12.0, 1.5  # of a logarithm: from its start, and in one round
_HASTE, _MOST_HASTE = 1.6, 6.0
_LEAST_GAIN = 0.5  # nats, which is what a param gains within one standard error of its best
_LEAST_DOTS = 3


def suits(bindings: Sequence[Binding], names: Sequence[str]) -> bool:
    """Whether these are unlabelled films with one law, which has no hidden direction."""
    first = bindings[0]
    return is_explicit(first.visual) and all(
        each.successors is None
        and each.dimensions == first.dimensions
        and all(
            np.array_equal(each.params[n], first.params[n]) for n in first.params.keys() - names
        )
        for each in bindings
    )


def _piece(scene: Scene, size: int) -> Scene:
    """About so many dots: those of the middle frames, and if these are too many, of one place."""
    assert scene.frames is not None
    if len(scene) <= size:
        return scene
    times = np.sort(scene.frames[:, 0])
    low, high = times[(len(scene) - size) // 2], times[(len(scene) + size) // 2]
    high = min(max(high, low + _FEWEST_FRAMES - 1), times[-1])
    low = min(low, high - _FEWEST_FRAMES + 1)
    rows = np.flatnonzero((scene.frames[:, 0] >= low) & (scene.frames[:, 0] <= high))
    share = min(1.0, 1.25 * size / len(rows))
    if share < 1:
        distances = norm(*(scene.points[rows] - scene.points[rows].mean(axis=0)).T)
        middle = scene.points[rows[distances.argmin()]]
        distances = norm(*(scene.points[rows] - middle).T)
        rows = rows[np.sort(np.argpartition(distances, kept := int(share * len(rows)))[:kept])]
    piece = scene.reordered(rows)
    return replace(
        piece, uniform=piece.uniform + np.log(share), frames=in_film(scene.frames[rows, 0])
    )


def _films(scenes: Sequence[Scene], size: int) -> list[Film]:
    each = max(size // len(scenes), _FEWEST_DOTS)
    held = sum(min(len(scene), each) for scene in scenes)
    return [Film(_piece(scene, each)) for scene in scenes[:: max(1, held // size)]]


def _nearest_step(films: Sequence[Film], durations: Array) -> float:
    """The median distance to the nearest dot of the next frame, where that is elsewhere; or 0."""
    distances = []
    for film in films:
        first, heads, _ = film.pairs(durations[:1], np.zeros(1))
        tails, points = np.flatnonzero(np.diff(first)), film.scene.points
        distances.append(norm(*(points[heads[first[tails]]] - points[tails]).T))
    apart = np.concatenate(distances)
    return float(np.median(apart[apart > 0])) if apart.any() else 0.0


class FilmAscent:
    """EM from one start. A param that keeps moving one way moves further each round."""

    def __init__(self, binding: Binding, unknowns: Unknowns, point: Array, threads: int) -> None:
        self.binding, self.unknowns, self.point, self._threads = binding, unknowns, point, threads
        self.law, self.rounds = self._law_at(0 * point, None), 0
        bounded = unknowns.positive.copy()
        for rule in unknowns.rules:
            bounded[rule.members] = True
        self._low, self._high = (point + np.where(bounded, _RANGE, np.inf) * way for way in (-1, 1))

    def _params_at(self, step: Array) -> dict[str, Array]:
        return self.binding.params | self.unknowns.at(self.point + step)

    def _law_at(self, step: Array, near: Law | None) -> Law:
        return Law(self.binding.visual, self._params_at(step), self.binding.dimensions, near)

    def _beliefs(self, films: Sequence[Film], reaches: Array) -> list[FilmBeliefs]:
        visual, threads = self.law.visual, self._threads
        found = (film.pairs(durations_of(visual), reaches, threads) for film in films)
        return [
            FilmBeliefs(self.law, film, links_of(pairs, routes_of(visual)[1]), threads)
            for film, pairs in zip(films, found, strict=True)
        ]

    def climb(self, films: Sequence[Film], most: int, bar: Any) -> bool:
        """Whether the params came to rest within so many rounds."""
        dots = sum(len(film.scene) for film in films)
        quantum = _QUANTUM * max(1.0, dots / _STAGES[0][0])
        haste, before = np.ones(len(self.point)), np.zeros(len(self.point))
        beliefs: list[FilmBeliefs] = []
        reaches = np.zeros(0)
        for _ in range(most):
            needed = reaches_of(
                self.law, step_lengths(self.law), LOST * (_ROUGH if self.rounds < 2 else 1)
            )
            fresh = (
                not beliefs
                or (needed > reaches * _SPARE_REACH).any()
                or needed @ needed < reaches @ reaches / 2
            )
            if fresh:
                beliefs = self._beliefs(films, reaches := _SPARE_REACH * needed)
            expected = Expected(self.law)
            for film, own in zip(films, beliefs, strict=True):
                weights = weights_of(self.law, film, own.links, self._threads)
                own.settle(weights, _FRESH_SWEEPS if fresh else _SWEEPS)
                expected.add(film, own, *own.steps_taken(weights, quantum))
            energy, room = expected.energy(), (self._low - self.point, self._high - self.point)
            step, gain = newton_step(energy, self.law, self._params_at, self.unknowns.labels, room)
            haste = np.where(step * before > 0, np.minimum(haste * _HASTE, _MOST_HASTE), 1.0)
            hasty = np.clip(haste * step, -_LONGEST_STEP, _LONGEST_STEP)
            if not self._move(hasty, energy):
                haste[:] = 1
                any(self._move(share * step, energy) for share in (0.5, 0.2, 0.05))
            before, self.rounds = step, self.rounds + 1
            bar.update(1)
            if gain < _LEAST_GAIN * max(1.0, dots / _STAGES[0][0]):
                return True
        return False

    def _move(self, step: Array, energy: Callable[[Law], float]) -> bool:
        """Takes a step unless it raises the expected energy, so that the evidence cannot fall."""
        step = np.clip(step, self._low - self.point, self._high - self.point)
        try:
            law = self._law_at(step, self.law)
        except SourceError:
            return False
        if taken := energy(law) < energy(self.law) + _LEAST_GAIN:
            self.law, self.point = law, self.point + step
        return taken


def estimate(bindings: Sequence[Binding], names: Sequence[str], options: Options) -> DotFit:
    first, scenes = bindings[0], [each.observed() for each in bindings if len(each.observed())]
    dots = sum(map(len, scenes))
    films = _films(scenes, _STAGES[0][0]) if dots >= _LEAST_DOTS else []
    nearest = _nearest_step(films, durations_of(first.visual)) if films else 0.0
    unknowns = Unknowns(first, names, nearest or 1.0)
    if not (films and unknowns.labels):
        return DotFit(unknowns.params, notes=[TOO_FEW] * bool(unknowns.labels))
    written = float(np.median(step_lengths(first.law())[0]))
    with progress(options, None, "round") as bar, first.blame():
        ascent = FilmAscent(
            first, unknowns, unknowns.point(nearest / written or 1), options.threads
        )
        converged = ascent.climb(films, _STAGES[0][1], bar)
        if dots > sum(len(film.scene) for film in films):
            ascent.climb(_films(scenes, _STAGES[1][0]), _STAGES[1][1], bar)
    return DotFit(unknowns.at(ascent.point), steps=ascent.rounds, settled=converged)

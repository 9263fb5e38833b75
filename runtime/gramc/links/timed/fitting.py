"""Fits params to films without labels, by EM on the probabilities of belief propagation.

A small piece of the films finds the params roughly, and a large one then settles them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.learn.ascent import Curvature, newton_ascent
from gramc.links.binding import Binding
from gramc.links.film import in_film
from gramc.links.lattice import dithered
from gramc.links.law import Law
from gramc.links.likelihood import TOLERANCE
from gramc.links.report import LEAST_DOTS, DotFit
from gramc.links.scene import Scene
from gramc.links.simulate import step_lengths
from gramc.links.timed.belief import FilmBeliefs
from gramc.links.timed.expected import Expected, NudgedLaw, derivatives, interacting
from gramc.links.timed.pairs import LOST, Film, durations_of, reaches_of
from gramc.links.timed.weights import is_explicit, links_of, routes_of, weights_of
from gramc.links.unknowns import Unknowns
from gramc.solving import Options, Progress, progress
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.functions import norm

_STAGES = ((4000, 40), (50_000, 6))  # the dots of a piece, and the most rounds on it
_FEWEST_FRAMES, _FEWEST_DOTS = 10, 500  # of the piece that one scene gives
_QUANTUM = 0.1  # of probability, for a row of the first stage
_LEAST_SIZE = 0.1  # a smaller film than that stage's is fitted more finely, down to this share
_FRESH_SWEEPS, _SWEEPS = 5, 3  # in a round, on new links and on the last round's
_BULK, _FAR_SHORTER = 0.95, 2.0
_ROUGH = 10  # times more steps may be out of reach while the params are a guess
_SPARE_REACH = 1.15  # so that links last while the steps grow a little
_LONGEST_STEP = 1.5  # of a logarithm, in one round
_HASTE, _MOST_HASTE = 1.6, 2.5  # with more, the params outrun the messages and swing
_LEAST_GAIN = 0.5  # nats, which is what a param gains within one standard error of its best
_NO_STEPS = "Too few dots are in frames that a step could join, so no param was fitted."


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


def _pieces(scenes: Sequence[Scene], size: int) -> list[Scene]:
    each = max(size // len(scenes), _FEWEST_DOTS)
    held = sum(min(len(scene), each) for scene in scenes)
    return [_piece(scene, each) for scene in scenes[:: max(1, held // size)]]


def _nearest_steps(scenes: Sequence[Scene], durations: Array) -> Array:
    """From each dot, the distance to the nearest that the briefest possible step may reach."""
    films = list(map(Film, scenes))
    for duration in durations[:, None]:
        distances = [np.zeros(0)]
        for film in films:
            first, heads, _ = film.pairs(duration, np.zeros(1))
            tails, points = np.flatnonzero(np.diff(first)), film.scene.points
            distances.append(norm(*(points[heads[first[tails]]] - points[tails]).T))
        if len(found := np.concatenate(distances)):
            break
    return found


def _always(curvature: Curvature) -> Callable[[Array], Curvature]:
    return lambda _: curvature


class FilmAscent:
    """Over-relaxed EM: a param that keeps moving one way moves further each round."""

    def __init__(
        self, binding: Binding, unknowns: Unknowns, start: Array, options: Options
    ) -> None:
        self._binding, self._unknowns, self._options = binding, unknowns, options
        self._start, self._bounds = start, unknowns.bounds(start)
        self._pairs = interacting(binding.visual, unknowns.labels)
        self.point, self.law, self.rounds = start, self._law_at(Law, start, None), 0
        self._beliefs: list[FilmBeliefs] = []
        self._reaches, self.settled = np.zeros(0), False

    def _law_at(self, kind: type[Law], point: Array, near: Law | None) -> Law:
        binding = self._binding
        params = binding.params | self._unknowns.at(point)
        return kind(binding.visual, params, binding.dimensions, near)

    def _renew_links(self, films: Sequence[Film]) -> bool:
        """Looks for candidates again, if steps have outgrown the last ones or have shrunk."""
        law, old = self.law, self._reaches
        needed = reaches_of(law, step_lengths(law), LOST * (_ROUGH if self.rounds < 2 else 1))
        if (
            self._beliefs
            and (needed <= old * _SPARE_REACH).all()
            and needed @ needed >= old @ old / 2
        ):
            return False
        self._reaches, self._beliefs = _SPARE_REACH * needed, []
        for film in films:
            pairs = film.pairs(durations_of(law.visual), self._reaches)
            links = links_of(pairs, routes_of(law.visual)[1])
            self._beliefs.append(FilmBeliefs(law, film, links))
        return True

    def _expect(self, films: Sequence[Film], quantum: float) -> Callable[[Law], float]:
        """The E step, which gives the expected energy."""
        sweeps, expected = (
            _FRESH_SWEEPS if self._renew_links(films) else _SWEEPS,
            Expected(self.law),
        )
        for film, own in zip(films, self._beliefs, strict=True):
            weights = weights_of(self.law, film, own.links)
            own.settle(weights, sweeps)
            expected.add(film, own, *own.steps_taken(weights, quantum))
        self._expected = expected
        return expected.energy()

    def log_evidence(self, films: Sequence[Film]) -> float:
        """Of the films that were climbed last."""
        total = 0.0
        for film, own in zip(films, self._beliefs, strict=True):
            own.settle(weights := weights_of(self.law, film, own.links), _FRESH_SWEEPS)
            total += own.log_evidence(self.law, weights)
        return total

    @property
    def usual_step(self) -> float:
        return self._expected.usual_step()

    def _value(self, energy: Callable[[Law], float], kind: type[Law], point: Array) -> float:
        """The expected log posterior. The law is kept, as that of the last point tried."""
        try:
            self._tried = self._law_at(kind, point, self.law)
        except SourceError:
            return -math.inf
        misfits = self._unknowns.misfits(point, self._start)
        return -energy(self._tried) - float(misfits @ misfits) / 2

    def climb(self, films: Sequence[Film], most: int, bar: Progress) -> None:
        """Takes rounds until the params come to rest."""
        size = max(_LEAST_SIZE, sum(len(film.scene) for film in films) / _STAGES[0][0])
        haste, before, self._beliefs = np.ones(len(self.point)), np.zeros(len(self.point)), []
        for _ in range(most):
            energy, point = self._expect(films, _QUANTUM * size), self.point
            value, nudged = (partial(self._value, energy, kind) for kind in (Law, NudgedLaw))
            gradient, information = derivatives(nudged, point, self._pairs)
            # Each param is damped alone, so that one with no curvature does not hold back the rest.
            least = np.abs(gradient) / _LONGEST_STEP
            np.fill_diagonal(information, np.maximum(information.diagonal(), 0) + least)
            local = Curvature.of_entries(gradient, information)
            summit = newton_ascent(
                value, _always(local), point, TOLERANCE, 1, _LONGEST_STEP, self._bounds
            )
            step = summit.vector - point
            haste = np.where(step * before > 0, np.minimum(haste * _HASTE, _MOST_HASTE), 1.0)
            hasty = np.clip(
                point + np.clip(haste * step, -_LONGEST_STEP, _LONGEST_STEP), *self._bounds
            )
            # While the expected energy does not rise, the evidence cannot fall.
            if value(point) - _LEAST_GAIN < value(hasty):
                self.point, self.law = hasty, self._tried
            else:
                self.point, self.law = summit.vector, self._law_at(Law, summit.vector, self.law)
                haste[:] = 1
            before, self.rounds = step, self.rounds + 1
            bar.update(1)
            resting = local.gradient @ (self.point - point) / 2 < _LEAST_GAIN * size
            self.settled |= bool(resting)
            if resting or self._options.out_of_time():
                break


def estimate(bindings: Sequence[Binding], names: Sequence[str], options: Options) -> DotFit:
    first, scenes = bindings[0], [each.observed() for each in bindings if len(each.observed())]
    dots = sum(map(len, scenes))
    pieces = _pieces(scenes, _STAGES[0][0]) if dots >= LEAST_DOTS else []
    steps = _nearest_steps(pieces, durations_of(first.visual))
    moves = steps[steps > 0]
    unknowns = Unknowns(first, names, float(np.median(moves)) if len(moves) else 1.0)
    if not (len(steps) and unknowns.labels):
        return DotFit(unknowns.params, notes=[_NO_STEPS] * bool(unknowns.labels))
    # Dots that keep their places exactly were rounded, and the least move is the side of a pixel.
    pitch = float(moves.min()) if 0 < len(moves) < len(steps) else 0.0

    def films(some: Sequence[Scene]) -> list[Film]:
        return [Film(dithered(each, pitch, first.dimensions)) for each in some]

    with progress(options, None, "round") as bar, first.blame():
        # EM shortens steps readily, but never sees those that it takes for clutter.
        written, scale = step_lengths(first.law())[0], 1.0
        if scalable := bool(len(moves) and unknowns.powers.any()):
            scale = float(np.quantile(moves, _BULK) / np.quantile(written, _BULK))
        best = FilmAscent(first, unknowns, unknowns.point(scale), options)
        best.climb(small := films(pieces), _STAGES[0][1], bar)
        if scalable and 0 < (found := best.usual_step / np.median(written)) < scale / _FAR_SHORTER:
            # From far off, one alternative may have taken another's part. The file's parts are
            # kept unless the evidence objects by more than Schwarz's charge.
            other = FilmAscent(first, unknowns, unknowns.point(found), options)
            other.climb(small, _STAGES[0][1], bar)
            objection = best.log_evidence(small) - other.log_evidence(small)
            if objection < len(unknowns.labels) / 2 * math.log(dots):
                best = other
        whole = dots == sum(map(len, pieces))
        if not (whole or options.out_of_time()):
            best.climb(films(_pieces(scenes, _STAGES[1][0])), _STAGES[1][1], bar)
    return DotFit(
        unknowns.at(best.point),
        start="spacing" if unknowns.powers.any() else "file",
        steps=best.rounds,
        settled=best.settled,
        approximate=True,
        log_evidence=best.log_evidence(small) if whole else None,
    )

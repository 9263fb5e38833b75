"""The search for wells: one low state in, the ends of descents from far and wide out.

Descents begin at each constant label, on both sides at every scale, at the landmarks of the terms,
and at random. Where the energy is seen not to be convex, more begin from chains that were heated,
and at the levels that single sites have found.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem, position_type
from gramc.graph.reals.objective import Objective
from gramc.mcmc.chains import Chains, joined
from gramc.mcmc.hmc import Hmc
from gramc.mcmc.reals.descents import Descents
from gramc.mcmc.reals.landmarks import landmarks
from gramc.mcmc.reals.wells import APART, Minima

FIRST_STEPS, MORE_STEPS = 40, 250  # of a descent; the second where there are several wells
FARTHEST = 1e4  # widths
MOST_CONSTANTS = 16  # choices of constant labels
CHORD = (0.01, 0.1, 0.5, 0.9)  # where a chord is compared with the energy below it
# A state is dropped if it is worse than the best by this much, and by 1 for each real site, which
# allows for the error of Laplace's method.
HOPELESS = 30.0
HEATED_SWEEPS, HEATED_LEAPS, HOTTEST = 12, 8, 1e-4

Relabel = Callable[[Fields], Fields]  # draws legal labels for the real fields of some chains


def constant_labels(problem: Problem) -> list[tuple[int, ...]]:
    """A symbol for each discrete field: every choice, or one for each symbol if those are many."""
    counts = [problem.symbols(name) for name in problem.free]
    if math.prod(counts) <= MOST_CONSTANTS:
        return list(itertools.product(*map(range, counts))) if counts else []
    return [tuple(n % count for count in counts) for n in range(max(counts))]


class WellSearch:
    """`ends` are what it found. `convex` is whether the energy was never seen above a chord."""

    def __init__(
        self,
        problem: Problem,
        descents: Descents,
        low: Fields,
        scales: Array,
        rest: Callable[[Fields], Array],
        relabel: Relabel,
        random: np.random.Generator,
        scatter: bool,
    ) -> None:
        """`rest` gives the energy that the objective leaves out. With `scatter`, any labels are
        legal, so that some may begin at random."""
        self.problem, self._descents, self._random = problem, descents, random
        self._objective: Objective = descents.objective
        self._rest, self._relabel, self._scales = rest, relabel, scales
        self._coordinates, self._rows = self._objective.coordinates, len(self._objective.values)
        self._centre = self._coordinates.point(dict(low))[0]
        self._constants = constant_labels(problem)
        self.barrier = 0.0  # the highest between two wells, for each site that crosses it
        with np.errstate(all="ignore"):
            starts = self._starts()
            points, labels = self._descended(starts, low, scatter)
            self.convex = not labels and self._is_convex(points, starts)
            if self.convex:
                return
            found = [self._ends(points, labels)]
            if not labels:
                starts = self._heated(found[0])
                for row, start in zip(
                    range(0, len(starts), 2), self._spread(found[0]), strict=False
                ):
                    starts[row] = start
                found.append(self._ends(starts, {}))
            self.ends = self._ranked(found)
            self._measure_barrier()

    def _starts(self) -> Array:
        coordinates, first = self._coordinates, max(2 * len(self._constants), 1)
        starts = np.tile(self._centre, (self._rows, 1))
        wanted = self._rows - first
        far, hinted = self._far_starts(wanted), list(itertools.islice(self._hinted(), wanted // 2))
        mixed = itertools.chain(itertools.islice(far, 3), hinted, far)
        for row, start in zip(range(first, self._rows), mixed, strict=False):
            starts[row] = start
        roots = np.maximum(np.abs(starts), 1e-3 * self._scales)
        return coordinates.with_pins(np.where(coordinates.is_root, roots, starts))

    def _far_starts(self, wanted: int) -> Iterator[Array]:
        """By turns all sites above, all below, and each its own way."""
        centre, random = self._centre, self._random
        unit, reach = np.empty((2, len(centre)))
        for part in self._coordinates.parts.values():
            unit[part] = np.median(self._scales[part])
            reach[part] = 2 * math.sqrt(np.mean(centre[part] ** 2)) + 4 * unit[part]
        yield from (reach, -reach, reach * random.standard_normal(len(centre)))
        span = np.maximum(FARTHEST, 4 * reach / unit)
        for number in range(wanted):
            away = unit * span ** ((number * 0.6180339887 + 0.25) % 1)  # evenly, however many
            way = random.standard_normal(len(centre)) if number % 2 else (-1) ** (number // 2)
            far = centre + way * away
            yield np.where(self._coordinates.is_root & (far <= 0), centre * unit / away, far)

    def _hinted(self) -> Iterator[Array]:
        """Where the terms say that wells lie, and opposite the one that is known."""
        for fields in landmarks(self.problem, self._coordinates.fields(self._centre)):
            yield self._coordinates.point(dict(fields))[0]
        yield -self._centre

    def _descended(self, starts: Array, low: Fields, scatter: bool) -> tuple[Array, Fields]:
        """The first descents keep constant labels, and the next as many let go of them. Of the
        others, half keep some constant labels, and half take those that suit where they begin."""
        descents, problem, count = self._descents, self.problem, len(self._constants)
        if not count:
            return descents.ends(starts, FIRST_STEPS), {}
        rows = np.arange(self._rows)
        chosen = np.where(
            rows < 2 * count, rows % count, self._random.integers(count, size=len(rows))
        )
        held = (rows < count) | ((rows >= 2 * count) & (self._random.random(len(rows)) < 0.5))
        constant, labels = {}, {}
        for name, symbols in zip(problem.free, np.array(self._constants)[chosen].T, strict=True):
            pins = problem.pinned.get(name, np.full(problem.shape(name), -1))
            level = np.where(pins < 0, symbols.reshape(-1, *(1,) * pins.ndim), pins)
            constant[name] = level.astype(position_type(problem.symbols(name)))
            labels[name] = np.repeat(low[name][None], np.count_nonzero(~held), axis=0)
            if scatter:
                drawn = self._random.integers(problem.symbols(name), size=labels[name].shape)
                labels[name][count::2] = np.where(pins < 0, drawn, pins)[count::2]
        points = starts
        for kept in (held | (rows < 2 * count), held, held):
            labels = self._relabel(self._coordinates.fields(points[~held]) | labels)
            whole = {name: each.copy() for name, each in constant.items()}
            for name, each in whole.items():
                each[~kept] = labels[name][~kept[~held]]
            self._objective.hold({}, whole)
            points = descents.ends(points, FIRST_STEPS // 2)
        return points, whole

    def _excess(self, first: Array, second: Array) -> Array:
        """How far the energy rises above each chord between legal points."""
        ends = self._descents(first)[0], self._descents(second)[0]
        highest = np.zeros(len(first))
        for share in CHORD:
            chord = ends[0] + share * (ends[1] - ends[0])
            between = self._descents(first + share * (second - first))[0]
            highest = np.fmax(highest, between - chord - 1e-9 * np.abs(chord))
        return highest

    def _is_convex(self, points: Array, starts: Array) -> bool:
        best = np.broadcast_to(points[self._descents(points)[0].argmin()], points.shape).copy()
        return all(self._excess(best, each).max() < 1 for each in (points, starts))

    def _heated(self, ends: Minima) -> Array:
        """Chains from the best end, each at its own temperature."""
        best = ends.free_energies.argmin()
        points = np.tile(ends.points[best], (self._rows, 1))
        hmc = Hmc(self._objective, points, ends.widths[best], self._random, HEATED_LEAPS)
        ladder = np.geomspace(1, HOTTEST, self._rows)
        betas = np.full(HEATED_SWEEPS, self._descents.beta)
        Chains([hmc], self._rows, ladder).advance(betas, tuning=HEATED_SWEEPS)
        return hmc.points.copy()

    def _spread(self, ends: Minima) -> Iterator[Array]:
        """Each level at which one site came to rest, given to all sites: they may have it too."""
        parts, best = self._coordinates.parts.values(), ends.points[ends.free_energies.argmin()]
        moved = ends.settled & (np.abs(ends.points - best) > APART * ends.widths)
        rows, columns = np.nonzero(moved)
        if not len(rows):
            return
        levels = np.rint(ends.points[moved] / (APART * np.median(ends.widths[moved])))
        for n in self._random.permutation(np.unique(levels, return_index=True)[1]):
            own = next(part for part in parts if columns[n] < part.stop)
            start = best.copy()
            for part in (each for each in parts if each.stop - each.start == own.stop - own.start):
                start[part] = ends.points[rows[n], part.start + columns[n] - own.start]
            yield self._coordinates.with_pins(start)

    def _ends(self, points: Array, labels: Fields) -> Minima:
        descents = self._descents
        points = descents.ends(points, MORE_STEPS)
        widths = descents.widths(points, self._random)
        energy, gradient = descents(points)
        settled = (np.abs(gradient) * widths < 1) & np.isfinite(energy)[:, None]
        free = energy + descents.beta * self._rest(labels) - np.log(widths[:, descents.free]).sum(1)
        return Minima(points, widths, labels, settled, np.fmin(free, np.inf), free < np.inf)

    def _ranked(self, found: list[Minima]) -> Minima:
        """Constant labels first, or else the two extremes; then by weight."""
        arrays = joined([{n: a for n, a in vars(each).items() if n != "labels"} for each in found])
        free = arrays["free_energies"]
        arrays["likely"] = free <= free.min() + HOPELESS + self._coordinates.size
        order, sound = np.argsort(free), np.flatnonzero(arrays["likely"] | arrays["settled"].all(1))
        levels = (arrays["points"][sound] / self._scales).sum(axis=1)
        first = list(range(len(self._constants))) or sound[[levels.argmin(), levels.argmax()]]
        order = np.array(list(dict.fromkeys([*first, *order])))
        labels = {name: each[order] for name, each in found[0].labels.items()}
        return replace(found[0], labels=labels, **{n: each[order] for n, each in arrays.items()})

    def _measure_barrier(self) -> None:
        """Along straight lines from the best well to the others, under its own labels."""
        ends = self.ends
        best, rows = ends.free_energies.argmin(), np.resize(np.flatnonzero(ends.likely), self._rows)
        labels = {n: np.repeat(a[best][None], self._rows, axis=0) for n, a in ends.labels.items()}
        self._objective.hold({}, labels)
        gaps = ends.points[rows] - ends.points[best]
        rises = self._descents(ends.points[best] + gaps / 2)[0]
        rises -= self._descents(ends.points[best] + 0 * gaps)[0]
        crossing = np.maximum((np.abs(gaps) > ends.widths[best]).sum(axis=1), 1)
        self.barrier = float(np.max(rises / crossing, where=np.isfinite(rises), initial=0))

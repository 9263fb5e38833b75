"""The M step for films: what belief propagation expects in, the expected energy out."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import emitted_module
from gramc.backend.simd.vector import LANES
from gramc.links.density import Density
from gramc.links.film import margins_of
from gramc.links.geometry import evaluate
from gramc.links.law import Law
from gramc.links.timed.belief import FilmBeliefs
from gramc.links.timed.pairs import Film
from gramc.links.timed.weights import ROW, kernel_params, routes_of, start_energies
from gramc_compiler.visual.form import Visual

_NUDGE, _NO_SHARE = 1e-4, 1e-14


def _in_lanes(rows: Array) -> Array:
    """[row, 9] as the emitted kernel reads them, with room for its results at the end."""
    blocks = -(-len(rows) // LANES)
    padded = np.zeros((blocks * LANES, 9))
    padded[: len(rows)] = rows
    return np.append(padded.reshape(blocks, LANES, 9).transpose(0, 2, 1), np.zeros(len(padded)))


class NudgedLaw(Law):
    """A law so close to another that each Z follows from the other's nodes, weighed anew."""

    def _densities(self, near: Law | None) -> list[Density]:
        assert near is not None
        return near.densities

    def log_z(self, number: int) -> float:
        near = self.densities[number]
        production = near.production
        if near.agrees(production.energy, self.values):
            return near.log_z
        if list(near.profiles) != ["r", "aim"] or production.chart.aim_axis is not None:
            return Density(production, self.values, self.dimensions, near).log_z
        assert production.chart.factors is not None
        lengths, logs = _nodes(near)
        energies = evaluate(production.chart.factors["r"], self.values | {".r": lengths})
        return near.log_z + math.log(np.exp(logs - energies).sum())


@lru_cache(maxsize=64)
def _nodes(density: Density) -> tuple[Array, Array]:
    """Lengths, and the logarithms of their shares of Z with the energy taken out."""
    assert density.production.chart.factors is not None
    profile = density.profiles["r"]
    lengths, shares = (each[profile.shares > _NO_SHARE] for each in (profile.nodes, profile.shares))
    energies = evaluate(density.production.chart.factors["r"], {**density.values, ".r": lengths})
    return lengths, np.log(shares / shares.sum()) + energies


def _total(weights: Array, costs: Array) -> float:
    """What never happens may cost infinitely much."""
    return float(weights[weights > 0] @ costs[weights > 0])


class Expected:
    """Starts, steps and stops, each with the number of times that it is expected."""

    def __init__(self, law: Law) -> None:
        self.law, self.films = law, 0
        self._steps: list[tuple[Array, Array, Array]] = []  # productions, vectors, weights
        self._starts: list[tuple[Array, Array, Array]] = []  # points, frames, weights
        self._stops = np.zeros_like(margins_of(law).stops)

    def add(self, film: Film, beliefs: FilmBeliefs, rows: Array, weights: Array) -> None:
        links, state, (points, frames) = (
            beliefs.links,
            beliefs.state,
            (film.scene.points, film.scene.frames),
        )
        assert frames is not None
        productions, link, before = rows.T
        dots, earlier = links.tails[link], links.tails[before]
        taken = np.maximum(film.times[dots] - film.times[earlier], 1)[:, None]
        p = points[dots]
        vectors = np.hstack([p, (p - points[earlier]) / taken, points[links.heads[link]]])
        self._steps.append((productions, vectors, weights))
        if any(start.energy.reads for start in self.law.visual.starts):
            self._starts.append((points, frames, state.starting.copy()))
        else:  # all of a frame are alike
            firsts = film.bounds[:-1]
            self._starts.append(
                (points[firsts], frames[firsts], np.add.reduceat(state.starting, firsts))
            )
        margins = np.minimum(frames[:, 1], len(self._stops) - 1)
        for column, kind in enumerate(routes_of(self.law.visual)[2]):
            self._stops[:, kind] += np.bincount(
                margins, state.stopping[:, column], len(self._stops)
            )
        self.films += 1

    def usual_step(self) -> float:
        """The median length of the steps, or 0."""
        _, vectors, taken = map(np.concatenate, zip(*self._steps, strict=True))
        lengths = np.linalg.norm(vectors[:, 6:] - vectors[:, :3], axis=1)
        order = np.argsort(lengths)
        middle = np.searchsorted(taken[order].cumsum(), taken.sum() / 2)
        return float(np.append(lengths[order], 0)[middle])

    def energy(self) -> Callable[[Law], float]:
        """The expected energy, as a function of the law."""
        visual, kernel = self.law.visual, emitted_module(self.law.visual.kernel).steps
        productions, vectors, taken = map(np.concatenate, zip(*self._steps, strict=True))
        points, frames, started = map(np.concatenate, zip(*self._starts, strict=True))
        counts = np.bincount(productions, taken, len(visual.productions))
        counts[: len(visual.starts)] = started.sum(axis=0)
        steps = {n: productions == n for n in np.unique(productions).tolist()}
        lanes = {n: (_in_lanes(vectors[own]), taken[own]) for n, own in steps.items()}
        # A nudge of one param leaves most of the parts as they were.
        reads = [[read.name for read in each.energy.reads] for each in visual.productions]
        known: dict[object, float] = {}

        def of_production(law: Law, number: int) -> float:
            if number in lanes:
                work, weights = lanes[number]
                end = len(work) // 10 * 9
                kernel(number, kernel_params(law), work, end // ROW, end)
                energies = work[end : end + len(weights)]
            else:
                energies, weights = start_energies(law, points)[:, number], started[:, number]
            return _total(weights, energies) + float(counts[number]) * law.log_z(number)

        def of_choices(law: Law) -> float:
            margins = margins_of(law)
            with np.errstate(divide="ignore"):
                total = _total(self._stops, -np.log(margins.stops)) + _total(
                    counts, -np.log(law.chances)
                )
            return (
                total
                + _total(started, margins.start_costs(frames))
                - self.films * math.log(law.finish)
            )

        def energy(law: Law) -> float:
            if (choices := law.chances.tobytes()) not in known:
                known[choices] = of_choices(law)
            total = known[choices]
            for number in np.flatnonzero(counts).tolist():
                if (key := (number, *map(law.values.get, reads[number]))) not in known:
                    known[key] = of_production(law, number)
                total += known[key]
            return total

        return energy


def interacting(visual: Visual, labels: Sequence[str]) -> list[tuple[int, int]]:
    """The pairs of params that meet in one energy, or among the probabilities."""
    groups = [[each.energy] for each in visual.productions]
    groups.append([formula for choice in visual.choices for formula in choice.given])
    names = [{read.name for formula in group for read in formula.reads} for group in groups]
    pairs = combinations(range(len(labels)), 2)
    return [(i, j) for i, j in pairs if any({labels[i], labels[j]} <= own for own in names)]


def derivatives(
    value: Callable[[Array], float], point: Array, pairs: Sequence[tuple[int, int]]
) -> tuple[Array, Array]:
    """The gradient and minus the Hessian, by differences. Only `pairs` of axes interact."""

    def rise(step: Array) -> float:
        return found - here if math.isfinite(found := value(point + step)) else math.nan

    here, nudges = value(point), _NUDGE * np.eye(len(point))
    above, below = (np.array(list(map(rise, way * nudges))) for way in (1, -1))
    hessian = np.diag(above + below)
    for i, j in pairs:
        hessian[i, j] = hessian[j, i] = rise(nudges[i] + nudges[j]) - above[i] - above[j]
    # At the edge of what is allowed, the side that is left gives the slope.
    sides = np.stack([above, -below])
    gradient = np.nansum(sides, axis=0) / np.maximum(np.isfinite(sides).sum(axis=0), 1)
    return gradient / _NUDGE, -np.nan_to_num(hessian) / _NUDGE**2

"""What a production gives its new variables: exp(−energy)/Z. Finds Z, and draws from it."""

import math
from functools import cached_property, lru_cache

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.geometry import (
    X_AXIS,
    Values,
    about,
    evaluate,
    log_girth,
    named,
    random_directions,
)
from gramc.links.quadrature import LineDensity, Proposal, adapt, along_line, log_sum
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.formula import Formula
from gramc_compiler.visual.form import Production, Vector

_LENGTHS = np.geomspace(1e-30, 1e30, 601)
_ANGLES = np.union1d(np.geomspace(1e-14, 0.1, 40), np.linspace(0.1, np.pi, 40))
_RANGES = {
    "log r": (-40.0, 40.0),
    "aim": (0.0, np.pi),
    "aim azimuth": (0.0, 2 * np.pi),
    "turn": (0.0, np.pi),
    "turn azimuth": (0.0, 2 * np.pi),
}
_TAIL = 1e-5  # the share of Z at the far ends of the range, beyond which Z counts as infinite
_SAME_Z = 0.02  # in log Z, where that is found from points
_ORIGIN = np.zeros((3, 1))


@lru_cache(maxsize=256)
def _profile(
    energy: Formula,
    numbers: tuple[float, ...],
    coordinate: str,
    dimensions: int,
    near: LineDensity | None,
) -> LineDensity:
    values = {read.name: number for read, number in zip(energy.reads, numbers, strict=True)}

    def log_density(at: Array) -> Array:
        girth = (dimensions - 1) * np.log(at) if coordinate == "r" else log_girth(at, dimensions)
        return np.asarray(girth - evaluate(energy, values | {f".{coordinate}": at}))

    grid = near.edges if near else _LENGTHS if coordinate == "r" else _ANGLES
    # A narrow window between hard walls is apt to lie at a param's value, or needs a fine grid.
    grid = np.union1d(grid, [n for n in numbers if grid[0] < n < grid[-1]])
    found = along_line(log_density, grid, again=near is not None)
    if found.log_total == -np.inf:
        fine = np.interp(np.arange(0, len(grid) - 1, 0.002), np.arange(len(grid)), grid)
        return along_line(log_density, fine)
    return found


class Density:
    """One production's density. `log_z` omits the box's volume; `near` has similar params."""

    def __init__(
        self, production: Production, values: Values, dimensions: int, near: "Density | None" = None
    ) -> None:
        self.production, self.values, self.dimensions = production, values, dimensions
        chart = production.chart
        self.coordinates = [
            *(("log r", "aim", "aim azimuth") if chart.centre else ()),
            *(("turn", "turn azimuth") if production.direction == "new" else ()),
        ]
        self.profiles: dict[str, LineDensity] = {}
        self.proposal: Proposal | None = None
        self._heaviest = 0.0
        if chart.factors and (near.proposal is None if near else self._axes_exist()):
            self.log_z = self._product(chart.factors, near)
        else:
            self.log_z, self.proposal = self._joint(
                _ORIGIN, X_AXIS, near.proposal if near else None
            )
            if not (chart.proved or near):
                self._check_independence()

    def agrees(self, formula: Formula, values: Values) -> bool:
        """Whether the params that the formula reads are the same in `values`."""
        return all(self.values.get(read.name) == values.get(read.name) for read in formula.reads)

    @cached_property
    def closing(self) -> LineDensity:
        """The density of the turn alone, in a production that is `closed`."""
        energy, factors = self.production.closing, self.production.chart.factors
        if factors and self.profiles and factors["turn"] == energy:
            return self.profiles["turn"]
        return self._profile(energy, "turn", None)

    def _profile(self, energy: Formula, coordinate: str, near: "Density | None") -> LineDensity:
        """The distribution of one coordinate, whose energy this is."""
        if near and near.agrees(energy, self.values):
            return near.profiles[coordinate]
        numbers = tuple(float(self.values.get(read.name, 0.0)) for read in energy.reads)
        cells = near.profiles[coordinate] if near else None
        return _profile(energy, numbers, coordinate, self.dimensions, cells)

    def _refuse(self, fault: str, hint: str | None = None) -> SourceError:
        message = f"in {self.dimensions} dimensions, `{self.production.name}` {fault}"
        return SourceError(message, self.production.span, hint)

    def _checked(self, log_z: float, far_share: float = 0.0) -> float:
        if math.isnan(log_z):
            raise self._refuse("has an energy that is not a number")
        if log_z == -math.inf:
            raise self._refuse("has an energy that is infinite everywhere")
        if log_z == math.inf or far_share > _TAIL:
            hint = "The energy must grow with a new point's distance, by more than its logarithm."
            raise self._refuse("has an infinite Z", hint)
        return log_z

    def _axes_exist(self) -> bool:
        """An angle from a vector that is zero is no coordinate."""
        chart, anywhere = self.production.chart, np.array([[0.3], [0.7], [0.0]])
        values = {**self.values, **named(p=anywhere, a=X_AXIS, q=-anywhere, b=-X_AXIS)}
        return all(
            evaluate(axis, values).any() for axis in (chart.aim_axis, chart.turn_axis) if axis
        )

    def _product(self, factors: dict[str, Formula], near: "Density | None") -> float:
        log_z = 0.0 if "aim" in self.coordinates else -float(evaluate(factors["r"], self.values))
        for coordinate in ("r", "aim", "turn"):
            if coordinate in self.coordinates or f"log {coordinate}" in self.coordinates:
                found = self._profile(factors[coordinate], coordinate, near)
                far = (found.nodes > _LENGTHS[-11]) | (found.nodes < 10 * found.edges[0])
                log_z += self._checked(found.log_total, found.shares[far].sum())
                self.profiles[coordinate] = found
        return self._checked(log_z)

    def _vectors(self, at: dict[str, Array], p: Array, a: Array) -> tuple[Array, Array]:
        """q and b at the given coordinates."""
        chart, known = self.production.chart, {"p": p, "a": a, "q": p, "b": a}

        def found(vector: Vector | None) -> Array:
            return evaluate(vector, {**self.values, **named(**known)}) if vector else a

        for name in ("turn", "aim") if chart.turns_first else ("aim", "turn"):
            if name in at:
                axis = found(chart.aim_axis if name == "aim" else chart.turn_axis)
                way = about(axis, at[name], at[f"{name} azimuth"], self.dimensions)
                if name == "turn":
                    known["b"] = way
                else:
                    known["q"] = found(chart.centre) + np.exp(at["log r"]) * way
        return known["q"], known["b"]

    def _log_density(self, points: Array, p: Array, a: Array) -> Array:
        at = dict(zip(self.coordinates, points, strict=True))
        q, b = self._vectors(at, p, a)
        volume = self.dimensions * at.get("log r", np.zeros(points.shape[1]))
        for name in {"aim", "turn"} & {*at}:
            volume = volume + log_girth(at[name], self.dimensions) - math.log(2 * math.pi)
        values = {**self.values, **named(p=p, a=a, q=q, b=b)}
        return np.asarray(volume - evaluate(self.production.energy, values))

    def _joint(self, p: Array, a: Array, proposal: Proposal | None) -> tuple[float, Proposal]:
        def log_density(points: Array) -> Array:
            return self._log_density(points, p, a)

        with np.errstate(all="ignore"):
            proposal = proposal or adapt(log_density, [_RANGES[name] for name in self.coordinates])
            points, logs = proposal.weigh(log_density)
            halves = log_sum(logs.reshape(2, -1), axis=1)
            shares = np.exp(logs - log_sum(halves))
        far = shares[np.abs(points[0]) > 35].sum() if self.coordinates else 0.0
        log_z = self._checked(float(log_sum(halves)) - math.log(len(logs)), far)
        if not abs(halves[0] - halves[1]) < _SAME_Z:
            hint = "Write it with the length of the step and the angles between directions."
            raise self._refuse("has an energy too intricate for its Z to be found", hint)
        self._heaviest = max(self._heaviest, float(logs.max()) - log_z)
        return log_z, proposal

    def _check_independence(self) -> None:
        rng = np.random.default_rng(0)
        q = self.draw(np.zeros((3, 64)), np.repeat(X_AXIS, 64, axis=1), rng)[0]
        for reach in (0.0, 1.0, 10.0):
            p, a = np.split(random_directions(2, self.dimensions, rng), 2, axis=1)
            elsewhere = self._joint(reach * (np.median(np.abs(q[0])) or 1) * p, a, None)[0]
            if abs(elsewhere - self.log_z) > _SAME_Z:
                hint = "Measure the new variables from the inherited ones, as in `norm(q - p)`."
                raise self._refuse("has a Z that depends on the variables it inherits", hint)

    def draw(self, p: Array, a: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """q and b for each p and a. A point that is uniform in the box is left as p."""
        count = p.shape[1]
        if self.proposal is None:
            at = {name: each.quantile(rng.random(count)) for name, each in self.profiles.items()}
            at["aim azimuth"], at["turn azimuth"] = rng.uniform(0, 2 * np.pi, (2, count))
            return self._vectors(at | {"log r": np.log(at.get("r", np.ones(1)))}, p, a)
        points, pending = np.empty((len(self.coordinates), count)), np.arange(count)
        while len(pending):
            tries = np.repeat(pending, 1 + 2048 // len(pending))
            tried, proposed = self.proposal.place(rng.random((len(points), len(tries))))
            logs = self._log_density(tried, p[:, tries], a[:, tries]) - proposed - self.log_z
            taken = logs - self._heaviest > -rng.standard_exponential(len(tries))
            points[:, tries[taken]] = tried[:, taken]
            pending = np.setdiff1d(pending, tries[taken])
        return self._vectors(dict(zip(self.coordinates, points, strict=True)), p, a)

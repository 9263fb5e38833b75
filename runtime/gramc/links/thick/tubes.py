"""A grammar of thick curves as plain numbers: each kind's width, count, step and turns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.geometry import all_directions, log_girth
from gramc.links.quadrature import log_sum

TABLE = 96  # entries of a table of turns, which are even in √sin(turn/2) and so finest near 0
TURNS = 2 * np.arcsin(np.linspace(0, 1, TABLE) ** 2)
_DEAREST = 200.0  # nats, that stand for an impossible turn
_EVEN = 1e-3  # an unevenness at which counts are Poisson, for all that data can tell
KIND = np.dtype(
    [(name, np.float64) for name in ("width", "density", "shape", "step", "entry", "ending")]
)


@dataclass(frozen=True)
class Tubes:
    """Every array has a first axis of the kinds of curve."""

    dimensions: int
    width: Array
    count: Array
    uneven: Array
    step: Array  # its mean length
    go: Array  # the probability of another step
    turns: Array  # [kind, TURNS]: the energy of a turn between steps, over directions
    chances: Array  # that the root starts such a curve, and that it has a step;
    stray: float  # and that it draws a lone dot

    @property
    def shape(self) -> Array:
        """Of the gamma distribution of a step's mean count."""
        return np.asarray(np.maximum(self.uneven, _EVEN) ** -2)

    @property
    def finish(self) -> float:
        return max(float(1 - self.stray - self.chances.sum()), 1e-300)

    @property
    def bend(self) -> Array:
        """The median turn, in each direction across the axis."""
        masses = np.exp(_log_measures(self.dimensions) - self.turns)
        below = masses.cumsum(axis=1) - masses / 2
        medians = np.array([np.interp(0.5, each, TURNS) for each in below])
        return np.asarray(medians / math.sqrt(self.dimensions - 1))

    def bent(self, bend: Array) -> "Tubes":
        """With its turns scaled to about that median."""
        tables = zip(self.turns, self.bend / bend, strict=True)
        turns = [
            normalised(_beyond(each, TURNS * times), self.dimensions) for each, times in tables
        ]
        return replace(self, turns=np.array(turns))

    def thinned(self, stride: float) -> "Tubes":
        """The law of one dot in so many."""
        left = 1 - self.stray + self.stray / stride
        count, stray = self.count / stride, self.stray / stride / left
        return replace(self, count=count, chances=self.chances / left, stray=stray)

    def records(self) -> Array:
        """The kinds as kernels read them. `ending` is each end's half of what a curve costs."""
        found = np.zeros(len(self.step), KIND)
        found["width"], found["step"], found["shape"] = self.width, self.step, self.shape
        found["density"], found["entry"] = self.count / self.step, -np.log(self.go)
        # How well an end is placed along its axis: by the last dot, or by the fading of many.
        spacing = self.step / self.count
        slack = np.minimum(spacing + np.sqrt(2 * np.pi * self.width * spacing), self.step)
        ways = all_directions(self.dimensions) / 2
        found["ending"] = np.log(ways * self.step * self.go / (1 - self.go) / slack**2) / 2
        return found

    def stiffness(self) -> Array:
        """[kind, TURNS]: the curvature of the parabola about 0 that touches a turn's energy."""
        chords = 2 * np.sin(TURNS / 2)
        slopes = np.diff(self.turns, axis=1) / np.diff(chords**2 / 2)
        return np.asarray(np.maximum(np.column_stack([slopes, slopes[:, -1]]), 0))


def _log_measures(dimensions: int) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.gradient(TURNS)) + log_girth(TURNS, dimensions))


def _beyond(table: Array, turns: Array) -> Array:
    """A table's energies, which go on past its end as the logarithm of the turn."""
    slope = (table[-1] - np.interp(np.pi / 2, TURNS, table)) / math.log(2)
    return np.asarray(np.interp(turns, TURNS, table) + slope * np.log(np.maximum(turns / np.pi, 1)))


def normalised(energies: Array, dimensions: int) -> Array:
    """Energies at `TURNS`, shifted so that they are those of a density over directions."""
    energies = np.minimum(energies - energies.min(), _DEAREST)
    return np.asarray(energies + log_sum(_log_measures(dimensions) - energies))


def turn_energy(table: Array, cosine: float) -> float:
    return float(np.interp(math.acos(min(max(cosine, -1), 1)), TURNS, table))

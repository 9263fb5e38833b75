"""Hamiltonian Monte Carlo on chains side by side. With one leap, it is corrected Langevin."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.reals.objective import Objective
from gramc.mcmc.leapfrog import GRADIENT, MOMENTUM, POINT, Leapfrog, PhasePoint, U

ACCEPTANCE, ACCEPTANCE_OF_ONE_LEAP = 0.8, 0.6
MOST_LEAPS = 512
STRETCHED_LEAPS, MOST_STRETCH = 32, 3
ESCAPES = 0.3  # the share of paths that may end where the energy is infinite
SHORT_STEPS = 0.1  # the share of paths with much shorter steps, which free a chain that sticks


def _total_energy(path: PhasePoint) -> Array:
    momenta = path.planes[MOMENTUM]
    return np.asarray(path.energy + np.einsum("ij,ij->i", momenta, momenta) / 2)


class Hmc:
    def __init__(
        self,
        objective: Objective,
        points: Array,
        scales: Array,
        random: np.random.Generator,
        most_leaps: int = MOST_LEAPS,
    ) -> None:
        self.leapfrog, self.random, self.most_leaps = (
            Leapfrog(objective, scales),
            random,
            most_leaps,
        )
        self.step, self.length = len(scales) ** -0.25, 2.0 if most_leaps > 1 else 1e6
        self.acceptance = 0.0
        self._squares, self._seen, self._tuned = np.zeros(len(scales)), 0, 0
        self.state = self.leapfrog.state(points)
        self._path = self.leapfrog.state(points)

    @property
    def points(self) -> Array:
        return self.state.planes[POINT, :, : self.leapfrog.size]

    def refresh(self) -> None:
        """Needed once the temperature, the scales or what the objective holds have changed."""
        self.state = self.leapfrog.state(self.points)

    def move(self, tune: bool) -> None:
        """One path for each chain. While `tune`, the chains do not keep their distribution."""
        random, path, chains = self.random, self._path, len(self.points)
        step = min(self.step, self.length)
        leaps = min(math.ceil(self.length / step), self.most_leaps)
        leaps = math.ceil(leaps * random.uniform(0.15, 0.85))
        steps = step * random.uniform(0.7, 1.1, chains)
        short = random.random(chains) < SHORT_STEPS
        steps[short] *= 10 ** random.uniform(-1.5, 0, short.sum())
        self.leapfrog.launch(self.state, path, random)
        with np.errstate(all="ignore"):
            before = _total_energy(path)
            for left in reversed(range(leaps)):
                self.leapfrog.leap(path, steps, summed=not left)
            chances = np.nan_to_num(np.exp(-np.maximum(_total_energy(path) - before, 0)))
            walled = (path.energy == np.inf) & np.isfinite(path.planes[MOMENTUM].sum(axis=1))
        refused = random.random(chains) >= chances
        path.planes[:MOMENTUM, refused] = self.state.planes[:MOMENTUM, refused]
        path.energy[refused] = self.state.energy[refused]
        self.state, self._path = path, self.state
        self.acceptance = float(chances.mean())
        if tune:
            self._tune(chances[~walled], float(walled.mean()))

    def _tune(self, chances: Array, escapes: float) -> None:
        self._tuned += 1
        rate = 2 / self._tuned**0.6
        if len(chances):
            wanted = ACCEPTANCE if self.most_leaps > 1 else ACCEPTANCE_OF_ONE_LEAP
            self.step = min(self.step * math.exp(rate * (chances.mean() - wanted)), 4.0)
        if escapes:
            self.length *= math.exp(2 * rate * min(ESCAPES - escapes, 0.05))
        gradient = self.state.planes[GRADIENT, :, : self.leapfrog.size]
        self._squares += np.square(gradient).mean(axis=0)
        self._seen += len(gradient)

    def rescale(self) -> None:
        """The mean square of a slope is the mean curvature, whatever the energy."""
        squares = self._squares / (self._seen / len(self.points))
        usable = np.isfinite(squares) & (squares > 0)
        logs = np.log(squares, where=usable, out=np.zeros_like(squares)).clip(-10, 10)
        trust = self._seen / (self._seen + 20)
        for part in self.leapfrog.objective.coordinates.parts.values():
            if usable[part].any():
                common = logs[part][usable[part]].mean()
                logs[part] = common + trust * (logs[part] - common) * usable[part]
        self.leapfrog.scales *= np.exp(-logs / 2)
        growth = math.exp(logs.mean() / 2)
        self.step, self.length = self.step * growth, self.length * growth
        self._squares, self._seen, self._tuned = np.zeros_like(squares), 0, min(self._tuned, 4)
        self.refresh()

    def measure_length(self) -> None:
        """How long the chains take, together, to turn back toward where they began."""
        if self.most_leaps == 1:
            return
        path, step, leaps = self._path, 0.7 * self.step, 0
        self.leapfrog.launch(self.state, path, self.random)
        with np.errstate(all="ignore"):
            while leaps < self.most_leaps:
                self.leapfrog.leap(path, np.full(len(path.energy), step))
                away = path.planes[U] - self.state.planes[U]
                onward = np.einsum("ij,ij->i", away, path.planes[MOMENTUM])
                leaps += 1
                if np.mean((onward > 0) & (path.energy < np.inf)) < 0.5:
                    break
        # Broad features turn back later than the rest. Short paths are cheap to stretch for them.
        stretch = min(max(STRETCHED_LEAPS / leaps, 1), MOST_STRETCH)
        self.length = leaps * step * (stretch if (path.energy < np.inf).all() else 1)

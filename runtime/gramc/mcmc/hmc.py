"""Hamiltonian Monte Carlo on chains side by side. With one leap, it is corrected Langevin."""

import math
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields
from gramc.graph.reals.objective import Objective
from gramc.mcmc.chains import Move, SweepBatch
from gramc.mcmc.leapfrog import GRADIENT, MOMENTUM, POINT, Leapfrog, PhasePoint, U

ACCEPTANCE, ACCEPTANCE_OF_ONE_LEAP = 0.8, 0.6
MOST_LEAPS = 512
STRETCHED_LEAPS, MOST_STRETCH = 32, 3
ESCAPES = 0.3  # the share of paths that may end where the energy is infinite
SHORT_STEPS = 0.1  # the share of paths with much shorter steps, which free a chain that sticks
# Nanoseconds of a leap: for its calls, for each variable, and for each end of an operator.
WORK_A_LEAP, WORK_A_VALUE, WORK_AN_OPERAND = 3e4, 4.0, 30.0


def _total_energy(path: PhasePoint) -> Array:
    momenta = path.planes[MOMENTUM]
    return np.asarray(path.energy + np.einsum("ij,ij->i", momenta, momenta) / 2)


class Hmc(Move):
    """One path a sweep. Burn-in tunes the step, the length of a path and each site's scale."""

    tunes = True

    def __init__(
        self,
        objective: Objective,
        points: Array,
        scales: Array,
        random: np.random.Generator,
        most_leaps: int = MOST_LEAPS,
    ) -> None:
        self.objective, self.leapfrog = objective, Leapfrog(objective, scales)
        self.random, self.most_leaps = random, most_leaps
        self.writes = list(objective.coordinates.parts)
        self.step, self.length = len(scales) ** -0.25, 2.0 if most_leaps > 1 else 1e6
        self._accepted: list[float] = []  # at each sweep since the last burn-in
        self._moved: Array | None = None  # the points, if another move has changed any field
        # A hotter chain's distribution is wider, so its steps are longer than the first chain's.
        self._widths = np.ones(len(points))
        ends = (
            end for o in objective.operators.values() for end in (o.operand_shape, o.result_shape)
        )
        self._work_a_leap = WORK_A_LEAP + WORK_A_VALUE * objective.values.size
        self._work_a_leap += WORK_AN_OPERAND * len(points) * sum(map(math.prod, ends))
        self._squares, self._seen, self._tuned = np.zeros(len(scales)), 0, 0
        self.state = self.leapfrog.state(points)
        self._path = self.leapfrog.state(points)

    @property
    def points(self) -> Array:
        return self.state.planes[POINT, :, : self.leapfrog.size]

    def load(self, changed: Fields) -> None:
        self.objective.hold({}, {n: each for n, each in changed.items() if n not in self.writes})
        self._moved = self.points
        if changed.keys() & self.writes:
            coordinates = self.objective.coordinates
            self._moved = coordinates.point({**self.fields(), **changed}, len(self.points))

    def fields(self) -> Fields:
        return self.objective.coordinates.fields(self.points)

    def diagnostics(self) -> dict[str, Any]:
        return {"gradients": self.leapfrog.leaps, "acceptance": float(np.mean(self._accepted))}

    def advance(self, batch: SweepBatch) -> None:
        leapfrog = self.leapfrog
        for (betas,), number, tuning, _ in batch.sweeps():
            if self._moved is not None or (betas != leapfrog.betas).any():
                leapfrog.betas[:] = betas
                self._widths = np.sqrt(betas[0] / leapfrog.betas)
                self.state = leapfrog.state(self.points if self._moved is None else self._moved)
                self._moved = None
            self._follow_path(tune=tuning > 0)
            done = number + 1
            # Scales come from windows that double, and the step is given time to follow the last.
            if done >= 4 and done.bit_count() == 1 and tuning > min(done // 2, 8):
                self._rescale()
            if tuning and done > 2 and ((done - 3).bit_count() == 1 or tuning == 4):
                self._measure_length()
        self.work = leapfrog.leaps * self._work_a_leap

    def _follow_path(self, tune: bool) -> None:
        """One path for each chain. While `tune`, the chains do not keep their distribution."""
        random, path, chains = self.random, self._path, len(self.points)
        step = min(self.step, self.length)
        leaps = min(math.ceil(self.length / step), self.most_leaps)
        leaps = math.ceil(leaps * random.uniform(0.15, 0.85))
        steps = step * self._widths * random.uniform(0.7, 1.1, chains)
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
        if tune:
            self._tune(chances[~walled], float(walled.mean()))
            self._accepted = []
        else:
            self._accepted.append(float(chances.mean()))

    def _tune(self, chances: Array, escapes: float) -> None:
        self._tuned += 1
        rate = 2 / self._tuned**0.6
        if len(chances):
            wanted = ACCEPTANCE if self.most_leaps > 1 else ACCEPTANCE_OF_ONE_LEAP
            self.step = min(self.step * math.exp(rate * (chances.mean() - wanted)), 4.0)
        if escapes:
            self.length *= math.exp(2 * rate * min(ESCAPES - escapes, 0.05))
        gradient = self.state.planes[GRADIENT, :, : self.leapfrog.size] * self._widths[:, None]
        self._squares += np.square(gradient).mean(axis=0)
        self._seen += len(gradient)

    def _rescale(self) -> None:
        """Adapts the mass matrix. For any energy, a slope's mean square is the mean curvature."""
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
        self.state = self.leapfrog.state(self.points)

    def _measure_length(self) -> None:
        """How long the chains take, together, to turn back toward where they began."""
        if self.most_leaps == 1:
            return
        path, step, leaps = self._path, 0.7 * self.step, 0
        self.leapfrog.launch(self.state, path, self.random)
        with np.errstate(all="ignore"):
            while leaps < self.most_leaps:
                self.leapfrog.leap(path, step * self._widths)
                away = path.planes[U] - self.state.planes[U]
                onward = np.einsum("ij,ij->i", away, path.planes[MOMENTUM])
                leaps += 1
                if np.mean((onward > 0) & (path.energy < np.inf)) < 0.5:
                    break
        # Broad features turn back later than the rest. Short paths are cheap to stretch for them.
        stretch = min(max(STRETCHED_LEAPS / leaps, 1), MOST_STRETCH)
        self.length = leaps * step * (stretch if (path.energy < np.inf).all() else 1)

"""Hamiltonian Monte Carlo on chains side by side. With one leap, it is corrected Langevin.

Chains move in coordinates u in which every site has about the same curvature: a real value is
scale · u, and a root is scale · log(1 + eᵘ), which keeps it positive and its Jacobian smooth.
"""

import math

import numpy as np

from gramc.continuous.objective import Objective
from gramc.problem import Array

ACCEPTANCE, ACCEPTANCE_OF_ONE_LEAP = 0.8, 0.6
MOST_LEAPS = 512
ESCAPES = 0.3  # the share of paths that may end where the energy is infinite
SHORT_STEPS = (
    0.1  # the share of paths whose steps are much shorter, which frees a chain that sticks
)


def _half_squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows) / 2)


class Hamiltonian:
    def __init__(
        self,
        objective: Objective,
        points: Array,
        scales: Array,
        random: np.random.Generator,
        most_leaps: int = MOST_LEAPS,
    ) -> None:
        self.objective, self.points, self.scales = objective, points, scales.copy()
        self.random, self.most_leaps = random, most_leaps
        coordinates = objective.coordinates
        self._free = np.isnan(coordinates.pins)
        self._roots = [coordinates.parts[name] for name in coordinates.rooted]
        self.step, self.length = coordinates.size**-0.25, 2.0 if most_leaps > 1 else 1e6
        self.temperature, self.acceptance, self.leaps = 1.0, 0.0, 0
        self._squares, self._seen, self._tuned = np.zeros(coordinates.size), 0, 0
        self.refresh()

    def refresh(self) -> None:
        """Needed once the temperature, the scales or what the objective holds have changed."""
        self._u = self.points / self.scales
        for part in self._roots:
            ratio = np.maximum(self._u[:, part], 1e-150)
            self._u[:, part] = ratio + np.log(-np.expm1(-ratio))
        self.points, self.energy, self._gradient = self._at(self._u)

    def _at(self, u: Array) -> tuple[Array, Array, Array]:
        """The points, their energy less the log Jacobian, and its gradient in u."""
        points, jacobians = u * self.scales, []
        for part in self._roots:
            own = u[:, part]
            soft = np.maximum(own, 0) + np.log1p(np.exp(-np.abs(own)))
            points[:, part] = soft * self.scales[part]
            jacobians.append((soft, np.exp(own - soft)))
        energy, gradient = self.objective(self.objective.coordinates.with_pins(points))
        energy /= self.temperature
        gradient *= self.scales / self.temperature
        for part, (soft, slope) in zip(self._roots, jacobians, strict=True):
            free = self._free[part]
            energy -= np.log(soft * slope, where=free, out=np.zeros_like(soft)).sum(axis=1)
            gradient[:, part] = free * (slope * (gradient[:, part] - 1 / soft + 1) - 1)
        return points, energy, gradient

    def _momenta(self) -> Array:
        return np.asarray(self.random.standard_normal(self._u.shape) * self._free)

    def _leap(self, u: Array, momenta: Array, gradient: Array, step: Array) -> tuple[Array, ...]:
        """Moves `u` and `momenta` in place."""
        momenta -= step / 2 * gradient
        u += step * momenta
        # A chain that has left the energy's domain is lost, but operators need finite input.
        lost = ~np.isfinite(u.sum(axis=1))
        u[lost], momenta[lost] = self._u[lost], np.nan
        found = self._at(u)
        momenta -= step / 2 * found[2]
        self.leaps += 1
        return found

    def move(self, tune: bool) -> None:
        """One path for each chain. While `tune`, the chains do not keep their distribution."""
        random, chains = self.random, len(self._u)
        step = min(self.step, self.length)
        leaps = min(math.ceil(self.length / step), self.most_leaps)
        leaps = math.ceil(leaps * random.uniform(0.15, 0.85))
        steps = step * random.uniform(0.7, 1.1, (chains, 1))
        short = random.random(chains) < SHORT_STEPS
        steps[short] *= 10 ** random.uniform(-1.5, 0, (short.sum(), 1))
        u, momenta, gradient = self._u.copy(), self._momenta(), self._gradient
        with np.errstate(all="ignore"):
            before = self.energy + _half_squares(momenta)
            for _ in range(leaps):
                points, energy, gradient = self._leap(u, momenta, gradient, steps)
            rise = energy + _half_squares(momenta) - before
            chances = np.nan_to_num(np.exp(-np.maximum(rise, 0)))
        taken = random.random(chains) < chances
        self._u[taken], self.points[taken] = u[taken], points[taken]
        self.energy[taken], self._gradient[taken] = energy[taken], gradient[taken]
        self.acceptance = float(chances.mean())
        if tune:
            walled = (energy == np.inf) & np.isfinite(momenta.sum(axis=1))
            self._tune(chances[~walled], float(walled.mean()))

    def _tune(self, chances: Array, escapes: float) -> None:
        self._tuned += 1
        rate = 2 / self._tuned**0.6
        if len(chances):
            wanted = ACCEPTANCE if self.most_leaps > 1 else ACCEPTANCE_OF_ONE_LEAP
            self.step = min(self.step * math.exp(rate * (chances.mean() - wanted)), 4.0)
        if escapes:
            self.length *= math.exp(2 * rate * min(ESCAPES - escapes, 0.05))
        self._squares += np.square(self._gradient).mean(axis=0)
        self._seen += len(self._u)

    def rescale(self) -> None:
        """The mean square of a slope is the mean curvature, whatever the energy."""
        squares = self._squares / (self._seen / len(self._u))
        usable = np.isfinite(squares) & (squares > 0)
        logs = np.log(squares, where=usable, out=np.zeros_like(squares)).clip(-10, 10)
        trust = self._seen / (self._seen + 20)
        for part in self.objective.coordinates.parts.values():
            if usable[part].any():
                common = logs[part][usable[part]].mean()
                logs[part] = common + trust * (logs[part] - common) * usable[part]
        self.scales *= np.exp(-logs / 2)
        growth = math.exp(logs.mean() / 2)
        self.step, self.length = self.step * growth, self.length * growth
        self._squares, self._seen, self._tuned = np.zeros_like(squares), 0, min(self._tuned, 4)
        self.refresh()

    def measure_length(self) -> None:
        """How long the chains take, together, to turn back toward where they began."""
        if self.most_leaps == 1:
            return
        u, momenta, gradient = self._u.copy(), self._momenta(), self._gradient
        step, leaps = np.array(0.7 * self.step), 0
        with np.errstate(all="ignore"):
            while leaps < self.most_leaps:
                energy, gradient = self._leap(u, momenta, gradient, step)[1:]
                onward = np.einsum("ij,ij->i", u - self._u, momenta)
                leaps += 1
                if np.mean((onward > 0) & (energy < np.inf)) < 0.5:
                    break
        self.length = leaps * float(step)

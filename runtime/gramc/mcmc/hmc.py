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
OUTLYING = 16  # times the median of a squared slope, which one Gaussian site in 140 passes
# Nanoseconds of a leap: for its calls, for each variable, and for each end of an operator.
WORK_A_LEAP, WORK_A_VALUE, WORK_AN_OPERAND = 3e4, 4.0, 30.0


def work_of_a_leap(objective: Objective) -> float:
    ends = (end for o in objective.operators.values() for end in (o.operand_shape, o.result_shape))
    operands = len(objective.values) * sum(map(math.prod, ends))
    return WORK_A_LEAP + WORK_A_VALUE * objective.values.size + WORK_AN_OPERAND * operands


def _total_energy(path: PhasePoint) -> Array:
    momenta = path.planes[MOMENTUM]
    return np.asarray(path.energy + np.einsum("ij,ij->i", momenta, momenta) / 2)


class Hmc(Move):
    """One path a sweep. Burn-in tunes the step, the length of a path and each site's scale, and
    does so apart for each of the `rungs` that the chains are in."""

    tunes = True

    def __init__(
        self,
        objective: Objective,
        points: Array,
        scales: Array,
        random: np.random.Generator,
        most_leaps: int = MOST_LEAPS,
        rungs: int = 1,
    ) -> None:
        self.objective, self.leapfrog = objective, Leapfrog(objective, scales, rungs)
        self.random, self.most_leaps = random, most_leaps
        self.writes = list(objective.coordinates.parts)
        self.step = np.full(rungs, len(scales) ** -0.25)
        self.length = np.full(rungs, 2.0 if most_leaps > 1 else 1e6)
        self._accepted: list[float] = []  # at each sweep since the last burn-in
        self._moved: Array | None = None  # the points, if another move has changed any field
        # A hotter chain's distribution is wider, so its steps are longer than the first chain's.
        self._widths = np.ones(len(points))
        self._work_a_leap = work_of_a_leap(objective)
        self._squares, self._seen, self._tuned = np.zeros((rungs, len(scales))), 0, 0
        self._sweeps = 0
        self.state = self.leapfrog.state(points)
        self._path = self.leapfrog.state(points)

    @property
    def points(self) -> Array:
        if self._moved is not None:
            return self._moved
        return self.state.planes[POINT, :, : self.leapfrog.size]

    def energies(self) -> Array:
        """The objective's, for each chain."""
        self._catch_up()
        return self.state.objective

    def load(self, changed: Fields) -> None:
        self.objective.hold({}, {n: each for n, each in changed.items() if n not in self.writes})
        if changed.keys() & self.writes:
            kept = {} if changed.keys() >= set(self.writes) else self.fields()
            self._moved = self.objective.coordinates.point({**kept, **changed}, len(self.points))
        self._moved = self.points

    def fields(self) -> Fields:
        return self.objective.coordinates.fields(self.points)

    def diagnostics(self) -> dict[str, Any]:
        return {"gradients": self.leapfrog.leaps, "acceptance": float(np.mean(self._accepted or 0))}

    def _catch_up(self) -> None:
        if self._moved is not None:
            self.state, self._moved = self.leapfrog.state(self._moved), None

    def advance(self, batch: SweepBatch) -> None:
        leapfrog = self.leapfrog
        for (betas,), _, tuning, _ in batch.sweeps():
            if (betas != leapfrog.betas).any():
                leapfrog.betas[:] = betas
                self._widths, self._moved = np.sqrt(betas[0] / leapfrog.betas), self.points
            self._catch_up()
            self._follow_path(tune=tuning > 0)
            done = self._sweeps = self._sweeps + 1
            # Scales come from windows that double, and the step is given time to follow the last.
            if done >= 4 and done.bit_count() == 1 and tuning > min(done // 2, 8):
                self._rescale()
            if tuning and done > 2 and ((done - 3).bit_count() == 1 or tuning == 4):
                self._measure_length()
        self.work = leapfrog.leaps * self._work_a_leap

    def _longest_path(self) -> int:
        """In leaps. All rungs leap together, as often as the middle one needs."""
        needed = np.sort(self.length / np.minimum(self.step, self.length))
        return min(math.ceil(needed[len(needed) // 2]), self.most_leaps)

    def work_of_a_path(self) -> float:
        return self._longest_path() / 2 * self._work_a_leap

    def _steps(self, of_rungs: Array) -> Array:
        return of_rungs.repeat(len(self._widths) // len(of_rungs)) * self._widths

    def _follow_path(self, tune: bool) -> None:
        """One path for each chain. While `tune`, the chains do not keep their distribution."""
        random, path, chains = self.random, self._path, len(self._widths)
        step, leaps = np.minimum(self.step, self.length), self._longest_path()
        steps = self._steps(np.minimum(step, 2 * self.length / leaps))
        leaps = math.ceil(leaps * random.uniform(0.15, 0.85))
        steps *= random.uniform(0.7, 1.1, chains)
        short = random.random(chains) < SHORT_STEPS
        steps[short] *= 10 ** random.uniform(-1.5, 0, short.sum())
        self.leapfrog.launch(self.state, path, random)
        with np.errstate(all="ignore"):
            before = _total_energy(path)
            for left in reversed(range(leaps)):
                self.leapfrog.leap(path, steps, summed=not left)
            chances = np.fmax(np.exp(-np.maximum(_total_energy(path) - before, 0)), 0)
            walled = (path.energy == np.inf) & np.isfinite(path.planes[MOMENTUM].sum(axis=1))
        refused = random.random(chains) >= chances
        path.planes[:MOMENTUM, refused] = self.state.planes[:MOMENTUM, refused]
        path.energy[refused] = self.state.energy[refused]
        path.objective[refused] = self.state.objective[refused]
        self.state, self._path = path, self.state
        if tune:
            self._tune(*map(self.leapfrog.by_rung, (chances, walled)))
            self._accepted = []
        else:
            self._accepted.append(float(chances.mean()))

    def _tune(self, chances: Array, walled: Array) -> None:
        """Both are [rung, chain]."""
        self._tuned += 1
        rate, chains = 2 / self._tuned**0.6, chances.shape[1]
        wanted = ACCEPTANCE if self.most_leaps > 1 else ACCEPTANCE_OF_ONE_LEAP
        escapes = walled.sum(axis=1)
        excess = ((chances - wanted) * ~walled).sum(axis=1) / np.maximum(chains - escapes, 1)
        self.step = np.minimum(self.step * np.exp(rate * excess), 4.0)
        if escapes.any():
            spare = np.minimum(ESCAPES - escapes / chains, 0.05) * (escapes > 0)
            self.length *= np.exp(2 * rate * spare)
        gradient = self.state.planes[GRADIENT, :, : self.leapfrog.size] * self._widths[:, None]
        squares = self.leapfrog.by_rung(np.square(gradient))
        for part in self.objective.coordinates.parts.values():
            # Their mean may be infinite, as in a funnel, so a chain far above the rest is cut down.
            levels = squares[..., part].mean(axis=-1, keepdims=True)
            most = OUTLYING * np.median(levels, axis=1, keepdims=True)
            over = (levels > most) & (most > 0)
            squares[..., part] *= np.divide(most, levels, out=np.ones_like(levels), where=over)
        self._squares += squares.sum(axis=1)
        self._seen += chains

    def _rescale(self) -> None:
        """Adapts the mass matrix. For any energy, a slope's mean square is the mean curvature."""
        squares = self._squares / self._seen
        usable = np.isfinite(squares) & (squares > 0)
        logs = np.log(squares, where=usable, out=np.zeros_like(squares)).clip(-10, 10)
        trust = self._seen / (self._seen + 20)
        for part in self.objective.coordinates.parts.values():
            own, known = logs[:, part], usable[:, part]
            common = (own.sum(axis=1) / np.maximum(known.sum(axis=1), 1))[:, None]
            logs[:, part] = common + trust * (own - common) * known
        self.leapfrog.scales *= np.exp(-logs / 2)
        growth = np.exp(logs.mean(axis=1) / 2)
        self.step, self.length = self.step * growth, self.length * growth
        self._squares, self._seen, self._tuned = np.zeros_like(squares), 0, min(self._tuned, 4)
        self.state = self.leapfrog.state(self.points)

    def _measure_length(self) -> None:
        """How long the chains of each rung take, together, to turn back toward where they began."""
        if self.most_leaps == 1:
            return
        leapfrog, coordinates = self.leapfrog, self.objective.coordinates
        path, step = self._path, 0.7 * self.step
        leaps, going, whole = (
            np.zeros(len(step)),
            np.ones(len(step), bool),
            np.ones(len(step), bool),
        )
        leapfrog.launch(self.state, path, self.random)
        with np.errstate(all="ignore"):
            while leaps.max() < self.most_leaps and going.sum() > (len(step) - 1) // 4:
                leapfrog.leap(path, self._steps(step))
                away = path.planes[U] - self.state.planes[U]
                for part in (coordinates.parts[name] for name in coordinates.angles):
                    own, scales = leapfrog.by_rung(away)[..., part], leapfrog.scales[:, None, part]
                    own[:] = np.sin(own * scales) / scales  # half a turn is as far as it gets
                onward = np.einsum("ij,ij->i", away, path.planes[MOMENTUM])
                leaps += going
                legal = leapfrog.by_rung(path.energy < np.inf)
                whole &= legal.all(axis=1) | ~going
                going &= ((leapfrog.by_rung(onward) > 0) & legal).mean(axis=1) >= 0.5
        # Broad features turn back later than the rest. Short paths are cheap to stretch for them.
        stretch = np.clip(STRETCHED_LEAPS / leaps, 1, MOST_STRETCH)
        self.length = leaps * step * np.where(whole, stretch, 1)

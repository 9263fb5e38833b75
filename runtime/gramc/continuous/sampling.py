"""`sample` and `mean` of real fields, for a given number of sweeps or until the chains agree."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramc import methods
from gramc.continuous.chains import RealChains
from gramc.continuous.layer import Layer, one_hot
from gramc.continuous.trace import Trace
from gramc.labels import best_labels
from gramc.markov.agreement import AGREED, split_r_hat
from gramc.markov.drive import temperatures
from gramc.problem import Array, Problem
from gramc.solving import Answer, Options, Progress, progress
from gramc_compiler.errors import NotConverged

FIRST_TUNING = 48
FEWEST_CHAINS, MOST_CHAINS, NUMBERS_IN_ALL = 4, {"sample": 64, "mean": 512}, 2**15
MOST_LOOKS, SITES_WATCHED, BANDS = 256, 16, 2
MOST_SWEEPS, MOST_SECONDS, SWEEPS_BEFORE_GIVING_UP = 2**14, 120.0, 512
# The error of a mean, in standard deviations: the first, unless it takes more work than this.
PRECISE, PRECISE_ENOUGH, WORK_FOR_PRECISION = 0.01, 0.1, 2**27
WORK_OF_A_GIBBS_MOVE = 2**16


class Moments:
    """Each chain's sums, taken from its first value so that a large level costs no precision."""

    def __init__(self, chains: RealChains) -> None:
        self.problem, self.count = chains.problem, 0
        self.origin = {n: f[0] for n, f in chains.fields().items() if n not in self.problem.free}
        self.sums: dict[str, Any] = dict.fromkeys(chains.fields(), 0.0)
        self.squares: dict[str, Any] = dict.fromkeys(self.origin, 0.0)

    def add(self, chains: RealChains) -> None:
        fields, self.count = chains.fields(), self.count + 1
        for name, origin in self.origin.items():
            self.sums[name] += (change := fields.pop(name) - origin)
            self.squares[name] += np.mean(change**2, axis=0)
        for name, symbols in one_hot(self.problem, fields).items():
            self.sums[name] += symbols

    def mean(self, name: str) -> Array:
        return np.asarray(self.sums[name].mean(axis=0) / self.count)

    def sd(self, name: str) -> Array:
        return np.asarray(
            np.sqrt(np.maximum(self.squares[name] / self.count - self.mean(name) ** 2, 0))
        )

    def error(self) -> float:
        """The root mean square error of a mean, in its standard deviation, or of a probability."""
        errors = []
        for name, sums in self.sums.items():
            variance = sums.var(axis=0, ddof=1) / len(sums) / self.count**2
            spread = self.sd(name) if name in self.origin else np.ones(variance.shape)
            errors.append(math.sqrt(np.mean(variance / np.maximum(spread**2, 1e-300))))
        return max(errors)


def _watched(chains: RealChains) -> dict[str, Array]:
    """[chain, quantity]: the energy, and each field's level in broad regions and at some sites."""
    found = {"the energy": chains.moves.state.energy[:, None].copy()}
    for name, field in chains.fields().items():
        flat = field.reshape(len(field), -1).astype(np.float64)
        bands = [
            band.reshape(len(field), -1).mean(axis=1)
            for axis in range(1, field.ndim)
            for band in np.array_split(field, min(BANDS, field.shape[axis]), axis)
        ]
        found[f"the broad layout of `{name}`"] = np.stack([flat.mean(axis=1), *bands], axis=1)
        if name not in chains.problem.free:
            sites = np.random.default_rng(0).permutation(min(flat.shape[1], SITES_WATCHED))
            found[f"single sites of `{name}`"] = flat[:, sites * 7919 % flat.shape[1]]
    return found


class Run:
    def __init__(self, task: str, problem: Problem, options: Options, bar: Progress) -> None:
        self.options, self.bar, self.trace = options, bar, Trace(problem, options)
        count = options.draws
        if task == "mean" or not options.sweeps:
            arrays = (problem.program.reals | problem.program.operations).values()
            numbers = sum(math.prod(problem.shape_on(each.axes)) for each in arrays)
            side_by_side = not problem.free or Layer(problem, options).is_lines()
            most = MOST_CHAINS["mean" if task == "mean" else "sample"] if side_by_side else 0
            count = max(count, FEWEST_CHAINS, min(NUMBERS_IN_ALL // numbers, most))
        what = "prior" if task == "simulate" else "distribution"
        self.chains = RealChains(problem, options, count, what)
        self.tallies, self.moments = task == "mean", Moments(self.chains)
        self.checks: dict[str, Any] = {"chains": count}

    def _sweeps(self, count: int, tune: bool) -> Iterator[int]:
        for done in range(count):
            heat = temperatures(self.options, np.array([self.chains.sweeps]))[0]
            self.chains.sweep(float(heat), (count - done) * tune)
            self.trace.add(self.chains.fields)
            self.bar.update(1)
            if not tune:
                self._accepted.append(self.chains.moves.acceptance)
                if self.tallies:
                    self.moments.add(self.chains)
            yield done

    def _tune(self, count: int) -> None:
        for _ in self._sweeps(count, tune=True):
            pass
        self.moments = Moments(self.chains)
        self._accepted: list[float] = []

    def fixed(self, sweeps: int) -> None:
        self._tune(sweeps // 2)
        for _ in self._sweeps(sweeps - sweeps // 2, tune=False):
            pass

    def until_agreed(self) -> None:
        """Tunes and watches in turn, each time for twice as long."""
        began, chains = time.perf_counter(), self.chains
        self._tune(FIRST_TUNING)
        count = FIRST_TUNING
        while True:
            self.bar.total = chains.sweeps + count
            between = -(-count // MOST_LOOKS)
            looks = [_watched(chains) for n in self._sweeps(count, False) if n % between == 0]
            r_hat, what = max(
                (float(split_r_hat(np.stack([look[name] for look in looks])).max()), name)
                for name in looks[0]
            )
            self.checks["r_hat"] = r_hat
            if r_hat < AGREED:
                work = chains.moves.leapfrog.leaps * chains.objective.values.size
                work += WORK_OF_A_GIBBS_MOVE * (chains.layer.single_moves if chains.layer else 0)
                costly = work > WORK_FOR_PRECISION
                if not self.tallies or self.moments.error() < (
                    PRECISE_ENOUGH if costly else PRECISE
                ):
                    return
                what = "the means of single sites"
            late = 2 * (time.perf_counter() - began) > MOST_SECONDS
            if chains.sweeps > (SWEEPS_BEFORE_GIVING_UP if late else MOST_SWEEPS):
                raise NotConverged(
                    f"after {chains.sweeps:,} sweeps, chains from different starts still disagree "
                    f"on {what} (R̂ = {r_hat:.2f}; below {AGREED} is agreement). Give `sweeps` to "
                    "take what a run of that length finds."
                )
            if r_hat > 1.2:  # too far apart for what was tallied to be worth keeping
                self._tune(count // 2 + 2)
            elif r_hat >= AGREED:
                self.moments = Moments(chains)
            count *= 2

    def answer(self) -> Answer:
        chains, moves = self.chains, self.chains.moves
        diagnostics = {
            "sweeps": chains.sweeps,
            "gradients": moves.leapfrog.leaps,
            "acceptance": float(np.mean(self._accepted)),
            **self.checks,
        }
        return Answer(
            "langevin" if moves.most_leaps == 1 else "hamiltonian",
            {name: field[: self.options.draws] for name, field in chains.fields().items()},
            approximate=bool(chains.layer and chains.layer.approximate),
            trace=self.trace.series(),
            diagnostics=diagnostics,
        )


def sample(task: str, problem: Problem, options: Options) -> Answer:
    """`task` is "sample", "simulate" or "mean"."""
    with progress(options, options.sweeps) as bar:
        run = Run(task, problem, options, bar)
        if options.sweeps:
            run.fixed(options.sweeps)
        else:
            run.until_agreed()
    answer, moments, layer = run.answer(), run.moments, run.chains.layer
    if task != "mean":
        return answer
    answer.fields = {name: first + moments.mean(name) for name, first in moments.origin.items()}
    answer.sd = {name: moments.sd(name) for name in moments.origin}
    answer.diagnostics["error"] = moments.error()
    if layer:
        answer.probabilities = {name: moments.mean(name) for name in problem.free}
        given = layer.given(answer.fields)
        hard = methods.gibbs_sampler(given).hard
        answer.fields |= best_labels(given, layer.options, answer.probabilities, hard)
    return answer

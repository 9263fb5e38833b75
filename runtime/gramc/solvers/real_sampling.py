"""`sample` and `mean` of real fields, for a given number of sweeps or until the chains agree."""

import math
import time
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import factor_graph
from gramc.graph.problem import Problem
from gramc.mcmc.diagnostics import AGREED, split_r_hat
from gramc.mcmc.driver import temperatures
from gramc.solvers.discrete_part import DiscretePart, one_hot
from gramc.solvers.labels import best_labels
from gramc.solvers.real_chains import RealChains
from gramc.solvers.trace import Trace
from gramc.solving import Answer, Options, Progress, progress
from gramc_compiler.errors import NotConverged

FIRST_TUNING = 48
# Small models get more chains: up to 32 while those hold 2¹⁵ numbers, and more while they hold 2¹³.
FEWEST_CHAINS, MANY_CHAINS, MOST_CHAINS = 4, 32, {"sample": 64, "simulate": 64, "mean": 512}
NUMBERS_IN_MANY, NUMBERS_IN_MORE = 2**15, 2**13
MOST_LOOKS, SITES_WATCHED = 256, 16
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
        flat, sites = field.reshape(len(field), -1), tuple(range(1, field.ndim))
        halves = [
            field[*(slice(None),) * axis, half].mean(axis=sites)
            for axis in sites
            if (size := field.shape[axis]) > 1
            for half in (slice(-(size // 2)), slice(-(size // 2), None))
        ]
        found[f"the broad layout of `{name}`"] = np.stack([flat.mean(axis=1), *halves], axis=1)
        if name not in chains.problem.free:
            scattered = np.arange(min(flat.shape[1], SITES_WATCHED)) * 7919 % flat.shape[1]
            found[f"single sites of `{name}`"] = flat[:, scattered]
    return found


def _chains_to_agree(task: str, problem: Problem, options: Options) -> int:
    if (
        problem.free and not DiscretePart(problem, options).is_lines()
    ):  # their moves are made one by one
        return FEWEST_CHAINS
    arrays = (problem.program.reals | problem.program.operations).values()
    numbers = sum(math.prod(problem.shape_on(each.axes)) for each in arrays)
    many = min(NUMBERS_IN_MANY // numbers, MANY_CHAINS)
    return max(FEWEST_CHAINS, many, min(NUMBERS_IN_MORE // numbers, MOST_CHAINS[task]))


class RealRun:
    def __init__(self, task: str, problem: Problem, options: Options, bar: Progress) -> None:
        self.options, self.bar, self.trace = options, bar, Trace(problem, options)
        count = options.draws
        if task == "mean" or not options.sweeps:
            count = max(count, _chains_to_agree(task, problem, options))
        what = "prior" if task == "simulate" else "distribution"
        self.chains = RealChains(problem, options, count, what)
        self.tallies, self.moments = task == "mean", Moments(self.chains)
        self.checks: dict[str, Any] = {"chains": count}
        self._accepted: list[float] = []

    def _sweep(self, tuning: int = 0) -> None:
        """`tuning` counts the sweeps of tuning that are left."""
        heat = temperatures(self.options, np.array([self.chains.sweeps]))[0]
        self.chains.sweep(float(heat), tuning)
        self.trace.add(self.chains.fields)
        self.bar.update(1)
        if not tuning:
            self._accepted.append(self.chains.moves.acceptance)
            if self.tallies:
                self.moments.add(self.chains)

    def _tune(self, count: int) -> None:
        for left in range(count, 0, -1):
            self._sweep(left)
        self.moments, self._accepted = Moments(self.chains), []

    def _watch(self, count: int, between: int) -> list[dict[str, Array]]:
        self.bar.total, looks = self.chains.sweeps + count, []
        for done in range(count):
            self._sweep()
            if done % between == 0:
                looks.append(_watched(self.chains))
        return looks

    def _shortfall(self) -> float:
        """How many times as long the tallies must be, for means that are precise enough."""
        if not self.tallies:
            return 0.0
        chains = self.chains
        work = chains.moves.leapfrog.leaps * chains.objective.values.size
        work += WORK_OF_A_GIBBS_MOVE * (chains.layer.single_moves if chains.layer else 0)
        return (
            self.moments.error() / (PRECISE_ENOUGH if work > WORK_FOR_PRECISION else PRECISE)
        ) ** 2

    def fixed(self, sweeps: int) -> None:
        self._tune(sweeps // 2)
        for _ in range(sweeps - sweeps // 2):
            self._sweep()

    def until_agreed(self) -> None:
        """Tunes and watches in turn, each time for twice as long. Once the chains agree, the
        same watch goes on until their means are precise."""
        began, chains = time.perf_counter(), self.chains
        self._tune(FIRST_TUNING)
        count, looks = FIRST_TUNING, list[dict[str, Array]]()
        while True:
            if not looks:
                watched, between = 0, -(-count // MOST_LOOKS)
            looks += self._watch(count, between)
            r_hat, what = max(
                (float(split_r_hat(np.stack([look[name] for look in looks])).max()), name)
                for name in looks[0]
            )
            self.checks["r_hat"], watched = r_hat, watched + count
            if r_hat < AGREED:
                if (shortfall := self._shortfall()) < 1:
                    return
                what, count = (
                    "the means of single sites",
                    math.ceil(watched * min(2, 1.1 * shortfall - 1)),
                )
            else:
                count, looks = 2 * watched, []
            late = 2 * (time.perf_counter() - began) > MOST_SECONDS
            if chains.sweeps > (SWEEPS_BEFORE_GIVING_UP if late else MOST_SWEEPS):
                raise NotConverged(
                    f"after {chains.sweeps:,} sweeps, chains from different starts still disagree "
                    f"on {what} (R̂ = {r_hat:.2f}; below {AGREED} is agreement). Give `sweeps` to "
                    "take what a run of that length finds."
                )
            if r_hat > 1.2:  # too far apart for the tuning to be trusted
                self._tune(watched // 2 + 2)
            elif not looks:
                self.moments = Moments(chains)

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
        run = RealRun(task, problem, options, bar)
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
        given = factor_graph(layer.given(answer.fields))
        answer.fields |= best_labels(given, layer.options, answer.probabilities)
    return answer

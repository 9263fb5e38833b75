"""The EM loop, from the file's values and from starts that the data suggest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramc import methods
from gramc.fit.descend import descend
from gramc.fit.evidence import Evidence, Observed, Params, best_table
from gramc.fit.guesses import guessed_chances
from gramc.problem import Array, Problem
from gramc.score import check_given, score
from gramc.solving import Options, progress
from gramc_compiler.errors import DataError, GramError

SMOOTHINGS = (0, 2)
TRIAL_STEPS = 4  # from each start, before the best is chosen
MOST_STEPS = 1000
SITES_DRAWN, FEWEST_DRAWS, MOST_DRAWS = 2**20, 4, 2**10
# EM stops when a step saves less energy than this: ½ is a move of one standard error.
SETTLED = {"exact": 1e-5, "approximate": 1e-2}


@dataclass
class Trial:
    start: str
    params: Params
    steps: int = 0
    settled: bool = False


def estimate(
    problems: list[Problem], names: list[str], options: Options
) -> tuple[Params, dict[str, Any]]:
    """The params of those names, shared by the problems; and how they were found."""
    fitting = _Fitting(problems, names, Options(options.seed, options.threads))
    given = {name: problems[0].data[name] for name in names}
    if not any(fitting.observed):
        return given, {"steps": 0, "approximate": False}
    with progress(options, None, "EM step") as bar:

        def advance(trial: Trial, steps: int) -> Trial:
            while trial.steps < steps and not trial.settled:
                trial.params, trial.settled = fitting.step(trial.params)
                trial.steps += 1
                bar.update(1)
            return trial

        trials, failure = [], None
        for trial in (Trial("file", given), *fitting.data_starts(given)):
            try:
                trials.append(advance(trial, TRIAL_STEPS))
            except GramError as error:  # the file's values may suit these data very badly
                failure = failure or error
        if failure and not trials:
            raise failure
        # The file's start wins a tie, since it says which class is which.
        energies = (
            [fitting.lowest_energy(t.params) + (t.start != "file") for t in trials]
            if trials[1:]
            else [0]
        )
        best = advance(trials[int(np.argmin(energies))], MOST_STEPS)
    return best.params, {
        "start": best.start,
        "steps": best.steps,
        "settled": best.settled,
        "approximate": fitting.approximate,
    }


class _Fitting:
    def __init__(self, problems: list[Problem], names: list[str], options: Options) -> None:
        self.problems, self.options = problems, options
        self.observed = [Observed.of(problem, names) for problem in problems]
        indexed = {each.observation.table for some in self.observed for each in some}
        self.tables = [name for name in names if name in indexed]
        self.numbers = [name for name in names if name not in indexed]
        self.approximate = False
        self._noise = 0.0  # the energy that a step may seem to save, where it rests on draws
        for problem in problems:
            check_given(problem.prior())

    def data_starts(self, given: Params) -> list[Trial]:
        def hidden(observed: Observed) -> bool:
            return (
                any(site.field in observed.problem.free for site in observed.sites)
                and not observed.observation.table
            )

        every = [each for some in self.observed for each in some if not each.observation.table]
        if not any(map(hidden, every)):
            return []
        trials = []
        for smoothing in SMOOTHINGS:
            chances = (
                guessed_chances(each, given, smoothing) if hidden(each) else each.chances({})
                for each in every
            )
            evidence = [
                Evidence(each, chance, given) for each, chance in zip(every, chances, strict=True)
            ]
            trials.append(
                Trial("smoothed data" if smoothing else "data", self._maximise(evidence, given)[0])
            )
        return trials

    def step(self, params: Params) -> tuple[Params, bool]:
        self._noise = 0.0
        evidence = [
            Evidence(each, chances, params)
            for problem, observed in zip(self.problems, self.observed, strict=True)
            for each, chances in zip(
                observed, self._expect(problem.with_data(params), observed), strict=True
            )
        ]
        params, saved = self._maximise(evidence, params)
        least = SETTLED["approximate" if self.approximate else "exact"] + 1e-10 * sum(
            each.count for each in evidence
        )
        return params, saved < least + self._noise * sum(value.size for value in params.values())

    def _expect(self, problem: Problem, observed: list[Observed]) -> list[Array]:
        unknown = max(
            (sum(site.field in problem.free for site in each.sites) for each in observed), default=0
        )
        if unknown == 0:
            return [each.chances({}) for each in observed]
        if unknown == 1:
            answer = methods.marginals(problem, self.options)
            self.approximate |= answer.method != "exact"
            return [each.chances(answer.probabilities) for each in observed]
        draws = min(max(SITES_DRAWN // problem.free_sites, FEWEST_DRAWS), MOST_DRAWS)
        fields = methods.solve("sample", problem, replace(self.options, draws=draws)).fields
        self.approximate, self._noise = True, max(self._noise, 0.05 / draws)
        return [each.frequencies(fields) for each in observed]

    def _maximise(self, evidence: list[Evidence], params: Params) -> tuple[Params, float]:
        """The params with the least expected energy, and how much less it is."""
        found, saved = dict(params), 0.0
        for name in self.tables:
            if using := [each for each in evidence if each.observed.observation.table == name]:
                found[name], less = best_table(params[name], using)
                saved += less
        smooth = [each for each in evidence if not each.observed.observation.table]
        if not (smooth and self.numbers):
            return found, saved
        ends = np.cumsum([params[name].size for name in self.numbers])

        def unpacked(point: Array) -> Params:
            return {
                n: part.reshape(params[n].shape)
                for n, part in zip(self.numbers, np.split(point, ends[:-1]), strict=True)
            }

        def energy(point: Array) -> float:
            return sum(each.energy(found | unpacked(point)) for each in smooth)

        start, size = (
            np.concatenate([params[name].ravel() for name in self.numbers]),
            sum(each.count for each in smooth),
        )
        if (before := energy(start)) == math.inf:
            start = _nudged(start, energy, self.numbers)
        best = descend(energy, start, max(size, 1), 1e-7 + 1e-12 * size)
        return found | unpacked(best), saved + before - energy(best)

    def lowest_energy(self, params: Params) -> float:
        """Stands in for the marginal likelihood, to tell a good optimum of EM from a poor one."""
        problems = (problem.with_data(params) for problem in self.problems)
        return sum(
            float(score(each, methods.solve("map", each, self.options).fields).energy)
            for each in problems
        )


def _nudged(start: Array, energy: Callable[[Array], float], names: list[str]) -> Array:
    """A start on the edge of the range, such as a rate of 0, moved just inside it."""
    inside = np.where(start == 0, 1e-3, np.where(start == 1, 1 - 1e-3, start))
    if energy(inside) == math.inf:
        raise DataError(
            f"the starting values of `{'`, `'.join(names)}` are out of range for their `observe`"
        )
    return inside

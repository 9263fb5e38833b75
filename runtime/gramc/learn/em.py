"""The EM loop, from the file's values and from starts that the data suggest."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Problem
from gramc.graph.score import check_given, score
from gramc.learn.guesses import guessed_chances
from gramc.learn.maximise import maximise
from gramc.learn.observed import BoundObservation, Params, observed_with
from gramc.learn.statistics import PooledData, SufficientStatistics
from gramc.solvers import discrete
from gramc.solving import Options, Progress, progress
from gramc_compiler.errors import GramError

SMOOTHINGS = {"data": 0, "smoothed data": 2}  # in sites, by the name of the start
TRIAL_STEPS = 4  # from each start, before the best is chosen
MOST_STEPS = 1000
SITES_DRAWN, FEWEST_DRAWS, MOST_DRAWS = 2**20, 4, 2**10
# Energies that a step may save and yet be the last. ½ is a move of one standard error.
SETTLED, SETTLED_APPROXIMATELY, SAME_OPTIMUM = 1e-5, 1e-2, 0.5
M_STEP_TOLERANCE = 1e-2  # as a part of those
SAME_CLASS = 1e-3  # the energy a datum between two distributions that are 0.045 of a spread apart
STRAIGHT, LONGEST_LEAP = 1e-2, 30.0  # what a step may stray by, as a part of what it saves; steps


@dataclass
class Trial:
    start: str
    params: Params
    steps: int = 0
    settled: bool = False
    evidence: list[SufficientStatistics] = field(default_factory=list)  # of its last step
    move: Params = field(default_factory=dict)  # that this step made
    saved: float = 0.0  # by it

    def _excess(self, *others: Params) -> Array | None:
        """[other, class]: the expected energies of other params, above those of its own."""
        if not self.evidence or any(each.observed.observation.table for each in self.evidence):
            return None
        guesses = {n: np.stack([p[n] for p in (self.params, *others)], -1) for n in self.params}
        energies = np.hstack([each.energies(guesses) for each in self.evidence])
        return np.asarray(energies[1:] - energies[0])

    def absorbs(self, other: "Trial") -> bool:
        """Whether the other has come so near that it would end where this one does."""
        if (excess := self._excess(other.params)) is None:
            return False
        shares = np.concatenate([each.shares for each in self.evidence])
        return bool(excess.sum() < SAME_OPTIMUM or (np.abs(excess) < SAME_CLASS * shares).all())

    def leap(self, move: Params, saved: float) -> None:
        """Given the step before its last. Where the two shrink along one line, it goes to where
        all further ones would lead, provided that the energy is a parabola that far."""
        if not 0 < self.saved < saved:
            return
        ratio = math.sqrt(self.saved / saved)
        steps = min(ratio / (1 - ratio), LONGEST_LEAP)
        aside = {n: own + self.move[n] - ratio * move[n] for n, own in self.params.items()}
        ahead = {n: np.asarray(own + steps * self.move[n]) for n, own in self.params.items()}
        if (excess := self._excess(aside, ahead)) is not None:
            strayed, leapt = excess.sum(axis=1) / self.saved
            if strayed < STRAIGHT and 2 / 3 < leapt / steps**2 < 3 / 2:
                self.params, self.saved = ahead, 0.0


def estimate(
    problems: list[Problem], names: list[str], options: Options
) -> tuple[Params, dict[str, Any]]:
    """The params of those names, shared by the problems; and how they were found."""
    given = {name: problems[0].data[name] for name in names}
    with progress(options, None, "EM step") as bar:
        fitting = _Fitting(problems, given, Options(options.seed, options.threads), bar)
        if not any(fitting.pools):
            return given, {"steps": 0, "approximate": False}
        best = fitting.best_of(fitting.tried([Trial("file", given), *fitting.data_starts(given)]))
        while best.steps < MOST_STEPS and not best.settled:
            before = best.move, best.saved
            fitting.step(best)
            if not best.settled:
                best.leap(*before)
    notes = {"start": best.start, "steps": best.steps, "settled": best.settled}
    return best.params, notes | {"approximate": fitting.approximate}


class _Fitting:
    def __init__(
        self, problems: list[Problem], given: Params, options: Options, bar: Progress
    ) -> None:
        for problem in problems:
            check_given(problem.prior())
        self.problems, self.options, self.bar = problems, options, bar
        self.pools = [
            [PooledData(each, given) for each in observed_with(problem, list(given))]
            for problem in problems
        ]
        self.approximate = False
        self._count = sum(pool.count for pools in self.pools for pool in pools)
        self._noise = 0.0  # the energy that a step may seem to save a number, if it rests on draws

    def data_starts(self, given: Params) -> list[Trial]:
        every = [
            pool for some in self.pools for pool in some if not pool.observed.observation.table
        ]
        if not any(pool.observed.unknowns for pool in every):
            return []
        trials = []
        for start, smoothing in SMOOTHINGS.items():
            evidence = [p.evidence(guessed_chances(p.observed, given, smoothing)) for p in every]
            trials.append(Trial(start, maximise(evidence, given, SETTLED_APPROXIMATELY)[0]))
        return trials

    def tried(self, starts: list[Trial]) -> list[Trial]:
        """After a few steps each, less those that fail or that join an earlier one."""
        trials: list[Trial] = []
        failure = None
        for trial in starts:
            try:
                while not any(earlier.absorbs(trial) for earlier in trials):
                    if trial.settled or trial.steps == TRIAL_STEPS:
                        trials.append(trial)
                        break
                    self.step(trial)
            except GramError as error:  # the file's values may suit these data very badly
                failure = failure or error
        if failure and not trials:
            raise failure
        return trials

    def best_of(self, trials: list[Trial]) -> Trial:
        """The lowest energy stands in for the marginal likelihood. The file's start wins a tie,
        since it says which class is which."""

        def lowest_energy(trial: Trial) -> float:
            return (trial.start != "file") + sum(
                float(score(each, discrete.solve("map", each, self.options).fields).energy)
                for each in (problem.with_data(trial.params) for problem in self.problems)
            )

        return min(trials, key=lowest_energy) if len(trials) > 1 else trials[0]

    def step(self, trial: Trial) -> None:
        trial.evidence = []
        for problem, pools in zip(self.problems, self.pools, strict=True):
            chances = self._expect(problem.with_data(trial.params), [p.observed for p in pools])
            trial.evidence += map(PooledData.evidence, pools, chances)
        least = SETTLED_APPROXIMATELY if self.approximate else SETTLED
        found, trial.saved = maximise(trial.evidence, trial.params, M_STEP_TOLERANCE * least)
        trial.params, trial.move = found, {n: found[n] - old for n, old in trial.params.items()}
        numbers = sum(value.size for value in found.values())
        trial.settled = trial.saved < least + 1e-10 * self._count + self._noise * numbers
        trial.steps += 1
        self.bar.update(1)

    def _expect(self, problem: Problem, observed: list[BoundObservation]) -> list[Array]:
        unknowns = max((each.unknowns for each in observed), default=0)
        if unknowns == 0:
            return [each.chances({}) for each in observed]
        if unknowns == 1:
            answer = discrete.marginals(problem, self.options)
            self.approximate |= answer.method != "exact"
            return [each.chances(answer.probabilities) for each in observed]
        draws = min(max(SITES_DRAWN // problem.free_sites, FEWEST_DRAWS), MOST_DRAWS)
        fields = discrete.solve("sample", problem, replace(self.options, draws=draws)).fields
        self.approximate, self._noise = True, max(self._noise, 0.05 / draws)
        return [each.frequencies(fields) for each in observed]

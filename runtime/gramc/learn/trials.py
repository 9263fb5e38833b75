"""Climbs from several starts, and goes on from the best: an objective in, its maximum out.

Steps are exact where the model can be summed. Elsewhere starts are compared on beliefs, which are
quick, and the best is finished on draws, which are unbiased.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from gramc.graph.problem import Fields
from gramc.graph.score import score
from gramc.learn.em import em_cycles, has_closed_steps, m_step
from gramc.learn.maximise import expected_energy, maximise
from gramc.learn.objective import Evaluation, Likelihood
from gramc.learn.piecewise import redundancy
from gramc.learn.quasi_newton import lbfgs_steps
from gramc.learn.space import Params
from gramc.learn.starts import in_file_order, starts
from gramc.learn.statistics import SufficientStatistics
from gramc.solvers.tasks import solved
from gramc.solving import Progress
from gramc_compiler.errors import GramError, Infeasible

TRIAL_STEPS = 4  # from each start, before the best is chosen
SHAKEN_STEPS = 12  # cycles of EM or steps of L-BFGS, since a saddle is left slowly
MOST_STEPS = 2000
ROUGH_STEPS, MOST_TURNS = 8, 4  # before the redundancy is first measured; and its measurements
SAME_REDUNDANCY = math.log(2)  # about twice the error of one from a few hundred lines
WATCHED = 4  # steps of L-BFGS, which together must gain little, since one alone may stall
TIE = 1.0  # nats, within which the file's start and the file's order of the classes win
SAME_OPTIMUM = 0.5  # nats: one standard error
SAME_CLASS = 1e-3  # the energy a datum between two distributions that are 0.045 of a spread apart
NEGLIGIBLE = 1e-6  # nats a datum: as if a class had moved by 0.0014 of its spread


@dataclass
class Trial:
    start: str
    at: Evaluation  # on beliefs, its value is minus the lowest energy
    settled: bool = False
    lowest: list[Fields] = field(default_factory=list)  # of each data set, on beliefs

    def absorbs(self, params: Params) -> bool:
        """Whether other params have come so near that they would end where this one does."""
        statistics = self.at.statistics
        if not statistics or any(each.table for each in statistics):
            return False
        with np.errstate(invalid="ignore"):
            excess = np.hstack(
                [e.energies(params) - e.energies(self.at.params) for e in statistics]
            )
        shares = np.hstack([each.shares for each in statistics])
        return bool(
            np.abs(excess).sum() < SAME_OPTIMUM or (abs(excess) < SAME_CLASS * shares).all()
        )


class Climber:
    def __init__(self, likelihood: Likelihood, bar: Progress) -> None:
        self.likelihood, self._bar = likelihood, bar

    def best(self) -> Trial:
        """Finished if the likelihood is exact, and otherwise ready for draws."""
        likelihood, trials, failure = self.likelihood, list[Trial](), None
        every = list(starts(likelihood))
        shaken = every[-1][0] == "shaken"
        for name, params in every:
            try:
                if trial := self._begun(name, params, trials):
                    trials.append(self._climbed(trial, SHAKEN_STEPS) if shaken else trial)
            except GramError as error:  # the file's values may suit these data very badly
                failure = failure or error
        if not trials:
            assert failure is not None
            raise failure
        best = max(trials, key=lambda trial: trial.at.value + TIE * (trial.start == "file"))
        best = self._with_pieces(best)
        if exchanged := in_file_order(likelihood, best.at.statistics, best.at.params):
            ordered = self._begun(best.start, exchanged, [])
            assert ordered is not None
            # The lowest energy is only a rough guide, so there a class must be clearly better.
            slack = TIE + SAME_CLASS * likelihood.count * (not likelihood.exact)
            if (ordered := self._climbed(ordered, MOST_STEPS)).at.value > best.at.value - slack:
                return ordered
        return best

    def _with_pieces(self, trial: Trial) -> Trial:
        """The redundancy of lines shows in what a fit leaves over, and sets the pieces' strength.
        So the two take turns, of which the first is short."""
        likelihood, pieces = self.likelihood, self.likelihood.pieces
        if not (likelihood.exact and pieces.size):
            return self._climbed(trial, MOST_STEPS)
        found, most = 1.0, ROUGH_STEPS if pieces.strength_at(1) else MOST_STEPS
        for turn in range(MOST_TURNS):
            if pieces.strength_at(found) or pieces.strength:
                trial = Trial(trial.start, likelihood.reweighed(trial.at, found))
            trial = self._climbed(trial, MOST_STEPS if turn else most)
            if likelihood.out_of_time() or turn == MOST_TURNS - 1:
                break
            sides = likelihood.posteriors, likelihood.priors
            found = redundancy(*sides, trial.at.params, likelihood.options)
            change = abs(math.log(found / likelihood.redundancy))
            if trial.settled and (
                change < SAME_REDUNDANCY or not pieces.strength_at(found) + pieces.strength
            ):
                break
        return trial

    def _begun(self, name: str, params: Params, earlier: list[Trial]) -> Trial | None:
        """After a few steps of EM, unless it joins an earlier one."""
        likelihood, options = self.likelihood, self.likelihood.options
        hidden = any(p.observed.unknowns for side in likelihood.posteriors for p in side.pools)
        at = Evaluation(params, -math.inf, {}, {}, [])
        reals = any(side.problem.free_reals for side in likelihood.posteriors)
        for _ in range(0 if reals else TRIAL_STEPS if hidden else likelihood.pooled.size > 0):
            if any(each.absorbs(params) for each in earlier):
                return None
            if likelihood.exact and likelihood.normalised:
                params = m_step(likelihood, at := likelihood.at(params))
            else:
                at.statistics = self._believed(params, likelihood.glance)
                params = maximise(at.statistics, params, likelihood.space)
            self._bar.update(1)
        if likelihood.exact:
            if not math.isfinite((at := likelihood.at(params)).value):
                raise Infeasible("what was given is impossible at the params' starting values")
            return Trial(name, at)
        graphs = [side.graph(params) for side in likelihood.posteriors]
        lowest = [solved("map", each, options).fields for each in graphs]
        pairs = zip(graphs, lowest, strict=True)
        energy = 0.0 if reals else sum(float(score(*pair).energy) for pair in pairs)
        return Trial(name, Evaluation(params, -energy, {}, {}, at.statistics), lowest=lowest)

    def _believed(self, params: Params, some: slice = slice(None)) -> list[SufficientStatistics]:
        likelihood = self.likelihood
        likelihood.evaluations += 1
        sides = likelihood.posteriors[some]
        return [each for side in sides for each in side.roughly(params, likelihood.options)]

    def finished_on_beliefs(self, trial: Trial) -> bool:
        """It goes on with beliefs if the data leave so little doubt that even ignoring all of it,
        as the lowest labels do, gives the same params. Then no method of weighing it has a bias."""
        likelihood, space, params = self.likelihood, self.likelihood.space, trial.at.params
        if likelihood.weights.size or not trial.at.statistics:
            return False
        sure = [
            pool.statistics(pool.observed.frequencies({n: a[None] for n, a in fields.items()}))
            for side, fields in zip(likelihood.posteriors, trial.lowest, strict=True)
            for pool in side.pools
        ]
        rival, slack = (
            maximise(sure, params, space),
            SAME_OPTIMUM / 4 + NEGLIGIBLE * likelihood.count,
        )
        for step in range(TRIAL_STEPS):
            found = maximise(statistics := self._believed(params), params, space)
            least = expected_energy(statistics, found)
            if not step and not expected_energy(statistics, rival) - least < slack:
                return False
            saved, params = expected_energy(statistics, params) - least, found
            trial.at = Evaluation(params, trial.at.value, {}, {}, statistics)
            if saved < slack / 10:
                return True
        return False

    def _climbed(self, trial: Trial, most: int) -> Trial:
        likelihood = self.likelihood
        if trial.settled or not likelihood.exact:
            return trial
        if has_closed_steps(likelihood):
            self._follow(trial, em_cycles(likelihood, trial.at), 1, most)
            # Rows that are read other than by their logs have no Baum-Welch step, and stall.
            gradient = likelihood.gradient(trial.at)
            promised = np.sum(likelihood.whitening(trial.at).times(gradient, transposed=True) ** 2)
            if not (trial.settled and likelihood.weights.size and promised > SAME_OPTIMUM / 100):
                return trial
        self._follow(trial, lbfgs_steps(likelihood, trial.at), WATCHED, most)
        return trial

    def _follow(self, trial: Trial, steps: Iterator[Evaluation], watched: int, most: int) -> None:
        values, trial.settled = deque([trial.at.value], watched), False
        for number, at in enumerate(islice(steps, most), 1):
            self._bar.update(1)
            trial.at = max(at, trial.at, key=lambda each: each.value)
            if len(values) == watched and not at.value - values[0] > self.likelihood.tolerance:
                break
            if number == most or self.likelihood.out_of_time():
                return
            values.append(at.value)
        trial.settled = True

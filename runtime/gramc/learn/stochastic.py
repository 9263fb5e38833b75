"""Stochastic EM and stochastic maximum likelihood, for models that are too wide to sum.

An objective and a start go in. Out come params that are unbiased, and their standard errors.

Persistent chains follow each posterior and each prior as the params move. They are split in two
halves, whose difference measures the covariance of the gradient, and so the information. The params
are averaged over stretches that double, until two stretches agree within their standard errors.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.problem import Fields, Problem
from gramc.learn.ascent import Curvature
from gramc.learn.averaging import AGREED, averaged
from gramc.learn.expectations import ModelSide, Sums
from gramc.learn.maximise import maximise
from gramc.learn.objective import WEAK, Likelihood
from gramc.learn.reals import RealSide
from gramc.learn.space import Params
from gramc.learn.trials import NEGLIGIBLE, Trial
from gramc.learn.uncertainty import MOST_WITH_ERRORS, complete_information, directions, errors_from
from gramc.solvers.tasks import solved
from gramc.solving import Options, Progress

SITES_A_STEP, MOST_CHAINS = 2**16, 64  # fewer sites would cost no less, since Python sets the pace
SWEEPS = 8  # a step; they then cost about as much as counting what they drew
REAL_SWEEPS, REAL_CHAINS = 24, 8  # half of those sweeps tune the step, and each draw costs 1 ms
REAL_STEPS = 256  # of some hundredths of a second
FIRST_STRETCH, FIRST_WITH_WEIGHTS = 4, 16  # steps
SITES_IN_ALL, FEWEST_STEPS, MOST_STEPS = 2**26, 128, 1024  # some seconds
RATE = 0.3  # the share of a Newton step, since the chains lag and the curvature is rough
LONGEST_STEP = 0.2  # nats at a site
REMEMBERED = 16  # steps, for the curvature
LEAST_OBSERVED = 0.02  # of the information of the complete data; less is lost in the noise
_CHAINS = 212  # the purpose of a random key


def _unknowns(problem: Problem) -> int:
    return problem.free_sites + sum(math.prod(problem.shape(name)) for name in problem.free_reals)


class PersistentChains:
    def __init__(self, side: ModelSide, start: Fields, count: int, options: Options) -> None:
        self._side, self._count, self._options = side, count, options
        self._fields = {
            name: start[name] for name in (*side.problem.free_reals, *side.problem.free)
        }

    def halves(self, params: Params) -> tuple[Sums, Sums]:
        side = self._side
        if side.exact:
            return (found := side.up_to_a_constant(params, self._options)), found
        self._options = replace(self._options, seed=int(self._options.key(_CHAINS)))
        options = replace(self._options, draws=self._count, sweeps=SWEEPS, start=self._fields)
        graph = side.graph(params)
        if isinstance(side, RealSide):
            self._fields = fields = side.redrawn(graph, options)
        else:
            self._fields = fields = solved("sample", graph, options).fields
        first, second = ({name: each[n::2] for name, each in fields.items()} for n in (0, 1))
        return side.of_draws(graph, first), side.of_draws(graph, second)


class DrawnStep(NamedTuple):
    """The noises have the covariance that the gradient has in one draw of each distribution."""

    vector: Array
    posterior_noise: Array
    prior_noise: Array


class StochasticFit:
    def __init__(self, likelihood: Likelihood, trial: Trial) -> None:
        self._likelihood, self.at = likelihood, trial.at
        sides = [*likelihood.posteriors, *likelihood.moving_priors]
        self._sites = sum(_unknowns(side.problem) for side in sides if not side.exact)
        self._count = 2 * min(max(SITES_A_STEP // self._sites // 2, 1), MOST_CHAINS // 2)
        steps = SITES_IN_ALL // (self._sites * self._count)
        self._most_steps = min(max(steps, FEWEST_STEPS), MOST_STEPS)
        if any(side.problem.free_reals for side in sides):
            self._count = min(self._count, REAL_CHAINS)
            self._most_steps = min(self._most_steps, REAL_STEPS)
        # A prior's chains begin at the labels, which are typical of it once it has been fitted.
        pairs = zip(likelihood.posteriors, trial.lowest, strict=True)
        labels = [side.problem.data | side.problem.known | lowest for side, lowest in pairs]
        self._chains = [
            PersistentChains(side, start, self._count, replace(likelihood.options, seed=number))
            for number, (side, start) in enumerate(zip(sides, labels * 2, strict=False))
        ]
        self._drawn_prior = not all(side.exact for side in likelihood.moving_priors)
        self._recent: deque[Array] = deque(maxlen=REMEMBERED)
        self.params, self.settled, self.errors = trial.at.params, False, Params()
        self.undecided = False  # whether some direction's information is lost in the noise

    def _step(self) -> DrawnStep:
        likelihood, params, space = self._likelihood, self.params, self._likelihood.space
        sets = len(likelihood.posteriors)
        drawn = zip(*(chains.halves(params) for chains in self._chains), strict=True)
        halves = [likelihood.combined(params, [*own[:sets]], [*own[sets:]]) for own in drawn]
        posterior = [likelihood.data_gradient(replace(each, prior={})) for each in halves]
        prior = [space.pulled(each.prior, params) for each in halves]
        noises = [(a - b) * np.sqrt(self._count / 4) for a, b in (posterior, prior)]
        statistics = [replace(s, weights=s.weights / 2) for e in halves for s in e.statistics]
        self.at = replace(halves[0], statistics=statistics)
        self.params = maximise(statistics, params, space)
        if likelihood.weights.size:
            self._recent.append(noises[1])
            gradient = (sum(posterior) - sum(prior)) / 2 + likelihood.log_prior(params)[1]
            moved = space.params(space.vector(params) + self._move(gradient))
            self.params |= {name: moved[name] for name in likelihood.weights.roles}
        likelihood.evaluations += 1
        return DrawnStep(space.vector(self.params), *noises)

    def _move(self, gradient: Array) -> Array:
        """A damped Newton step for the weights, in whitened coordinates."""
        likelihood, space = self._likelihood, self._likelihood.space
        whitening, sites = likelihood.whitening(self.at), likelihood.sites(self.at)
        slope = whitening.times(gradient, transposed=True)
        noises = np.array([whitening.times(each, transposed=True) for each in self._recent])
        written = (
            space.written_precision(self.params) * np.nan_to_num(whitening.lengths(), posinf=0) ** 2
        )
        of_priors = np.minimum(1, 1 / (WEAK**2 * sites) + written)
        # Until there are enough noises to tell, the curvature is taken to be the whitening's.
        unknown = (REMEMBERED - len(noises)) / REMEMBERED if self._drawn_prior else 1
        curvature = (noises**2).mean(axis=0) + of_priors + unknown
        step = slope / (curvature + RATE * np.abs(slope) / (LONGEST_STEP * np.sqrt(sites)))
        # Entries that act together are stiffer than each alone.
        along = np.mean((noises @ step) ** 2)
        return whitening.times(RATE * step * min(1, (step @ slope) / max(along, 1e-300)))

    def _information(self, steps: list[DrawnStep]) -> tuple[Array, Array]:
        """Directions along which the complete data have unit information, and the share observed.
        That is by Louis's formula: less the variance of the gradient under the posterior."""
        likelihood, space = self._likelihood, self._likelihood.space
        along = directions(space, self.params, likelihood.whitening(self.at))
        missing, prior = (np.array([s[n] for s in steps]) @ along.T for n in (1, 2))
        complete = complete_information(likelihood, self.at, along)
        if self._drawn_prior:
            vector, of_weights = space.vector(self.params), likelihood.weights.places_in(space)
            pulls = [likelihood.log_prior(space.params(vector + 1e-3 * each))[1] for each in along]
            of_priors = along @ (likelihood.log_prior(self.params)[1] - np.array(pulls)).T / 1e-3
            drawn = along[:, of_weights].any(axis=1)
            own = prior.T @ prior / len(steps) + (of_priors + of_priors.T) / 2
            complete = np.where(np.outer(drawn, drawn), own, complete)
        values, axes = np.linalg.eigh(complete)
        values = np.maximum(values, 1e-12)
        missing = missing @ axes / np.sqrt(values)
        lost, turned = np.linalg.eigh(missing.T @ missing / len(steps))
        along = ((axes / np.sqrt(values)) @ turned).T @ along
        return along, np.maximum(1 - lost, LEAST_OBSERVED)

    def run(self, bar: Progress) -> None:
        likelihood, space = self._likelihood, self._likelihood.space
        taken: list[DrawnStep] = []

        def step() -> Array:
            taken.append(self._step())
            bar.update(1)
            return taken[-1].vector

        mean, self.settled, count = averaged(
            step,
            lambda drift, count: self._agrees(taken[-count:], drift),
            FIRST_WITH_WEIGHTS if likelihood.weights.size else FIRST_STRETCH,
            self._most_steps,
            likelihood.out_of_time,
        )
        self.params = space.params(mean)
        if self._can_tell(steps := taken[-count:]):
            along, observed = self._information(steps)
            self.undecided = bool(observed.min(initial=1) <= LEAST_OBSERVED)
            if not self.undecided:
                curvature = Curvature(along, np.zeros(space.size), np.diag(observed))
                self.errors = errors_from(space, self.params, curvature)

    def _can_tell(self, steps: list[DrawnStep]) -> bool:
        """Whether there are enough noises for a covariance matrix."""
        return self._likelihood.space.size <= min(MOST_WITH_ERRORS, len(steps) // 3)

    def _agrees(self, steps: list[DrawnStep], drift: Array) -> bool:
        likelihood = self._likelihood
        scales = likelihood.whitening(self.at).lengths()
        if not self._can_tell(steps):  # so each entry is taken by itself
            variances = np.mean([step.prior_noise**2 for step in steps], axis=0)
            squares = drift**2 * np.where(variances > 0, variances, scales**-2)
            return bool(squares.mean() < AGREED**2 / 4)
        along, observed = self._information(steps)
        squares = np.linalg.lstsq((along / scales).T, drift / scales)[0] ** 2
        # What is observed is also the share of the way that a step goes, so a stretch may be too
        # short to show a drift.
        long_enough = len(steps) * observed.min(initial=1) >= 2
        near = (squares * observed).sum() <= AGREED**2 * len(squares)
        return bool(long_enough and (near or squares.sum() / 2 < NEGLIGIBLE * likelihood.count))

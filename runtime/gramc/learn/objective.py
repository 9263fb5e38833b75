"""What a fit maximises: the log likelihood of all the data sets, with the priors of the params.

Problems and params go in. Out come its value, its gradient, and a preconditioner for that.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.dependence import Dependence
from gramc.evidence.gradient import Gradient
from gramc.evidence.tasks import prior_of
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Problem
from gramc.graph.rewrite import for_solvers
from gramc.learn.expectations import ModelSide, Sums
from gramc.learn.labels import unlabelled
from gramc.learn.maximise import PSEUDO_COUNT, information, inverse_root, score
from gramc.learn.metric import MOST_DENSE, PIECES, WeightScales
from gramc.learn.piecewise import PiecewisePrior
from gramc.learn.reals import RealSide
from gramc.learn.roles import MOST_SCORED
from gramc.learn.space import Params, ParamSpace
from gramc.learn.statistics import SufficientStatistics
from gramc.learn.whitening import Whitening, diagonal_root
from gramc.solving import Options
from gramc_compiler.errors import DataError, Infeasible, SourceError

# The sd of the default prior, in nats: of the energy that a weight gives a site, or of a positive
# weight's log. Odds of e⁵ = 150 to 1 are then ordinary, and one datum outweighs it 6 times over.
WEAK = 5.0
ADAPTED_AFTER = 2  # times the evaluations so far, so that adapting is a dwindling share
MOST_UNADAPTED, FIRST_ADAPTED = 64, 4  # weights; and evaluations, before which all is in doubt
POINTS_AN_ENTRY = 32  # which fix a covariance to about a third in every direction
LEVEL = 1e-9  # the relative change of a log Z that is rounding


@dataclass
class Evaluation:
    params: Params
    value: float  # up to a constant
    posterior: Gradient  # of the two log Z, by the weights
    prior: Gradient
    statistics: list[SufficientStatistics]
    pull: Gradient | None = None  # of the params' priors, where it has been kept
    summed: bool = False  # whether the priors were summed exactly, and so know their variances


def _total(gradients: list[Gradient]) -> Gradient:
    first, *others = gradients or [{}]
    return {name: sum((each[name] for each in others), first[name]) for name in first}


def _side(problem: Problem, space: ParamSpace, dependence: Dependence | None) -> ModelSide:
    return (RealSide if problem.free_reals else ModelSide)(problem, space, dependence)


class Likelihood:
    def __init__(
        self,
        problems: list[Problem],
        space: ParamSpace,
        dependence: Dependence | None,
        options: Options,
        glance: slice = slice(None),
    ) -> None:
        """A `glance` takes enough of the problems for the first steps from each start."""
        self.space, self.dependence, self.glance = space, dependence, glance
        self.out_of_time, self._tolerance = options.out_of_time, options.tolerance
        self.options = Options(options.seed, options.threads)  # for the solves within a step
        self.posteriors = [_side(each, space, dependence) for each in problems]
        self.weights = space.where(lambda role: not role.step)
        self.free = self.weights.where(lambda role: not role.constraint)
        self.pooled = space.where(lambda role: role.step)
        self.count = sum(pool.count for side in self.posteriors for pool in side.pools)
        self.pieces = PiecewisePrior(problems, self.weights, dependence)
        self.evaluations, self.redundancy = 0, 1.0
        self._adapted: tuple[int, Whitening] | None = None  # with the evaluations by then
        self._variances: Array | None = None  # of a large table's slopes, over those evaluations
        self._used = 0  # of its entries, by the data

    @cached_property
    def priors(self) -> list[ModelSide]:
        problems = (prior_of(side.problem) or side.problem for side in self.posteriors)
        return [_side(each, self.weights, self.dependence) for each in problems]

    @cached_property
    def normalised(self) -> bool:
        """Whether no weight changes the prior's Z, as in a hidden Markov model. Z is analytic in
        them, so it is enough to try one random change."""
        weights = self.weights
        if not weights.size:
            return True
        if any(role.constraint != "stochastic" for role in weights.roles.values()):
            return False
        if not all(side.exact for side in self.priors):
            return False
        change = np.random.default_rng(0).normal(size=weights.size)
        shaken = weights.params(weights.vector(weights.start) + change)
        return all(
            math.isclose(
                side.log_z(weights.start, self.options),
                side.log_z(shaken, self.options),
                abs_tol=LEVEL * side.problem.free_sites,
            )
            for side in self.priors
        )

    @property
    def moving_priors(self) -> list[ModelSide]:
        return [] if self.normalised else self.priors

    @cached_property
    def exact(self) -> bool:
        return all(side.exact for side in (*self.posteriors, *self.moving_priors))

    def combined(self, params: Params, posteriors: list[Sums], priors: list[Sums]) -> Evaluation:
        logs = [each.log_z for each in posteriors] + [-each.log_z for each in priors]
        log_prior, pull = self._log_prior(params)
        return Evaluation(
            params,
            float(sum(logs)) + log_prior,
            _total([each.gradient for each in posteriors]),
            _total([each.gradient for each in priors]),
            [one for each in posteriors for one in each.statistics],
            pull,
        )

    def at(self, params: Params) -> Evaluation:
        """Exactly."""
        self.evaluations += 1
        posteriors = [side.up_to_a_constant(params, self.options) for side in self.posteriors]
        priors = [side.exactly(params, self.options) for side in self.moving_priors]
        return replace(self.combined(params, posteriors, priors), summed=bool(priors))

    def log_likelihood(self, params: Params) -> float | None:
        """None unless it is exact."""
        try:
            exact = all(side.exact for side in (*self.posteriors, *self.priors))
        except (DataError, SourceError):  # given fields may have a prior that no method serves
            return None
        if not exact:
            return None
        pairs = zip(self.posteriors, self.priors, strict=True)
        return sum(a.log_z(params, self.options) - b.log_z(params, self.options) for a, b in pairs)

    def data_gradient(self, at: Evaluation) -> Array:
        """Of the log likelihood, by the vector."""
        gradient = score(at.statistics, at.params, self.pooled)
        for name in self.weights.roles:
            gradient[name] = np.subtract(at.posterior[name], at.prior.get(name, 0))
        return self.space.pulled(gradient, at.params)

    def gradient(self, at: Evaluation, out: Array | None = None) -> Array:
        found = np.empty(self.space.size) if out is None else out
        if at.pull is None:
            at.pull = self._log_prior(at.params)[1]
        if self.free.size < self.space.size:
            found[:] = self.data_gradient(at) + self.space.pulled(at.pull, at.params)
            return found
        for name in self.space.roles:  # with no temporaries, since it may be long
            own = self.space.part(found, name)
            np.subtract(at.posterior.get(name, 0), at.prior.get(name, 0), out=own)
            own += at.pull.get(name, 0)
        return found

    @cached_property
    def scales(self) -> WeightScales:
        """Of the weights that have no constraint."""
        bare = (unlabelled(side.problem) for side in self.posteriors)
        graphs = [for_solvers(each, self.space.roles).as_a(FactorGraph) for each in bare]
        return WeightScales([each.with_data(self.space.start) for each in graphs], self.free)

    @cached_property
    def _default_precision(self) -> Array | None:
        """Of the same. It is centred on 0, so it suits only those in which the energy is linear."""
        weak = {name: role.linear and not role.prior for name, role in self.free.roles.items()}
        if not any(weak.values()):
            return None
        each = self.free.joined(weak) / (WEAK * np.sqrt(self.scales.sites))
        both = np.outer(each, each) if self.scales.dense else each**2
        return np.asarray(self.scales.covariance * both)

    def log_prior(self, params: Params) -> tuple[float, Array]:
        """Up to a constant; and its gradient by the vector."""
        total, gradient = self._log_prior(params)
        return total, self.space.pulled(gradient, params)

    def _log_prior(self, params: Params) -> tuple[float, Gradient]:
        space = self.space
        total, gradient = space.written_prior(params)
        if (precision := self._default_precision) is not None:
            dense = precision @ self.free.vector(params) if precision.ndim == 2 else None
            for name in (name for name in self.free.roles if name not in gradient):
                pull = self.free.part(precision if dense is None else dense, name)
                pull = np.asarray(pull * params[name]) if dense is None else pull
                total -= float(np.vdot(pull, params[name])) / 2
                gradient[name] = np.negative(pull, out=pull)
        for name, role in space.roles.items():
            rows = role.constraint == "stochastic"
            if not (rows or (role.constraint and not role.step)):
                continue
            live = space.start[name] > 0
            value = np.where(live, np.maximum(params[name], np.finfo(float).tiny), 1.0)
            if rows:
                total, slope = total + PSEUDO_COUNT * np.log(value).sum(), PSEUDO_COUNT * live
            elif role.of_lengths:  # whose common factor often changes nothing, and so stands apart
                logs, sums = np.log(value), params[name].sum(axis=-1, keepdims=True)
                away = live * (logs - logs.mean(axis=-1, keepdims=True, where=live)) / WEAK
                factor = np.log(sums) / WEAK
                total -= (np.vdot(away, away) + np.vdot(factor, factor)) / 2
                slope = -(away + factor * params[name] / sums) / WEAK
            else:
                away = np.log(value if role.in_grammar else value / space.start[name]) / WEAK
                total, slope = total - np.vdot(away, away) / 2, -away / WEAK
            gradient[name] = gradient.get(name, 0) + slope / value
        of_pieces, slopes = self.pieces.log_density(params, self.options)
        gradient |= {name: gradient.get(name, 0) + slope for name, slope in slopes.items()}
        return float(total) + of_pieces, gradient

    def reweighed(self, at: Evaluation, redundancy: float) -> Evaluation:
        """From now on, so many lines count as one against the pieces."""
        first, self.redundancy, self._adapted = not self.pieces.strength, redundancy, None
        self.pieces.weigh(redundancy, at.params, at.posterior)
        starts = [at.params]
        if first and self.pieces.lengths:
            starts.append(at.params | self.pieces.lengths)
        return max(map(self.at, starts), key=lambda each: each.value)

    @cached_property
    def _free_root(self) -> Array:
        if not self.free.size:
            return np.zeros(0)
        written, weak = self.free.written_precision(self.space.start), self._default_precision
        matrix = self.scales.covariance + (0 if weak is None else weak)
        if self.scales.dense:
            return inverse_root(matrix + np.diag(written))
        return diagonal_root(matrix + written)

    def counts(self, at: Evaluation) -> Array:
        """For each entry that is held as a log, but not scored: about how often it is used."""
        space, found = self.space, {}
        tables = score(at.statistics, at.params, space.where(lambda role: role.step == "table"))
        for name, role in space.roles.items():
            if role.constraint and role.step in (None, "table"):
                slopes = (np.abs(each.get(name, 0)) for each in (at.posterior | tables, at.prior))
                floor = PSEUDO_COUNT if role.constraint == "stochastic" else WEAK**-2
                used = np.maximum(*slopes) * at.params[name] + floor
                found[name] = used * (space.start[name] > 0)
        return np.asarray(space.joined(found) + space.joined(self.pieces.counts(at.params)))

    def sites(self, at: Evaluation) -> Array:
        """For each weight: at about how many sites it acts. A whitened step of the root of that
        changes the energy by about a nat at each."""
        found = self.counts(at)
        if self.free.size:
            found[self.free.places_in(self.space)] = self.scales.sites
        return np.maximum(found, WEAK**-2)

    def _adapted_root(self) -> Array:
        """For a large table. Features that occur together trade off with no curvature but the
        prior's, so each entry's is taken as the geometric mean of that and its own."""
        variances = _total([side.variances() for side in self.priors])
        diagonal, weak = self.free.joined(variances), self._default_precision
        for name, own in self.free.slices.items():
            if not variances[name].any():  # as of a penalty
                diagonal[own] = self.scales.covariance[own]
        if self._variances is None:
            self._used = int(np.count_nonzero(diagonal))
        else:  # a label that has become rare may yet have far to go
            diagonal += self._variances
            diagonal /= 2
        self._variances, least = diagonal, self.free.written_precision(self.space.start)
        least += 0 if weak is None else weak
        curvature = diagonal + least
        curvature *= np.where(least > 0, least, curvature)
        return diagonal_root(np.sqrt(curvature, out=curvature))

    def _adapted_dense_root(self) -> Array:
        """A trace of the first covariance stays, for what no drawn point reads."""
        self._used = self.space.size
        sides, first = self.priors[:: 1 + len(self.priors) // PIECES], self.scales.covariance
        points = POINTS_AN_ENTRY * self.free.size // len(sides) + 1
        matrix = sum(side.covariance(self.free, points) for side in sides)
        matrix = matrix * len(self.priors) / len(sides) + first / self.evaluations**2 / WEAK**2
        for share, side in (some := self.pieces.priors[:: 1 + len(self.priors) // PIECES]):
            times = share * len(self.pieces.priors) / len(some)
            matrix += times * side.covariance(self.free, points)
        matrix += 0 if (weak := self._default_precision) is None else weak
        return inverse_root(matrix + np.diag(self.free.written_precision(self.space.start)))

    def whitening(self, at: Evaluation) -> Whitening:
        """With many weights it follows the latest evaluation. Newton's method finishes a few."""
        dense = self.free.size <= MOST_DENSE
        early = dense and self.evaluations < FIRST_ADAPTED
        if self.free.size <= MOST_UNADAPTED or self.pooled.size or not at.summed or early:
            return self._whitening(at, self._free_root)
        if not self._adapted or self.evaluations >= ADAPTED_AFTER * self._adapted[0]:
            root = self._adapted_dense_root() if dense else self._adapted_root()
            self._adapted = self.evaluations, self._whitening(at, root)
        only_free = self.free.size == self.space.size
        return self._adapted[1] if only_free else self._whitening(at, self._adapted[1].first_root)

    def _whitening(self, at: Evaluation, free_root: Array) -> Whitening:
        space = self.space
        scored = space.where(lambda role: role.step not in (None, "table"))
        logs = space.where(lambda role: role.constraint and role.step in (None, "table"))
        blocks = [(self.free.places_in(space), free_root)]
        if scored.size:
            dense = scored.size <= MOST_SCORED
            matrix = information(at.statistics, at.params, scored, dense)
            root = (inverse_root if dense else diagonal_root)(np.nan_to_num(matrix))
            blocks.append((scored.places_in(space), root))
        if logs.size:
            places = logs.places_in(space)
            diagonal = self.counts(at)[places] + logs.written_precision(at.params)
            blocks.append((places, diagonal_root(diagonal)))
        return Whitening(space.size, blocks)

    def tried(self, vector: Array) -> Evaluation | None:
        """`at`, or None where the params are out of range."""
        try:
            with np.errstate(all="ignore"):
                found = self.at(self.space.params(vector))
        except (DataError, Infeasible):
            return None
        return found if math.isfinite(found.value) else None

    @property
    def tolerance(self) -> float:
        """The gain in nats below which a fit has settled. A move of one standard error costs ½, so
        by default each entry is within about a hundredth of its own. Among many weights, it is a
        fiftieth in the root mean square."""
        default = 2e-5 + 1e-6 * self.space.size + 1e-12 * self.count + 2e-4 * self._used
        return self._tolerance or default * self.redundancy

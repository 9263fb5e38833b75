"""The likelihood of params beside smooth real fields, by Laplace's method.

A `Likelihood` goes in, and its maximum comes out, with no Markov chain. The fields are integrated
under the Gaussian at their minimum, which is exact for a quadratic energy. For any other, fixed
draws from that Gaussian give the next order of it, so the estimate is smooth in the params.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from gramc.backend.arrays import Array
from gramc.graph.operations import worked_out
from gramc.graph.reals.hessian import Hessian
from gramc.graph.reals.objective import Objective, hessian_plan, smooth_plan
from gramc.graph.score import score
from gramc.learn.ascent import Curvature, Summit, newton_ascent
from gramc.learn.expectations import ModelSide
from gramc.learn.objective import Likelihood
from gramc.learn.report import Fit
from gramc.learn.space import Params
from gramc.learn.uncertainty import errors_from
from gramc.optimise.linear.factors import Indefinite, sparse_lu
from gramc.solvers.real_chains import RealSampler
from gramc.solvers.tasks import solved
from gramc_compiler.errors import DataError, GramError

MOST_ENTRIES = 16  # of the params, since a Hessian by differences costs their square
MOST_WORK = 1e9  # of a factorisation: about a second
DRAWS, NUMBERS_DRAWN = 256, 2e6  # opposite pairs, or as many as hold so many numbers
SHRUNK = 0.25  # of each draw, so that the energy's terms beyond the quartic are left out
# The mean square of the cubic term, for each site. Up to this, fits of hidden walks under Poisson
# and Bernoulli data were within a quarter of a standard error of those by quadrature.
LARGEST_MISFIT = 0.07
MOST_STEPS = 100
AT_REST = 1e-12  # nats that a Newton step of the fields would gain; log det is linear in that step
BEND = 1e-2  # nats: the second difference of the likelihood, at a tenth of a standard error
REACH, LONGEST_DIFFERENCE = 2.0, 0.1  # in the log of a positive param


class GaussianIntegral:
    """log Z of one side's real fields, as the params vary."""

    def __init__(self, side: ModelSide, start: Params, threads: int) -> None:
        self._side, graph = side, side.graph(start)
        self._objective = objective = Objective(graph, smooth_plan(graph, True), threads)
        self._hessian = Hessian(objective, hessian_plan(graph))
        self._free = np.flatnonzero(np.isnan(objective.coordinates.pins))
        self.exact = not objective.plan.curved
        self.point, self.misfit = np.zeros(0), 0.0
        self._drawn: tuple[Objective, Array] | None = None

    @property
    def suits(self) -> bool:
        """Whether the energy is smooth and unconstrained, and its Hessian cheap to factorise."""
        objective, coordinates = self._objective, self._objective.coordinates
        # Nested dissection ends on a dense block for one cross-section of the grid.
        across = sum(math.prod(sorted(shape)[:-1]) for shape in coordinates.shapes.values())
        rough = objective.plan.kinks or any(t.kind == "forbid" for t in objective.problem.all_terms)
        bounded = coordinates.nonnegative or coordinates.angles
        return not (rough or bounded) and across**3 + self._hessian.cost_in_full <= MOST_WORK

    def draw(self) -> None:
        """From now on, `log_z` is corrected by draws."""
        if not self.exact:
            one, pairs = self._objective, int(min(DRAWS, NUMBERS_DRAWN / len(self._free) + 1))
            half = np.random.default_rng(0).standard_normal((len(self._free), pairs))
            many = Objective(one.problem, one.plan, one.threads, 2 * pairs, one.operators)
            self._drawn = many, half

    def log_z(self, params: Params) -> float:
        objective = self._objective
        objective.hold(params)
        point, energy, factor = self._minimum()
        fields = objective.coordinates.fields(point)
        whole = float(score(worked_out(self._side.graph(params), fields), fields).energy)
        pivots = factor.U.diagonal()
        found = float(np.log(2 * math.pi / pivots).sum()) / 2 - whole
        if self._drawn:
            many, half = self._drawn
            many.hold(params)
            # The Hessian is L D Lᵀ in the factor's order, so these have its inverse as covariance.
            moves = factor.solve((factor.L @ (half * np.sqrt(pivots)[:, None]))[factor.perm_r])
            points = np.tile(point, (2 * half.shape[1], 1))
            points[:, self._free] += SHRUNK * np.concatenate([moves.T, -moves.T])
            ahead, behind = many(points)[0].reshape(2, -1) - energy
            cubic = (ahead - behind) / 2 / SHRUNK**3
            quartic = (ahead + behind - SHRUNK**2 * (half**2).sum(axis=0)) / 2 / SHRUNK**4
            found += float(np.mean(cubic**2 / 2 - quartic))
            self.misfit = float(np.mean(cubic**2)) / len(self._free)
        self.point = point
        return found

    def _minimum(self) -> tuple[Array, float, Any]:
        """By Newton's method from the last one, with the Hessian's factors."""
        objective, hessian, free, point = self._objective, self._hessian, self._free, self.point
        energies, slopes = objective(point[None])
        for _ in range(MOST_STEPS):
            hessian.look()
            hessian.linearise()
            hessian.assemble(np.zeros(0), np.zeros(0), np.zeros(len(point)))
            matrix = sparse.csr_array(hessian.matrix(in_full=True)[0])
            factor = sparse_lu(matrix if len(free) == len(point) else matrix[free][:, free])
            step, energy = np.zeros(len(point)), float(energies[0])
            step[free] = -factor.solve(slopes[0, free])
            if (gain := -float(step @ slopes[0]) / 2) <= AT_REST or self.exact:
                return point + step, energy - gain, factor
            slack = 16 * objective.rounding * abs(energy)
            for halving in range(MOST_STEPS):
                energies, slopes = objective((moved := point + step / 2**halving)[None])
                if energies[0] <= energy + slack:
                    break
            point = moved
        raise Indefinite


class Differences:
    """A function's gradient and Hessian. Each entry's step adapts to the curvature along it."""

    def __init__(self, value: Callable[[Array], float], start: Array, logs: Array) -> None:
        self._value, self._longest = value, np.where(logs, LONGEST_DIFFERENCE, math.inf)
        self._steps = np.minimum(self._longest, BEND * np.where(logs | (start == 0), 1, abs(start)))

    def __call__(self, vector: Array) -> Curvature | None:
        level, size = self._value(vector), len(vector)
        ups, downs = np.transpose([self._along(vector, entry, level) for entry in range(size)])
        falls, moves = np.diag(-ups - downs), np.diag(self._steps)
        for a, b in itertools.combinations(range(size), 2):
            both = sum(self._value(vector + way * (moves[a] + moves[b])) - level for way in (1, -1))
            falls[a, b] = falls[b, a] = (-both - falls[a, a] - falls[b, b]) / 2
        if not np.isfinite(falls).all():
            return None
        # Along a straight slope a step is as long as it may be, so no entry is held for its sake.
        sizes = np.sqrt(np.maximum(np.abs(np.diag(falls)), BEND))
        gradient = (ups - downs) / (2 * self._steps)
        return Curvature(moves / sizes[:, None], gradient, falls / np.outer(sizes, sizes))

    def _along(self, vector: Array, entry: int, level: float) -> tuple[float, float]:
        """The rises to either side."""
        wanted, unit = max(BEND, 1e-9 * abs(level)), np.arange(len(vector)) == entry
        for left in reversed(range(MOST_STEPS // 4)):
            step = self._steps[entry]
            up, down = (self._value(vector + way * step * unit) - level for way in (1, -1))
            change = math.sqrt(wanted / max(abs(up + down), 1e-4 * wanted)) or 0.1
            better = min(step * change, self._longest[entry])
            if 1 / 3 < better / step < 3 or not left:
                break
            self._steps[entry] = better
        return up, down


class LaplaceFit:
    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood, self._space = likelihood, likelihood.space
        self._integrals: dict[ModelSide, GaussianIntegral] = {}

    def fit(self) -> Fit | None:
        """None where the method does not apply, or cannot vouch for its result."""
        likelihood, space = self._likelihood, self._space
        sides = [*likelihood.posteriors, *likelihood.moving_priors]
        rows = any(role.constraint == "stochastic" for role in space.roles.values())
        reals = [side for side in sides if side.problem.free_reals]
        if not reals or rows or space.size > MOST_ENTRIES or any(s.problem.free for s in sides):
            return None
        if not all(self._begin(side, space.start) for side in reals):
            return None
        summit, integrals = self._ascent(space.vector(space.start)), self._integrals.values()
        exact = all(each.exact for each in integrals)
        if not exact and summit.settled:
            for each in integrals:
                each.draw()
            if not self._vouches(summit.vector):
                return None
            summit = self._ascent(summit.vector)
        if not (summit.settled and self._vouches(summit.vector)) and not likelihood.out_of_time():
            return None
        params = space.params(summit.vector + summit.rest)
        fit = Fit(params, "laplace", "file", likelihood.evaluations, summit.settled, not exact)
        if summit.curvature:
            fit.standard_errors = errors_from(space, params, summit.curvature)
        fit.log_likelihood = self._log_likelihood(params) if exact else None
        return fit

    def _begin(self, side: ModelSide, params: Params) -> bool:
        options = self._likelihood.options
        self._integrals[side] = integral = GaussianIntegral(side, params, options.threads)
        if integral.suits:
            lowest = solved("map", side.graph(params), replace(options, tolerance=0.01)).fields
            integral.point = np.concatenate([np.ravel(lowest[n]) for n in side.problem.free_reals])
        return integral.suits

    def _vouches(self, vector: Array) -> bool:
        """Whether the Gaussians fit well, and no other well is to be seen."""
        params, options = self._space.params(vector), self._likelihood.options
        return math.isfinite(self._value(vector)) and all(
            each.exact
            or (
                each.misfit <= LARGEST_MISFIT
                and RealSampler(side.graph(params), options, "distribution").convex
            )
            for side, each in self._integrals.items()
        )

    def _ascent(self, start: Array) -> Summit:
        likelihood, space = self._likelihood, self._space
        logs = space.joined({name: bool(role.constraint) for name, role in space.roles.items()}) > 0
        differences = Differences(self._value, start, logs)
        return newton_ascent(
            self._value,
            lambda vector: None if likelihood.out_of_time() else differences(vector),
            start,
            likelihood.tolerance,
            MOST_STEPS,
            np.where(logs, REACH, math.inf),
        )

    def _log_z(self, side: ModelSide, params: Params) -> float:
        if side in self._integrals:
            return self._integrals[side].log_z(params)
        return side.log_z(params, self._likelihood.options)

    def _value(self, vector: Array) -> float:
        likelihood, params = self._likelihood, self._space.params(vector)
        likelihood.evaluations += 1
        try:
            with np.errstate(all="ignore"):
                found = sum(self._log_z(side, params) for side in likelihood.posteriors)
                found -= sum(self._log_z(side, params) for side in likelihood.moving_priors)
        except (Indefinite, DataError):
            return -math.inf
        return found + likelihood.log_prior(params)[0] if math.isfinite(found) else -math.inf

    def _log_likelihood(self, params: Params) -> float | None:
        """None if a prior is improper, or not Gaussian."""
        likelihood = self._likelihood
        try:
            for side in (each for each in likelihood.priors if each not in self._integrals):
                RealSampler(side.graph(params), likelihood.options, "prior", paths=0)  # or raises
                if not (self._begin(side, params) and self._integrals[side].exact):
                    return None
            pairs = zip(likelihood.posteriors, likelihood.priors, strict=True)
            return sum(self._log_z(a, params) - self._log_z(b, params) for a, b in pairs)
        except (Indefinite, GramError):
            return None

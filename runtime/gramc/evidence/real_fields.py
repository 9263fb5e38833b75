"""log Z of real fields: a problem goes in, and an estimate with its error and some draws come out.

Draws of the fields give a Gaussian reference, whose Z is known, and Hamiltonian Monte Carlo anneals
from that to the model. A nonnegative field is taken by its log; an angle's reference is uniform.
"""

import itertools
import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.annealing import INTERVALS, Annealer, LogRatio, budget_for, estimate_of
from gramc.graph.expectations import Expectations
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.graph.reals.objective import Objective, smooth_plan
from gramc.graph.score import score
from gramc.solvers import real_sampling
from gramc.solving import Options
from gramc_compiler.errors import DataError

FEWEST_DRAWS, MOST_DRAWS, NUMBERS_DRAWN = 32, 1024, 2**18
DRAWS_A_DIMENSION = 8  # with fewer, a full covariance would be worse than its diagonal
LEAPS, ACCEPTANCE, GAIN = 4, 0.7, 0.2  # the step follows the mean acceptance of all chains
WORK_A_LEAP, WORK_A_VALUE = 6e4, 12.0  # nanoseconds: in Python, and for each value of each chain
# Batches of draws from the reference, and numbers in them, to find what share of it is legal.
TRIALS, NUMBERS_TRIED = 1024, 2**24
_STARTS = 163  # the purpose of a random key


class GaussianPath(Annealer):
    """From the reference at β = 0 to the model at β = 1. A state is a "point" [chain, free value],
    in coordinates in which the reference is standard normal."""

    def __init__(self, graph: FactorGraph, options: Options, draws: Fields) -> None:
        """The reference is fitted to `draws`."""
        super().__init__(options)
        self._graph, self._plan = graph, smooth_plan(graph, for_map=False)
        self._objectives: dict[int, Objective] = {}
        self.random = np.random.default_rng(options.key(_STARTS))
        self._coordinates = coordinates = self._objective(1).coordinates
        self._free = np.flatnonzero(np.isnan(coordinates.pins))
        self._logged, angles = coordinates.is_root[self._free], np.zeros(coordinates.size, bool)
        for name in coordinates.angles:
            angles[coordinates.parts[name]] = True
        self._normal = normal = ~angles[self._free]
        values = self._values(draws)
        self._mean, self._sd = values.mean(axis=0) * normal, np.where(normal, values.std(axis=0), 1)
        self._root: Array | None = None  # of the correlations
        self.log_z = np.log(np.where(normal, self._sd * math.sqrt(2 * math.pi), 2 * math.pi)).sum()
        if normal.all() and 1 < len(normal) <= len(values) // DRAWS_A_DIMENSION:
            self._root = np.linalg.cholesky(np.corrcoef(values.T))
            self.log_z += np.log(self._root.diagonal()).sum()

    def _objective(self, chains: int) -> Objective:
        if chains not in self._objectives:
            self._objectives[chains] = Objective(
                self._graph, self._plan, self.options.threads, chains
            )
        return self._objectives[chains]

    def _values(self, fields: Fields) -> Array:
        chains = len(next(iter(fields.values())))
        values = self._coordinates.point(dict(fields), chains)[:, self._free]
        values[:, self._logged] = 2 * np.log(values[:, self._logged].clip(np.finfo(float).tiny))
        return values

    def point_of(self, fields: Fields) -> Array:
        point = (self._values(fields) - self._mean) / self._sd
        return np.asarray(point if self._root is None else np.linalg.solve(self._root, point.T).T)

    def own_energy(self, fields: Fields) -> float:
        """Of the first of them, without the constants that an objective leaves out."""
        point = self._coordinates.point({name: each[0] for name, each in fields.items()})
        return float(self._objective(1)(point)[0][0])

    def _excess(self, point: Array) -> tuple[Array, Array]:
        """The model's energy less the reference's, and its gradient."""
        objective, logged = self._objective(len(point)), self._logged
        values = self._mean + self._sd * (point if self._root is None else point @ self._root.T)
        jacobian = values[:, logged].sum(axis=1)
        values[:, logged] = np.exp(values[:, logged] / 2)
        whole = np.empty((len(point), self._coordinates.size))
        whole[:, self._free] = values
        energy, slope = objective(self._coordinates.with_pins(whole))
        beta = 1 / self.options.temperature[-1]
        slope = beta * slope[:, self._free]
        slope[:, logged] = slope[:, logged] * values[:, logged] / 2 - 1
        slope = slope * self._sd if self._root is None else (slope * self._sd) @ self._root
        self.work += WORK_A_LEAP + WORK_A_VALUE * objective.values.size
        return beta * energy - jacobian - self._reference(point), slope - point * self._normal

    def _reference(self, point: Array) -> Array:
        return np.asarray(point**2 @ self._normal / 2)

    def legal_starts(self, chains: int) -> LogRatio:
        """Draws of the reference that obey the hard rules, and the log of their share."""
        walled = any(not term.formula.bounded for term in self._graph.program.terms)
        shape, kept, legal = (chains, len(self._free)), list[Array](), 0
        batches = min(max(NUMBERS_TRIED // math.prod(shape), 4), TRIALS) if walled else 1
        for _ in range(batches):
            around = self.random.uniform(-math.pi, math.pi, shape)
            point = np.where(self._normal, self.random.standard_normal(shape), around)
            with np.errstate(all="ignore"):
                point = point[np.isfinite(self._excess(point)[0])]
            kept, legal = kept + [point] * (legal < chains), legal + len(point)
        if legal < chains:
            raise DataError(
                "`evidence` cannot anneal under these hard rules on real fields, "
                "which a Gaussian almost always breaks"
            )
        share, starts = legal / (batches * chains), {"point": np.concatenate(kept)[:chains]}
        return LogRatio(math.log(share), math.sqrt((1 - share) / legal), False, starts, 0)

    def log_weights(
        self, start: Fields, knots: Array, steps: int, burn_in: int
    ) -> tuple[Array, Fields]:
        point, size = start["point"].copy(), len(self._free) ** -0.25
        excess, slope = self._excess(point)
        found = np.zeros((len(knots) - 1, len(point)))
        schedule = [(0, knots[0], 0.0)] * (burn_in + round(2 / GAIN))
        for interval, (first, last) in enumerate(itertools.pairwise(knots)):
            rise = (last - first) / steps
            schedule += [(interval, first + rise * (n + 1), rise) for n in range(steps)]
        with np.errstate(all="ignore"):
            for interval, beta, rise in schedule:
                found[interval] -= rise * excess
                step = size * self.random.uniform(0.3, 1.7, (len(point), 1))
                momentum = self.random.standard_normal(point.shape)
                gain = (momentum**2).sum(axis=1) / 2 + self._reference(point) + beta * excess
                moved, its_excess, its_slope = point, excess, slope
                for _ in range(LEAPS):
                    momentum -= step / 2 * (moved * self._normal + beta * its_slope)
                    moved = moved + step * momentum
                    its_excess, its_slope = self._excess(moved)
                    momentum -= step / 2 * (moved * self._normal + beta * its_slope)
                gain -= (momentum**2).sum(axis=1) / 2 + self._reference(moved) + beta * its_excess
                taken = (np.log(self.random.random(len(point))) < gain) & np.isfinite(its_excess)
                point[taken], excess[taken], slope[taken] = (
                    moved[taken],
                    its_excess[taken],
                    its_slope[taken],
                )
                size = min(size * math.exp(GAIN * (taken.mean() - ACCEPTANCE)), 1.0)
        return found, {"point": point}


def real_expectations(graph: FactorGraph, options: Options) -> tuple[Expectations, Fields]:
    """With draws of the fields. It refuses a density that is improper."""
    numbers = sum(math.prod(graph.shape(name)) for name in graph.free_reals)
    count = min(max(NUMBERS_DRAWN // numbers, FEWEST_DRAWS), MOST_DRAWS)
    plain = Options(options.seed, options.threads, count, temperature=options.temperature[-1:])
    draws = real_sampling.sample("sample", graph, plain).fields
    # Chains must not come back from the very draws that the reference was fitted to.
    few, fitted = ({n: a[part] for n, a in draws.items()} for part in (slice(8), slice(8, None)))
    path, (chains, tolerance, most_work) = (
        GaussianPath(graph, options, fitted),
        budget_for(numbers, options),
    )
    first = {name: each[0] for name, each in draws.items()}
    constants = float(score(worked_out(graph, first), first).energy) - path.own_energy(draws)
    legal = path.legal_starts(chains)
    others, knots = {"point": path.point_of(few)}, np.linspace(0, 1, INTERVALS + 1) ** 2
    ratio = path.log_ratio(legal.ends, others, knots, tolerance, most_work)
    found = estimate_of([legal, ratio], tolerance)
    found.log_z += float(path.log_z) - constants / options.temperature[-1]
    return found, draws

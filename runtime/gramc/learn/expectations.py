"""The E-step of one data set: a problem and params in; log Z, its gradient and statistics out.

Each data set has two distributions. Its posterior has the observations and the given fields, and
its prior has neither. The log likelihood is the difference of their log Z.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.dependence import Dependence
from gramc.evidence.frequencies import add_frequencies
from gramc.evidence.gradient import Gradient, add_slopes, mean_energy_gradient, needed_for
from gramc.evidence.partition import expectations
from gramc.graph.expectations import Expectations
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.graph.operations import refuse_unsolvable
from gramc.graph.problem import Fields, Problem
from gramc.graph.rewrite import for_solvers
from gramc.learn.excerpts import Excerpt
from gramc.learn.metric import slope_covariance
from gramc.learn.observed import BoundObservation, observed_with
from gramc.learn.space import Params, ParamSpace
from gramc.learn.statistics import PooledData, SufficientStatistics
from gramc.plan import make_plan
from gramc.solvers import discrete
from gramc.solving import Options


class Sums(NamedTuple):
    log_z: float
    gradient: Gradient  # of `log_z`, by the weights
    statistics: list[SufficientStatistics]  # of the observations whose params have an M-step


def _factor_of(graph: FactorGraph, observed: BoundObservation) -> Factor | None:
    """The factor that is the observation, unless a rewrite has split it."""
    own = [each for each in graph.factors if each.name == observed.observation.name]
    whole = len(own) == 1 and (own[0].sites, own[0].box) == (observed.unknowns, observed.box)
    return own[0] if whole else None


def _chances(
    graph: FactorGraph, observed: Sequence[BoundObservation], found: Expectations
) -> list[Array]:
    factors = ((each, _factor_of(graph, each)) for each in observed)
    return [each.chances(found.marginals[f] if f else None) for each, f in factors]


def summed(
    graph: FactorGraph,
    weights: Collection[str],
    observed: Sequence[BoundObservation],
    options: Options,
) -> tuple[Expectations, list[Array]]:
    """Exactly: what the gradient by the weights needs, and the chances of each observation."""
    needed = needed_for(graph, weights)
    own = [factor for each in observed if (factor := _factor_of(graph, each))]
    needed = replace(needed, factors=[*needed.factors, *own], by_point=[*needed.by_point, *own])
    found = expectations(graph, needed, options)
    return found, _chances(graph, observed, found)


class ModelSide:
    """The posterior or the prior of one data set, as the params vary."""

    def __init__(self, problem: Problem, space: ParamSpace, dependence: Dependence | None) -> None:
        """`dependence` is that on the weights, if there are any."""
        self._dependence, self._varied = dependence, dependence.varied if dependence else set()
        self._weights = [name for name, role in space.roles.items() if not role.step]
        self._linear = all(space.roles[name].linear for name in self._weights)
        self._graph = for_solvers(problem, {*space.roles, *self._varied}).as_a(FactorGraph)
        refuse_unsolvable("fit", self._graph)
        self._space, self._start, self.problem = space, space.start, problem
        self.pools = self._pools(problem)
        self._latest: tuple[FactorGraph, Expectations | None] = self._graph, None
        self._usage: dict[str, Array] = {}  # of the arcs by given fields, which no weight changes

    def _pools(self, problem: Problem) -> list[PooledData]:
        pooled = [name for name, role in self._space.roles.items() if role.step]
        observed = () if problem.free_reals else observed_with(problem, pooled)
        present = {term.name for term in self.problem.program.terms if term.kind == "observe"}
        return [PooledData(o, self._start) for o in observed if o.observation.name in present]

    @cached_property
    def _excerpt(self) -> Excerpt | None:
        return Excerpt.of(self._graph, {*self._space.roles, *self._varied})

    @cached_property
    def _pools_of_excerpt(self) -> list[PooledData]:
        return self._pools(self._excerpt.graph) if self._excerpt else []

    def graph(self, params: Params) -> FactorGraph:
        graph = self._graph.with_data(params)
        return self._dependence.grammars.applied(graph) if self._dependence else graph

    @cached_property
    def exact(self) -> bool:
        """Whether it can be summed at a cost that bears repeating."""
        graph = self.graph(self._start)
        if not graph.free:
            return True
        whole = all(_factor_of(graph, p.observed) for p in self.pools if p.observed.unknowns)
        return whole and make_plan("mean", graph).method == "exact"

    def _sums(
        self, graph: FactorGraph, found: Expectations, statistics: Iterable[SufficientStatistics]
    ) -> Sums:
        gradient = Gradient()
        if self._dependence:
            drawn, found.usage = set(found.usage), self._usage | found.usage
            gradient = mean_energy_gradient(graph, self._varied, found)
            self._usage = {name: each for name, each in found.usage.items() if name not in drawn}
            self._dependence.at(graph).through_defaults(gradient)
            gradient = {name: np.negative(gradient[name], gradient[name]) for name in self._weights}
        return Sums(found.log_z, gradient, list(statistics))

    def exactly(self, params: Params, options: Options) -> Sums:
        pools, self._latest = self._pools_of_excerpt, (self.graph(params), None)
        if (excerpt := self._excerpt) and (
            found := excerpt.expectations(graph := excerpt.graph.with_data(params))
        ):
            chances = _chances(graph, [pool.observed for pool in pools], found)
        else:
            graph, pools = self._latest[0], self.pools
            found, chances = summed(graph, self._varied, [p.observed for p in pools], options)
            self._latest = graph, found
        return self._sums(graph, found, map(PooledData.statistics, pools, chances))

    def _latest_marginals(self) -> tuple[FactorGraph, dict[Factor, Array]]:
        """At each site, which an excerpt does not tell."""
        graph, found = self._latest
        return graph, (found or summed(graph, self._varied, (), Options(0, 1))[0]).marginals

    def covariance(self, space: ParamSpace, points: int) -> Array:
        """About log Z's Hessian by those weights, at the latest params."""
        graph, marginals = self._latest_marginals()
        return slope_covariance(graph, marginals, space, points)

    def variances(self) -> Gradient:
        """About the diagonal of log Z's Hessian, at the latest params: as if the choices of a
        factor were independent events."""
        graph, marginals = self._latest_marginals()
        totals = {name: np.zeros(graph.data[name].shape) for name in self._weights}
        for factor, chances in marginals.items():
            spread, formula = chances * (1 - chances), factor.term.formula
            add_slopes(totals, graph, formula, factor.sites, factor.box, spread, squared=True)
        return totals

    def log_z(self, params: Params, options: Options) -> float:
        found = (own := self._excerpt) and own.expectations(own.graph.with_data(params))
        return (found or summed(self.graph(params), (), (), options)[0]).log_z

    @cached_property
    def _labelled(self) -> Sums:
        return self.exactly(self._start, Options(0, 1))

    def up_to_a_constant(self, params: Params, options: Options) -> Sums:
        """As `exactly`. Full labels are read just once, unless a weight acts non-linearly."""
        if self._graph.free or not self._linear:
            return self.exactly(params, options)
        _, gradient, statistics = self._labelled
        parts = [np.vdot(slope, params[name]) for name, slope in gradient.items()]
        parts += [-each.energies(params).sum() for each in statistics]
        return Sums(math.fsum(parts), gradient, statistics)

    def of_draws(self, graph: FactorGraph, draws: Fields) -> Sums:
        """Estimates from fields with a leading axis of draws. They give no log Z."""
        found = Expectations("draws", math.nan)
        add_frequencies(found, graph, needed_for(graph, self._varied), [draws])
        statistics = (pool.statistics(pool.observed.frequencies(draws)) for pool in self.pools)
        return self._sums(graph, found, statistics)

    def roughly(self, params: Params, options: Options) -> list[SufficientStatistics]:
        """By the quickest method, whatever its bias: good enough to choose among starts."""
        if self.exact:
            return self.up_to_a_constant(params, options).statistics
        beliefs = discrete.marginals(self.graph(params), options).probabilities
        return [pool.statistics(pool.observed.believed(beliefs)) for pool in self.pools]

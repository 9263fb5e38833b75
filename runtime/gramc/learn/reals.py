"""The posterior or the prior of a data set with unknown real fields, which only draws can follow.

Params and draws go in. Each draw is then data, and the expectations are their mean.
"""

import math
from dataclasses import replace

from gramc.graph.factor_graph import FactorGraph
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.learn.expectations import ModelSide, Sums
from gramc.solving import Options


class RealSide(ModelSide):
    exact = False

    def of_draws(self, graph: FactorGraph, draws: Fields) -> Sums:
        count, problem = len(next(iter(draws.values()))), self.problem
        params = {name: graph.data[name] for name in self._space.roles}
        found = Sums(math.nan, {}, [])
        for number in range(count):
            fields = {name: each[number] for name, each in draws.items()}
            known = problem.known | {name: fields[name] for name in problem.free}
            given = replace(problem, known=known, pinned={}, pinned_reals={})
            given = worked_out(given, fields, only_for=given.all_terms)
            own = ModelSide(given, self._space, self._dependence).exactly(params, Options(0, 1))
            found.statistics.extend(replace(s, weights=s.weights / count) for s in own.statistics)
            for name, slope in own.gradient.items():
                found.gradient[name] = found.gradient.get(name, 0) + slope / count
        return found

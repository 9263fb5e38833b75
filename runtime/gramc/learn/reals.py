"""The posterior or the prior of a data set with unknown real fields, as Markov chains follow it.

Params and draws go in. Each draw is then data, and the expectations are their mean.
"""

import math
from dataclasses import replace

import numpy as np

from gramc.graph.factor_graph import FactorGraph
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.learn.expectations import ModelSide, Sums
from gramc.mcmc.hmc import Hmc
from gramc.solvers.real_chains import RealSampler
from gramc.solving import Options

PATHS, TUNING_PATHS = 4, 12  # of HMC in a step: a few make a draw nearly independent of the last
STALE = 0.5  # an acceptance, where tuning aims at 0.8


class RealSide(ModelSide):
    exact = False
    _tuned: Hmc | None = None
    _steps = 0

    def redrawn(self, graph: FactorGraph, options: Options) -> Fields:
        """The chains, moved on from `options.start` under these params. Tuning costs more than
        moving, so it is redone only at steps that double, and once it has gone stale."""
        self._steps += 1
        tuned = None if self._steps.bit_count() == 1 else self._tuned
        sampler = RealSampler(graph, options, "distribution", paths=PATHS * options.draws)
        chains, hmc = sampler.chains(options.draws, []), sampler.hmc
        if tuned:
            hmc.step, hmc.length = tuned.step, tuned.length
            hmc.leapfrog.scales[:] = tuned.leapfrog.scales
            hmc.load({})
        else:
            chains.advance(np.ones(TUNING_PATHS), tuning=TUNING_PATHS)
        chains.advance(np.ones(PATHS))
        self._tuned = hmc if hmc.diagnostics()["acceptance"] > STALE else None
        return chains.fields()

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

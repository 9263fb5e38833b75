"""Annealed importance sampling (Neal, 2001) between two values of β, with a check by its reverse.

A factor graph and draws at the first β go in. Out come the log of the ratio of the two partition
functions, its error, and draws at the second β.

The mean log weight of chains that go forward lies below that log, and the same of chains that come
back lies above it (Grosse et al., 2015). Some come back from states that the forward chains may
never have found. So a phase that was missed opens a gap between the two, which becomes the error.
"""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Chains, joined
from gramc.mcmc.samplers import gibbs_moves, gibbs_sampler
from gramc.mcmc.totals import Totals
from gramc.solving import Options
from gramc_compiler.ir.program import ENERGY

INTERVALS = 32  # of the schedule; within each, β moves evenly
SWEEPS_A_STEP = 4  # of single sites, since a look at the energy costs more than such a sweep
GROWTH = 8  # each run is at most so much longer than the one that tuned its schedule
RETURNING = 8  # one chain comes back from each kind of state for so many that go forward
# Log weights that vary more than this leave under a third of the chains effective.
MOST_VARIANCE = 1.2
WORK_A_LOOK, WORK_A_STEP = 0.5, 2000  # nanoseconds: for each site of each chain, and in Python
NEARLY_ZERO = 1e-30  # a β that still keeps hard rules
_RUNS, _RESAMPLING = 161, 162  # the purposes of random keys


@dataclass(frozen=True)
class LogRatio:
    value: float
    error: float
    bracketed: bool  # whether the error is half the gap between bounds, and not a standard error
    ends: Fields  # equally weighted
    sweeps: int


class Annealer:
    def __init__(self, graph: FactorGraph, options: Options) -> None:
        self.graph, self.options, self._totals = graph, options, Totals(graph)
        self._every = 1 if gibbs_moves(graph).why_blocks else SWEEPS_A_STEP
        self._runs, self.work = 0, 0.0

    def chains(self, start: Fields) -> Chains:
        """With random numbers of their own."""
        self._runs += 1
        options = replace(self.options, seed=int(self.options.key(_RUNS, self._runs)))
        return gibbs_sampler(self.graph).make(options, start, False)

    def _log_weights(
        self, start: Fields, knots: Array, steps: int, burn_in: int = 0
    ) -> tuple[Array, Fields]:
        """[interval, chain], with so many steps in each interval; and where the chains end."""
        chains = self.chains(start)
        chains.advance(np.full(burn_in * self._every, max(knots[0], NEARLY_ZERO)))
        energy = self._totals.energies(chains.fields())
        found = np.empty((len(knots) - 1, len(energy)))
        for interval, first in enumerate(knots[:-1]):
            betas = np.linspace(first, knots[interval + 1], steps + 1)[1:].clip(NEARLY_ZERO)
            total = energy
            for states in chains.watched(betas.repeat(self._every), self._every):
                looks = self._totals(states)[ENERGY]
                total, energy = total + looks.sum(axis=0), looks[-1]
            found[interval] = (total - energy) * (first - knots[interval + 1]) / steps
        a_step = WORK_A_STEP + WORK_A_LOOK * len(energy) * self.graph.free_sites
        self.work += chains.work + a_step * steps * len(found)
        return found, chains.fields()

    def _resampled(self, fields: Fields, log_weights: Array) -> Fields:
        """Systematically, so that equal weights keep every chain; and in a random order."""
        random = np.random.default_rng(self.options.key(_RESAMPLING, self._runs))
        count, running = len(log_weights), np.exp(log_weights - log_weights.max()).cumsum()
        taken = np.searchsorted(running, (np.arange(count) + random.random()) / count * running[-1])
        taken = random.permutation(taken.clip(max=count - 1))
        return {name: each[taken] for name, each in fields.items()}

    def _run(
        self, start: Fields, others: Fields, knots: Array, steps: int
    ) -> tuple[LogRatio, Array]:
        """With the variance that each interval adds to the log weights."""
        parts, ends = self._log_weights(start, knots, steps)
        forward = parts.sum(axis=0)
        count, lower, variance = len(forward), forward.mean(), forward.var(ddof=1)
        ends, few = self._resampled(ends, forward), max(count // RETURNING, 2)
        own = {name: each[:few] for name, each in ends.items()}
        rivals = {name: each[np.arange(few) % len(each)] for name, each in others.items()}
        back = self._log_weights(joined([own, rivals]), knots[::-1], steps, burn_in=4 * steps)[0]
        gap = -back.sum(axis=0).reshape(2, few).mean(axis=1).min() - lower
        sweeps = steps * INTERVALS * self._every
        # Normal log weights have a gap equal to their variance. A nat more allows for phases that
        # both directions visit, but in other proportions.
        if variance > MOST_VARIANCE or gap > variance + 4 * math.sqrt(variance / few) + 1:
            half = max(gap, variance) / 2
            ratio = LogRatio(lower + half, half + math.sqrt(variance / few), True, ends, sweeps)
        else:
            weights = np.exp(forward - lower)
            # A sample's own spread misses the heavy tail that such weights have.
            relative = max(weights.var(ddof=1) / weights.mean() ** 2, math.expm1(variance))
            value = lower + math.log(weights.mean())
            ratio = LogRatio(value, math.sqrt(relative / count), False, ends, sweeps)
        return ratio, parts.var(axis=1)

    def log_ratio(
        self, start: Fields, others: Fields, knots: Array, tolerance: float, most_work: float
    ) -> LogRatio:
        """Runs longer and longer, until the error is within `tolerance` or the work is spent.

        `start` has exact draws at the first of `knots`, which are a first schedule. `others` are
        legal states that chains at the last might fail to find.
        """
        steps, options = 1, self.options
        asked = options.sweeps and -(-options.sweeps // (INTERVALS * self._every))
        while True:
            before, began = self.work, time.monotonic()
            ratio, variances = self._run(start, others, knots, steps)
            growth = GROWTH if ratio.bracketed else 1.3 * (ratio.error / tolerance) ** 2
            room = (most_work - self.work) / (self.work - before)
            if options.deadline is not None:
                room = (options.deadline - time.monotonic()) / (time.monotonic() - began)
            if asked:
                growth = room = asked / steps
            elif ratio.error <= tolerance and steps >= GROWTH and not ratio.bracketed:
                return ratio
            if room <= 1 + (not asked):
                return ratio
            # A long last run needs no more tuning than one of an eighth of its length gives.
            growth = min(max(growth, 1 + (not asked)), room)
            growth = growth if growth <= 2 * GROWTH else min(GROWTH, growth / GROWTH)
            steps, knots = max(round(steps * growth), steps + 1), _retuned(knots, variances)


def _retuned(knots: Array, variances: Array) -> Array:
    """Intervals that add equal variance, which gives the least in all. A tenth of the steps stay
    where they were, in case the chains were quiet there by chance."""
    lengths = np.sqrt(variances)
    lengths += 0.1 * lengths.mean() or 1
    along = np.concatenate([[0], lengths.cumsum()])
    return np.asarray(np.interp(np.linspace(0, along[-1], len(knots)), along, knots))

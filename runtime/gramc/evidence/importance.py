"""log Z of discrete fields where no exact method serves: a factor graph in, an estimate out.

Z is the number of legal configurations, times a ratio that annealing from β = 0 gives. That number
is exact where the hard rules alone are lines or narrow. Otherwise it too comes from annealing,
which begins with all chains tied to one legal state, and lets go.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.constraints.legal import legal_starts
from gramc.evidence.annealing import (
    INTERVALS,
    RETURNING,
    Annealer,
    LogRatio,
    budget_for,
    estimate_of,
)
from gramc.evidence.frequencies import add_frequencies
from gramc.exact.elimination import expectations as by_elimination
from gramc.exact.lines import expectations as along_lines
from gramc.exact.lines.tables import finite_part
from gramc.graph.expectations import Expectations, Needed
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.hard_rules import hard_rules_with_costs, only_hard_rules
from gramc.graph.problem import Fields
from gramc.graph.score import constant_energy, score
from gramc.mcmc.chains import Chains
from gramc.mcmc.samplers import gibbs_moves, gibbs_sampler
from gramc.mcmc.totals import Totals
from gramc.plan import make_plan
from gramc.solvers import discrete
from gramc.solving import Options
from gramc_compiler.ir.program import ENERGY

SWEEPS_A_STEP = 4  # of single sites, since a look at the energy costs more than such a sweep
# Nanoseconds: in Python for each batch of looks, and for each site of a look at bytes or at bits.
WORK_A_BATCH, WORK_A_BYTE, WORK_A_BIT = 1.2e5, 1.3, 0.05
NEARLY_ZERO = 1e-30  # a β that still keeps hard rules
_CHAINS = 161  # the purpose of a random key
TIED = 12  # nats by which all other states together are less likely than the one they are tied to
SITES_FOR_A_GRADIENT, MOST_LOOKS = 2**26, 256  # about a second's counting


class Cooling(Annealer):
    """The path exp(−β · energy), by Gibbs moves."""

    def __init__(self, graph: FactorGraph, options: Options) -> None:
        super().__init__(options, 1 if gibbs_moves(graph).why_blocks else SWEEPS_A_STEP)
        self.graph, self._totals, self._made = graph, Totals(graph), 0

    def chains(self, start: Fields) -> Chains:
        """With random numbers of their own."""
        self._made += 1
        options = replace(self.options, seed=int(self.options.key(_CHAINS, self._made)))
        return gibbs_sampler(self.graph).make(options, start, False)

    def log_weights(
        self, start: Fields, knots: Array, steps: int, burn_in: int
    ) -> tuple[Array, Fields]:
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
                a_site = WORK_A_BIT if states.storage and states.storage.bits else WORK_A_BYTE
                self.work += WORK_A_BATCH + a_site * looks.size * self.graph.free_sites
            found[interval] = (total - energy) * (first - knots[interval + 1]) / steps
        self.work += chains.work
        return found, chains.fields()


def _legal_ones(
    graph: FactorGraph, options: Options, chains: int, tolerance: float, most_work: float
) -> LogRatio:
    """The log of their number, and uniform draws."""
    hard, plain = only_hard_rules(graph), Options(options.seed, options.threads, chains)
    if (plan := make_plan("sample", hard)).method == "exact":
        log_z = (by_elimination if plan.eliminates else along_lines).expectations(
            hard, Needed(), plain
        )
        return LogRatio(log_z.log_z, 0.0, False, discrete.carry_out(plan, plain).fields, 0)
    legal = legal_starts(graph, plain, 1 + chains // RETURNING)
    distances = {n: 1.0 * (f[0][..., None] != range(graph.symbols(n))) for n, f in legal.items()}
    tied = {name: each[:1].repeat(chains, axis=0) for name, each in legal.items()}
    others = {name: each[1:] for name, each in legal.items()}
    coldest = math.log(sum(each.size for each in distances.values())) + TIED
    annealer = Cooling(
        hard_rules_with_costs(graph, distances), replace(options, seed=options.seed + 1)
    )
    knots = coldest * np.linspace(1, 0, INTERVALS + 1) ** 2
    return annealer.log_ratio(tied, others, knots, tolerance, most_work)


def _has_costs(graph: FactorGraph) -> bool:
    """Whether legal configurations may differ in energy."""
    automata = (rule.automaton for rule in graph.rules)
    weighted = (
        finite_part(c).any() for each in automata for c in (each.cost, each.start, each.end)
    )
    return any(factor.term.kind != "forbid" for factor in graph.factors) or any(weighted)


def _looks(annealer: Cooling, ratio: LogRatio, beta: float) -> Iterator[Fields]:
    """Further draws from the chains' ends, over about as many sweeps as an eighth of their run."""
    chains = annealer.chains(ratio.ends)
    looks = min(
        max(SITES_FOR_A_GRADIENT // (chains.count * annealer.graph.free_sites), 1), MOST_LOOKS
    )
    for _ in range(looks):
        chains.advance(np.full(max(ratio.sweeps // (8 * looks), 1), beta))
        yield chains.fields()


def annealed_expectations(graph: FactorGraph, needed: Needed, options: Options) -> Expectations:
    beta = 1 / options.temperature[-1]
    chains, tolerance, most_work = budget_for(graph.free_sites, options)
    options = replace(options, method=None, start={}, record=(), progress=False, temperature=(1.0,))
    if not (needed or _has_costs(graph)):
        legal = _legal_ones(graph, options, chains, tolerance, most_work)
        found = estimate_of([legal], tolerance)
        found.log_z -= beta * constant_energy(graph)
        return found
    legal = _legal_ones(
        graph, options.within_share(1 / 2), chains, tolerance / math.sqrt(2), most_work / 2
    )
    annealer, energies = Cooling(graph, options), score(graph, legal.ends).energy
    lowest = discrete.solve(
        "map", graph, replace(options.within_share(1 / 8), sweeps=None, tolerance=None)
    )
    others = {name: each[None] for name, each in lowest.fields.items()}
    if score(graph, others).broken:
        others = legal.ends
    # Geometric steps from where the energy is first felt, so that no scale of it is stepped over.
    felt = min(1 / max(float(np.std(energies)), 1e-300), beta / INTERVALS)
    knots = np.concatenate([[0], np.geomspace(felt, beta, INTERVALS)])
    rest = math.sqrt(max(tolerance**2 - legal.error**2, tolerance**2 / 2))
    ratio = annealer.log_ratio(
        legal.ends, others, knots, rest, most_work / (1 + bool(legal.sweeps))
    )
    found = estimate_of([legal, ratio], tolerance)
    if needed:
        add_frequencies(found, graph, needed, _looks(annealer, ratio, beta))
    return found

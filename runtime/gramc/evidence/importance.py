"""log Z where no exact method serves: a factor graph in, an estimate with its error out.

Z is the number of legal configurations, times a ratio that annealing from β = 0 gives. That number
is exact where the hard rules alone are lines or narrow. Otherwise it too comes from annealing,
which begins with all chains tied to one legal state, and lets go.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramc.constraints.legal import legal_starts
from gramc.evidence.annealing import INTERVALS, Annealer, LogRatio
from gramc.evidence.frequencies import add_frequencies
from gramc.exact.elimination import expectations as by_elimination
from gramc.exact.lines import expectations as along_lines
from gramc.graph.expectations import Expectations, Needed
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.hard_rules import hard_rules_with_costs, only_hard_rules
from gramc.graph.problem import Fields
from gramc.graph.score import score
from gramc.plan import make_plan
from gramc.solvers import discrete
from gramc.solving import Options

TOLERANCE = 0.02  # in log Z: 2% of Z
# Nanoseconds of one core: a few seconds; or a few minutes, for a run that gives its `tolerance`.
DEFAULT_WORK, WORK_FOR_A_TOLERANCE = 4e9, 2e11
CHAINS, FEWEST_CHAINS, SITES_IN_ALL = 64, 16, 2**22
TIED = 12  # nats by which all other states together are less likely than the one they are tied to
SITES_FOR_A_GRADIENT, MOST_LOOKS = 2**26, 256  # about a second's counting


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
    legal = legal_starts(graph, plain, FEWEST_CHAINS)
    distances = {n: 1.0 * (f[0][..., None] != range(graph.symbols(n))) for n, f in legal.items()}
    tied = {name: each[:1].repeat(chains, axis=0) for name, each in legal.items()}
    others = {name: each[1:] for name, each in legal.items()}
    coldest = math.log(sum(each.size for each in distances.values())) + TIED
    annealer = Annealer(
        hard_rules_with_costs(graph, distances), replace(options, seed=options.seed + 1)
    )
    knots = coldest * np.linspace(1, 0, INTERVALS + 1) ** 2
    return annealer.log_ratio(tied, others, knots, tolerance, most_work)


def _looks(annealer: Annealer, ratio: LogRatio, beta: float) -> Iterator[Fields]:
    """Further draws from the chains' ends, over about as many sweeps as an eighth of their run."""
    chains = annealer.chains(ratio.ends)
    looks = min(
        max(SITES_FOR_A_GRADIENT // (chains.count * annealer.graph.free_sites), 1), MOST_LOOKS
    )
    for _ in range(looks):
        chains.advance(np.full(max(ratio.sweeps // (8 * looks), 1), beta))
        yield chains.fields()


def annealed_expectations(graph: FactorGraph, needed: Needed, options: Options) -> Expectations:
    beta, tolerance = 1 / options.temperature[-1], options.tolerance or TOLERANCE
    most_work = DEFAULT_WORK if options.tolerance is None else WORK_FOR_A_TOLERANCE
    chains = min(max(SITES_IN_ALL // graph.free_sites, FEWEST_CHAINS), CHAINS)
    options = replace(options, method=None, start={}, record=(), progress=False, temperature=(1.0,))
    legal = _legal_ones(
        graph, options.within_share(1 / 2), chains, tolerance / math.sqrt(2), most_work / 2
    )
    annealer, energies = Annealer(graph, options), score(graph, legal.ends).energy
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
    error = math.hypot(legal.error, ratio.error)
    found = Expectations("ais", float(legal.value + ratio.value), error)
    found.diagnostics = {"chains": chains, "sweeps": legal.sweeps + ratio.sweeps}
    if legal.bracketed or ratio.bracketed:
        found.notes.append(
            "Annealing forward and back did not meet, so log Z is the middle of the range between "
            "them, and `error` is half of that range. More `seconds` may narrow it."
        )
    elif error > 2 * tolerance:
        found.notes.append("A smaller error needs more `seconds`.")
    if needed:
        add_frequencies(found, graph, needed, _looks(annealer, ratio, beta))
    return found

"""Simulated annealing, and block descent: an incumbent in, lower energies offered to it."""

from dataclasses import replace

import numpy as np

from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.blocks import block_gibbs
from gramc.mcmc.chains import Chains
from gramc.mcmc.driver import Run
from gramc.mcmc.samplers import Sampler, gibbs_sampler
from gramc.mcmc.starts import starts
from gramc.optimise.incumbent import Incumbent
from gramc.solving import Answer, Options, progress

FROZEN = 1e-5  # a temperature, beside costs of order 1
MOST_MOVES = 16  # sweeps of them
SITES_IN_ALL, MOST_CHAINS = 2**12, 32  # small grids are annealed several times side by side
UPDATES, FEWEST_SWEEPS, MOST_SWEEPS = 2**27, 100, 2**13
LOOKS = 4  # for the lowest energy, over the second half of a run


def by_blocks(graph: FactorGraph) -> Sampler:
    """Lines and strips. Any `sweeps` tells them that they need not reach every legal state."""

    def make(options: Options, start: Fields, tally: bool) -> Chains:
        move = block_gibbs(graph, replace(options, sweeps=1), start)
        return Chains([move], len(start[graph.free[0]]))

    return Sampler("gibbs", True, make)


def descend(best: Incumbent, options: Options, coupling: float, enough: float) -> None:
    """Gives each line or strip its best symbols, until a sweep gains no more than `enough`."""
    chains = by_blocks(best.graph).make(options, best.copies(1), False)
    for _ in range(MOST_MOVES):
        before = best.energy
        chains.advance(np.array([1 / (FROZEN * min(1.0, coupling or 1.0))]))
        best.offer_each(chains.fields())
        if before - best.energy <= enough:
            break


def anneal(best: Incumbent, options: Options, sampler: Sampler, coupling: float) -> Run:
    """Anneals from the incumbent, if there is one. A schedule in `options` replaces the default."""
    graph, sites = best.graph, best.graph.free_sites
    count = min(max(1, SITES_IN_ALL // sites), MOST_CHAINS)
    sweeps = options.sweeps or min(max(FEWEST_SWEEPS, UPDATES // sites), MOST_SWEEPS)
    hot, schedule = coupling or 1.0, options.temperature
    if len(schedule) == 1:
        cold = min(hot, 1.0) / 10
        frozen = max(1, sweeps // 20)
        schedule = (*np.geomspace(hot, cold, sweeps - frozen), *[cold * FROZEN] * frozen)
    options = replace(options, sweeps=sweeps, temperature=schedule)
    start = best.copies(count) or starts(graph, options, sampler.hard, count)
    best.offer_each(start)
    with progress(options, sweeps) as bar:
        run = Run([sampler.make(options, start, False)], options, bar, graph)
        for look in range(LOOKS + 1, 2 * LOOKS + 1):
            run.advance(sweeps * look // (2 * LOOKS) - run.sweeps)
            best.offer_each(run.fields())
    return run


def annealed(graph: FactorGraph, options: Options) -> Answer:
    """The lowest energy that annealing finds, with no bound."""
    best = Incumbent(graph)
    run = anneal(best, options, gibbs_sampler(graph), graph.couplings.scale)
    answer = run.answer("anneal", best.fields, stopped="sweeps")
    notes = ["Annealing gives no bound, so a lower energy may exist."]
    return replace(answer, approximate=False, notes=notes)

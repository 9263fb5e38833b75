"""Simulated annealing, tempering and block descent: an incumbent in, lower energies offered to it.

Their temperatures come from the model's own costs, so they do the same in any units. Their lengths
come from the work that a sweep is counted to take, so a seed gives one result under any load.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.cost_levels import cost_levels
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.blocks import block_gibbs
from gramc.mcmc.chains import Chains
from gramc.mcmc.driver import Run
from gramc.mcmc.samplers import Sampler, gibbs_sampler
from gramc.mcmc.starts import starts
from gramc.mcmc.tempering import WORK_AN_EXCHANGE, Tempering
from gramc.mcmc.totals import Totals
from gramc.optimise.incumbent import Incumbent
from gramc.solving import Answer, Options, progress

# A step up in energy is taken freely at a temperature of its own size, and at an eighth of that
# once in 3,000 tries. Between the two it is worth spending time.
THAWED = 8.0
FROZEN = 1e-5  # of the least step: the temperature of a descent, which float32 can still tell
SEARCH_WORK = 2**27  # nanoseconds: about what a person does not notice
# Energy falls with the logarithm of the sweeps. Past the most, more chains gain more than that.
FEWEST_SWEEPS, MOST_SWEEPS = 64, 2**12
SITES_IN_ALL, MOST_CHAINS = 2**15, 32  # side by side; so many sites still get the most sweeps
LOOKS = 4  # for the lowest energy, over the second half of a run
_EXCHANGES = 151  # the purpose of a random key


def cooling(steps: Iterable[float], count: int) -> Array:
    """Falling temperatures for an energy whose moves cost such `steps`.

    They are geometric, over the temperatures at which some step is neither free nor frozen. So a
    step of 10²⁰ beside one of 1 wastes no time on the twenty decades between them."""
    tops = np.log(np.unique([step for step in steps if 0 < step < math.inf] or [1.0]))[::-1]
    widths = np.minimum(np.append(-np.diff(tops), math.inf), math.log(THAWED))
    begins, along = np.cumsum(widths) - widths, np.linspace(0, widths.sum(), count)
    part = np.searchsorted(begins, along, "right") - 1
    return np.asarray(np.exp(tops[part] - (along - begins[part])))


def _steps(graph: FactorGraph) -> list[float]:
    """A site's own cost above every coupling is no barrier: it only fixes that site."""
    joint, own = ([s for each in kind for s in each.tolist()] for kind in cost_levels(graph))
    most = math.inf if graph.hard or not joint else max(joint)
    return joint + [step for step in own if step < most]


def _frozen(graph: FactorGraph) -> float:
    return FROZEN * min(_steps(graph), default=1.0)


def by_blocks(graph: FactorGraph) -> Sampler:
    """Lines and strips. Any `sweeps` tells them that they need not reach every legal state."""

    def make(options: Options, start: Fields, tally: bool) -> Chains:
        move = block_gibbs(graph, replace(options, sweeps=1), start)
        return Chains([move], len(start[graph.free[0]]))

    return Sampler("gibbs", True, make)


def descend(best: Incumbent, options: Options, enough: float) -> None:
    """Gives each line or strip its best symbols, until a sweep gains no more than `enough`."""
    chains = by_blocks(best.graph).make(options, best.copies(1), False)
    before = math.inf
    while before - best.energy > enough and not options.out_of_time():
        before = best.energy
        chains.advance(np.array([1 / _frozen(best.graph)]))
        best.offer_each(chains.fields())


def _advance(run: Run, until: int) -> None:
    """In steps that at most double, so that the deadline is heard."""
    while run.sweeps < until and not run.options.out_of_time():
        step = 1 + run.sweeps // 8 if run.options.deadline else until
        run.advance(min(step, until - run.sweeps))


def _quenched(chains: Chains, graph: FactorGraph, sweeps: int) -> Fields:
    chains.advance(np.full(sweeps, 1 / _frozen(graph)))
    return chains.all_fields()


def anneal(best: Incumbent, options: Options, sampler: Sampler, work: float) -> Run:
    """From the incumbent, if there is one. A schedule in `options` replaces the default, and its
    `sweeps` replace as many as `work` pays for."""
    graph, own = best.graph, len(options.temperature) == 1
    count = min(max(1, int(SITES_IN_ALL * work / SEARCH_WORK) // graph.free_sites), MOST_CHAINS)
    start = best.copies(count) or starts(graph, options, sampler.hard, count)
    best.offer_each(start)
    if own:
        options = replace(options, temperature=tuple(cooling(_steps(graph), 2).tolist()))
    chains = sampler.make(replace(options, sweeps=options.sweeps or 1), start, False)
    if not (sweeps := options.sweeps):
        chains.advance(np.array([1 / options.temperature[0]]))
        sweeps = int(min(max(FEWEST_SWEEPS, work / (chains.work or math.inf)), MOST_SWEEPS))
    if own:
        last = max(1, sweeps // 20)  # in which each chain rolls to the foot of its valley
        schedule = (*cooling(_steps(graph), sweeps - last).tolist(), *[_frozen(graph)] * last)
        options = replace(options, temperature=schedule)
    options = replace(options, sweeps=sweeps)
    with progress(options, sweeps) as bar:
        run = Run([chains], options, bar, graph)
        for look in range(LOOKS + 1, 2 * LOOKS):
            _advance(run, sweeps * look // (2 * LOOKS))
            if options.out_of_time():
                break
            best.offer_each(run.fields())
        _advance(run, sweeps)
    best.offer_each(run.fields() if run.sweeps == sweeps else _quenched(chains, graph, 2))
    return run


def temper(best: Incumbent, options: Options, sampler: Sampler, work: float) -> Fields:
    """Parallel tempering from the incumbent. Returns its replicas, each at a local minimum; or
    nothing, if `work` would not pay for a state to cross the ladder and come back."""
    graph, totals = best.graph, Totals(best.graph)
    hot, cold = cooling(_steps(graph), 2).tolist()
    options = replace(options, sweeps=1, temperature=(hot, cold))

    def energies(chains: Chains) -> Array:
        found = totals.energies(fields := chains.all_fields())
        if found[least := found.argmin()] < best.energy:
            best.offer({name: each[least] for name, each in fields.items()})
        return found

    ladder = Tempering(
        lambda fields: sampler.make(options, fields, False).moves,
        energies,
        best.copies(1),
        cold / hot,
        options.key(_EXCHANGES),
    )
    ladder.advance(np.array([1 / cold]))
    # Sweeps and exchanges share the time evenly.
    sweep = sum(move.work for move in ladder.moves)
    ladder.period = max(1, int(WORK_AN_EXCHANGE / (sweep or math.inf)))
    if not sweep or 2 * len(ladder.rungs) * ladder.period * sweep > work:
        return {}
    while ladder.work < work and ladder.exchanges < MOST_SWEEPS // 16 and not options.out_of_time():
        tuning = MOST_SWEEPS * ladder.period * (ladder.work < work / 2)
        ladder.advance(np.full(ladder.period, 1 / cold), tuning=tuning)
    replicas = sampler.make(options, ladder.all_fields(), False)
    best.offer_each(found := _quenched(replicas, graph, LOOKS))
    return found


def annealed(graph: FactorGraph, options: Options, work: float = SEARCH_WORK) -> Answer:
    """The lowest energy that annealing finds, with no bound."""
    best = Incumbent(graph)
    run = anneal(best, options, gibbs_sampler(graph), work)
    stopped = "sweeps" if run.sweeps == run.options.sweeps else "seconds"
    answer = run.answer("anneal", best.fields, stopped=stopped)
    notes = ["Annealing gives no bound, so a lower energy may exist."]
    return replace(answer, approximate=False, notes=notes)

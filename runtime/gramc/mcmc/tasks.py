"""`sample` and `mean` of discrete fields by MCMC: a graph and a sampler in, an answer out."""

import math
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Chains
from gramc.mcmc.diagnostics import AGREED, DRIFTING, SymbolMonitor
from gramc.mcmc.driver import Run, StoppingRule
from gramc.mcmc.samplers import Sampler
from gramc.mcmc.starts import dispersed, starts
from gramc.mcmc.symmetry import Symmetry, symmetry_of
from gramc.solving import Answer, Options, progress

FEWEST_CHAINS = 4
# Small grids get more chains, which cost little and tell rare modes and give finer probabilities.
MOST_CHAINS = {"sample": 64, "mean": 1024}
SITES_IN_ALL = 2**15
MOST_SWEEPS = 2**21
# A trial has so many sweeps. While R̂ is hopeful it may go on, for about as long as it would take
# to compile and run another sampler.
TRIAL_SWEEPS, TRIAL_UPDATES = 4000, 2**30
PRECISE, PRECISE_ENOUGH, UPDATES_FOR_PRECISION = 0.01, 0.04, 2**28  # root mean square errors
LARGE = 2**12  # sites
_SHUFFLE, _HALVES = 131, 132  # purposes of random keys


def _chain_count(graph: FactorGraph, task: str) -> int:
    return min(max(SITES_IN_ALL // graph.free_sites // 4 * 4, FEWEST_CHAINS), MOST_CHAINS[task])


def _starts(
    graph: FactorGraph, options: Options, sampler: Sampler, chains: int, alike: bool
) -> Fields:
    if alike:
        return starts(graph, options, sampler.hard, chains)
    return dispersed(graph, options, sampler.hard, chains, sampler.beliefs)


def _stopping_rule(graph: FactorGraph, sampler: Sampler, chains: int) -> StoppingRule:
    if sampler.on_trial:
        return StoppingRule(TRIAL_SWEEPS, overtime=TRIAL_UPDATES // (chains * graph.free_sites))
    return StoppingRule(MOST_SWEEPS)


def sample(graph: FactorGraph, options: Options, sampler: Sampler) -> Answer:
    """Each draw is the end of a chain. More draws than were watched get chains as long."""
    with progress(options, options.sweeps) as bar:

        def begun(chains: int, alike: bool) -> Run:
            start = _starts(graph, options, sampler, chains, alike)
            return Run([sampler.make(options, start, False)], options, bar, graph)

        def finished(run: Run, sweeps: int) -> Run:
            run.burn_in(sweeps // 2 * run.tunes)
            run.advance(sweeps - run.sweeps)
            return run

        if options.sweeps:
            run = finished(begun(options.draws, alike=True), options.sweeps)
            return run.answer(sampler.method, run.fields())
        count, symmetry = _chain_count(graph, "sample"), symmetry_of(graph)
        run = begun(count, alike=False)
        monitor = SymbolMonitor(run.fields, graph, symmetry)
        r_hat = run.converge(monitor, _stopping_rule(graph, sampler, count))
        if options.draws > count:
            bar.total = 2 * run.sweeps
            run = finished(begun(options.draws, alike=bool(options.start)), run.sweeps)
    fields = {name: field[: options.draws] for name, field in run.fields().items()}
    fields = symmetry.shuffle(fields, np.random.default_rng(options.key(_SHUFFLE)))
    return run.answer(sampler.method, fields, r_hat=r_hat, chains=count)


def mean(graph: FactorGraph, options: Options, sampler: Sampler) -> Answer:
    """Two sets of chains are tallied apart, and their difference measures the error."""
    count, symmetry = _chain_count(graph, "mean"), symmetry_of(graph)
    start = _starts(graph, options, sampler, count, bool(options.sweeps and options.start))
    sets, checks = [], {}
    for half in range(2):
        own = replace(options, seed=int(options.key(_HALVES, half)))
        sets.append(sampler.make(own, {name: a[half::2] for name, a in start.items()}, True))

    probabilities: dict[str, Array] = {}
    error = math.inf

    def shortfall(r_hat: float) -> float:
        nonlocal probabilities, error
        probabilities, error = _estimate(sets, symmetry)
        # Past its trial, a sampler must do as well as any that could take over.
        strict = sampler.on_trial and run.sweeps > TRIAL_SWEEPS
        return 0 if _precise_enough(graph, r_hat, error, run.sweeps * count, strict) else math.inf

    with progress(options, options.sweeps) as bar:
        run = Run(sets, options, bar, graph)
        if options.sweeps:
            run.burn_in(options.sweeps // 4)
            run.advance(options.sweeps - run.sweeps, tally=True)
            probabilities, error = _estimate(sets, symmetry)
        else:
            monitor = SymbolMonitor(run.fields, graph, symmetry)
            rule = _stopping_rule(graph, sampler, count)
            checks["r_hat"] = run.converge(monitor, rule, True, shortfall)
    answer = run.answer(sampler.method, {}, **checks, chains=count, error=error)
    answer.probabilities = probabilities
    return answer


def _estimate(sets: list[Chains], symmetry: Symmetry) -> tuple[dict[str, Array], float]:
    """The tallied probabilities, and the error of the field that has the most."""
    first, second = (chains.tallies() for chains in sets)
    probabilities, error = {}, 0.0
    for name in first:
        a, b = symmetry.average(name, first[name]), symmetry.average(name, second[name])
        probabilities[name] = (a + b) / 2
        error = max(error, math.sqrt(np.mean(np.abs(a - b).max(axis=-1) ** 2)) / 2)
    return probabilities, error


def _precise_enough(
    graph: FactorGraph, r_hat: float, error: float, sweeps_in_all: int, strict: bool
) -> bool:
    """A large image always has a few small regions that no run turns over. They keep R̂ of its
    totals high for ever, so there it is enough that the probabilities themselves agree."""
    sites = graph.free_sites
    if strict or sites * sweeps_in_all < UPDATES_FOR_PRECISION:
        return r_hat < AGREED and error < PRECISE
    steady = r_hat < DRIFTING or sites * sweeps_in_all > 8 * UPDATES_FOR_PRECISION
    return error < PRECISE_ENOUGH and (r_hat < AGREED or (sites >= LARGE and steady))

"""`sample` and `mean` by Markov chains, for a given number of sweeps or until the chains agree."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.diagnostics import AGREED, Watch
from gramc.mcmc.driver import Run
from gramc.mcmc.starts import dispersed, starts
from gramc.mcmc.symmetry import Symmetry, symmetry_of
from gramc.solving import Answer, Chains, Options, progress
from gramc_compiler.errors import NotConverged

LOOKS = 48  # at the chains, over the second half of a run
FEWEST_CHAINS = 4
# Small grids get more chains, which cost little and tell rare modes and give finer probabilities.
MOST_CHAINS = {"sample": 64, "mean": 1024}
SITES_IN_ALL = 2**15
MOST_SWEEPS, MOST_SECONDS, SWEEPS_BEFORE_GIVING_UP = 2**21, 120.0, 1000
# A trial has so many sweeps. While R̂ is hopeful it may go on, for about as long as it would take
# to compile and run another sampler.
TRIAL_SWEEPS, HOPEFUL, TRIAL_UPDATES = 4000, 3.0, 2**30
PRECISE, PRECISE_ENOUGH, UPDATES_FOR_PRECISION = 0.01, 0.04, 2**28  # root mean square errors
LARGE, DRIFTING = 2**12, 1.6  # sites; R̂
_SHUFFLE, _HALVES = 131, 132  # purposes of random keys


@dataclass
class Sampler:
    method: str
    hard: bool  # whether a start must be searched for
    make: Callable[[Options, Fields, bool], Chains]  # from a start; whether it will tally
    approximate: bool = False
    beliefs: dict[str, Array] | None = None  # rough probabilities, for chains to start from
    on_trial: bool = False  # a dearer one can take over, so it should give up early


def _chain_count(graph: FactorGraph, task: str) -> int:
    return min(max(SITES_IN_ALL // graph.free_sites // 4 * 4, FEWEST_CHAINS), MOST_CHAINS[task])


def _starts(
    graph: FactorGraph, options: Options, sampler: Sampler, chains: int, alike: bool
) -> Fields:
    if alike:
        return starts(graph, options, sampler.hard, chains)
    return dispersed(graph, options, sampler.hard, chains, sampler.beliefs)


def _answer(sampler: Sampler, run: Run, fields: Fields, **diagnostics: Any) -> Answer:
    found = {**run.sets[0].diagnostics, "sweeps": run.sweeps, **diagnostics}
    biased = sampler.approximate or found.get("connectivity") == "failed"
    return Answer(sampler.method, fields, approximate=biased, trace=run.trace, diagnostics=found)


def _rounds(
    run: Run, sampler: Sampler, symmetry: Symmetry, chains: int, tally: bool
) -> Iterator[float]:
    """Doubles the run again and again, and yields R̂ each time, until it gives up."""
    began, watch = time.thread_time(), Watch(run.graph, symmetry)
    run.advance(LOOKS)
    while True:
        between = run.sweeps // LOOKS
        watch.forget()
        run.bar.total = 2 * run.sweeps
        for look in range(1, LOOKS + 1):
            run.advance(between, tally)
            watch.look(run.fields())
            # Looking costs many sweeps, so a round that is plainly lost is not watched to its end.
            if look == LOOKS // 4 and watch.disagreement()[0] > DRIFTING:
                run.advance(between * (LOOKS - look), tally)
                break
        r_hat, what = watch.disagreement()
        yield r_hat
        what = what if r_hat >= AGREED else "the probabilities of single sites"
        late = 2 * (time.thread_time() - began) > MOST_SECONDS
        late &= run.sweeps > SWEEPS_BEFORE_GIVING_UP
        overtime = TRIAL_UPDATES // (chains * run.graph.free_sites) if r_hat < HOPEFUL else 0
        most = max(TRIAL_SWEEPS, overtime) if sampler.on_trial else MOST_SWEEPS
        if late or 2 * run.sweeps > most:
            raise NotConverged(
                f"after {run.sweeps:,} sweeps, dispersed chains still disagree on {what} "
                f"(R̂ = {r_hat:.2f}; below {AGREED} is agreement). The model may have modes that "
                "they cannot cross. Give `sweeps` to take what a run of that length finds."
            )


def sample(graph: FactorGraph, options: Options, sampler: Sampler) -> Answer:
    with progress(options, options.sweeps) as bar:

        def begun(chains: int, alike: bool) -> Run:
            start = _starts(graph, options, sampler, chains, alike)
            return Run(graph, options, [sampler.make(options, start, False)], bar)

        if options.sweeps:
            run = begun(options.draws, alike=True)
            run.advance(options.sweeps)
            return _answer(sampler, run, run.fields())
        count, symmetry = _chain_count(graph, "sample"), symmetry_of(graph)
        run = begun(count, alike=False)
        r_hat = next(
            each for each in _rounds(run, sampler, symmetry, count, tally=False) if each < AGREED
        )
        if options.draws > count:
            sweeps, bar.total = run.sweeps, 2 * run.sweeps
            run = begun(options.draws, alike=bool(options.start))
            run.advance(sweeps)
    fields = {name: field[: options.draws] for name, field in run.fields().items()}
    fields = symmetry.shuffle(fields, np.random.default_rng(options.key(_SHUFFLE)))
    return _answer(sampler, run, fields, r_hat=r_hat, chains=count)


def mean(graph: FactorGraph, options: Options, sampler: Sampler) -> Answer:
    """Two sets of chains are tallied apart, and their difference measures the error."""
    count, symmetry = _chain_count(graph, "mean"), symmetry_of(graph)
    start = _starts(graph, options, sampler, count, bool(options.sweeps and options.start))
    sets = []
    for half in range(2):
        own = replace(options, seed=int(options.key(_HALVES, half)))
        sets.append(sampler.make(own, {name: a[half::2] for name, a in start.items()}, True))
    with progress(options, options.sweeps) as bar:
        run, checks = Run(graph, options, sets, bar), {}
        if options.sweeps:
            run.advance(options.sweeps // 4)
            run.advance(options.sweeps - run.sweeps, tally=True)
            probabilities, error = _estimate(sets, symmetry)
        else:
            for r_hat in _rounds(run, sampler, symmetry, count, tally=True):
                probabilities, error = _estimate(sets, symmetry)
                checks = {"r_hat": r_hat}
                # Past its trial, a sampler must do as well as any that could take over.
                strict = sampler.on_trial and run.sweeps > TRIAL_SWEEPS
                if _precise_enough(graph, r_hat, error, run.sweeps * count, strict):
                    break
    answer = _answer(sampler, run, {}, **checks, chains=count, error=error)
    answer.probabilities = probabilities
    answer.approximate |= checks.get("r_hat", 1) >= AGREED
    return answer


def _estimate(sets: list[Chains], symmetry: Symmetry) -> tuple[dict[str, Array], float]:
    """The probabilities since the last estimate, and the error of the field that has the most."""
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

"""`sample` and `mean` of discrete fields by MCMC: a graph and a sampler in, an answer out."""

import itertools
import math
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import joined
from gramc.mcmc.diagnostics import AGREED
from gramc.mcmc.driver import Run
from gramc.mcmc.escalation import Stage, stages
from gramc.mcmc.jumps import energies_of, isometries, relabellings
from gramc.mcmc.phases import mixture, phases_in, weighed
from gramc.mcmc.samplers import Sampler
from gramc.mcmc.settling import LOOKS, Settling
from gramc.mcmc.starts import constant_starts, dispersed, has_data, neutral_starts, starts
from gramc.mcmc.symmetry import symmetry_of
from gramc.mcmc.tempering import Tempering
from gramc.solving import Answer, Options, Progress, progress
from gramc_compiler.errors import DataError, NotConverged

FEWEST_CHAINS = 4
# Small grids get more chains, which cost little and tell rare modes and give finer probabilities.
MOST_CHAINS = {"sample": 64, "mean": 1024}
SITES_IN_ALL, SITES_A_RUNG, SITES_DRAWN_AT_ONCE = 2**15, 2**12, 2**19
FEWEST_CONSTANTS = 4  # starts, if a field has so many symbols
PATCHY = 0.1  # chains that are stuck at under this share of the sites are in one phase
SHORTEST_GAP = 12  # sweeps between draws: looks cannot time a mode that is quicker than they are
_SHUFFLE, _STAGES, _FRESH, _DRAWS = 131, 132, 136, 137  # purposes of random keys
_NONE = np.zeros(0, int)


def _chain_count(graph: FactorGraph, task: str, sites: int = SITES_IN_ALL) -> int:
    return min(max(sites // graph.free_sites // 4 * 4, FEWEST_CHAINS), MOST_CHAINS[task])


def _taken(fields: Fields, chains: Array) -> Fields:
    return {name: each[chains] for name, each in fields.items()}


def _farthest(fields: Fields, count: int) -> Fields:
    """So many chains, each as unlike those before it as can be."""
    rows = np.hstack([each.reshape(len(each), -1) for each in fields.values()])
    chosen, distances = [0], np.full(len(rows), rows.shape[1])
    while len(chosen) < count:
        distances = np.minimum(distances, (rows != rows[chosen[-1]]).sum(axis=1))
        chosen.append(int(distances.argmax()))
    return _taken(fields, np.array(chosen))


def of_given_length(task: str, graph: FactorGraph, options: Options, sampler: Sampler) -> Answer:
    """`sweeps` sweeps, with no test. `mean` averages the last three quarters."""
    sweeps = options.sweeps or 1
    with progress(options, sweeps) as bar:
        if task == "sample":
            start = starts(graph, options, sampler.hard, options.draws)
            run = Run([sampler.make(options, start, False)], options, bar, graph)
            run.burn_in(sweeps // 2 * run.tunes)
            run.advance(sweeps - run.sweeps)
            return run.answer(sampler.method, run.fields())
        ladders = sampler.method == "tempering"
        count = _chain_count(graph, task, SITES_A_RUNG if ladders else SITES_IN_ALL)
        if options.start:
            start = starts(graph, options, sampler.hard, count)
        else:
            start = dispersed(graph, options, sampler.hard, count, sampler.beliefs)
        settling = Settling(task, graph, options, sampler, start, symmetry_of(graph), bar)
        settling.run.burn_in(sweeps // 4)
        settling.watch(sweeps - sweeps // 4, min(max(sweeps // 32 * 2, 4), 4 * LOOKS))
    answer = settling.run.answer(sampler.method, {}, **settling.diagnostics())
    answer.probabilities = settling.probabilities()
    answer.measures = settling.measurer.measurements(mixed=not settling.verdict.stuck)
    return answer


class Escalation:
    """A run of no given length, in which each stage goes on from the states of the one before."""

    def __init__(self, task: str, graph: FactorGraph, options: Options, bar: Progress) -> None:
        self.task, self.graph, self.options, self.bar = task, graph, options, bar
        self.symmetry = symmetry_of(graph)
        self.reasons: list[str] = []
        self._start: Fields = {}  # the first, which are the most dispersed
        self._runs = itertools.count()

    def _begun(self, sampler: Sampler, start: Fields) -> Settling:
        options = replace(self.options, seed=int(self.options.key(_STAGES, next(self._runs))))
        if sampler.method == "tempering":
            start = _farthest(start, min(_chain_count(self.graph, self.task, SITES_A_RUNG), 128))
        found = Settling(self.task, self.graph, options, sampler, start, self.symmetry, self.bar)
        if self.task == "mean" and self._start:
            found.measurer.try_symmetries(self._start)
        found.run.burn_in(LOOKS * 16 if found.chains.tunes else LOOKS // 2)
        return found

    def _opened(self, stage: Stage) -> tuple[Settling, Array]:
        """Half of the chains start neutral, and the rest constant, or as moved copies. Returns
        the numbers of those that began at extremes."""
        graph, count, sampler = self.graph, _chain_count(self.graph, self.task), stage.sampler
        most = max(count // 4, FEWEST_CONSTANTS)
        constants = constant_starts(graph, self.options, self.symmetry.orbits, most)
        # Without hard rules, constant starts on an image already lie in every phase.
        image = not graph.hard and any(has_data(graph, name) for name in graph.free)
        copies = max(count // 8, not image)
        neutral = max(count // 2, count - copies - most * bool(constants))
        constants *= -(-(count - neutral - copies) // max(len(constants), 1))
        parts = [neutral_starts(graph, self.options, neutral, sampler.beliefs)]
        parts += constants[: max(count - neutral - copies, len({id(each) for each in constants}))]
        start = joined(parts + [_taken(parts[0], np.arange(copies) % neutral)] * (copies > 0))
        settling, self._start = self._begun(sampler, start), start
        if sampler.method == "tempering":
            return settling, _NONE
        if copies:
            self._copy(settling, copies)
        settling.run.burn_in(LOOKS // 2)
        return settling, np.arange(neutral, settling.chains.count)

    def _copy(self, settling: Settling, copies: int) -> None:
        """Puts translated and relabelled copies of the lowest chain in the place of the last."""
        graph, fields = self.graph, settling.chains.fields()
        lowest = _taken(fields, settling.measurer.totals.energies(fields).argmin(0, keepdims=True))
        moves = itertools.islice(itertools.chain(isometries(graph), relabellings(graph)), copies)
        if images := [move.forth(lowest) for move in moves]:
            legal = np.flatnonzero(energies_of(graph, joined(images)) < math.inf)
            kept = _taken(fields, np.arange(settling.chains.count - len(legal)))
            settling.chains.replace(joined([kept, _taken(joined(images), legal)]))

    def answer(self, first: Sampler, alone: bool) -> Answer:
        opening = next(planned := stages(self.graph, first, alone))
        plain, suspects = self._opened(opening)
        anew = replace(self.options, start={}, seed=int(self.options.key(_FRESH)))
        count = max(len(suspects), 2)

        def fresh() -> Fields:
            return neutral_starts(self.graph, anew, count, first.beliefs)

        last, states = plain, plain.chains.fields()
        for stage in itertools.chain([opening], planned):
            if stage.kind == "phases":
                if answer := self._by_phases(stage, plain):
                    return self._explained(answer, stage)
                continue
            try:
                last = plain if stage is opening else self._begun(stage.sampler, states)
            except DataError:  # its blocks cannot be built
                continue
            if last.settle(stage.patience, suspects if stage is opening else _NONE, fresh):
                return self._explained(self._finished(last, self.options.draws), stage)
            verdict = last.verdict
            states = states if stage.kind == "tempering" else last.chains.fields()
            self.reasons.append(
                f"after {last.run.sweeps:,} sweeps of {stage.words}, chains disagree on "
                f"{verdict.what} (R̂ = {verdict.r_hat:.2f})"
            )
            if self.options.out_of_time():
                break
        advice = "more `seconds`" if self.options.out_of_time() else "`sweeps`"
        raise NotConverged(
            f"{'; '.join(self.reasons)}. R̂ below {AGREED} is agreement. The model may have modes "
            f"that they cannot cross. Give {advice} to take what a longer run finds."
        )

    def _explained(self, answer: Answer, stage: Stage) -> Answer:
        if self.reasons:
            answer.diagnostics["escalation"] = f"{'; '.join(self.reasons)}; so {stage.words}"
        return answer

    def _by_phases(self, stage: Stage, plain: Settling) -> Answer | None:
        if 0 < plain.verdict.stuck < PATCHY:
            return None
        fields, count = plain.chains.fields(), _chain_count(self.graph, self.task)
        members = [_taken(fields, each) for each in phases_in(plain.window)]
        if not (found := weighed(self.graph, self.options, self.symmetry, members)):
            return None
        random, parts = np.random.default_rng(self.options.key(_DRAWS)), []
        chosen = random.choice(len(found.weights), self.options.draws, p=found.weights)
        for number, states in enumerate(found.states):
            size = len(next(iter(states.values())))
            own = self._begun(stage.sampler, _taken(states, np.arange(count) % size))
            if not own.settle(stage.patience, _NONE, dict):
                return None
            parts.append((own, self._finished(own, int((chosen == number).sum()))))
        return mixture(found, parts, chosen, random)

    def _finished(self, settling: Settling, draws: int) -> Answer:
        verdict, method = settling.verdict, settling.sampler.method
        fields = self._draws(settling, draws) if self.task == "sample" else {}
        answer = settling.run.answer(method, fields, r_hat=verdict.r_hat, **settling.diagnostics())
        if verdict.stuck:
            answer.approximate = True
            answer.notes.append(
                f"At {100 * verdict.stuck:.2g}% of the sites, chains from opposite starts never "
                "met, so there a probability may be wrong by a half."
            )
        if self.task == "mean":
            answer.probabilities = settling.probabilities()
            answer.measures = settling.measurer.measurements(verdict.mixed)
        return answer

    def _draws(self, settling: Settling, draws: int) -> Fields:
        """The ends of the watched chains. More are taken from copies of those, which run until
        they have forgotten their origin, and then some autocorrelation times between draws."""
        chains, options = settling.chains, settling.with_seed(_DRAWS)
        random = np.random.default_rng(options.key(_SHUFFLE))
        if draws <= chains.count:
            ends = _taken(chains.fields(), np.arange(max(draws, 1)))
            return self.symmetry.shuffle(ends, random)
        time = min(settling.window.slowness(), 1 / 16) * settling.length
        rungs = len(chains.rungs) if isinstance(chains, Tempering) else 1
        most = max(SITES_DRAWN_AT_ONCE // (rungs * self.graph.free_sites), chains.count)
        rounds = -(-draws // most)
        width = -(-draws // rounds)
        first = max((3 + math.log(max(width / chains.count, 1))) * time, 2 * SHORTEST_GAP)
        if isinstance(chains, Tempering):
            chains.fork(width)
        else:
            start = _taken(chains.fields(), np.arange(width) % chains.count)
            chains = settling.sampler.make(options, start, False)
        run, parts = Run([chains], replace(options, deadline=None), self.bar), []
        gaps = np.ceil([first] + [max(3 * time, SHORTEST_GAP)] * (rounds - 1)).astype(int)
        self.bar.total = settling.run.sweeps + gaps.sum()
        for gap in gaps.tolist():
            run.advance(gap)
            parts.append(run.fields())
        return self.symmetry.shuffle(_taken(joined(parts), np.arange(draws)), random)


def by_chains(
    task: str, graph: FactorGraph, options: Options, sampler: Sampler, alone: bool = False
) -> Answer:
    """`sampler` begins. Unless it must serve `alone`, others take over if its chains disagree."""
    if options.sweeps:
        return of_given_length(task, graph, options, sampler)
    with progress(options, None) as bar:
        return Escalation(task, graph, options, bar).answer(sampler, alone)

"""Metropolis sampling of links: a terrain and a grouping in, draws or link probabilities out."""

import itertools

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.threads import run_team
from gramc.graph.problem import Fields
from gramc.links.curves import Curves
from gramc.links.walker import Terrain, Walker
from gramc.mcmc.chains import Chains, Move, SweepBatch
from gramc.mcmc.diagnostics import Monitor
from gramc.mcmc.driver import Run, StoppingRule
from gramc.solving import Answer, Options, Progress

MATES = "mates"  # the field of these chains: [chain, dot, 2], a dot's neighbours or −1
WATCHED = 4  # chains
# Exact energies of long curves are dear, so these chains get more work than those on fields.
RULE = StoppingRule(most_sweeps=2**16, burn_in=32, looks=32, most_work=2**40, fewest_sweeps=0)
_HEATS = (1.0, 1.5, 2.0, 3.0)  # at which the chains are dispersed
_DISPERSING_SWEEPS = 4
_MOST_DOTS_ALWAYS_EXACT = 300
_WORK_A_DOT, _LEAST_WORK, _WORK_A_MOVE = 1_000_000, 4_000_000_000, 250  # see `moves`
_FEWEST_SWEEPS, _MOST_AFFORDED = 8, 2048
# Errors in link probabilities are left unmended while their squares add less than this to the
# Brier score: so much for each dot, and a share of what it would be without them.
_CLOSE, _BIAS_SHARE, _NOISE_SHARE = 0.04**2, 0.05, 0.02
_CHAINS_AT_ONCE = 64  # for further draws, which bounds their memory
_CHAINS = 201  # the purpose of a random key


class LinkMetropolis(Move):
    """Metropolis moves on the links of the chains that have the given `numbers`.

    Unless `exact`, moves are judged by the guide alone.
    """

    writes = (MATES,)

    def __init__(self, terrain: Terrain, mates: Array, options: Options, numbers: range) -> None:
        self.terrain, self.exact = terrain, True
        self._threads = min(options.threads, len(numbers)) if len(mates) > 100 else 1
        self._temperatures = np.full(len(numbers), options.temperature[-1])
        self.walkers = []
        for number in numbers:
            walker = Walker(terrain, mates, np.random.default_rng([options.seed, _CHAINS, number]))
            if not options.start:
                heat = _HEATS[number % len(_HEATS)] * options.temperature[-1]
                walker.wander(_DISPERSING_SWEEPS * terrain.sweep, heat, exact=False)
            self.walkers.append(walker)
        self.clear_tallies()

    def load(self, changed: Fields) -> None:
        pairs = zip(changed[MATES], self.walkers, strict=True)
        self.walkers = [Walker(self.terrain, mates, walker.rng) for mates, walker in pairs]

    def fields(self) -> Fields:
        return {MATES: np.stack([walker.mates() for walker in self.walkers])}

    def advance(self, batch: SweepBatch) -> None:
        count, moves = len(self.walkers), self.terrain.sweep
        temperatures = np.broadcast_to(1 / batch.betas, (len(batch.betas), count))
        spent = [0] * count

        def walk(member: int, barrier: Array) -> None:
            for number in range(member, count, self._threads):
                walker, tallied = self.walkers[number], number < batch.tallied
                for temperature, alike in itertools.groupby(temperatures[:, number].tolist()):
                    sweeps = len(list(alike))
                    for length in [1] * sweeps if tallied else [sweeps]:
                        spent[number] += walker.wander(length * moves, temperature, self.exact)
                        if tallied:
                            self._counts[number, walker.used] += 1

        run_team(walk, self._threads)
        self._temperatures = temperatures[-1]
        self._tallied += len(temperatures) * batch.tallied
        self.work += sum(spent) + _WORK_A_MOVE * moves * temperatures.size

    def tallies(self) -> dict[str, Array]:
        """The probability of each arc."""
        return {MATES: self._counts.sum(axis=0) / self._tallied}

    def halves(self) -> Array:
        """[2, arc]: the same by two independent halves of the chains."""
        return np.asarray(self._counts.reshape(2, WATCHED // 2, -1).sum(axis=1) * 2 / self._tallied)

    def clear_tallies(self) -> None:
        self._counts, self._tallied = np.zeros((WATCHED, len(self.terrain.linked)), np.int32), 0

    def compared(self) -> dict[str, Array]:
        """What the chains must agree on."""
        energies = list(map(Walker.energy, self.walkers, self._temperatures.tolist()))
        curves = [walker.children for walker in self.walkers]
        return {"the energy": np.array(energies), "the number of curves": np.array(curves, float)}


def affordable_sweeps(terrain: Terrain, mates: Array, temperature: float) -> int:
    """The length of a default run, whose time must be in proportion to the scene. It may be 0."""
    work = max(_WORK_A_DOT * len(mates), _LEAST_WORK) // WATCHED
    pilot, allowed = Walker(terrain, mates, np.random.default_rng(0)), work // _FEWEST_SWEEPS
    spent = pilot.wander(terrain.sweep, temperature, not terrain.faithful, allowed)
    if spent > allowed:
        return 0
    return min(work // (spent + _WORK_A_MOVE * terrain.sweep), _MOST_AFFORDED)


class LinkRun:
    """A run of the watched chains: for `options.sweeps`, or else until they agree.

    A `thrifty` run ends sooner if the chains have `confirmed` belief propagation, or are precise.
    """

    def __init__(
        self,
        terrain: Terrain,
        mates: Array,
        options: Options,
        bar: Progress,
        exact: bool = True,
        thrifty: bool = False,
    ) -> None:
        self.confirmed = False
        self.terrain, self.mates, self.options, self.bar = terrain, mates, options, bar
        self._move, run = self._begun(range(WATCHED))
        monitor, checks = Monitor(self._move.compared), {}
        if options.sweeps:
            self._move.exact = exact
            doublings = (options.sweeps // _FEWEST_SWEEPS).bit_length() if thrifty else 1
            run.burn_in(options.sweeps >> doublings)
            for left in reversed(range(doublings)):
                window = (options.sweeps >> left) - run.sweeps
                monitor.forget()
                self._move.clear_tallies()
                run.watch(monitor, window, max(window // RULE.looks, 1), tally=True)
                if thrifty and self._suffices(window):
                    break
            if window > 3:  # two looks in each half
                checks["r_hat"] = min(monitor.disagreement()[0], 1e6)
        else:
            # On a large scene a faithful guide finds the equilibrium, and exact sweeps correct it.
            self._move.exact = len(mates) <= _MOST_DOTS_ALWAYS_EXACT or not terrain.faithful
            checks["r_hat"] = run.converge(monitor, RULE, tally=True)
        self._guided = 0 if self._move.exact else run.sweeps
        if self._guided and not options.sweeps:
            self._move.exact = True
            run.advance(max(run.sweeps // 32, _FEWEST_SWEEPS))
        self._sweeps, self.linked = run.sweeps, self._move.tallies()[MATES]
        self.answer: Answer = run.answer("metropolis", {}, **checks)

    def _suffices(self, window: int) -> bool:
        halves = self._move.halves()
        brier, least = halves[0] @ (1 - halves[1]), 2 * _CLOSE * len(self.mates)  # arcs count twice
        # The noise of the halves is independent, so it drops out of their product.
        biases = (halves - self.terrain.linked).prod(axis=0)
        most = biases.sum() + 2 * np.sqrt(2 * biases @ biases)  # two standard errors more
        self.confirmed = bool(most <= least + _BIAS_SHARE * brier)
        noise = ((halves[0] - halves[1]) ** 2).sum() / 4
        return self.confirmed or (window >= RULE.looks and noise <= least + _NOISE_SHARE * brier)

    def _begun(self, numbers: range) -> tuple[LinkMetropolis, Run]:
        move = LinkMetropolis(self.terrain, self.mates, self.options, numbers)
        return move, Run([Chains([move], len(numbers))], self.options, self.bar)

    def draws(self, count: int) -> list[Curves]:
        """Each from a chain of its own, which has run as those that were watched."""
        found = [walker.curves() for walker in self._move.walkers[:count]]
        firsts = range(WATCHED, count, _CHAINS_AT_ONCE)
        self.bar.total = self._sweeps * (1 + len(firsts))
        for first in firsts:
            move, run = self._begun(range(first, min(first + _CHAINS_AT_ONCE, count)))
            move.exact = False
            run.advance(self._guided)
            move.exact = True
            run.advance(self._sweeps - run.sweeps)
            found += [walker.curves() for walker in move.walkers]
        return found

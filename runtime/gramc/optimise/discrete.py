"""The lowest energy of any discrete model by TRW-S, with a proven lower bound.

A factor graph goes in, and the best legal fields that were found come out, with the bound.

A round of sweeps raises the bound until it levels off, and then grows bolder until the labels
settle. Rounds repeat while they narrow the gap. What gap remains is left to the samplers' moves.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gramc.constraints.legal import legal_starts
from gramc.constraints.mending import mended
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import constant_energy, recorded
from gramc.mcmc.samplers import gibbs_sampler
from gramc.messages.network import MessageNetwork
from gramc.messages.trws import Trws
from gramc.optimise.annealing import anneal, by_blocks, descend
from gramc.optimise.incumbent import Incumbent
from gramc.solving import Answer, Options, Progress, progress
from gramc_compiler.errors import NotConverged

# The gap that is close enough, as a part of the energy. Small models can afford a narrower one.
LOOSEST_GAP, GAP_A_SITE = 1e-3, 1e-8
LIKELY_ROUNDING = 1 / 16  # at most, as a part of the allowance for the worst
LEVEL = 1e-3  # the bound has levelled off, once half as many sweeps again add this part of it
LONGEST_RISE = 384  # sweeps
SHORTEST_SETTLING, LOOKS_WHILE_SETTLING = 8, 4
MOST_ROUNDS = 4
WORTH_ANOTHER_ROUND = 0.7  # if no more of the gap than this was left by the last
LOOSE = 0.25  # a gap of this part of the energy is the bound's fault, and no round will close it
FAR = 0.1  # nor will a search for legal labels near the decoded ones close this
WORTH_ANNEALING = 20  # times the gap that is close enough
SWEEPS_ANNEALING_BLOCKS = 64
TINY, SMALL = 2**8, 2**12  # sites
DECODED = -1e-3  # in place of a decoded label's belief, so that it wins ties


def _looks() -> Iterator[int]:
    """4, 6, 8, 12, 16, …"""
    return (each << doublings for doublings in itertools.count() for each in (4, 6))


class _Search:
    """Rounds of TRW-S, with the best labels and the best bound so far."""

    def __init__(
        self, graph: FactorGraph, options: Options, network: MessageNetwork, bar: Progress
    ) -> None:
        self.graph, self.options, self.network, self.bar = graph, options, network, bar
        self.dual, self.best = Trws(network, options.threads), Incumbent(graph)
        self.constant = constant_energy(graph)
        self.bound, self.error, self.sweeps = -math.inf, 0.0, 0  # the bound is before its error
        self.trace: dict[str, list[float]] = {name: [] for name in options.record}
        self._failure: NotConverged | None = None

    @property
    def scale(self) -> float:
        return max(0.0, self.bound - self.constant - self.dual.flat)

    @property
    def noise(self) -> float:
        return LIKELY_ROUNDING * self.error

    @property
    def close_enough(self) -> float:
        return max(min(LOOSEST_GAP, GAP_A_SITE * self.network.sites) * self.scale, self.noise)

    @property
    def gap(self) -> float:
        return self.best.energy - self.bound

    @property
    def done(self) -> bool:
        return not self.options.sweeps and self.gap <= self.close_enough

    @property
    def worth_polishing(self) -> bool:
        """Only tiny models are worth compiling more kernels for the last thousandth."""
        return self.network.sites <= TINY or self.gap > LOOSEST_GAP * self.scale

    def _sweep(self, boldness: float, decode: bool) -> None:
        self.dual.sweep(boldness, decode or bool(self.trace))
        self.sweeps += 1
        self.bar.update(1)
        for name, values in self.trace.items():
            labels = self.network.beliefs.labels(self.graph.free)
            values.append(recorded(self.graph, name, labels))

    def _raise_bound(self, sweeps: int, decode: bool = True) -> float:
        """Returns the latest bound, which is not always the best."""
        for left in reversed(range(sweeps)):
            self._sweep(0.0, decode and not left)
        bound, error = self.dual.bound()
        if self.constant + bound - error > self.bound - self.error:
            self.bound, self.error = self.constant + bound, error
        return bound

    def _look(self, repair: bool) -> None:
        """Offers the decoded labels. If they are illegal, it can `repair` them."""
        beliefs = self.network.beliefs
        if beliefs.binary and not self.options.start:  # only a true score can beat a start for sure
            if (energy := self.constant + self.dual.energy()) < self.best.energy:
                self.best.energy, self.best.fields = energy, beliefs.labels(self.graph.free)
            return
        if not self.best.offer(labels := beliefs.labels(self.graph.free)) and repair:
            self._repair(labels)

    def _repair(self, labels: Fields) -> None:
        """Safe symbols will do if they close the gap, or leave one that only annealing could."""
        if legal := mended(self.graph, {name: field[None] for name, field in labels.items()}):
            self.best.offer_each(legal)
            if self.done or (self.gap > FAR * self.scale and not self.options.sweeps):
                return
        beliefs = self.network.beliefs
        preference = {name: np.moveaxis(beliefs.costs(name), 0, -1).copy() for name in labels}
        for name, costs in preference.items():
            np.put_along_axis(costs, labels[name][..., None], DECODED, axis=-1)
        try:
            self.best.offer_each(
                legal_starts(self.graph, replace(self.options, start={}), 1, preference)
            )
        except NotConverged as failure:
            self._failure = failure

    def _rise(self, level: float) -> int:
        """Returns the sweeps that it took."""
        began, before = self.sweeps, -math.inf
        for look in _looks():
            now = self._raise_bound(began + look - self.sweeps, decode=before > -math.inf)
            if abs(now - before) <= max(level * self.scale, self.noise) or look >= LONGEST_RISE:
                break
            before = now
        self._look(repair=False)
        return self.sweeps - began

    def _settle(self, sweeps: int) -> None:
        looks = {sweeps * n // LOOKS_WHILE_SETTLING for n in range(2, LOOKS_WHILE_SETTLING + 1)}
        for sweep in range(1, sweeps + 1):
            if self.done:
                return
            self._sweep(sweep / sweeps, sweep in looks)
            if sweep in looks:
                self._look(repair=sweep == sweeps)

    def run(self) -> None:
        if self.options.start:
            self.best.offer_each(legal_starts(self.graph, self.options, 1))
        if sweeps := self.options.sweeps:
            self._raise_bound(sweeps - sweeps // 3)
            self._look(repair=True)
            self._settle(sweeps // 3)
        else:
            for number in range(MOST_ROUNDS):
                before = self.gap
                level = min(LEVEL, 100 * GAP_A_SITE * self.network.sites) / 4**number
                self._settle(max(SHORTEST_SETTLING, self._rise(level)))
                hopeful = min(WORTH_ANOTHER_ROUND * before, LOOSE * self.scale)
                if self.done or (self.best.fields and self.gap > hopeful):
                    break
        if not self.best.fields:
            raise self._failure or NotConverged("no legal fields were found")

    def polish(self) -> None:
        """Single sites anneal a soft grid better than blocks in the same time, unless it is of
        middling size. On a tiny one they need no help from line moves."""
        best, network = self.best, self.network
        options = replace(self.options, record=(), temperature=(1.0,))
        best.offer_flat(network.beliefs.labels(self.graph.free))
        # Under hard rules alone, the sites' own costs set the scale of the temperatures.
        coupling = network.coupling or network.beliefs.spread / network.sites
        by_sites = not (network.hard or TINY < network.sites < SMALL)
        by_lines = not (by_sites and network.sites <= TINY)
        if by_lines:
            descend(best, options, coupling, self.close_enough / 10)
            if self.gap <= WORTH_ANNEALING * self.close_enough:
                return
        sampler = gibbs_sampler(self.graph) if by_sites else by_blocks(self.graph)
        sweeps = None if by_sites else SWEEPS_ANNEALING_BLOCKS
        anneal(best, replace(options, sweeps=sweeps), sampler, coupling)
        if by_lines:
            descend(best, options, coupling, self.close_enough / 10)


def minimise_by_trws(graph: FactorGraph, options: Options) -> Answer:
    network = MessageNetwork(graph)
    with progress(options, options.sweeps) as bar:
        search = _Search(graph, options, network, bar)
        search.run()
    if not (search.done or options.sweeps) and search.worth_polishing:
        search.polish()
    stopped = "sweeps" if options.sweeps else "gap" if search.done else "stall"
    return Answer(
        "trw",
        search.best.fields,
        bound=search.bound - search.error,
        trace={name: np.array(values) for name, values in search.trace.items()},
        diagnostics={"stopped": stopped, "sweeps": search.sweeps},
    )

"""Rounds of TRW-S: a gap goes in, and is narrowed by labels from above and by bounds from below.

A round raises the bound until it levels off, and then grows bolder until the labels settle.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gramc.constraints.legal import legal_starts
from gramc.constraints.mending import mended
from gramc.graph.cost_levels import cost_levels
from gramc.graph.problem import Fields
from gramc.graph.score import constant_energy, recorded
from gramc.messages.network import MessageNetwork
from gramc.messages.trws import Trws
from gramc.optimise.gap import Gap
from gramc.solving import Progress
from gramc_compiler.errors import NotConverged

LONGEST_RISE = 384  # sweeps: a budget, for bounds that creep up for ever
SHORTEST_SETTLING = 8  # sweeps, so that boldness grows by eighths at most
ROUNDING = 1e-5  # float32's allowance after the fewest sweeps, as a share of the sites' own costs


def _looks() -> Iterator[int]:
    """4, 6, 8, 12, 16, …: a look costs about a sweep, and at most a third are spare."""
    return (each << doublings for doublings in itertools.count() for each in (4, 6))


def _will_blur(network: MessageNetwork, gap: Gap) -> bool:
    """Whether float32 is bound to round by more than the gap that is promised, as where sure
    evidence leaves few borders to pay for. Without hard rules, such costs have been lowered."""
    beliefs, borders = network.beliefs, 0
    if not network.hard or beliefs.real is not np.float32:
        return False
    for best in (beliefs.costs(name) == 0 for name in beliefs.fields):
        borders += sum(int(np.diff(best, axis=n).sum()) for n in range(1, best.ndim)) // 2
    return ROUNDING * beliefs.spread > gap.promised * cost_levels(gap.best.graph).typical * borders


class MessageSearch:
    def __init__(self, gap: Gap, bar: Progress) -> None:
        self.gap, self.best, self.graph, self.options = gap, gap.best, gap.best.graph, gap.options
        self.bar, self.sweeps, self.constant = bar, 0, constant_energy(self.graph)
        self.trace: dict[str, list[float]] = {name: [] for name in self.options.record}
        self._failure: NotConverged | None = None
        network = MessageNetwork(self.graph)
        if not self.options.sweeps and _will_blur(network, gap):
            network = MessageNetwork(self.graph, ceiling=math.inf)
        self._begin(network)

    def _begin(self, network: MessageNetwork) -> None:
        self.network, self.dual = network, Trws(network, self.options.threads)
        self.gap.floor = self.constant + self.dual.flat

    @property
    def labels(self) -> Fields:
        return self.network.beliefs.labels(self.graph.free)

    @property
    def _done(self) -> bool:
        return self.options.out_of_time() or (not self.options.sweeps and self.gap.closed)

    def _sweep(self, boldness: float, decode: bool) -> None:
        self.dual.sweep(boldness, decode or bool(self.trace))
        self.sweeps += 1
        self.bar.update(1)
        for name, values in self.trace.items():
            values.append(recorded(self.graph, name, self.labels))

    def _raise_bound(self, sweeps: int, decode: bool = True) -> float:
        """Returns the latest bound, which is not always the best."""
        for left in reversed(range(sweeps)):
            late = self.options.out_of_time()
            self._sweep(0.0, late or (decode and not left))
            if late:
                break
        bound, error = self.dual.bound()
        self.gap.prove(self.constant + bound, error)
        return bound

    def _look(self, repair: bool) -> None:
        """Offers the decoded labels. If they are illegal, it can `repair` them."""
        # Only a true score can beat a start for sure, or see the costs that were lowered.
        if self.network.beliefs.binary and not self.options.start and not self.network.lowered:
            if (energy := self.constant + self.dual.energy()) < self.best.energy:
                self.best.energy, self.best.fields = energy, self.labels
        elif not self.best.offer(labels := self.labels) and repair:
            self._repair(labels)
        # The floor is a bound too, and has no messages to round.
        if self.best.energy - self.gap.floor + self.dual.flat_error <= self.gap.allowed:
            self.gap.prove(self.gap.floor, self.dual.flat_error)

    def _repair(self, labels: Fields) -> None:
        """Safe symbols will do if they close the gap, or leave one that only annealing could."""
        if legal := mended(self.graph, {name: field[None] for name, field in labels.items()}):
            self.best.offer_each(legal)
            if self._done or (self._hopeless and not self.options.sweeps):
                return
        beliefs = self.network.beliefs
        preference = {name: np.moveaxis(beliefs.costs(name), 0, -1).copy() for name in labels}
        unit = self.gap.scale / self.graph.free_sites or 1.0
        for name, costs in preference.items():
            costs /= unit
            np.put_along_axis(
                costs, labels[name][..., None], -1e-3, axis=-1
            )  # so that it wins ties
        try:
            self.best.offer_each(
                legal_starts(self.graph, replace(self.options, start={}), 1, preference)
            )
        except NotConverged as failure:
            self._failure = failure

    @property
    def _hopeless(self) -> bool:
        """A gap of a quarter of the energy is the bound's fault, which no more sweeps will mend."""
        return 4 * self.gap.width > self.gap.scale

    def _rise(self, level: float) -> int:
        """Until a look adds no more than `level` of the energy. Returns the sweeps that it took."""
        began, before = self.sweeps, -math.inf
        for look in _looks():
            now = self._raise_bound(began + look - self.sweeps, decode=before > -math.inf)
            if self.dual.shares.moving:  # then a bound that stands still has not levelled off
                if before > -math.inf:
                    self._look(repair=False)
                if self.gap.closed:
                    return self.sweeps - began
            # The allowance is for the worst, and is many times what rounding does.
            elif abs(now - before) <= max(level * self.gap.scale, self.gap.error / 16):
                break
            if look >= LONGEST_RISE or self.options.out_of_time():
                break
            before = now
        self._look(repair=False)
        return self.sweeps - began

    def _settle(self, sweeps: int) -> None:
        looks = {sweeps // 2, 3 * sweeps // 4, sweeps}
        for sweep in range(1, sweeps + 1):
            if self._done:
                return
            self._sweep(sweep / sweeps, sweep in looks)
            if sweep in looks:
                self._look(repair=sweep == sweeps)

    def _sharpened(self) -> bool:
        """Begins anew in float64, if rounding keeps the gap open. No cost above the incumbent's
        whole energy is ever paid, so such costs are lowered to where they round no more than it."""
        network, gap = self.network, self.gap
        ceiling = 2 * (abs(self.best.energy - gap.floor) + self.dual.least_couplings + gap.scale)
        finer = network.beliefs.real is np.float32 or 2 * ceiling < network.ceiling
        if not (gap.blurred and finer and ceiling > 0):
            return False
        self._begin(MessageNetwork(self.graph, ceiling=ceiling))
        return True

    def run_for(self, sweeps: int) -> None:
        self._raise_bound(sweeps - sweeps // 3)
        self._look(repair=True)
        self._settle(sweeps // 3)

    def run(self, relieved: Callable[[], bool]) -> None:
        """Rounds, while each takes a third off the gap, or until they are `relieved`."""
        gap = self.gap
        level = min(gap.promised, 100 * gap.tolerance)  # settling narrows a gap about a hundredfold
        while True:
            before, sweeps = gap.width, self._rise(level)
            only_rounding = gap.width <= 2 * gap.error and not self._done
            if only_rounding and self._sharpened():
                continue
            self._settle(max(SHORTEST_SETTLING, sweeps))
            if self._done or relieved():
                break
            if self.best.fields and self._sharpened():
                continue
            level /= 4
            gained = gap.width < 2 / 3 * before and not self._hopeless
            if not gained and (self.best.fields or level < gap.tolerance / 16):
                break

    def insist(self) -> None:
        """On legal fields, even after the deadline."""
        if not self.best.fields and self.options.out_of_time():
            self._look(repair=True)
        if not self.best.fields:
            raise self._failure or NotConverged("no legal fields were found")

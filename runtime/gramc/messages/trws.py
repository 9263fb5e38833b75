"""Sequential tree-reweighted message passing (TRW-S, Kolmogorov 2006), with lines for trees.

A network of lines goes in. Its sweeps give labels, and a proven lower bound on the energy.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.messages.bundles import BOUNDING, DECODING, RENEWING, SCORING, Task
from gramc.messages.network import MessageNetwork
from gramc.messages.shares import BeliefShares

ROUNDINGS_A_STEP = 12  # at most, each counted at the size of the largest number there
TOTALLING = 1e-12  # the relative error of the sums over sites, in float64
PAIRWISE = 1e-14  # and of the floor, which is summed in pairs since it holds the offsets


class Trws:
    """The sweeps of TRW-S over a network, with an account of their rounding errors."""

    def __init__(self, network: MessageNetwork, threads: int) -> None:
        self.network, self.threads, beliefs = network, threads, network.beliefs
        self.shares = BeliefShares(network)
        # A family need not decode where a later one will write over all its labels.
        self._decodes: list[bool] = []
        covered: set[str] = set()
        for family in reversed(network.families):
            self._decodes.insert(0, not covered >= set(family.fields))
            covered |= set(() if family.lines.oblique else family.fields)
        for name in set(beliefs.fields) - covered:
            beliefs.label_by_least(name)
        self._unit = float(np.finfo(beliefs.real).eps) / 2
        self._drift = 2 * self._unit * beliefs.spread
        # Binary beliefs are measured from the first symbol's, not from the least.
        self._zeros = beliefs.floor - beliefs.above_zeros(decoded=False) if beliefs.binary else 0.0
        # The least energy if every site's own costs were flat. Gaps are measured from here.
        none = np.sqrt(np.finfo(beliefs.real).tiny)  # unlike 0, it keeps infinite beliefs infinite
        alone = network.run(threads, [Task(BOUNDING, each * none) for each in self.shares.now])
        self.flat = beliefs.floor + sum(least for least, _ in alone)
        self.flat_error = self._rounding(alone) + PAIRWISE * abs(beliefs.floor)
        self.least_couplings = sum(abs(least) for least, _ in alone)  # in size

    def _rounding(self, reports: list[tuple[float, float]]) -> float:
        """Of one pass along every line."""
        pairs = zip(self.network.families, reports, strict=True)
        sizes = (size + family.steps * family.cancelling for family, (_, size) in pairs)
        return ROUNDINGS_A_STEP * self._unit * sum(sizes)

    def _run(self, stages: Array) -> list[tuple[float, float]]:
        return self.network.run(self.threads, [Task(stages, each) for each in self.shares.now])

    def sweep(self, boldness: float, decode: bool) -> None:
        """With a `boldness` of 1, every line takes whole beliefs, as in max-product propagation.
        That settles ties and near ties, but only at 0 do the sweeps raise the bound."""
        self.shares.advance()
        tasks = [
            Task(DECODING if decode and decodes else RENEWING, shares ** (1 - boldness))
            for shares, decodes in zip(self.shares.now, self._decodes, strict=True)
        ]
        self._drift += (
            2 * self._unit * sum(size for _, size in self.network.run(self.threads, tasks))
        )

    def energy(self) -> float:
        """The energy, less its constants, of the labels of binary beliefs. It is as near as the
        bound's allowance for rounding, and far quicker than a score."""
        lines = sum(least for least, _ in self._run(SCORING))
        return self._zeros + self.network.beliefs.above_zeros(decoded=True) + lines

    def bound(self) -> tuple[float, float]:
        """A lower bound on the energy less its constants, and how far rounding may have raised it.

        It holds for any messages, so the errors of this pass count once. Those in the beliefs,
        which should stay the sites' own costs plus all their messages, add up over the sweeps.
        """
        beliefs, error = self.network.beliefs, self._drift
        bound = (
            self._zeros + beliefs.above_zeros(decoded=False) if beliefs.binary else beliefs.floor
        )
        reports = self._run(BOUNDING)
        bound += sum(least for least, _ in reports)
        error += self._rounding(reports)
        error += TOTALLING * (abs(bound - beliefs.floor) + beliefs.spread)
        return bound, error + PAIRWISE * abs(beliefs.floor)

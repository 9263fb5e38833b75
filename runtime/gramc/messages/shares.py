"""How the belief at each site is shared among the lines through it, under TRW-S.

A network goes in, and the shares of each sweep come out. Those of a site add up to 1 at most, which
is all that the bound asks of them.

Shares end up equal, but lines that count through long runs lead: they begin with nearly all.
Such a line can judge a run only by the evidence along the whole of it, and alone it is often close
to the answer. Equal shares from the start scatter that evidence, and tens of sweeps gather it back.
"""

from collections import Counter

import numpy as np

from gramc.backend.arrays import Array
from gramc.messages.family import Family
from gramc.messages.network import MessageNetwork
from gramc.messages.placing import most_crossings

# Both are from trials on stacks of layers. With runs of a few states a lead saved no sweeps, and
# a longer handover held back the other lines' evidence for longer than strong data need in all.
MOST_STATES_A_SYMBOL = 8  # of a line that does not lead
HANDOVER = 8  # sweeps until shares are equal


def _leads(family: Family) -> bool:
    return family.states_a_symbol > MOST_STATES_A_SYMBOL and not family.lines.oblique


def _straight_through(family: Family, among: list[Family]) -> Array:
    """[1, node]: how many straight lines of these families meet a node's site."""
    lines = family.lines
    met = Counter(name for f in among if not f.lines.oblique for name in f.fields)
    return np.tile([met[name] if name else 1 for name in lines.fields], (1, lines.trellis.length))


def _oblique_through(family: Family) -> Array:
    """[bundle, node]: the most oblique lines through any of a node's sites."""
    starts, course = family.bundles.starts, family.lines.course
    most = np.empty((len(starts), *course.shape), np.int32)
    most_crossings(starts, course, family.beliefs.crossings, most)
    return most.reshape(len(starts), -1)


class BeliefShares:
    """For each family, its share [bundle, node], or one row for all bundles."""

    def __init__(self, network: MessageNetwork) -> None:
        self._families = families = network.families
        self._leaders = [family for family in families if _leads(family)]
        self._crossings = [_straight_through(family, families) for family in families]
        if any(family.lines.oblique for family in families):
            pairs = zip(self._crossings, families, strict=True)
            self._crossings = [straight + _oblique_through(family) for straight, family in pairs]
        self._sweeps = 0
        self.moving = 0 < len(self._leaders) < len(families)  # as of the latest sweep
        self.now = self._weighed(1.0)

    def _weighed(self, weight: float) -> list[Array]:
        """Where a line that leads has a weight of 1, and any other this `weight`."""
        shares = []
        for family, crossings in zip(self._families, self._crossings, strict=True):
            whole = weight * crossings + (1 - weight) * _straight_through(family, self._leaders)
            shares.append(
                np.asarray((1 if _leads(family) else weight) / whole, family.beliefs.real)
            )
        return shares

    def advance(self) -> None:
        """To the next sweep."""
        self._sweeps += 1
        self.moving &= self._sweeps <= HANDOVER
        if self.moving:
            self.now = self._weighed(self._sweeps / HANDOVER)

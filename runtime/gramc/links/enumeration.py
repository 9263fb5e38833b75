"""Every grouping of a few dots, with its exact energy."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import FEWEST_CLOSED, Curves
from gramc.links.quadrature import log_sum
from gramc.links.scene import Scene
from gramc.links.scorer import Scorer
from gramc_compiler.errors import Infeasible

MOST_DOTS = 8
Group = tuple[int, ...]


def dots_scored(count: int) -> int:
    return sum(math.perm(count, length) * length for length in range(count + 1))


def _partitions(dots: Group) -> Iterator[list[Group]]:
    if not dots:
        yield []
    for size in range(len(dots)):
        for others in combinations(dots[1:], size):
            for rest in _partitions(tuple(dot for dot in dots[1:] if dot not in others)):
                yield [(dots[0], *others), *rest]


class Strand(NamedTuple):
    """The dots of one curve, in no order."""

    dots: Group
    closed: bool


def _curves(strands: Sequence[Strand], paths: list[Array]) -> Curves:
    dots = np.concatenate([np.zeros(0, np.int64), *paths])
    closed = np.array([strand.closed for strand in strands], bool)
    return Curves(dots, np.cumsum([0, *map(len, paths)]), closed if closed.any() else None)


class Enumeration:
    """All groupings of a scene. Each is a partition of the dots, and an order for each part."""

    def __init__(self, scorer: Scorer, scene: Scene, temperature: float = 1.0) -> None:
        self.count, dots = len(scene), tuple(range(len(scene)))
        self.paths: dict[Strand, Array] = {}
        self.logs: dict[Strand, Array] = {}
        forms: dict[Group, list[Strand]] = {}
        for group in (group for size in dots for group in combinations(dots, size + 1)):
            may_close = scorer.law.visual.closed and len(group) >= FEWEST_CLOSED
            forms[group] = [Strand(group, closed) for closed in (False, True)[: 1 + may_close]]
            orders = np.array(list(permutations(group)))
            for strand in forms[group]:
                self.paths[strand] = orders[orders[:, 0] == group[0]] if strand.closed else orders
                curves = Curves.of_rows(self.paths[strand], strand.closed)
                self.logs[strand] = -scorer.energies(scene, curves) / temperature
        self.partitions = [
            each for groups in _partitions(dots) for each in product(*(forms[g] for g in groups))
        ]
        children = (sum(not strand.closed for strand in each) for each in self.partitions)
        self.orders = -np.array(list(map(scorer.law.order_energy, children))) / temperature
        self.sums = {strand: float(log_sum(logs)) for strand, logs in self.logs.items()}
        logs = self._by_partition(self.sums)
        self.log_evidence = float(log_sum(logs))
        if self.log_evidence == -math.inf:
            raise Infeasible(f"`{scorer.law.visual.name}` cannot draw these dots, however grouped")
        self.shares = np.exp(logs - logs.max())
        self.shares /= self.shares.sum()

    def _by_partition(self, logs: dict[Strand, float]) -> Array:
        return np.asarray(self.orders + [sum(logs[each] for each in p) for p in self.partitions])

    def _chances(self, strand: Strand) -> Array:
        weights = np.exp(self.logs[strand] - self.logs[strand].max())
        return np.asarray(weights / weights.sum())

    def lowest(self) -> Curves:
        best = self._by_partition({each: float(logs.max()) for each, logs in self.logs.items()})
        partition = self.partitions[best.argmax()]
        return _curves(partition, [self.paths[s][self.logs[s].argmax()] for s in partition])

    def neighbours(self) -> Array:
        """[dot, dot]: the probability of a link either way."""
        shares: dict[Strand, float] = {}
        for partition, share in zip(self.partitions, self.shares, strict=True):
            for strand in partition if share else ():
                shares[strand] = shares.get(strand, 0.0) + share
        found = np.zeros((self.count, self.count))
        for strand, share in shares.items():
            paths = np.hstack([self.paths[strand], self.paths[strand][:, : int(strand.closed)]])
            np.add.at(found, (paths[:, :-1], paths[:, 1:]), share * self._chances(strand)[:, None])
        return np.asarray(found + found.T)

    def draw(self, rng: np.random.Generator) -> Curves:
        partition = self.partitions[rng.choice(len(self.shares), p=self.shares)]
        paths = [rng.choice(self.paths[each], p=self._chances(each)) for each in partition]
        return _curves(partition, paths)

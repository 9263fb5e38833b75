"""Every grouping of a few dots, with its exact energy."""

import math
from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from gramc.backend.arrays import Array
from gramc.links.curves import Curves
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


def _curves(paths: list[Array]) -> Curves:
    dots = np.concatenate([np.zeros(0, np.int64), *paths])
    return Curves(dots, np.cumsum([0, *map(len, paths)]))


class Enumeration:
    """All groupings of a scene. Each is a partition of the dots, and an order for each part."""

    def __init__(self, scorer: Scorer, scene: Scene, temperature: float = 1.0) -> None:
        self.count, dots = len(scene), tuple(range(len(scene)))
        self.paths: dict[Group, Array] = {}
        self.logs: dict[Group, Array] = {}
        for group in (group for size in dots for group in combinations(dots, size + 1)):
            self.paths[group] = np.array(list(permutations(group)))
            self.logs[group] = (
                -scorer.energies(scene, Curves.of_rows(self.paths[group])) / temperature
            )
        self.partitions = list(_partitions(dots))
        self.orders = np.array(
            [-scorer.law.order_energy(len(p)) / temperature for p in self.partitions]
        )
        self.sums = {group: float(log_sum(logs)) for group, logs in self.logs.items()}
        logs = self._by_partition(self.sums)
        self.log_evidence = float(log_sum(logs))
        if self.log_evidence == -math.inf:
            raise Infeasible(f"`{scorer.law.visual.name}` cannot draw these dots, however grouped")
        self.shares = np.exp(logs - logs.max())
        self.shares /= self.shares.sum()

    def _by_partition(self, logs: dict[Group, float]) -> Array:
        return np.asarray(self.orders + [sum(logs[group] for group in p) for p in self.partitions])

    def _chances(self, group: Group) -> Array:
        weights = np.exp(self.logs[group] - self.logs[group].max())
        return np.asarray(weights / weights.sum())

    def lowest(self) -> Curves:
        best = self._by_partition({group: float(logs.max()) for group, logs in self.logs.items()})
        return _curves(
            [self.paths[g][self.logs[g].argmax()] for g in self.partitions[best.argmax()]]
        )

    def neighbours(self) -> Array:
        """[dot, dot]: the probability of a link either way."""
        shares: dict[Group, float] = {}
        for partition, share in zip(self.partitions, self.shares, strict=True):
            for group in partition if share else ():
                shares[group] = shares.get(group, 0.0) + share
        found = np.zeros((self.count, self.count))
        for group, share in shares.items():
            paths = self.paths[group]
            np.add.at(found, (paths[:, :-1], paths[:, 1:]), share * self._chances(group)[:, None])
        return np.asarray(found + found.T)

    def draw(self, rng: np.random.Generator) -> Curves:
        partition = self.partitions[rng.choice(len(self.shares), p=self.shares)]
        return _curves(
            [rng.choice(self.paths[group], p=self._chances(group)) for group in partition]
        )

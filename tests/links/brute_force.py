"""Energies of curves in the plane, by plain sums over fixed grids."""

import itertools
import math

import numpy as np

ANGLES = 144
_TURNS = (np.arange(ANGLES) + 0.5) * 2 * np.pi / ANGLES
WAYS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
_WIDTH = 2 * np.pi / ANGLES


class BruteForce:
    def __init__(self, case, points):
        self.case, self.points = case, points
        self.z = [self._z(production) for production in case.productions]
        self._kernels = {}

    @staticmethod
    def _z(production):
        source, _, _, energy, direction = production
        width = 0.1 if source is None else 0.02
        lengths = (np.arange(150) + 0.5) * width
        q = (lengths[:, None, None] * WAYS)[:, :, None]
        b = WAYS if direction == "new" else WAYS[:1]
        density = np.exp(-energy(np.zeros(2), WAYS[0], q, b)) * np.ones(len(b))
        total = (density.sum(axis=(1, 2)) * lengths).sum() * width * _WIDTH
        return total * (_WIDTH if direction == "new" else 1)

    def _kernel(self, number, tail, head):
        """[a, b]. A curve with no direction holds its weight evenly over all of them."""
        if (number, tail, head) not in self._kernels:
            _, _, chance, energy, direction = self.case.productions[number]
            found = energy(self.points[tail], WAYS[:, None], self.points[head], WAYS)
            spread = {"new": _WIDTH, "none": 1 / ANGLES, "kept": np.eye(ANGLES)}[direction]
            weights = np.broadcast_to(np.exp(-found), (ANGLES, ANGLES)) * spread
            self._kernels[number, tail, head] = weights * chance / self.z[number]
        return self._kernels[number, tail, head]

    def weight(self, path):
        held = {None: np.eye(ANGLES)[0]}
        for tail, head in itertools.pairwise([path[0], *path]):
            before, held = held, {}
            for number, (source, target, *_) in enumerate(self.case.productions):
                if source in before:
                    arriving = before[source] @ self._kernel(number, tail, head)
                    held[target] = held.get(target, 0) + arriving
        return sum(weights.sum() * self.case.stops[kind] for kind, weights in held.items())

    def energy(self, paths):
        weight = math.prod(map(self.weight, paths)) * math.factorial(len(paths))
        return -math.log(weight * self.case.stops[None])

    def groupings(self):
        """Every `next`, and the probability of each."""
        weights, rows, shares = {}, [], []
        for paths in _groupings(tuple(range(len(self.points)))):
            for path in paths:
                if path not in weights:
                    weights[path] = self.weight(path)
            successors = np.full(len(self.points), -1)
            for path in paths:
                successors[list(path[:-1])] = path[1:]
            rows.append(successors)
            shares.append(math.prod(weights[p] for p in paths) * math.factorial(len(paths)))
        return np.array(rows), np.array(shares) / sum(shares)


def _groupings(dots):
    """Each dot in turn is lone, or goes into any gap of any curve so far."""
    if not dots:
        yield ()
        return
    for paths in _groupings(dots[1:]):
        yield (*paths, dots[:1])
        for n, path in enumerate(paths):
            for gap in range(len(path) + 1):
                yield (*paths[:n], (*path[:gap], dots[0], *path[gap:]), *paths[n + 1 :])


def paths_of(successors):
    paths = [[int(dot)] for dot in np.setdiff1d(np.arange(len(successors)), successors)]
    for path in paths:
        while successors[path[-1]] >= 0:
            path.append(int(successors[path[-1]]))
    return paths


def neighbours(rows, shares):
    """[dot, dot]: the share of groupings that link two dots, either way."""
    count = rows.shape[1]
    found = np.zeros((count, count + 1))
    np.add.at(found, (np.arange(count), rows), np.asarray(shares)[:, None])
    return found[:, :-1] + found[:, :-1].T

"""Jumps between phases: a relabelling or a motion of the whole lattice, accepted by Metropolis.

A factor graph goes in. Where a symmetry is only slightly broken, as by a weak field, the jump takes
a typical state of one phase to a typical state of another, and so weighs the two.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.score import score
from gramc.mcmc.chains import Move, SweepBatch
from gramc.mcmc.symmetry import permutations

WORK_A_JUMP, WORK_A_SITE = 3e5, 10.0  # nanoseconds, for two scores


class Bijection(NamedTuple):
    """Of fields [chain, *sites]."""

    forth: Callable[[Fields], Fields]
    back: Callable[[Fields], Fields] | None = None  # unless it is its own inverse


def _either(chosen: Array, these: Fields, others: Fields) -> Fields:
    return {
        name: np.where(chosen.reshape(-1, *(1,) * (field.ndim - 1)), these[name], field)
        for name, field in others.items()
    }


def _relabel(names: tuple[str, ...], permutation: Array, fields: Fields) -> Fields:
    return fields | {name: permutation.astype(fields[name].dtype)[fields[name]] for name in names}


def relabellings(graph: FactorGraph) -> Iterator[Bijection]:
    """Of one field, or of all of a size. Each comes with its inverse."""
    for symbols in sorted(set(map(graph.symbols, graph.free))):
        alike = tuple(name for name in graph.free if graph.symbols(name) == symbols)
        both = (tuple(each) for p in permutations(symbols) for each in (p, np.argsort(p)))
        for permutation in dict.fromkeys(both if symbols > 1 else ()):
            for names in dict.fromkeys([*((name,) for name in alike), alike]):
                forth, back = np.array(permutation), np.argsort(permutation)
                inverse = None if (forth == back).all() else partial(_relabel, names, back)
                yield Bijection(partial(_relabel, names, forth), inverse)


def isometries(graph: FactorGraph) -> Iterator[Bijection]:
    """Steps along each axis, reflections and transpositions. Each comes with its inverse."""
    own = {name: graph.program.fields[name].axes for name in graph.free}

    def moved(move: Callable[..., Array], axes: tuple[str, ...], fields: Fields) -> Fields:
        moving = (name for name in own if set(axes) <= set(own[name]))
        return fields | {n: move(fields[n], *(1 + own[n].index(a) for a in axes)) for n in moving}

    axes = [a for a in dict.fromkeys(itertools.chain(*own.values())) if graph.sizes[a] > 1]
    for step, axis in itertools.product((1, -1), axes):
        rolls = (lambda field, n, by=by: np.roll(field, by, n) for by in (step, -step))
        yield Bijection(*(partial(moved, roll, (axis,)) for roll in rolls))
    yield from (Bijection(partial(moved, np.flip, (axis,))) for axis in axes)
    for pair in itertools.combinations(axes, 2):
        if graph.sizes[pair[0]] == graph.sizes[pair[1]]:
            yield Bijection(partial(moved, np.swapaxes, pair))


def energies_of(graph: FactorGraph, fields: Fields) -> Array:
    """Of fields that may be illegal, or may contradict what was given."""
    energies = np.array(score(graph, fields).energy, ndmin=1)
    for name, pins in graph.pinned.items():
        energies[(fields[name][:, pins >= 0] != pins[pins >= 0]).any(axis=1)] = np.inf
    return energies


class SymmetryJumps(Move):
    """Offers all chains a random relabelling or isometry. Barker's rule accepts half of those that
    cost nothing, so that no chain alternates."""

    period = 4

    def __init__(self, graph: FactorGraph, start: Fields, key: np.uint64) -> None:
        self.graph, self.writes, self._fields = graph, graph.free, dict(start)
        self._kinds = [k for k in (list(relabellings(graph)), list(isometries(graph))) if k]
        self._random = np.random.default_rng(key)

    def load(self, changed: Fields) -> None:
        self._fields = self._fields | changed

    def fields(self) -> Fields:
        return self._fields

    def advance(self, batch: SweepBatch) -> None:
        for betas in batch.betas if self._kinds else ():
            kind = self._kinds[self._random.integers(len(self._kinds))]
            forth, back = kind[self._random.integers(len(kind))]
            offered = forth(self._fields)
            if back:
                # One direction alone is not reversible. Shared, it would bias all chains alike.
                backwards = self._random.random(len(next(iter(offered.values())))) < 0.5
                offered = _either(backwards, back(self._fields), offered)
            rise = energies_of(self.graph, offered) - score(self.graph, self._fields).energy
            taken = betas * rise < self._random.logistic(size=len(rise))
            self._fields = _either(taken, offered, self._fields)
            self.work += WORK_A_JUMP + WORK_A_SITE * len(rise) * self.graph.free_sites

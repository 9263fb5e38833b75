"""Permutations of symbols that leave the energy as it is, such as flipping every Ising spin."""

import itertools
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import pieces
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields

Permutation = dict[str, Array]  # of the positions of some fields
MOST_SWAPPED = 12  # in a longer alphabet, only the first two symbols are swapped
SHUFFLES = 12
MOST_CHOICES = {False: 2**18, True: 2**8}  # that are compared, by whether the factor varies


@dataclass
class Symmetry:
    """A group of such permutations."""

    generators: list[Permutation]
    orbits: dict[str, Array]  # for each symbol, the first that it can be turned into

    def shuffle(self, fields: Fields, random: np.random.Generator) -> Fields:
        """Turns each draw by a random symmetry, since a chain may never cross between them."""
        if not self.generators:
            return fields
        draws = len(next(iter(fields.values())))
        turned = {
            name: np.tile(np.arange(len(orbit)), (draws, 1)) for name, orbit in self.orbits.items()
        }
        for generator in self.generators * SHUFFLES:
            chosen = random.random(draws) < 0.5
            for name, permutation in generator.items():
                turned[name][chosen] = permutation[turned[name][chosen]]
        shuffled = {}
        for name, field in fields.items():
            tables = turned[name].astype(field.dtype)
            shuffled[name] = np.take_along_axis(tables, field.reshape(draws, -1), 1).reshape(
                field.shape
            )
        return shuffled

    def average(self, name: str, probabilities: Array) -> Array:
        for alike in self.alike(name):
            probabilities[..., alike] = probabilities[..., alike].mean(axis=-1, keepdims=True)
        return probabilities

    def alike(self, name: str) -> list[Array]:
        """A mask of each set of several symbols that can be turned into each other."""
        orbits = self.orbits[name]
        return [orbits == first for first in np.flatnonzero(np.bincount(orbits) > 1)]


def symmetry_of(graph: FactorGraph) -> Symmetry:
    """The symmetries among swaps, the shift and the reversal, of one field or of all of a size."""
    found = Symmetry([], {name: np.arange(graph.symbols(name)) for name in graph.free})
    if any(rule.local is None for rule in graph.program.rules):
        return found
    for symbols in sorted(set(map(graph.symbols, graph.free))):
        alike = tuple(name for name in graph.free if graph.symbols(name) == symbols)
        for names in dict.fromkeys([*((name,) for name in alike), alike]):
            for permutation in _candidates(symbols):
                orbits = [found.orbits[name] for name in names]
                joins = any((each[permutation] != each).any() for each in orbits)
                if joins and _keeps_energy(graph, generator := dict.fromkeys(names, permutation)):
                    found.generators.append(generator)
                    _join_orbits(found)
    return found


def _candidates(symbols: int) -> list[Array]:
    same = np.arange(symbols)
    pairs = itertools.combinations(same, 2) if symbols <= MOST_SWAPPED else [(0, 1)]
    return [
        np.roll(same, 1),
        same[::-1],
        *(np.where(same == a, b, np.where(same == b, a, same)) for a, b in pairs),
    ]


def _join_orbits(found: Symmetry) -> None:
    for name, orbits in found.orbits.items():
        moves = [generator[name] for generator in found.generators if name in generator]
        while any((orbits[move] != orbits).any() for move in moves):
            for move in moves:
                np.minimum(orbits, orbits[move], out=orbits)


def _keeps_energy(graph: FactorGraph, generator: Permutation) -> bool:
    for name, permutation in generator.items():
        pins = graph.pinned.get(name, np.array(-1))
        if (permutation[pins[pins >= 0]] != pins[pins >= 0]).any():
            return False
    for factor in sorted(graph.local_factors, key=lambda factor: len(factor.sites)):
        if not any(site.field in generator for site in factor.sites):
            continue
        if factor.choices > MOST_CHOICES[factor.varies]:
            return False
        for piece in pieces(factor.box, factor.choices) if factor.varies else [factor.box]:
            turned = table = factor.table(piece)
            for axis, site in enumerate(factor.sites):
                if site.field in generator:
                    turned = turned.take(generator[site.field], axis)
            if not np.allclose(turned, table, rtol=1e-13, atol=1e-13):
                return False
    return True

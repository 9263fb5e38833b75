"""Symmetries of the energy: a factor graph in, its relabellings and translations out.

Flipping every Ising spin is one of the first, and a step around a uniform torus one of the second.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import pieces
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor
from gramc.graph.problem import Fields

Permutation = dict[str, Array]  # of the positions of some fields
MOST_SWAPPED = 12  # in a longer alphabet, only the first two symbols are swapped
SHUFFLES = 12
MOST_CHOICES = {False: 2**18, True: 2**8}  # that are compared, by whether the factor varies


@dataclass
class Symmetry:
    """The group that some permutations of symbols, and steps along some axes, generate."""

    generators: list[Permutation]
    orbits: dict[str, Array]  # for each symbol, the first that it can be turned into
    rings: dict[str, dict[str, int]]  # for each such axis, its place among each field's axes

    def __bool__(self) -> bool:
        return bool(self.generators or self.rings)

    def shuffle(self, fields: Fields, random: np.random.Generator) -> Fields:
        """Turns each draw by a random symmetry, since a chain may never cross between them."""
        return self.translated(self.relabelled(fields, random), random)

    def relabelled(self, fields: Fields, random: np.random.Generator) -> Fields:
        if not self.generators:
            return fields
        draws = len(next(iter(fields.values())))
        turned = {
            name: np.tile(np.arange(len(orbit)), (draws, 1)) for name, orbit in self.orbits.items()
        }
        flips = all(len(orbit) == 2 for orbit in self.orbits.values())
        for generator in self.generators * (1 if flips else SHUFFLES):
            chosen = random.random(draws) < 0.5
            for name, permutation in generator.items():
                turned[name][chosen] = permutation[turned[name][chosen]]
        shuffled = {}
        for name, field in fields.items():
            tables, rows = turned[name].astype(field.dtype), field.reshape(draws, -1)
            rows = rows ^ tables[:, :1] if flips else np.take_along_axis(tables, rows, 1)
            shuffled[name] = rows.reshape(field.shape)
        return shuffled

    def translated(self, fields: Fields, random: np.random.Generator) -> Fields:
        fields, draws = dict(fields), len(next(iter(fields.values())))
        for places in self.rings.values():
            shares = random.random(draws)
            for name, place in places.items():
                size = fields[name].shape[1 + place]
                index = ((shares[:, None] * size).astype(int) + np.arange(size)) % size
                rows = np.moveaxis(fields[name], 1 + place, 1)[np.arange(draws)[:, None], index]
                fields[name] = np.moveaxis(rows, 1, 1 + place)
        return fields

    def ring_axes(self, name: str) -> tuple[int, ...]:
        return tuple(places[name] for places in self.rings.values() if name in places)

    def average(self, name: str, probabilities: Array) -> Array:
        """Of [*sites, symbol], in place."""
        if axes := self.ring_axes(name):
            probabilities[...] = probabilities.mean(axis=axes, keepdims=True)
        for alike in self.alike(name):
            probabilities[..., alike] = probabilities[..., alike].mean(axis=-1, keepdims=True)
        return probabilities

    def alike(self, name: str) -> list[Array]:
        """A mask of each set of several symbols that can be turned into each other."""
        orbits = self.orbits[name]
        return [orbits == first for first in np.flatnonzero(np.bincount(orbits) > 1)]


def symmetry_of(graph: FactorGraph) -> Symmetry:
    """The symmetries among swaps, the shift and the reversal, of one field or of all of a size."""
    found = Symmetry([], {name: np.arange(graph.symbols(name)) for name in graph.free}, {})
    if any(rule.local is None for rule in graph.program.rules):
        return found
    fields = {name: graph.program.fields[name].axes for name in graph.free}
    for axis in sorted(graph.program.periodic):
        places = {name: axes.index(axis) for name, axes in fields.items() if axis in axes}
        if places and not graph.pinned and all(_is_uniform(f, axis) for f in graph.local_factors):
            found.rings[axis] = places
    for symbols in sorted(set(map(graph.symbols, graph.free))):
        alike = tuple(name for name in graph.free if graph.symbols(name) == symbols)
        for names in dict.fromkeys([*((name,) for name in alike), alike]):
            for permutation in permutations(symbols):
                orbits = [found.orbits[name] for name in names]
                joins = any((each[permutation] != each).any() for each in orbits)
                if joins and _keeps_energy(graph, generator := dict.fromkeys(names, permutation)):
                    found.generators.append(generator)
                    _join_orbits(found)
    return found


def _is_uniform(factor: Factor, axis: str) -> bool:
    """Whether a factor is the same at every place along a periodic axis."""
    if any(s.axis == axis and s.anchor != "site" for site in factor.sites for s in site.slots):
        return False
    if axis not in factor.box or not factor.varies:
        return True
    first = {axis: factor.box[axis][:1]}
    return factor.choices <= MOST_CHOICES[True] and all(
        (factor.table(piece) == factor.table(piece | first)).all()
        for piece in pieces(factor.box, factor.choices)
    )


def permutations(symbols: int) -> list[Array]:
    """The shift, the reversal, and swaps."""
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

"""Wolff's embedding: a factor graph in, the involutions of symbols that keep its couplings out.

Under an involution each site either keeps its symbol or takes its image, which makes it an Ising
spin. A pair whose table the involution keeps is a plain bond between two such spins.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.factors import Factor, joint_classes
from gramc.mcmc.gibbs.site_plans import why_not_sites
from gramc.mcmc.symmetry import Permutation

MOST_SYMBOLS = 255  # a cell is a byte
MOST_TABULATED, MOST_ENTRIES = 2**18, 2**26  # of a coupling's table
MOST_CENTRED = 2**22  # classes times choices, of a pair that is split into its parts
MOST_REFLECTIONS = 32  # each needs a table; two neighbouring ones already reach every symbol
MOST_TRANSPOSED = 12  # symbols; past 66 transpositions, only those with the first are tried
ROUNDING = 1e-12  # of a table's range: what its few steps of arithmetic can leave behind


def _alike(first: Array, second: Array) -> bool:
    finite = np.abs(first[np.isfinite(first)])
    return bool(np.allclose(first, second, 0, ROUNDING * finite.max(initial=0)))


@dataclass(frozen=True)
class Interaction:
    """A pair's energy as `weights[point] * table[a, b]`, and a cost for each of its two sites."""

    table: Array
    weights: Array  # of one point, if all are alike
    own_costs: tuple[Array, Array] | None = None  # each [symbol, point]

    @cached_property
    def equality_gap(self) -> float | None:
        """What unequal symbols cost more than equal ones, if nothing else matters."""
        rows, columns = self.table.shape
        if rows != columns or rows < 2:
            return None
        same, other = self.table[0, :2]
        potts = _alike(self.table, np.where(np.eye(rows, dtype=bool), same, other))
        return float(other) - float(same) if potts else None


class JointFactor:
    """The sum of the factors that have the same several sites, and the same box."""

    def __init__(self, factors: list[Factor]) -> None:
        self.factor, self.classes = factors[0], joint_classes(factors)

    @cached_property
    def table(self) -> Array:
        """[class, point]"""
        return self.classes.table()

    @cached_property
    def interaction(self) -> Interaction | None:
        """If it is a pair, whose tables at all points are multiples of one."""
        counts, table, of_choice = self.factor.counts, self.table, self.classes.of_choice
        if len(counts) != 2 or len(table) * len(of_choice) > MOST_CENTRED:
            return None
        if np.isinf(table).any():
            whole = table[of_choice, 0].reshape(counts)
            return Interaction(whole, np.ones(1)) if table.shape[1] == 1 else None
        # Each class's choices, less their means along rows and columns, which couple nothing.
        members = (of_choice == np.arange(len(table))[:, None]).reshape(-1, *counts) * 1.0
        rows, columns = members.mean(axis=2), members.mean(axis=1)
        whole = rows.mean(axis=1, keepdims=True)
        centred = members - (rows - whole)[:, :, None] - columns[:, None]
        table = table - table[0]
        loadings, sizes, basis = np.linalg.svd(centred.reshape(len(table), -1), full_matrices=False)
        parts = (loadings * sizes).T @ table
        shape = parts[:, np.argmax(np.einsum("ij,ij->j", parts, parts))]
        weights = shape @ parts / (shape @ shape or 1)
        noise = ROUNDING * np.abs(table).max()
        if np.abs(parts - np.outer(shape, weights)).max() > noise:
            return None
        weights[np.abs(weights) * np.abs(shape).max() <= noise] = 0
        level = max(np.ptp(rows, axis=1).max(), np.ptp(columns, axis=1).max()) < ROUNDING
        own_costs = None if level else (rows.T @ table, columns.T @ table)
        return Interaction((shape @ basis).reshape(counts), weights, own_costs)

    def kept_by(self, involution: Permutation) -> bool:
        images = (
            involution.get(name, np.arange(count))
            for name, count in zip(self.factor.fields, self.factor.counts, strict=True)
        )
        turned = np.ix_(*images)
        if self.interaction:
            return _alike(self.interaction.table, self.interaction.table[turned])
        of_choice = self.classes.of_choice.reshape(self.factor.counts)
        count = len(self.table)
        before, after = np.divmod(np.unique(of_choice * count + of_choice[turned]), count)
        return _alike(self.table[before], self.table[after])


@dataclass(frozen=True)
class Embedding:
    involutions: list[Permutation]  # a sweep takes one of them at random
    kept: list[JointFactor]  # by every one of them
    others: list[JointFactor]


def _involutions(symbols: int) -> Iterator[Array]:
    """The reflections of a ring of symbols, its half turn, and transpositions."""
    same = np.arange(symbols)
    axes = np.linspace(0, symbols - 1, min(symbols, MOST_REFLECTIONS)).round().astype(int)
    found = [(axis - same) % symbols for axis in (1, *axes)]
    found += [np.roll(same, symbols // 2)] * (symbols % 2 == 0)
    for a, b in itertools.combinations(same, 2):
        if a == 0 or symbols <= MOST_TRANSPOSED:
            found.append(np.where(same == a, b, np.where(same == b, a, same)))
    return (each for each in np.unique(found, axis=0) if (each != same).any())


def _candidates(graph: FactorGraph) -> Iterator[Permutation]:
    """Of one field, or of all that have as many symbols."""
    for symbols in sorted(set(map(graph.symbols, graph.free))):
        alike = tuple(name for name in graph.free if graph.symbols(name) == symbols)
        for names in dict.fromkeys([alike, *((name,) for name in alike)]):
            yield from (dict.fromkeys(names, each) for each in _involutions(symbols))


@once_per_graph
def _joint_factors(graph: FactorGraph) -> list[JointFactor]:
    groups: dict[object, list[Factor]] = {}
    for factor in graph.local_factors:
        if len(factor.sites) > 1:
            groups.setdefault((factor.sites, tuple(factor.box.items())), []).append(factor)
    return [JointFactor(group) for group in groups.values()]


@once_per_graph
def embedding_of(graph: FactorGraph) -> Embedding:
    """By the involutions that keep the most couplings, among those that act on one of them."""
    couplings = _joint_factors(graph)
    keeping: dict[tuple[bool, ...], list[Permutation]] = {}
    for involution in _candidates(graph):
        kept = tuple(coupling.kept_by(involution) for coupling in couplings)
        if any(involution.keys() & c.factor.fields for c in itertools.compress(couplings, kept)):
            keeping.setdefault(kept, []).append(involution)
    best = max(keeping, key=sum, default=(False,) * len(couplings))
    others = [coupling for coupling, kept in zip(couplings, best, strict=True) if not kept]
    return Embedding(keeping.get(best, []), list(itertools.compress(couplings, best)), others)


def why_not_clusters(graph: FactorGraph) -> str | None:
    if reason := why_not_sites(graph):
        return reason
    for name in graph.free:
        if graph.symbols(name) > MOST_SYMBOLS:
            return f"`{name}` has more than {MOST_SYMBOLS} symbols"
    if graph.free_sites >= 2**31:
        return "the fields have too many sites to number"
    factor = next((each for each in graph.local_factors if each.choices > MOST_TABULATED), None)
    if factor := factor or next(
        (each.factor for each in _joint_factors(graph) if each.classes.entries > MOST_ENTRIES), None
    ):
        return f"`{factor.name}` has too many choices of symbols to tabulate"
    if not embedding_of(graph).involutions:
        return "no relabelling of the symbols keeps a term that joins sites"
    return None

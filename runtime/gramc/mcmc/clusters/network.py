"""An embedding over numbered cells: a factor graph in, its bonds, costs and other terms out.

The cells of all fields lie in one row, in C order. Pairs are sorted by the distance between their
cells, so any offset, a wrap around a ring and a read past a mirror are all one kind of thing.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.costs import site_costs
from gramc.graph.evaluate import box_shape, window
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.factors import Factor
from gramc.mcmc.clusters.embedding import ROUNDING, Interaction, JointFactor, embedding_of
from gramc.mcmc.states import by_distances


@dataclass(frozen=True)
class BondFamily:
    """Cells that are each coupled to the cell `step` further on, at `weight * table[a, b]`."""

    step: int
    cells: Array
    weights: Array
    fields: tuple[str, ...]
    table: Array
    equality_gap: float | None

    @cached_property
    def attract(self) -> Array:
        """Whether each pair is cheapest with equal symbols."""
        if self.table.shape[0] != self.table.shape[1]:
            return np.zeros(len(self.cells), bool)
        diagonal = self.table.diagonal()
        lowest = (diagonal <= self.table.min(axis=1)).all()
        highest = (diagonal >= self.table.max(axis=1)).all()
        return np.asarray(np.where(self.weights > 0, lowest, highest))


class BondNetwork:
    """`pairs` are plain bonds. `others` are the remaining couplings, with cells [point, site]."""

    def __init__(self, graph: FactorGraph) -> None:
        embedding = embedding_of(graph)
        self.involutions, self.symmetric = embedding.involutions, not embedding.others
        self.symbols = {name: graph.symbols(name) for name in graph.free}
        self.shapes = {name: graph.shape(name) for name in graph.free}
        self.ends = np.cumsum([0, *map(math.prod, self.shapes.values())])
        self.size = int(self.ends[-1])
        self.pairs: list[BondFamily] = []
        self.others: list[tuple[JointFactor, Array]] = []
        self.costs: Array | None = None  # [symbol, cell]
        self._largest_cost = 0.0
        for coupling in (*embedding.kept, *embedding.others):
            cells = self._cells_of(graph, coupling.factor)
            interaction = coupling.interaction if coupling in embedding.kept else None
            if not (interaction and self._add_pairs(coupling.factor, interaction, cells)):
                self.others.append((coupling, cells.T))
        self._add_site_costs(graph)

    def places(self, name: str) -> Array:
        first = self.ends[list(self.shapes).index(name)]
        shape = self.shapes[name]
        return np.arange(first, first + math.prod(shape), dtype=np.int32).reshape(shape)

    def _cells_of(self, graph: FactorGraph, factor: Factor) -> Array:
        """[site, point]"""
        cells = np.empty((len(factor.sites), *box_shape(factor.box)), np.int32)
        for row, site in enumerate(factor.sites):
            cells[row] = window(graph, self.places(site.field), site.slots, factor.box)
        return cells.reshape(len(cells), -1)

    def _add_costs(self, cells: Array, costs: Array) -> None:
        """Takes [symbol, cell or 1]."""
        if self.costs is None:
            most = max(self.symbols.values())
            require_memory(8 * most * self.size, "the costs of clusters")
            self.costs = np.zeros((most, self.size))
        for symbol, row in enumerate(np.broadcast_to(costs, (len(costs), len(cells)))):
            self.costs[symbol] += np.bincount(cells, row, self.size)
        largest = np.abs(costs).max(initial=0, where=costs < math.inf)
        self._largest_cost = max(self._largest_cost, float(largest))

    def _add_pairs(self, factor: Factor, interaction: Interaction, cells: Array) -> bool:
        """False if they lie at too many distances, as the spokes of a fixed site do."""
        if (groups := by_distances(cells[1:] - cells[0])) is None:
            return False
        for own, costs in zip(cells, interaction.own_costs or (), strict=False):
            self._add_costs(own, costs)
        for (step,), points in groups:
            weights = np.broadcast_to(interaction.weights, cells[0].shape)[points]
            table, fields = interaction.table, factor.fields
            if step == 0:
                self._add_costs(cells[0, points], np.outer(table.diagonal(), weights))
                continue
            table, fields = (table, fields) if step > 0 else (table.T, fields[::-1])
            summed = np.bincount(cells[int(step < 0), points], weights)
            if (lower := np.flatnonzero(summed)).size:
                gap = interaction.equality_gap
                self.pairs.append(BondFamily(abs(step), lower, summed[lower], fields, table, gap))
        return True

    def _add_site_costs(self, graph: FactorGraph) -> None:
        """Costs that no involution changes are dropped."""
        for name, count in self.symbols.items():
            unary = [factor for factor in graph.local_factors if factor.fields == (name,)]
            if unary or name in graph.pinned:
                costs = site_costs(graph, name, unary).reshape(count, -1)
                if (pins := graph.pinned.get(name)) is not None:
                    barred = (pins.ravel() >= 0) & (pins.ravel() != np.arange(count)[:, None])
                    costs[barred] = math.inf
                self._add_costs(self.places(name).ravel(), costs)
        if self.costs is None:
            return
        noise = ROUNDING * self._largest_cost
        for involution in self.involutions:
            for name, image in involution.items():
                own = self.costs[: len(image), self.places(name).ravel()]
                if not np.allclose(own, own[image], 0, noise):
                    self.symmetric = False
                    return
        self.costs = None

    @cached_property
    def transitive(self) -> bool:
        """Whether the involutions lead from any symbol of a field to any other."""
        for name, count in self.symbols.items():
            reached, images = (
                np.arange(count) == 0,
                [i[name] for i in self.involutions if name in i],
            )
            for _ in range(count):
                reached = np.any([reached, *(reached[image] for image in images)], axis=0)
            if not reached.all():
                return False
        return True

    @property
    def uniform(self) -> bool:
        """Whether symmetry alone shows that all symbols of each site are equally likely."""
        return self.symmetric and self.transitive

    @cached_property
    def potts(self) -> bool:
        """Whether a cluster may take any symbol, as in Swendsen and Wang's own method."""
        ferromagnetic = all(p.equality_gap is not None and p.attract.all() for p in self.pairs)
        alike = len(set(self.symbols.values())) == 1
        return self.uniform and alike and ferromagnetic and not self.others


@once_per_graph
def network_of(graph: FactorGraph) -> BondNetwork:
    return BondNetwork(graph)

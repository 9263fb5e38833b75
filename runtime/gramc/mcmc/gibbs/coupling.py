"""A coupling that is no stencil, as a matrix that takes its other sites to costs at one site.

Whatever the term is, it is linear in the indicators of the other sites' symbols, or under mean
field in their probabilities. So it is tabulated once, and each use is one matrix product.
"""

import math
from collections.abc import Mapping

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, box_shape, window
from gramc.graph.factors import Factor
from gramc.mcmc.gibbs.lattice import Lattice
from gramc_compiler.codegen.sites.plan import SOFTENED
from gramc_compiler.ir.reads import Site

LARGEST_MATRIX = 2**26  # values


def fits_a_matrix(factor: Factor, chains: int) -> bool:
    """Whether its table and the indicators that it multiplies are both small enough to hold."""
    sites, box, choices = factor.sites, factor.box, factor.choices
    moving = [{slot.axis for slot in site.slots if slot.anchor == "site"} for site in sites]
    alike = set() if factor.varies else set.intersection(*moving)
    table = choices * math.prod(len(box[axis]) for axis in box if axis not in alike)
    indicators = (
        choices
        // count
        * math.prod(len(box[axis]) for axis in set().union(*moving[:n], *moving[n + 1 :]))
        for n, count in enumerate(factor.counts)
    )
    return max(table, chains * max(indicators)) <= LARGEST_MATRIX


class Coupling:
    """What a factor, over a box, costs its site `target`. `lattices` has each field's."""

    def __init__(
        self, lattices: Mapping[str, Lattice], factor: Factor, target: Site, box: Box
    ) -> None:
        self.lattices, lattice = lattices, lattices[target.field]
        self.graph, self.averaging = lattice.graph, lattice.averaging
        self.real = lattice.tables.planes.dtype
        self.chains = lattice.chains
        self.symbols = self.graph.symbols(target.field)
        self.others = {site: self._places(site, box) for site in factor.sites if site != target}
        table = self._tabulate(factor, target, box)
        # Costs are taken from the first symbol's; then come the broken rules of every symbol.
        broken = np.isinf(table)
        if broken.any():
            table = np.where(broken, SOFTENED if self.averaging else 0, table)
        table = table[1:] - table[0]
        self.hard = bool(broken.any()) and not self.averaging
        moving = {slot.axis for slot in target.slots if slot.anchor == "site"}
        self._arrange(np.concatenate([table, broken]) if self.hard else table, moving, box)
        self.box = {axis: box[axis] if axis in moving else range(1) for axis in box}

    def _places(self, site: Site, box: Box) -> Array:
        """[chain, *box]: where a site is stored, with length 1 along axes that do not move it."""
        layout, graph = self.lattices[site.field].layout, self.graph
        index = {
            slot.axis: window(graph, np.arange(graph.sizes[slot.axis]), [slot], box)
            for slot in site.slots
        }
        return layout.places([index[axis] for axis in layout.axes])

    def _tabulate(self, factor: Factor, target: Site, box: Box) -> Array:
        """[symbol, choice of the others, *box], with length 1 where it does not vary."""
        places = {target: self._places(target, box)} | self.others
        counts = [self.graph.symbols(site.field) for site in places]
        chosen: dict[Site, Array] = {}
        counted = np.ones((), bool)
        for site, grid in zip(places, np.indices(counts, sparse=True), strict=True):
            symbol = grid.reshape(grid.shape + (1,) * len(box))
            for earlier in (each for each in chosen if each.field == site.field):
                same = _narrowed(places[site][0] == places[earlier][0])
                symbol = np.where(same, chosen[earlier], symbol)
                # Where two reads are of one site, the term is counted at the first of them.
                if earlier == target and site < target:
                    counted = counted & ~same
            chosen[site] = symbol
        table = factor.values(box, chosen)
        table = table if counted.all() else np.where(counted, table, 0)
        shape = table.shape[table.ndim - len(box) :]
        return np.broadcast_to(table, (*counts, *shape)).reshape(counts[0], -1, *shape)

    def _arrange(self, table: Array, moving: set[str], box: Box) -> None:
        """Sorts the box's axes, numbered from 2, by their part in the product."""
        read = np.broadcast_shapes(*(places.shape[1:] for places in self.others.values()))
        shape, axes = box_shape(box), dict(enumerate(box, 2))
        kept = [n for n, axis in axes.items() if axis in moving]
        summed = [n for n in axes if n not in kept]
        full = [table.shape[n] if n in kept else shape[n - 2] for n in axes]
        table = np.broadcast_to(table, (*table.shape[:2], *full))
        table = table.sum(tuple(n for n in summed if read[n - 2] == 1), keepdims=True)
        # The indicators add up to 1, so the first choice's costs are a constant.
        first = table[:, :1].sum(tuple(summed), keepdims=True)
        self.constant = first.astype(self.real) if first.any() else None
        batch = [n for n in kept if min(table.shape[n], read[n - 2]) > 1]
        free = [n for n in kept if n not in batch and read[n - 2] > 1]
        own = [n for n in kept if n not in (*batch, *free)]
        differences = (table[:, 1:] - table[:, :1]).astype(self.real)
        self.matrix = _grouped(differences, batch, [0, *own], [1, *summed, *free])
        self._indicator_axes = batch, [0, *summed, *own], [1, *free]
        order = [*batch, 0, *own, 1, *free, *summed]
        sizes = {0: len(table), 1: self.chains} | {
            n: max(table.shape[n], read[n - 2]) for n in kept
        }
        self._product_shape = [sizes.get(n, 1) for n in order]
        self._product_order = np.argsort(order)
        self.multiplications = math.prod(self._product_shape) * self.matrix.shape[-1]

    def _indicators(self) -> Array:
        """[choice of the others but the first, chain, *box]."""
        found = []
        for site, places in self.others.items():
            values = self.lattices[site.field].cells(site.field).take(places, axis=-1)
            if self.averaging:
                found.append(values.swapaxes(0, 1).reshape(values.shape[1], -1, *places.shape[1:]))
            else:
                symbols = np.arange(self.graph.symbols(site.field), dtype=values.dtype)
                found.append(np.equal.outer(symbols, values.reshape(-1, *places.shape[1:])))
        joint = found[0]
        for each in found[1:]:
            joint = joint[:, None] * each
            joint = joint.reshape(len(joint) * len(each), *joint.shape[2:])
        return joint[1:].astype(self.real, copy=False)

    def costs(self) -> tuple[Array, Array | None]:
        """[symbol, chain, *box]: those of all symbols but the first, and which are illegal."""
        product = self.matrix @ _grouped(self._indicators(), *self._indicator_axes)
        product = product.reshape(self._product_shape).transpose(self._product_order)
        if self.constant is not None:
            product += self.constant
        return product[: self.symbols - 1], product[self.symbols - 1 :] > 0.5 if self.hard else None


def _narrowed(flags: Array) -> Array:
    """The flags, with length 1 along each axis on which nothing changes."""
    for axis in range(flags.ndim):
        if (flags == (first := flags.take([0], axis))).all():
            flags = first
    return flags


def _grouped(array: Array, *groups: list[int]) -> Array:
    """The array, with one axis for each group of its axes."""
    shape = [math.prod(array.shape[axis] for axis in group) for group in groups]
    return array.transpose([axis for group in groups for axis in group]).reshape(shape)

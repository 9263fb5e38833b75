"""Embedded Ising updates (Brower and Tamayo; Wolff), for any involution of a model's cells.

Each cell either stays or takes its image, and the terms make an Ising model of those choices. It
is tabulated, and updated by Swendsen and Wang's clusters and then by a heat bath, cell by cell.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.graph.evaluate import Box, box_shape, evaluate, window
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields
from gramc.mcmc.reals.cells import Cells, Place
from gramc.mcmc.reals.moves import WORK_A_CALL, WORK_A_VALUE, FieldMove, RandomMap
from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Read

# What stands for a huge cost and for an infinite one, so that sums of them still cancel to 1e-6.
HUGE, FORBIDDEN = 1e8, 1e10


class JointTable(NamedTuple):
    """Terms that join the same cells, and so share a table [subset of them, chain, factor]."""

    places: tuple[Place, ...]
    box: Box  # on the axes along which the places move
    terms: list[tuple[Formula, Box]]
    table: Array


class Flips(FieldMove):
    """For `cells` that are local. Each proposal must be its own inverse, in every cell alone."""

    def __init__(
        self,
        cells: Cells,
        proposals: Sequence[RandomMap],
        start: Fields,
        random: np.random.Generator,
    ) -> None:
        super().__init__(cells.names, start)
        self._cells, self.maps, self._random = cells, proposals, random
        chains = len(start[cells.names[0]])
        bundled: dict[tuple[tuple[Place, ...], tuple[tuple[str, range], ...]], list[Term]] = {}
        for term, box in cells.terms:
            places = cells.places(term)
            moving = {slot.axis for place in places for slot in place if slot.anchor == "site"}
            own = tuple((axis, sites) for axis, sites in box.items() if axis in moving)
            bundled.setdefault((places, own), []).append(term)
        widest = max((len(places) for places, _ in bundled), default=1)
        sizes = [math.prod(box_shape(dict(box))) for _, box in bundled]
        entries = sum(size << len(key[0]) for size, key in zip(sizes, bundled, strict=True))
        self._tables, self._bundles = np.zeros(chains * entries), []
        # For each factor: its first entry, the step to the next chain's, and the cell of each bit.
        factors = self._factors = np.full((sum(sizes), 2 + max(widest, 2)), -1)
        boxes, first, entry = dict(cells.terms), 0, 0
        for ((places, sites), terms), size in zip(bundled.items(), sizes, strict=True):
            box, rows = dict(sites), factors[first : first + size]
            rows[:, 0], rows[:, 1] = entry + np.arange(size), size
            for bit, place in enumerate(places):
                rows[:, 2 + bit] = cells.at(place, box).ravel()
            table = self._tables[entry : entry + (chains * size << len(places))]
            parts = [(self._by_place(term.formula, places), boxes[term]) for term in terms]
            shape = *(2,) * len(places), chains, *box_shape(box)
            self._bundles.append(JointTable(places, box, parts, table.reshape(shape)))
            first, entry = first + size, entry + table.size
        self._clusters, self._incidence = widest == 2, _incidence(factors[:, 2:], cells.count)
        self._scratch = np.zeros(len(factors), int), np.zeros(cells.count, int)
        self._terms = [term for term, _ in cells.terms]

    def _by_place(self, formula: Formula, places: tuple[Place, ...]) -> Formula:
        """Reads each real field under a name of its own at each place."""

        def renamed(each: Read) -> Formula | None:
            if each.of_field or each.name not in self.writes:
                return None
            bit = places.index(self._cells.place(each))
            return read(replace(each, name=f"{each.name} at {bit}"))

        return formula.substituted(renamed)

    def sweep(self, betas: Array, number: int) -> None:
        count, random = self._cells.count, self._random
        for proposal in (each for each in self.maps if number % each.period == 0):
            image, jacobian = proposal.image(self.current, random)
            self._tabulate({name: np.stack([self.current[name], image[name]]) for name in image})
            chances = random.random((len(betas), 2 * count + len(self._factors) * self._clusters))
            flipped = np.zeros(chances[:, :count].shape, np.uint8)
            gains = np.zeros(flipped.shape) + jacobian
            model = self._tables, self._factors, gains, betas
            if self._clusters:
                _flip_clusters(*model, chances, self._scratch[1], np.empty(count), flipped)
            _flip_singly(*model, chances, *self._incidence, self._scratch[0], flipped)
            self.current |= self._cells.chosen(flipped.view(bool), image, self.current)
            self.taken += float(flipped.mean())
            self.work += WORK_A_CALL + WORK_A_VALUE * self._tables.size

    def _tabulate(self, both: Fields) -> None:
        """`both` has each field as it is and as its image, [2, chain, *sites]."""
        cells = self._cells
        problem = worked_out(cells.problem, self.current, only_for=self._terms)
        # Bit n of a table's first index is its nth axis from the chains.
        lifted = [
            {name: each.reshape(2, *(1,) * bit, *each.shape[1:]) for name, each in both.items()}
            for bit in range(self._factors.shape[1] - 2)
        ]
        problem = problem.with_data(
            {f"{name} at {bit}": a for bit, own in enumerate(lifted) for name, a in own.items()}
        )
        for places, moving, terms, table in self._bundles:
            table[...] = 0
            for formula, box in terms:
                chosen = {
                    r.site: window(
                        problem, lifted[places.index(cells.place(r))][r.name], r.slots, box
                    )
                    for r in formula.reads
                    if r.of_field and r.name in both
                }
                values = evaluate(problem, formula, box, self.current, chosen)
                if summed := tuple(n - len(box) for n, a in enumerate(box) if a not in moving):
                    shape = *table.shape[: len(places) + 1], *box_shape(box)
                    values = np.broadcast_to(values, shape).sum(axis=summed)
                table += values


def _incidence(joined: Array, count: int) -> tuple[Array, Array, Array]:
    """Where each cell's stretch begins; and there, its factors and the bits that it has in them."""
    factors, bits = np.nonzero(joined >= 0)
    pairs, inverse = np.unique(joined[factors, bits] * len(joined) + factors, return_inverse=True)
    cells, factors = np.divmod(pairs, max(len(joined), 1))
    masks = np.bincount(inverse, 1 << bits).astype(int)
    return np.searchsorted(cells, np.arange(count + 1)), factors, masks


@inlined
def _capped(cost: float) -> float:
    return min(cost, HUGE) if cost < math.inf else FORBIDDEN


@inlined
def _root(parents: Array, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@Kernel
def _flip_clusters(
    tables: Array,
    factors: Array,
    gains: Array,
    betas: Array,
    chances: Array,
    parents: Array,
    costs: Array,
    flipped: Array,
) -> None:
    """A pair's table is a coupling, which may bond its cells, and a cost of flipping each."""
    chains, count = flipped.shape
    for chain in range(chains):
        beta = betas[chain]
        for cell in range(count):
            parents[cell], costs[cell] = cell, -gains[chain, cell]
        for number in range(len(factors)):
            first, second = factors[number, 2], factors[number, 3]
            at, step = factors[number, 0] + chain * factors[number, 1], chains * factors[number, 1]
            neither, left = tables[at], tables[at + step]
            right, both = neither, left
            if second >= 0:
                right, both = tables[at + 2 * step], tables[at + 3 * step]
            least = neither
            for entry in (left, right, both):
                least = entry if entry < least else least
            neither, left = _capped(beta * (neither - least)), _capped(beta * (left - least))
            right, both = _capped(beta * (right - least)), _capped(beta * (both - least))
            costs[first] += ((left - neither) + (both - right)) / 2
            if second >= 0:
                costs[second] += ((right - neither) + (both - left)) / 2
                coupling = ((left - neither) + (right - both)) / 2
                if coupling > 0 and chances[chain, 2 * count + number] > math.exp(-coupling):
                    first, second = _root(parents, first), _root(parents, second)
                    parents[max(first, second)] = min(first, second)
        for cell in range(count):  # each parent comes before its children
            root = parents[cell] = parents[parents[cell]]
            if root != cell:
                costs[root] += costs[cell]
        for cell in range(count):
            if parents[cell] != cell:
                flipped[chain, cell] = flipped[chain, parents[cell]]
            else:
                flipped[chain, cell] = (
                    chances[chain, count + cell] * (1 + math.exp(costs[cell])) < 1
                )


@Kernel
def _flip_singly(
    tables: Array,
    factors: Array,
    gains: Array,
    betas: Array,
    chances: Array,
    starts: Array,
    touched: Array,
    masks: Array,
    subsets: Array,
    flipped: Array,
) -> None:
    """A heat bath at each cell in turn. `subsets` has the flipped cells of each factor."""
    chains, count = flipped.shape
    for chain in range(chains):
        subsets[:] = 0
        for cell in range(count):
            for n in range(starts[cell], starts[cell + 1]):
                subsets[touched[n]] |= masks[n] * flipped[chain, cell]
        for cell in range(count):
            rise = 0.0
            for n in range(starts[cell], starts[cell + 1]):
                number = touched[n]
                at, step = factors[number, 0] + chain * factors[number, 1], factors[number, 1]
                rise += (
                    tables[at + (subsets[number] ^ masks[n]) * chains * step]
                    - tables[at + subsets[number] * chains * step]
                )
            gain = -gains[chain, cell] if flipped[chain, cell] else gains[chain, cell]
            if chances[chain, cell] * (1 + math.exp(betas[chain] * rise - gain)) < 1:
                flipped[chain, cell] ^= 1
                for n in range(starts[cell], starts[cell + 1]):
                    subsets[touched[n]] ^= masks[n]

"""Couplings that are no stencil, such as two layers or a fixed row, become a field's own costs.

They hold while the sites that they read stand still, which is for a whole phase as a rule.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.graph.costs import add_at, placements, site_costs
from gramc.graph.evaluate import Box, box_shape
from gramc.graph.factors import Factor, factors_of
from gramc.mcmc.gibbs.coupling import Coupling, fits_a_matrix
from gramc.mcmc.gibbs.lattice import Lattice
from gramc.mcmc.gibbs.schedule import Phase
from gramc_compiler.ir.reads import Site

# Nanoseconds: for a step made from Python, a value that numpy works out, and a multiplication.
WORK_A_CALL, WORK_A_VALUE, WORK_A_PRODUCT = 2e4, 3.0, 0.03


@Kernel
def _scatter(planes: Array, first: int, places: Array, costs: Array) -> None:
    """Writes [row, group, place] into the planes from `first` on."""
    for row in range(costs.shape[0]):
        for group in range(costs.shape[1]):
            plane, values = planes[group, first + row], costs[row, group]
            for n in range(len(places)):
                plane[np.uint64(places[n])] = values[n]


class LooseCosts:
    """The costs that such couplings put on the sites of one phase. `lattices` has each field's."""

    def __init__(self, lattices: Mapping[str, Lattice], lattice: Lattice, phase: Phase) -> None:
        self.lattices, self.lattice, self.box = lattices, lattice, phase.box
        self.field = lattice.plan.fields[phase.field]
        self.first_plane = lattice.tables.starts["costs", phase.field][0] // lattice.layout.span
        self.couplings: list[tuple[Coupling, Site, Box]] = []
        self.untabled: list[Factor] = []  # too large for a matrix, so evaluated at each use
        graph, chains = lattice.graph, lattice.chains
        self.work = WORK_A_CALL  # of a refresh, and of the kernel's call that follows it
        for factor in factors_of(graph, self.field.loose if phase.passes else ()):
            if not fits_a_matrix(factor, chains):
                self.untabled.append(factor)
                points = chains * math.prod(box_shape(factor.box))
                self.work += WORK_A_VALUE * points * sum(factor.counts)
                continue
            self.couplings += [
                (Coupling(lattices, factor, site, part), site, places)
                for site in factor.sites
                if site.field == self.field.name
                for part, places in placements(graph, site, factor.box, phase.box)
            ]
        for coupling, _, _ in self.couplings:
            self.work += WORK_A_CALL + WORK_A_PRODUCT * coupling.multiplications
        if self.couplings or self.untabled:
            self.places = lattice.layout.places(np.ix_(*phase.box.values())).ravel()
            with np.errstate(over="ignore"):
                own = lattice.tables.own_costs(self.field, phase.box)
                self.own = own[:, None].astype(lattice.tables.planes.dtype)
            self.costs = np.repeat(self.own, chains, axis=1)
            self.work += WORK_A_VALUE * self.costs.size

    def refresh(self) -> None:
        if not (self.couplings or self.untabled):
            return
        costs, lattice = self.costs, self.lattice
        costs[...] = self.own
        with np.errstate(invalid="ignore", over="ignore"):
            for coupling, site, places in self.couplings:
                finite, broken = coupling.costs()
                add_at(costs[len(costs) - len(finite) :], places, site, coupling.box, finite)
                if broken is not None:
                    barred = lattice.tables.relative(np.where(broken, np.inf, 0))
                    add_at(costs, places, site, coupling.box, barred)
            if self.untabled:
                costs += lattice.tables.relative(self._evaluated())
        by_group = costs.reshape(len(costs), lattice.groups, -1)
        _scatter(lattice.tables.planes, self.first_plane, self.places, by_group)
        lattice.changed("planes")

    def _evaluated(self) -> Array:
        now = {name: lattice.field(name) for name, lattice in self.lattices.items()}
        given = (None, now) if self.lattice.averaging else (now, None)
        return site_costs(self.lattice.graph, self.field.name, self.untabled, self.box, *given)


def stages(lattices: list[Lattice]) -> Iterator[tuple[Lattice, LooseCosts, range]]:
    """A sweep, as runs of passes that each begin with fresh costs."""
    by_field = {name: lattice for lattice in lattices for name in lattice.names}
    for lattice in lattices:
        for phase in lattice.schedule.phases:
            costs = LooseCosts(by_field, lattice, phase)
            if costs.field.entangled:
                yield from ((lattice, costs, range(n, n + 1)) for n in phase.passes)
            else:
                yield lattice, costs, phase.passes

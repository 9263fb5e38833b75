"""Works out what the plan hoisted from the kernels: small tables, and planes over the grid."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.memory import for_lookups
from gramc.graph.costs import add_at, placements, site_costs
from gramc.graph.evaluate import Box, box_of, box_shape, box_slices, constant, place, tabulate
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import factors_of
from gramc.mcmc.gibbs.layout import LatticeLayout
from gramc.mcmc.gibbs.schedule import in_lattice_order
from gramc_compiler.codegen.sites.plan import SOFTENED, FieldPlan, Hoist, LatticePlan, by_gap
from gramc_compiler.errors import Infeasible
from gramc_compiler.ir.reads import Site
from gramc_compiler.signature import AVERAGING

# Weights are multiplied only where couplings swing an energy by less than MILD. A symbol that costs
# NEGLIGIBLE more than another then has no chance, and no product leaves the range of float32.
MILD, NEGLIGIBLE = 30.0, 55.0


class HoistedTables:
    """A kernel's tables. `starts[kind, number]` is where an entry starts, and whether in planes."""

    def __init__(
        self,
        graph: FactorGraph,
        plan: LatticePlan,
        layout: LatticeLayout,
        ending: str,
        weighed_at: float | None,
        groups: int,
    ) -> None:
        """With a temperature `weighed_at`, they hold weights in the place of energies."""
        self.graph, self.layout, self.ending = graph, layout, ending
        self.multiplied, self.temperature = weighed_at is not None, weighed_at or 1.0
        self.starts: dict[tuple[str, int], tuple[int, bool]] = {}
        self._tables: list[Array] = []
        self._filled = self._planes = 0
        for number, field in enumerate(plan.fields):
            if plan.packed:
                self._uniform_costs(field)
                gaps = [constant(graph, field.gaps[gap]) for gap in field.compared]
                self._add_table("costs", number, np.array(gaps))
            elif field.costs_vary:
                self._add_planes("costs", number, self._cost_planes(field))
            else:
                self._add_table("costs", number, self._uniform_costs(field))
        for number, hoist in enumerate(plan.hoists):
            if hoist.anchor:
                self._add_planes("hoist", number, math.prod(self._counts(hoist)))
            else:
                self._add_table("hoist", number, self._table(hoist))

        real = np.float64 if plan.precise else np.float32
        # Costs that depend on the state differ from group to group.
        copies = groups if any(field.loose for field in plan.fields) else 1
        require_memory(copies * self._planes * layout.span * real().itemsize, "the tables of costs")
        self.planes = aligned((copies, self._planes, layout.span), real)
        with np.errstate(over="ignore"):
            self.tables = for_lookups(np.concatenate([np.empty(0), *self._tables]).astype(real))
            for number, field in enumerate(plan.fields):
                if field.costs_vary:
                    self._write_own_costs(number, field)
            for number, hoist in enumerate(plan.hoists):
                if hoist.anchor:
                    self._write_plane(number, hoist, hoist.anchor)

    def betas(self, betas: Array) -> Array:
        """The βs as the kernel takes them: 0 tells it that the tables hold weights."""
        return (betas * (not self.multiplied)).astype(self.tables.dtype, order="C")

    def _add_table(self, kind: str, number: int, table: Array) -> None:
        self.starts[kind, number] = self._filled, False
        self._tables.append(table.ravel())
        self._filled += table.size

    def _add_planes(self, kind: str, number: int, count: int) -> None:
        self.starts[kind, number] = self._planes * self.layout.span, True
        self._planes += count

    def _planes_of(self, kind: str, number: int, count: int) -> Array:
        first = self.starts[kind, number][0] // self.layout.span
        return self.planes[:, first : first + count]

    def _counts(self, hoist: Hoist) -> list[int]:
        return [self.graph.symbols(site.field) for site in hoist.sites]

    def _cost_planes(self, field: FieldPlan) -> int:
        symbols = self.graph.symbols(field.name)
        return 1 if by_gap(self.ending, symbols) else symbols

    def relative(self, costs: Array) -> Array:
        """Costs as differences, taken before rounding to float32; or weights, if `multiplied`."""
        gap = by_gap(self.ending, len(costs))
        with np.errstate(invalid="ignore", over="ignore"):
            costs = costs[1:] - costs[:1] if gap else costs - costs.min(axis=0)
            if not self.multiplied:
                return costs
            costs = (costs / self.temperature).astype(np.float32)
            costs[np.abs(costs) > NEGLIGIBLE] *= np.inf
            return np.asarray(np.exp(costs if gap else -costs))

    def own_costs(self, field: FieldPlan, within: Box) -> Array:
        """[symbol, *within], or one row where a gap serves."""
        costs = site_costs(self.graph, field.name, factors_of(self.graph, field.unary), within)
        if costs.max() == math.inf:
            self._require_a_symbol(field, within, costs < math.inf)
        return self.relative(costs)

    def _require_a_symbol(self, field: FieldPlan, within: Box, allowed: Array) -> None:
        if (pins := self.graph.pinned.get(field.name)) is not None:
            pins = in_lattice_order(self.graph, self.layout, field.name, pins)[box_slices(within)]
            allowed &= (pins < 0) | np.equal.outer(np.arange(len(allowed)), pins)
        if (stuck := ~allowed.any(axis=0)).any():
            names = ", ".join(dict.fromkeys(f"`{term.name}`" for term in field.unary))
            where = place(within, np.asarray(stuck))
            raise Infeasible(f"no symbol of `{field.name}` is legal{where}, under {names}")

    def _uniform_costs(self, field: FieldPlan) -> Array:
        return self.own_costs(field, dict.fromkeys(self.layout.axes, range(1)))

    def _write_own_costs(self, number: int, field: FieldPlan) -> None:
        planes = self._planes_of("costs", number, self._cost_planes(field))
        self.layout.write(planes, lambda slab: self.own_costs(field, slab)[:, None])

    def _table(self, hoist: Hoist) -> Array:
        box, counts = box_of(self.graph, hoist.extent), self._counts(hoist)
        table = np.zeros(counts)
        if box is not None:
            table = tabulate(self.graph, hoist.formula, hoist.sites, box).reshape(counts)
        if hoist.whole and self.ending in AVERAGING:
            table = np.where(np.isinf(table), SOFTENED, table)
        elif hoist.whole and (self.multiplied or by_gap(self.ending, counts[0])):
            table = self.relative(table)
        if hoist.padded:
            return np.pad(table, [(0, 0), (0, 1)], constant_values=float(self.multiplied))
        return table

    def _write_plane(self, number: int, hoist: Hoist, anchor: Site) -> None:
        box, counts = box_of(self.graph, hoist.extent), self._counts(hoist)

        def values(slab: Box) -> Array:
            found = np.zeros((*counts, *box_shape(slab)))
            for part, places in () if box is None else placements(self.graph, anchor, box, slab):
                table = tabulate(self.graph, hoist.formula, hoist.sites, part)
                add_at(found, places, anchor, part, table)
            return found.reshape(-1, 1, *box_shape(slab))

        planes = self._planes_of("hoist", number, math.prod(counts))
        self.layout.write(planes, values)
        self.layout.copy_ghosts(planes)

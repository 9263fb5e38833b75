"""The fields of one lattice, in the form that their kernel sweeps."""

import itertools

import numpy as np

from gramc.evaluate import over
from gramc.kernels import emitted_module
from gramc.memory import require_memory
from gramc.problem import Array, Problem, position_type
from gramc.simd.team import run_team
from gramc.sites.layout import Layout
from gramc.sites.schedule import ghost_table, in_lattice_order, schedule
from gramc.sites.tables import Tables
from gramc_compiler.errors import DataError
from gramc_compiler.signature import AVERAGING
from gramc_compiler.sites.plan import LatticePlan

MOST_CELLS = 2**32
TILES_A_THREAD = 4  # in a pass; with fewer, the barrier costs more than a thread gains
UPDATES_A_THREAD = 2**18  # in a call; with fewer, starting the thread does


class Lattice:
    def __init__(
        self,
        problem: Problem,
        plan: LatticePlan,
        ending: str,
        temperature: float,
        groups: int,
        chains: int,
    ) -> None:
        """Holds `groups` groups of `chains` chains each."""
        self.problem, self.plan, self.groups = problem, plan, groups
        self.layout = layout = Layout(problem, plan, chains)
        self.names = [field.name for field in plan.fields]
        self.symbols = [problem.symbols(name) for name in self.names]
        self.averaging = ending in AVERAGING
        self.bordered = not all(layout.periodic)
        ends = list(itertools.accumulate(self.symbols, initial=0))
        self.symbol_planes = [range(*pair) for pair in itertools.pairwise(ends)]
        self.planes = (
            self.symbol_planes
            if self.averaging
            else [range(n, n + 1) for n in range(len(self.names))]
        )
        count = self.planes[-1].stop + (plan.packed and self.bordered)  # one more marks the grid
        if count * layout.span >= MOST_CELLS or layout.length >= MOST_CELLS // 2:
            raise DataError(f"these fields pass the limit of {MOST_CELLS // 2:,} sites a chain")
        cell = np.float64 if plan.precise else np.float32
        dtype = np.dtype(
            np.uint64
            if plan.packed
            else cell
            if self.averaging
            else position_type(max(self.symbols))
        )
        extra = {
            "tally": (ends[-1], np.int32),
            "langevin": (count, np.float32),
            "descent": (count, cell),
        }.get(ending, (0, np.int32))
        size = layout.span // 64 if plan.packed else layout.span
        require_memory(groups * size * (count * dtype.itemsize + 4 * extra[0]), "these chains")

        self.ghosts, ghost_rows = ghost_table(layout, self.planes, plan.packed)
        self.schedule = schedule(problem, plan, layout, ghost_rows)
        self.tables = Tables(problem, plan, layout, ending, temperature, groups)
        self.state = np.zeros((groups, count, size), dtype)
        self.extra = np.zeros((groups, extra[0], layout.span), extra[1])
        if plan.packed and self.bordered:
            grid = np.zeros(layout.span, bool)
            layout.write(grid, lambda slab: np.ones((), bool))
            layout.copy_ghosts(grid)
            self.state[:, -1] = np.packbits(grid, bitorder="little").view(np.uint64)
        self._find_places()
        self.kernel = emitted_module(plan.source).sweep

    def _find_places(self) -> None:
        numbers: dict[object, int] = {}
        listed = [entry for field in self.plan.fields for entry in field.entries]
        self.entries = np.array(
            [numbers.setdefault(entry, len(numbers)) for entry in listed], np.uint32
        )
        distinct, span = list(dict.fromkeys(listed)), self.layout.span
        starts = dict(self.tables.starts)
        starts["present", 0] = len(self.names) * span, True
        for number in range(len(self.names)):
            starts["state", number] = self.planes[number].start * span, True
            starts["tally", number] = self.symbol_planes[number].start * span, True
        start, on_grid = np.array([starts[entry.kind, entry.number] for entry in distinct]).T
        self.places = start + on_grid * self.layout.offsets([entry.step for entry in distinct])

    def put(self, cells: Array, name: str, values: Array) -> None:
        """Writes [..., all chains, *sites] into [group, ..., span]."""
        layout, values = self.layout, in_lattice_order(self.problem, self.layout, name, values)
        leading = values.ndim - len(layout.shape) - 1
        values = values.reshape(*values.shape[:leading], self.groups, layout.chains, *layout.shape)
        layout.write(cells, lambda slab: np.moveaxis(values, leading, 0)[over(slab)])
        layout.copy_ghosts(cells)

    def take(self, cells: Array, name: str) -> Array:
        """The reverse of `put`."""
        layout, axes = self.layout, self.problem.program.fields[name].axes
        values = np.moveaxis(layout.read(cells), 0, cells.ndim - 2)
        values = values.reshape(*cells.shape[1:-1], -1, *layout.shape)
        return np.moveaxis(
            values, [layout.axes.index(axis) - len(axes) for axis in axes], range(-len(axes), 0)
        )

    def set_field(self, name: str, values: Array) -> None:
        """Positions [chain, *sites], or under mean field, probabilities [symbol, chain, *sites]."""
        number = self.names.index(name)
        if self.averaging:
            self.put(
                self.state[:, self.planes[number].start : self.planes[number].stop], name, values
            )
        elif self.plan.packed:
            cells = np.zeros((self.groups, self.layout.span), np.uint8)
            self.put(cells, name, values)
            self.state[:, number] = np.packbits(cells, axis=-1, bitorder="little").view(np.uint64)
        else:
            self.state[:, number] = self.symbols[number] if self.bordered else 0
            self.put(self.state[:, number], name, values)

    def field(self, name: str) -> Array:
        number = self.names.index(name)
        if self.averaging:
            return self.take(
                self.state[:, self.planes[number].start : self.planes[number].stop], name
            )
        cells = self.state[:, number]
        return self.take(
            np.unpackbits(cells.view(np.uint8), axis=-1, bitorder="little")
            if self.plan.packed
            else cells,
            name,
        )

    def take_step(self) -> None:
        """Makes the copy that descent wrote the state."""
        self.layout.copy_ghosts(self.extra)
        self.state[...] = self.extra

    def arguments(
        self, passes: Array, betas: Array, key: np.uint64, first_sweep: int
    ) -> tuple[object, ...]:
        """Those of the kernel's that all threads share."""
        tables, plan = self.tables, self.schedule
        return (
            *(
                array.reshape(len(array), array[0].size)
                for array in (self.state, self.extra, tables.planes)
            ),
            *(
                tables.tables,
                self.layout.span,
                passes,
                plan.work,
                plan.masks,
                self.entries,
                self.places,
                self.ghosts,
            ),
            *(betas.astype(tables.tables.dtype), key, first_sweep),
        )

    def sweep(
        self, passes: Array, betas: Array, key: np.uint64, first_sweep: int, threads: int
    ) -> None:
        """Threads take groups of their own where there are enough, and else share each pass."""
        if not len(passes):
            return
        shared = self.arguments(passes, betas, key, first_sweep)
        threads = max(
            1, min(threads, self.groups * len(betas) * self.layout.span // UPDATES_A_THREAD)
        )
        sharing = min(threads, int(passes["tiles"].max()) // TILES_A_THREAD)
        apart = min(threads, self.groups)
        by_groups = self.groups / -(-self.groups // apart) >= 0.85 * sharing

        def work(member: int, barrier: Array) -> None:
            room = np.empty(len(self.entries), np.int64)
            if by_groups:
                first, last = (self.groups * n // apart for n in (member, member + 1))
                self.kernel(*shared, first, last, 0, 1, barrier, room)
            else:
                self.kernel(*shared, 0, self.groups, member, sharing, barrier, room)

        run_team(work, apart if by_groups else sharing)

"""The fields of one lattice, in the form that their kernel sweeps."""

import itertools
from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned, require_memory
from gramc.graph.evaluate import over
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import position_type
from gramc.mcmc.gibbs.layout import LatticeLayout
from gramc.mcmc.gibbs.schedule import in_lattice_order, schedule
from gramc.mcmc.gibbs.tables import HoistedTables
from gramc.solving import Options
from gramc_compiler.codegen.sites.plan import LatticePlan
from gramc_compiler.errors import DataError
from gramc_compiler.signature import AVERAGING

MOST_CELLS = 2**32
# Nanoseconds, as timed on the bundled models: for a vector and a symbol, for 512 bits, for a pass.
WORK_A_READ, WORK_A_READ_OF_BITS, WORK_A_PASS = 0.3, 7.0, 200.0
Held = Literal["state", "extra", "planes"]  # the arrays that change, each [group, plane, span]


class Lattice(ABC):
    """Fields on the same axes. Arrays are read by `fetch`, and `changed` follows a write."""

    GROUP_SITES: ClassVar[int]  # small grids are laid side by side up to this
    CORES: ClassVar[int]  # of a CPU, that the device is worth

    def __init__(
        self,
        graph: FactorGraph,
        plan: LatticePlan,
        options: Options,
        ending: str,
        groups: int,
        seats: int,
        key: np.uint64,
        weighed_at: float | None,
    ) -> None:
        self.graph, self.plan, self.options, self.key = graph, plan, options, key
        self.groups, self.chains = groups, groups * seats
        self.layout = LatticeLayout(graph, plan, seats)
        self.names = [field.name for field in plan.fields]
        self.symbols = [graph.symbols(name) for name in self.names]
        self.averaging = ending in AVERAGING
        self.bordered = not all(self.layout.periodic)
        self.symbol_planes = _runs(self.symbols)
        self.planes = self.symbol_planes if self.averaging else _runs([1] * len(self.names))
        self._allocate(ending)
        self.schedule = schedule(graph, plan, self.layout)
        weighed_at = weighed_at if plan.may_multiply else None
        self.tables = HoistedTables(graph, plan, self.layout, ending, weighed_at, self.groups)
        self._find_places()
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Works out what only this device needs."""

    @abstractmethod
    def sweep(self, passes: range, betas: Array, first_sweep: int) -> None:
        """Runs some of the schedule's passes, once for each β of [group or 1, sweep]."""

    @abstractmethod
    def changed(self, what: Held) -> None:
        """Hears that the host's array was written."""

    def work_a_sweep(self) -> float:
        """An estimate, from the vectors that are visited and the neighbours that each reads."""
        passes = self.schedule.passes
        reads = (passes["last"] - passes["first"]) @ passes["entries"]
        price = WORK_A_READ_OF_BITS if self.plan.packed else WORK_A_READ * max(self.symbols)
        return float(self.groups * (reads * price / self.CORES + len(passes) * WORK_A_PASS))

    def fetch(self, what: Held) -> Array:
        return {"state": self.state, "extra": self.extra, "planes": self.tables.planes}[what]

    def _allocate(self, ending: str) -> None:
        layout, packed = self.layout, self.plan.packed
        count = self.planes[-1].stop + (packed and self.bordered)  # one more marks the grid
        if count * layout.span >= MOST_CELLS or layout.length >= MOST_CELLS // 2:
            raise DataError(f"these fields pass the limit of {MOST_CELLS // 2:,} sites a chain")
        real = np.float64 if self.plan.precise else np.float32
        cell = real if self.averaging else position_type(max(self.symbols))
        dtype = np.dtype(np.uint64 if packed else cell)
        extras, extra_type = {
            "tally": (sum(self.symbols), np.int32),
            "langevin": (count, np.float32),
            "descent": (count, real),
        }.get(ending, (0, np.int32))
        size = layout.span // 64 if packed else layout.span
        require_memory(self.groups * size * (count * dtype.itemsize + 4 * extras), "these chains")
        self.state: Array = aligned((self.groups, count, size), dtype)
        self.extra: Array = aligned((self.groups, extras, layout.span), extra_type)
        if packed and self.bordered:
            grid = np.zeros(layout.span, bool)
            layout.write(grid, lambda slab: np.ones((), bool))
            layout.copy_ghosts(grid)
            self.state[:, -1] = np.packbits(grid, bitorder="little").view(np.uint64)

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
        layout, values = self.layout, in_lattice_order(self.graph, self.layout, name, values)
        leading = values.ndim - len(layout.shape) - 1
        values = values.reshape(*values.shape[:leading], self.groups, layout.chains, *layout.shape)
        layout.write(cells, lambda slab: np.moveaxis(values, leading, 0)[over(slab)])
        layout.copy_ghosts(cells)

    def take(self, cells: Array, name: str) -> Array:
        """The reverse of `put`."""
        layout, axes = self.layout, self.graph.program.fields[name].axes
        values = np.moveaxis(layout.read(cells), 0, cells.ndim - 2)
        values = values.reshape(*cells.shape[1:-1], -1, *layout.shape)
        return np.moveaxis(
            values, [layout.axes.index(axis) - len(axes) for axis in axes], range(-len(axes), 0)
        )

    def set_field(self, name: str, values: Array) -> None:
        """Positions [chain, *sites], or under mean field, probabilities [symbol, chain, *sites]."""
        number = self.names.index(name)
        cells = self._cells(number)
        if self.plan.packed:
            unpacked = np.zeros((self.groups, self.layout.span), np.uint8)
            self.put(unpacked, name, values)
            cells[...] = np.packbits(unpacked, axis=-1, bitorder="little").view(np.uint64)
        else:
            cells[...] = self.symbols[number] if self.bordered and not self.averaging else 0
            self.put(cells, name, values)
        self.changed("state")

    def field(self, name: str) -> Array:
        return self.take(self.cells(name), name)

    def cells(self, name: str) -> Array:
        """A field as it is stored, but never as bits: [group, span], or [group, symbol, span]."""
        cells = self._cells(self.names.index(name))
        if self.plan.packed:
            return np.unpackbits(cells.view(np.uint8), axis=-1, bitorder="little")
        return cells

    def _cells(self, number: int) -> Array:
        planes = self.planes[number]
        return self.fetch("state")[
            :, slice(planes.start, planes.stop) if self.averaging else number
        ]

    def clear_tallies(self) -> None:
        self.extra[...] = 0
        self.changed("extra")

    def take_step(self) -> None:
        """Makes the copy that descent wrote the state."""
        self.layout.copy_ghosts(self.fetch("extra"))
        self.state[...] = self.extra
        self.changed("state")


def _runs(lengths: list[int]) -> list[range]:
    ends = itertools.accumulate(lengths, initial=0)
    return list(itertools.starmap(range, itertools.pairwise(ends)))

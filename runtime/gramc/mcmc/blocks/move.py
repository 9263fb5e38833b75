"""Block Gibbs sampling: the move that redraws each block exactly, given all the rest."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.vector import LANES
from gramc.exact.lines.recent import derived
from gramc.exact.lines.semirings import LOG, SUM
from gramc.exact.lines.sharing import share
from gramc.exact.lines.tables import (
    REAL,
    Needs,
    TrellisWorkspace,
    fits_weights,
    in_semiring,
    needs,
    pack,
    route_of,
    width_for,
)
from gramc.exact.trellis import Trellis
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.graph.rules import cuts
from gramc.mcmc.blocks.choice import BlockChoice, choice_for
from gramc.mcmc.blocks.layout import BlockLayout, CostPool, lay_out
from gramc.mcmc.blocks.surroundings import BlockWorkspace
from gramc.mcmc.blocks.sweep import DONE, Blocks, Sweep, count_symbols, sweep_kernel
from gramc.mcmc.chains import Move, SweepBatch
from gramc.solving import Options
from gramc_compiler.errors import NotConverged

_SWEEPS = 23  # the purpose of a random key
ARCS_A_CALL = 2**27  # about a tenth of a second, so that Ctrl-C is heard
ARCS_A_CELL = 32  # what reading a cell's surroundings costs, in arcs
ARCS_A_THREAD = 2**22  # with less work than this, starting a thread does not pay
CELLS_IN_CACHE = 2**17
WORK_AN_ARC, WORK_A_CALL = 0.4, 3e4  # nanoseconds, as timed on the bundled models


class BlockGibbs(Move):
    """Neighbouring chains that share a β also share the lanes of a vector."""

    def __init__(
        self, graph: FactorGraph, options: Options, start: Fields, choice: BlockChoice
    ) -> None:
        self.graph, self.options, self.choice = graph, options, choice
        self.writes = graph.free
        self._grid, self._trellises = choice.grid, [block.trellis for block in choice.blocks]
        pool = CostPool()
        self._layouts = [[lay_out(b, pool, at) for at in b.openings] for b in choice.blocks]
        self._abreast = [int(np.diff(each[0].first_block).max()) for each in self._layouts]
        self._crossed = any(block.crossings for block in choice.blocks)
        self._costs = pool.joined()
        self._cells = self._flattened(start)
        self._keys = [options.key(_SWEEPS, shape) for shape in range(len(choice.blocks))]
        self._sweeps = self._tallied = 0
        self._owed: Array | None = None  # the βs of a sweep that has been put off
        self._semiring = SUM  # until it once cannot hold the weights
        self._packed: dict[tuple[int, float], list[list[Blocks]]] = {}
        # By thread and width.
        self._workspaces: dict[tuple[int, int], tuple[TrellisWorkspace, BlockWorkspace]] = {}
        self._counts: dict[int, Array] = {}
        self._arcs_a_sweep = sum(
            (t.arcs + ARCS_A_CELL * t.phases) * t.length * layouts[0].blocks
            for t, layouts in zip(self._trellises, self._layouts, strict=True)
        )

    def _flattened(self, start: Fields) -> Array:
        graph, grid, chains = self.graph, self._grid, len(next(iter(start.values())))
        require_memory(2 * chains * grid.cells, f"{chains:,} chains")
        cut = {r.cut: cuts(graph, r.rule, start) for r in graph.rules if r.cut}
        values = graph.known | start | cut
        cells = np.empty((chains, grid.cells), grid.cell_type)
        for name in grid.fields:
            grid.part(cells, name)[...] = values[name]
        return cells

    def _workspace(self, width: int) -> tuple[TrellisWorkspace, BlockWorkspace]:
        each = [needs(trellis, trellis.length, choosing=True) for trellis in self._trellises]
        layouts = [layouts[0] for layouts in self._layouts]
        crossings = np.concatenate([layout.crossings for layout in layouts])
        contexts = 3 * (crossings["stop_state"] - crossings["first_state"]) + crossings["words"]
        places = max(max(len(layout.neighbours), layout.phases) for layout in layouts)
        notes = BlockWorkspace(
            blocks=aligned((1, width), np.int32),
            chains=aligned((1, width), np.int32),
            places=aligned((places, width), np.int32),
            contexts=aligned((int(contexts.max(initial=0)), width), REAL),
        )
        return Needs(*np.max(each, axis=0).tolist()).allocate(width), notes

    def _blocks(self, semiring: int, temperature: float) -> list[list[Blocks]]:
        """For each shape, at each of its openings."""

        def of_shape(trellis: Trellis, layouts: list[BlockLayout]) -> Iterator[Blocks]:
            tables = pack(trellis, semiring, temperature)
            start, end = (
                in_semiring(semiring, costs / temperature) for costs in (trellis.start, trellis.end)
            )
            for layout in layouts:
                route = route_of(trellis, 0, layout.by_column[:, : layout.phases], end)
                yield Blocks(tables, route, start, layout, self._costs, 1 / temperature)

        if (semiring, temperature) not in self._packed:
            shapes = map(of_shape, self._trellises, self._layouts)
            self._packed[semiring, temperature] = list(map(list, shapes))
        return self._packed[semiring, temperature]

    def _sweep(
        self, member: int, chains: range, alike: int, number: int, temperature: float
    ) -> None:
        """`alike` chains have this temperature, in all threads together."""
        cells = self._cells[chains.start : chains.stop]
        for shape, key in enumerate(self._keys):
            lines = alike * self._abreast[shape]
            width, done = width_for(self._trellises[shape], lines, passes=number), 0
            if (member, width) not in self._workspaces:
                self._workspaces[member, width] = self._workspace(width)
            workspace = self._workspaces[member, width]
            for semiring in dict.fromkeys((self._semiring, LOG)):
                opened = self._blocks(semiring, temperature)[shape]
                sweep = Sweep(cells, cells.shape[1], len(chains), chains.start, key, number, done)
                kernel = sweep_kernel(width, self._crossed)
                done = kernel(opened[number % len(opened)], sweep, workspace)
                if done == DONE:
                    break
                self._semiring = LOG
            else:
                raise NotConverged(f"the model's costs overflow at a temperature of {temperature}")

    def _tally(self, member: int, chains: range) -> None:
        if member not in self._counts:
            symbols = max(field.symbols for field in self._grid.fields.values())
            self._counts[member] = np.zeros((self._grid.cells, symbols), np.int64)
        count_symbols(self._cells[chains.start : chains.stop], self._counts[member])

    def _run(self, sweeps: range, betas: Array, tallied: int) -> None:
        """Sweeps in which each chain's β stays the same."""
        ends = [0, *(np.flatnonzero(np.diff(betas)) + 1).tolist(), len(self._cells)]
        temperatures = (1 / betas[ends[:-1]]).tolist()
        self._packed = {key: held for key, held in self._packed.items() if key[1] in temperatures}
        for span, temperature in zip(itertools.pairwise(ends), temperatures, strict=True):
            self._run_alike(sweeps, range(*span), temperature, tallied)
        arcs = len(self._cells) * self._arcs_a_sweep
        self.work += len(sweeps) * (arcs * WORK_AN_ARC + len(temperatures) * WORK_A_CALL)

    def _run_alike(self, sweeps: range, alike: range, temperature: float, tallied: int) -> None:
        if not all(derived(fits_weights, each, temperature) for each in self._trellises):
            self._semiring = LOG
        count = len(alike)
        paying = 1 + count * len(sweeps) * self._arcs_a_sweep // ARCS_A_THREAD
        # A thread with chains of its own gains nothing while lanes are still empty.
        abreast = min(self._abreast)
        members = max(1, min(self.options.threads, paying, count, count * abreast // LANES))
        most = min(CELLS_IN_CACHE // self._grid.cells, ARCS_A_CALL // self._arcs_a_sweep)
        together = max(-(-LANES // abreast), most // LANES * LANES)

        def work(member: int) -> Iterator[None]:
            own = alike[count * member // members : count * (member + 1) // members]
            for first, sweep in itertools.product(range(0, len(own), together), sweeps):
                chains = own[first : first + together]
                self._sweep(member, chains, count, sweep, temperature)
                if chains.start < tallied:
                    self._tally(member, chains[: tallied - chains.start])
                yield

        share([work(member) for member in range(members)])

    def load(self, changed: Fields) -> None:
        self._cells = self._flattened(self.fields() | changed)

    def advance(self, batch: SweepBatch) -> None:
        changes = np.flatnonzero(np.diff(batch.betas, axis=0).any(axis=1)) + 1
        for first, stop in itertools.pairwise([0, *changes.tolist(), len(batch.betas)]):
            betas, sweeps = batch.betas[first], range(self._sweeps + first, self._sweeps + stop)
            # An exact sweep forgets the one before, so only the last one that is seen need be made.
            self._owed = betas if self.choice.exact and not batch.tallied else None
            if self._owed is None:
                self._run(sweeps, betas, batch.tallied)
        self._sweeps += len(batch.betas)
        self._tallied += len(batch.betas) * batch.tallied

    def fields(self) -> Fields:
        if self._owed is not None:
            self._run(range(self._sweeps - 1, self._sweeps), self._owed, 0)
            self._owed = None
        return self._grid.unflattened(self._cells, self.graph.free)

    def tallies(self) -> dict[str, Array]:
        """Each symbol's share at each site, [*sites, symbol]."""
        shares = np.sum(list(self._counts.values()), axis=0) / self._tallied
        return {
            name: np.moveaxis(self._grid.part(shares.T[: self.graph.symbols(name)], name), 0, -1)
            for name in self.graph.free
        }

    def clear_tallies(self) -> None:
        self._counts, self._tallied = {}, 0

    def diagnostics(self) -> dict[str, Any]:
        return {"block": self.choice.name, "connectivity": self.choice.verdict.connectivity}

    def biases(self) -> list[str]:
        if self.choice.verdict.connectivity != "failed":
            return []
        return [
            f"The largest blocks tried are {self.choice.name}, and {self.choice.verdict.reason}. "
            "The result is legal, but may depend on the start."
        ]


def block_gibbs(graph: FactorGraph, options: Options, start: Fields) -> BlockGibbs:
    """Unless `sweeps` was given, refuses blocks that may not reach every legal configuration."""
    choice = choice_for(graph)
    if choice.verdict.connectivity == "failed" and options.sweeps is None:
        raise NotConverged(
            "these hard rules cannot be sampled fairly: the largest blocks tried are "
            f"{choice.name}, and {choice.verdict.reason}. "
            "Give `sweeps` for draws that are legal, but depend on their start."
        )
    return BlockGibbs(graph, options, start, choice)

"""Markov chains that resample one block at a time, exactly, given all the rest."""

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
from gramc.solving import Options
from gramc_compiler.errors import NotConverged

_SWEEPS = 23  # the purpose of a random key
ARCS_A_CALL = 2**27  # about a tenth of a second, so that Ctrl-C is heard
ARCS_A_CELL = 32  # what reading a cell's surroundings costs, in arcs
ARCS_A_THREAD = 2**22  # with less work than this, starting a thread does not pay
CELLS_IN_CACHE = 2**17


class BlockChains:
    def __init__(
        self, graph: FactorGraph, options: Options, start: Fields, choice: BlockChoice
    ) -> None:
        self.graph, self.options, self.choice = graph, options, choice
        self.diagnostics: dict[str, Any] = {
            "block": choice.name,
            "connectivity": choice.verdict.connectivity,
        }
        self._grid, self._trellises = choice.grid, [block.trellis for block in choice.blocks]
        pool = CostPool()
        self._layouts = [[lay_out(b, pool, at) for at in b.openings] for b in choice.blocks]
        self._abreast = [int(np.diff(each[0].first_block).max()) for each in self._layouts]
        self._crossed = any(block.crossings for block in choice.blocks)
        self._costs = pool.joined()
        self._cells = self._flattened(start)
        self._keys = [options.key(_SWEEPS, shape) for shape in range(len(choice.blocks))]
        self._sweeps = self._tallied = 0
        self._owed: float | None = None  # the temperature of a sweep that has been put off
        self._semiring = SUM  # until it once cannot hold the weights
        self._packed: dict[tuple[int, float], list[list[Blocks]]] = {}
        self._rooms: dict[
            tuple[int, int], tuple[TrellisWorkspace, BlockWorkspace]
        ] = {}  # by thread and width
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

    def _room(self, width: int) -> tuple[TrellisWorkspace, BlockWorkspace]:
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

    def _sweep(self, member: int, chains: range, number: int, temperature: float) -> None:
        cells = self._cells[chains.start : chains.stop]
        for shape, key in enumerate(self._keys):
            lines = len(self._cells) * self._abreast[shape]
            width, done = width_for(self._trellises[shape], lines, passes=number), 0
            if (member, width) not in self._rooms:
                self._rooms[member, width] = self._room(width)
            room = self._rooms[member, width]
            for semiring in dict.fromkeys((self._semiring, LOG)):
                opened = self._blocks(semiring, temperature)[shape]
                sweep = Sweep(cells, cells.shape[1], len(chains), chains.start, key, number, done)
                kernel = sweep_kernel(width, self._crossed)
                done = kernel(opened[number % len(opened)], sweep, room)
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

    def _run(self, sweeps: range, temperature: float, tally: bool) -> None:
        self._packed = {key: held for key, held in self._packed.items() if key[1] == temperature}
        if not all(derived(fits_weights, each, temperature) for each in self._trellises):
            self._semiring = LOG
        count = len(self._cells)
        paying = 1 + count * len(sweeps) * self._arcs_a_sweep // ARCS_A_THREAD
        # A thread with chains of its own gains nothing while lanes are still empty.
        abreast = min(self._abreast)
        members = max(1, min(self.options.threads, paying, count, count * abreast // LANES))
        most = min(CELLS_IN_CACHE // self._grid.cells, ARCS_A_CALL // self._arcs_a_sweep)
        together = max(-(-LANES // abreast), most // LANES * LANES)

        def work(member: int) -> Iterator[None]:
            own = range(count * member // members, count * (member + 1) // members)
            for first, sweep in itertools.product(range(0, len(own), together), sweeps):
                chains = own[first : first + together]
                self._sweep(member, chains, sweep, temperature)
                if tally:
                    self._tally(member, chains)
                yield

        share([work(member) for member in range(members)])

    def advance(self, temperatures: Array, tally: bool) -> None:
        for temperature, alike in itertools.groupby(map(float, temperatures)):
            first, self._sweeps = self._sweeps, self._sweeps + len(list(alike))
            # An exact sweep forgets the one before, so only the last one that is seen need be made.
            self._owed = temperature if self.choice.exact and not tally else None
            if self._owed is None:
                self._run(range(first, self._sweeps), temperature, tally)
        self._tallied += len(temperatures) * tally

    def fields(self) -> Fields:
        if self._owed is not None:
            self._run(range(self._sweeps - 1, self._sweeps), self._owed, False)
            self._owed = None
        return self._grid.unflattened(self._cells, self.graph.free)

    def tallies(self) -> dict[str, Array]:
        shares = np.sum(list(self._counts.values()), axis=0) / (self._tallied * len(self._cells))
        self._counts, self._tallied = {}, 0
        return {
            name: np.moveaxis(self._grid.part(shares.T[: self.graph.symbols(name)], name), 0, -1)
            for name in self.graph.free
        }


def block_chains(graph: FactorGraph, options: Options, start: Fields) -> BlockChains:
    """Unless `sweeps` was given, refuses blocks that may not reach every legal configuration."""
    choice = choice_for(graph)
    if choice.verdict.connectivity == "failed" and options.sweeps is None:
        raise NotConverged(
            "these hard rules cannot be sampled fairly: the largest blocks tried are "
            f"{choice.name}, and {choice.verdict.reason}. "
            "Give `sweeps` for draws that are legal, but depend on their start."
        )
    return BlockChains(graph, options, start, choice)

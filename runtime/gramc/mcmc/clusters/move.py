"""The move that turns whole clusters of sites at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.bits import WORD_BITS
from gramc.backend.threads import run_team
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields
from gramc.mcmc.chains import Move, SweepBatch
from gramc.mcmc.clusters.bonds import BLOCK, BY_WORDS, bond_tables
from gramc.mcmc.clusters.network import network_of
from gramc.mcmc.clusters.sweep import MOST_PROBES, SWEEPS, Forest
from gramc.mcmc.states import BYTES_OF_LOOKS, States, Storage
from gramc.solving import Options

# Nanoseconds, as timed near critical points: for a cell, a pair, a site of any other coupling.
WORK_A_CELL, WORK_A_PAIR, WORK_A_SITE, WORK_A_CALL = 1.0, 1.0, 15.0, 2e4
WORK_A_THREAD = 5e5  # in a call; with less, starting the thread costs more than it gains
_SWEEPS = 141  # the purpose of its random key


class ClusterUpdates(Move):
    """A sweep draws every bond, and then relabels every cluster. It needs `load` before its first.

    Threads share out the chains.
    """

    def __init__(self, graph: FactorGraph, options: Options, chains: int) -> None:
        self.network, self.tables = network, tables = network_of(graph), bond_tables(graph)
        self.writes, self.threads, self.key = (
            graph.free,
            options.threads,
            options.key(_SWEEPS, chains),
        )
        self._weighed = bool(network.others) or not network.uniform
        self._kernel = SWEEPS[self._weighed, bool((tables.families["way"] != BY_WORDS).any())]
        self._padded = (network.size // BLOCK + 2) * BLOCK
        self._width = max(network.symbols.values())
        a_forest = self._padded * (10 + self._weighed * 8 * (1 + self._width))
        require_memory(chains * self._padded + min(chains, self.threads) * a_forest, "these chains")
        self.cells: Array = aligned((chains, self._padded), np.uint8)
        self._forests: list[Forest] = []
        self._sweeps = 0
        self._bits = Storage(self._places, 1, bits=True)
        self._bytes = Storage(self._places, 1, bits=False)
        self._work_a_sweep = chains * (
            WORK_A_CELL * network.size * (1 + 3 * self._weighed)
            + WORK_A_PAIR * sum(len(pairs.cells) for pairs in network.pairs)
            + WORK_A_SITE * len(tables.other_cells)
        )

    def _places(self, name: str) -> Array:
        return self.network.places(name)[None]

    def _forest(self) -> Forest:
        size, weighed = self._padded, self._weighed
        return Forest(
            aligned(self.tables.masks.shape, np.uint64),
            aligned((size // WORD_BITS,), np.uint64),
            aligned((size,), np.uint32),
            aligned((size,), np.uint32),
            aligned((size,), np.uint8),
            np.zeros(MOST_PROBES, np.uint32),
            aligned((size * weighed,), np.float64),
            np.zeros(self.tables.others["sites"].max(initial=0), np.int64),
            np.zeros((self.network.size * weighed, self._width), np.int64),
        )

    def _split(self, cells: Array) -> Fields:
        """Views of each field in [..., cell]."""
        shapes, ends = self.network.shapes, self.network.ends
        return {
            name: cells[..., ends[n] : ends[n + 1]].reshape(*cells.shape[:-1], *shape)
            for n, (name, shape) in enumerate(shapes.items())
        }

    def load(self, changed: Fields) -> None:
        for name, field in self._split(self.cells).items():
            if name in changed:
                field[...] = changed[name]

    def fields(self) -> Fields:
        return self._split(self.cells.copy())

    def permute(self, order: Array) -> None:
        self.cells[...] = self.cells[order]

    def _states(self, cells: Array) -> States:
        """Of [look, chain, cell or word]."""
        if cells.dtype == np.uint8:
            return States(lambda: self._split(cells), len(cells), self._bytes, cells)

        def unpack() -> Fields:
            return self._split(np.unpackbits(cells.view(np.uint8), axis=-1, bitorder="little"))

        return States(unpack, len(cells), self._bits, cells)

    def states(self) -> States:
        return self._states(self.cells[None])

    def advance(self, batch: SweepBatch) -> None:
        self._sweep(batch, np.empty((0, 0, 0), np.uint64), 0)

    def watched(self, batch: SweepBatch, every: int) -> Iterator[States]:
        chains, binary = len(self.cells), self._width == 2
        words = self._padded // (WORD_BITS if binary else 8)
        most = max(1, min(BYTES_OF_LOOKS // (8 * words * chains), len(batch.betas) // every))
        looks = aligned((most, chains, words), np.uint64)
        for part in batch.parts(most * every):
            self._sweep(part, looks, every)
            if count := len(part.betas) // every:
                yield self._states(looks[:count] if binary else looks[:count].view(np.uint8))

    def _sweep(self, batch: SweepBatch, looks: Array, every: int) -> None:
        chains, work = len(self.cells), len(batch.betas) * self._work_a_sweep
        members = max(1, min(self.threads, chains, int(work / WORK_A_THREAD)))
        self._forests += [self._forest() for _ in range(members - len(self._forests))]
        betas = np.ascontiguousarray(batch.betas, np.float64).clip(1e-30, 1e30)

        def share(member: int, barrier: Array) -> None:
            first, last = (chains * n // members for n in (member, member + 1))
            self._kernel(
                *(self.tables, self._forests[member], self.cells, betas, self.key, self._sweeps),
                *(first, last, batch.tallied, looks, every, self._width == 2),
            )

        run_team(share, members)
        self._sweeps += len(betas)
        self.work += work + WORK_A_CALL

    def tallies(self) -> dict[str, Array]:
        """Each site's mean probabilities given the clusters, [*sites, symbol]."""
        if self.network.uniform:
            counts = np.ones((self._width, self.network.size))
        else:
            counts = sum((forest.tallies.T for forest in self._forests), np.zeros((), np.int64))
        if not counts.any():
            return {}
        own = {n: a[: self.network.symbols[n]] for n, a in self._split(counts).items()}
        return {name: np.moveaxis(a / a.sum(axis=0), 0, -1) for name, a in own.items()}

    def clear_tallies(self) -> None:
        for forest in self._forests:
            forest.tallies[...] = 0

    def diagnostics(self) -> dict[str, Any]:
        return {"clusters": "Swendsen-Wang" if self.network.potts else "embedded Swendsen-Wang"}

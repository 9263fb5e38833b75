"""Sweeps a lattice on the CPU, with a team of threads."""

from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import emitted_module
from gramc.backend.threads import run_team
from gramc.graph.problem import Fields
from gramc.mcmc.gibbs.lattice import Held, Lattice
from gramc.mcmc.gibbs.schedule import ghost_table
from gramc.mcmc.gibbs.steps import copy_chains
from gramc.mcmc.states import Storage

TILES_A_THREAD = 4  # in a pass; with fewer, the barrier costs more than a thread gains
UPDATES_A_THREAD = 2**18  # in a call; with fewer, starting the thread does


class CpuLattice(Lattice):
    """A lattice that is swept by the CPU's vector kernels."""

    GROUP_SITES = 2**15  # enough to fill the lanes, and few enough to stay in the cache
    CORES = 1

    def prepare(self) -> None:
        passes = self.schedule.passes
        self.ghosts, rows = ghost_table(self.layout, self.planes, self.plan.packed)
        passes["first_ghost"], passes["last_ghost"] = rows[passes["field"], passes["colour"]].T
        self.kernel = emitted_module(self.plan.source).sweep
        # While `every` is not 0, a sweep keeps the state in [look, group, cell] after so many.
        self.looks, self.every = np.empty((0, 0, 0), self.state.dtype), 0

    def changed(self, what: Held) -> None:
        """The kernel works on the host's own arrays."""

    @cached_property
    def storage(self) -> Storage | None:
        """If a vector of cells belongs to one or two chains."""
        layout, span = self.layout, self.layout.span
        if layout.interleaved or self.state.dtype == np.uint16:
            return None
        places = {}
        for number, name in enumerate(self.names):
            axes = (1 + layout.axes.index(axis) for axis in self.graph.program.fields[name].axes)
            places[name] = number * span, (0, *axes)
        return Storage(
            lambda name: (layout.all_places(False) + places[name][0]).transpose(places[name][1]),
            layout.chains,
            self.plan.packed,
        )

    def unpacked(self, looks: Array) -> Fields:
        """[look, group, cell or word] as fields [look, seat of any group, *sites]."""
        if self.plan.packed:
            looks = np.unpackbits(looks.view(np.uint8), axis=-1, bitorder="little")
        planes = looks.reshape(*looks.shape[:2], -1, self.layout.span).swapaxes(0, 1)
        return {name: self.take(planes[:, :, n], name) for n, name in enumerate(self.names)}

    @cached_property
    def _cells_of_seats(self) -> Array:
        places = self.layout.all_places(True).reshape(self.layout.chains, -1)
        planes = [places + number * self.layout.span for number in range(len(self.names))]
        return np.hstack(planes).astype(np.uint32)

    def reseat(self, seats: Array, sources: Array) -> None:
        """Some seats, counted through all groups, take the states that others had."""
        rows = self.state.reshape(self.groups, -1)
        copy_chains(rows.copy(), rows, self._cells_of_seats, seats, sources, 6 * self.plan.packed)

    def arguments(
        self, passes: Array, betas: Array, key: np.uint64, first_sweep: int
    ) -> tuple[object, ...]:
        """The kernel's arguments that all threads share."""
        tables, schedule = self.tables, self.schedule
        held = self.state, self.extra, tables.planes
        return (
            *(array.reshape(len(array), array[0].size) for array in held),
            *(tables.tables, self.layout.span, passes, schedule.work, schedule.masks),
            *(self.entries, self.places, self.ghosts),
            *(tables.betas(np.atleast_2d(betas)), key, first_sweep, self.looks, self.every),
        )

    def sweep(self, passes: range, betas: Array, first_sweep: int) -> None:
        """Threads take groups of their own where there are enough, and else share each pass."""
        if not passes:
            return
        chosen = self.schedule.passes[passes.start : passes.stop]
        shared = self.arguments(chosen, betas, self.key, first_sweep)
        updates = self.groups * betas.shape[1] * self.layout.span
        threads = max(1, min(self.options.threads, updates // UPDATES_A_THREAD))
        sharing = min(threads, int(chosen["tiles"].max()) // TILES_A_THREAD)
        apart = min(threads, self.groups)
        by_groups = self.groups / -(-self.groups // apart) >= 0.85 * sharing

        def work(member: int, barrier: Array) -> None:
            offsets = np.empty(len(self.entries), np.int64)
            if by_groups:
                first, last = (self.groups * n // apart for n in (member, member + 1))
                self.kernel(*shared, first, last, 0, 1, barrier, offsets)
            else:
                self.kernel(*shared, 0, self.groups, member, sharing, barrier, offsets)

        run_team(work, apart if by_groups else sharing)

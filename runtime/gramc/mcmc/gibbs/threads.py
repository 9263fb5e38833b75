"""Sweeps a lattice on the CPU, with a team of threads."""

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import emitted_module
from gramc.backend.threads import run_team
from gramc.mcmc.gibbs.lattice import Held, Lattice
from gramc.mcmc.gibbs.schedule import ghost_table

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

    def changed(self, what: Held) -> None:
        """The kernel works on the host's own arrays."""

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
            *(tables.betas(np.atleast_2d(betas)), key, first_sweep),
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

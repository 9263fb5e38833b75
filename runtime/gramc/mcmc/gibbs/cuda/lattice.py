"""A lattice whose fields live on the GPU. The host's arrays are copies, refreshed when asked."""

import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from gramc.backend.arrays import Array
from gramc.backend.kernels import emitted_module
from gramc.mcmc.gibbs.cuda import SIMULATED
from gramc.mcmc.gibbs.cuda.work import work_of
from gramc.mcmc.gibbs.lattice import Held, Lattice
from gramc.mcmc.gibbs.steps import tabulate_thresholds
from gramc_compiler.errors import DataError

# Threads. So few can have all the registers that they ask for; the simulator's are Python's.
BLOCK = 3 if SIMULATED else 256


def _flat(array: Array) -> Array:
    """An array as the kernel takes it: flat, and never empty, so that it has an address."""
    return np.ascontiguousarray(array).reshape(-1) if array.size else np.zeros(1, array.dtype)


@cache
def _dispatcher(source: str) -> Any:
    return cuda.jit(emitted_module(source).sweep)


class CudaLattice(Lattice):
    """A lattice that is swept on a GPU, with one launch for each group of chains."""

    GROUP_SITES = 2**26  # a group is one launch, so it should fill the GPU
    CORES = 256

    def prepare(self) -> None:
        self._held: dict[Held, list[Any]] = {}
        self._fetched: set[Held] = set()
        if len(self.schedule.passes):
            work = work_of(self)
            self._threads = work.passes[:, 3] - work.passes[:, 2]
            fixed = work.passes, work.items, work.masks, work.places, work.ghost_starts, work.ghosts
            _require_room([*self.state, *self.extra, *self.tables.planes, *fixed])
            self._fixed = [cuda.to_device(_flat(array)) for array in fixed]
            self._tables = cuda.to_device(self.tables.tables)

    def fetch(self, what: Held) -> Array:
        host = super().fetch(what)
        if what in self._held and what not in self._fetched and host.size:
            for group, there in zip(host, self._held[what], strict=True):
                there.copy_to_host(group.reshape(-1))
        self._fetched.add(what)
        return host

    def changed(self, what: Held) -> None:
        self._held.pop(what, None)

    def _on_device(self, what: Held, group: int) -> Any:
        if what not in self._held:
            self._held[what] = [cuda.to_device(_flat(each)) for each in super().fetch(what)]
        return self._held[what][group % len(self._held[what])]

    def _heats(self, betas: Array) -> Array:
        """What the kernel is told of each temperature: its β, or for bits, the thresholds."""
        tables, fields = self.tables, self.plan.fields
        if not self.plan.packed:
            return tables.betas(betas)
        spans = np.array(
            [(tables.starts["costs", n][0], len(field.compared)) for n, field in enumerate(fields)]
        )
        thresholds = np.zeros((len(betas), len(fields), 64 * spans[:, 1].max()), np.uint64)
        tabulate_thresholds(thresholds, tables.tables, spans, betas)
        return thresholds.reshape(-1)

    def launches(self, passes: range, betas: Array, first_sweep: int) -> Iterator[tuple[Any, ...]]:
        """The kernel's arguments for each group."""
        steady = bool((betas == betas[:, :1]).all())
        sent = [cuda.to_device(self._heats(row[:1] if steady else row)) for row in betas]
        for group in range(self.groups):
            heats = sent[group % len(sent)]
            yield (
                *(self._on_device(what, group) for what in ("state", "extra", "planes")),
                *(self._tables, self.layout.span, *self._fixed, heats, int(not steady), self.key),
                *(group * len(self.schedule.passes), passes.start, passes.stop),
                *(first_sweep, betas.shape[1]),
            )

    def sweep(self, passes: range, betas: Array, first_sweep: int) -> None:
        if not passes:
            return
        threads = int(self._threads[passes].max())
        for arguments in self.launches(passes, betas, first_sweep):
            _launch(_dispatcher(self.plan.source).specialize(*arguments), threads, arguments)
            # What was sent must outlive the launch.
            cuda.synchronize()
        self._fetched.clear()


def _require_room(arrays: list[Array]) -> None:
    needed = sum(array.nbytes for array in arrays)
    if needed > (free := cuda.current_context().get_memory_info().free):
        raise DataError(
            f"these chains would need {needed / 2**30:,.1f} GiB on the GPU, "
            f"which has {free / 2**30:,.1f} GiB free"
        )


def _launch(kernel: Any, threads: int, arguments: tuple[Any, ...]) -> None:
    """Launches no more blocks than fit, since they can meet only if all are resident at once."""
    compiled = kernel.overloads[next(iter(kernel.overloads), None)]
    blocks = min(-(-threads // BLOCK), compiled.max_cooperative_grid_blocks(BLOCK))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Grid size")  # a small model has no more work
        kernel[blocks, BLOCK](*arguments)

"""Lines that share a trellis: their messages, and the calls of the kernel that renews them."""

import math
from typing import Any

import numpy as np

from gramc.lines.tables import lanes
from gramc.memory import require_memory
from gramc.messages import walk as node
from gramc.messages.binary import binary_kernel
from gramc.messages.bundles import Bundles, Call, Room
from gramc.messages.placing import Lines, in_lanes, slots_of
from gramc.messages.reweighted import reweighted_kernel
from gramc.messages.sheet import Sheet, largest_finite
from gramc.messages.summing import summing_kernel
from gramc.messages.walk import walk_of, width_of
from gramc.problem import Array
from gramc.simd.team import run_team
from gramc.simd.vector import LANES
from gramc_compiler.errors import Infeasible

WIDEST_UNROLLED = 16
STEPS_WORTH_UNROLLING = 2**12  # with fewer, a kernel of its own would not repay compiling
ARCS_A_THREAD = 2**15
# No product of four weights above these underflows; in float32, if two are those of soft arcs.
LEAST_WEIGHT = {np.float32: 1e-12, np.float64: 1e-50}


def _zeros(rows: int, real: type) -> Array:
    array = lanes(max(1, rows), real)
    array.fill(0)
    return array


class Family:
    def __init__(self, lines: Lines, sheet: Sheet, temperature: float | None) -> None:
        """With a temperature it does sum-product, and without one min-plus."""
        self.lines, self.sheet, self.temperature = lines, sheet, temperature
        self.fields = [name for name in lines.fields if name]
        trellis, real = lines.trellis, sheet.real
        slots, batches = slots_of(lines)
        count = int(batches[-1])
        unrolls = count * trellis.length >= STEPS_WORTH_UNROLLING
        width = width_of(trellis) if unrolls and trellis.symbols[0] <= WIDEST_UNROLLED else 0
        sites = np.array([name is not None for name in lines.fields])
        walk = walk_of(trellis, sites, 2 if sheet.binary else width)
        self._states = walk.nodes[:, node.STATES]

        planes = [1] if sheet.binary else list(trellis.symbols)
        kept_rows = trellis.length if sheet.binary else int(self._states.sum()) - 2
        kept_rows *= temperature is None
        local_rows = 0 if lines.local is None else (trellis.length + 1) * trellis.labels
        rows = count * (trellis.length * sum(planes) + kept_rows + local_rows) + self._states.sum()
        require_memory(
            rows * LANES * np.dtype(real).itemsize, f"the messages of `{lines.names[0]}`"
        )
        starts, lies = in_lanes(lines, slots, count)
        apart = [sheet.strides[name][0] if name else 0 for name in lines.fields]
        self.bundles = Bundles(
            columns=trellis.length,
            rows=sum(planes),
            local_rows=local_rows,
            kept_rows=kept_rows,
            phases=np.column_stack([lines.strides, apart, planes, np.cumsum(planes) - planes]),
            batches=batches,
            starts=starts.ravel(),
            lies=lies,
            active=np.bincount(slots // LANES, 1 << slots % LANES).astype(np.uint16),
            messages=_zeros(count * trellis.length * sum(planes), real),
            kept=_zeros(count * kept_rows, real),
            local=_zeros(count * local_rows, real),
            totals=np.zeros((count, 2)),
        )
        self.steps = len(slots) * (trellis.length * trellis.phases + 1)
        self.work = count * trellis.length * trellis.arcs
        # Large costs round coarsely, but that tells only where a negative one cancels them.
        self.cancelling = -self._store_local(slots) - float(walk.weight.min(initial=0))
        weight, change = walk.weight, walk.change
        if temperature is not None:
            weight, change = np.split(self._weights(np.append(weight, change)), [len(weight)])
        self._walk = walk._replace(weight=weight.astype(real), change=change.astype(real))
        self._kernel = reweighted_kernel(width) if temperature is None else summing_kernel(width)
        self._kernel = binary_kernel if sheet.binary else self._kernel
        self._rooms: dict[int, Room] = {}

    def _weights(self, costs: Array) -> Array:
        """Of rival costs along the first axis. NaN stays NaN."""
        least = np.fmin.reduce(costs, initial=np.finfo(float).max)
        with np.errstate(over="ignore"):
            weights = np.exp((least - costs) / self.temperature)
        return np.where(costs == math.inf, 0, np.maximum(weights, LEAST_WEIGHT[self.sheet.real]))

    def _store_local(self, slots: Array) -> float:
        """Returns the least cost, or 0."""
        trellis, done, least = self.lines.trellis, 0, 0.0
        for costs in self.lines.local or ():
            least = min(least, float(costs.min(initial=0)))
            if largest_finite(costs) > (most := float(np.finfo(self.sheet.real).max) / 2**20):
                np.minimum(costs, most, out=costs, where=costs < math.inf)
            for phase in range(trellis.phases if self.temperature else 0):
                costs[trellis.labels_of(phase)] = self._weights(costs[trellis.labels_of(phase)])
            local = self.bundles.local.reshape(-1, trellis.length + 1, trellis.labels, LANES)
            some, done = slots[done : done + costs.shape[2]], done + costs.shape[2]
            local[some // LANES, :-1, :, some % LANES] = costs.T
            local[some // LANES, -1] = self.temperature is not None
        return least

    def _room(self, member: int) -> Room:
        if member not in self._rooms:
            rows, widest = self.bundles.columns * self.bundles.rows, self._states.max()
            kept = self._states.sum() if self.temperature else 1
            sizes = rows, rows, kept, 3 * max(widest, self.bundles.rows)
            self._rooms[member] = Room(*(lanes(size, self.sheet.real) for size in sizes))
        return self._rooms[member]

    def run(self, threads: int, *settings: Any) -> tuple[float, float]:
        """Calls the kernel on all lines, and returns the sums of what it reports."""
        paying = self.work // (len(self.bundles.batches) - 1) // ARCS_A_THREAD
        members = max(1, min(threads, paying))

        def attend(member: int, barrier: Array) -> None:
            call = Call(member, members, barrier, self.sheet.values)
            self._kernel(self._walk, self.bundles, self._room(member), call, *settings)

        run_team(attend, members)
        least, size = self.bundles.totals.sum(axis=0)
        if least == math.inf:
            raise Infeasible(
                f"no choice of `{'`, `'.join(dict.fromkeys(self.fields))}` obeys "
                f"`{'`, `'.join(self.lines.names)}` together with the other rules and the data"
            )
        return float(least), float(size)

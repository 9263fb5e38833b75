"""A family of lines that share a trellis: their messages, and the calls of their kernel.

Parallel lines and beliefs go in. Each run renews the beliefs, and reports a bound or a change.
"""

import math
from itertools import pairwise

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned, require_memory
from gramc.backend.simd.vector import LANES
from gramc.exact.lines.recent import derived
from gramc.messages.beliefs import Beliefs, largest_finite, lowered
from gramc.messages.bundles import (
    FETCH,
    FETCH_LABELS,
    MEET,
    STORE,
    STORE_LABELS,
    Bundles,
    MessageWorkspace,
    Task,
)
from gramc.messages.kernel import Algorithm, kernel_of
from gramc.messages.placing import ParallelLines, lane_lines, lies_of, slots_of
from gramc.messages.summing import LEAST_WEIGHT
from gramc.messages.transfer import MOVE
from gramc.messages.walk import walk_of, weighed
from gramc_compiler.errors import Infeasible


def _moves(lines: ParallelLines, beliefs: Beliefs, rows: list[int]) -> Array:
    """The gathers and scatters of lines whose phases have so many `rows` of beliefs a column."""
    moves, columns, apart = [], lines.trellis.length, sum(rows)
    for phase, (name, count) in enumerate(zip(lines.fields, rows, strict=True)):
        if name:
            plane, stride, first = beliefs.strides[name][0], lines.strides[phase], sum(rows[:phase])
            parts = [(stage, n, first + n) for stage in (FETCH, STORE) for n in range(count)]
            parts += [(FETCH_LABELS, count, first), (STORE_LABELS, count, columns * apart + first)]
            moves += [
                (stage, stage >= STORE, phase, n * plane, stride, row, apart, columns)
                for stage, n, row in parts
            ]
    return np.array(moves, MOVE)


class Family:
    """Parallel lines, packed into bundles, with their messages."""

    def __init__(
        self,
        lines: ParallelLines,
        beliefs: Beliefs,
        temperature: float | None,
        width: int,
        ceiling: float,
    ) -> None:
        """With a temperature it does sum-product, and without one min-plus. With a `width`,
        which must be that of the trellis, its kernel is unrolled. Finite costs are lowered
        to the `ceiling`."""
        self.lines, self.beliefs, self.temperature = lines, beliefs, temperature
        self.fields = [name for name in lines.fields if name]
        trellis = lines.trellis
        slots, self._batches = slots_of(lines, beliefs)
        columns = int(self._batches[-1]) * trellis.length
        sites = tuple(name is not None for name in lines.fields)
        sharing = lines.local is None and not beliefs.binary
        # A junction splits a cost in two, and lowering one part could take far too much off it.
        joining = temperature is None and ceiling == math.inf
        walk = derived(walk_of, trellis, sites, width, sharing, joining)
        self._rolling = max(walk.steps["states"].max(), *trellis.symbols)
        self._rolling += walk.steps["junctions"].max()
        self._states = walk.steps["states"][0, :-1]
        self.states_a_symbol = int(self._states.max()) / math.prod(trellis.symbols)
        self.bundles = self._bundles(slots)
        self.steps = len(slots) * (trellis.length * trellis.phases + 1)
        self.arcs, self.batches = columns * trellis.arcs, len(self._batches) - 1

        self._ceiling = min(
            ceiling, float(np.finfo(beliefs.real).max) / 2**20
        )  # so sums are finite
        weight, base = (lowered(a, ceiling) for a in (walk.arcs["weight"], walk.states["base"]))
        # Large costs round coarsely, but that tells only where a negative one cancels them.
        self.cancelling = -self._store_local(slots) - float(weight.min(initial=0))
        algorithm: Algorithm = "binary" if beliefs.binary else "reweighted"
        if temperature is not None:
            weight, base = np.split(self._weights(np.append(weight, base)), [len(weight)])
            weight, algorithm = weight - np.repeat(base, walk.states["arcs"]), "summing"
        self._walk = weighed(walk, weight, base, beliefs.real)
        self._kernel = kernel_of(algorithm, beliefs.real, width)
        self._workspaces: dict[tuple[int, int], MessageWorkspace] = {}

    def _vectors(self, count: int) -> Array:
        return aligned((count * LANES,), self.beliefs.real)

    def _bundles(self, slots: Array) -> Bundles:
        lines, beliefs, trellis, count = (
            self.lines,
            self.beliefs,
            self.lines.trellis,
            self._batches[-1],
        )
        rows = [1] if beliefs.binary else list(trellis.symbols)
        kept_rows = trellis.length if beliefs.binary else int(self._states.sum())
        kept_rows *= self.temperature is None
        local_rows = 0 if lines.local is None else (trellis.length + 1) * trellis.labels
        held = count * (trellis.length * sum(rows) + kept_rows + local_rows) + self._states.sum()
        require_memory(
            held * LANES * beliefs.values.itemsize, f"the messages of `{lines.names[0]}`"
        )
        starts = lines.starts[lane_lines(slots, count)].transpose(0, 2, 1)
        return Bundles(
            rows=trellis.length * sum(rows),
            local_rows=local_rows,
            kept_rows=kept_rows,
            moves=_moves(lines, beliefs, rows),
            starts=np.ascontiguousarray(starts),
            lies=np.ascontiguousarray(lies_of(starts, lines.strides)),
            messages=self._vectors(count * trellis.length * sum(rows)),
            kept=self._vectors(count * kept_rows),
            local=self._vectors(count * local_rows),
            active=np.bincount(slots // LANES, 1 << slots % LANES).astype(np.uint16),
            reports=np.zeros((2, count)),
        )

    def _weights(self, costs: Array) -> Array:
        """The weights of rival costs along the first axis. NaN stays NaN."""
        least = np.fmin.reduce(costs, initial=np.finfo(float).max)
        with np.errstate(over="ignore"):
            weights = np.exp((least - costs) / self.temperature)
        return np.where(costs == math.inf, 0, np.maximum(weights, LEAST_WEIGHT[self.beliefs.real]))

    def _store_local(self, slots: Array) -> float:
        """Packs the costs that vary along the lines. Returns the least of them, or 0."""
        trellis, done, least = self.lines.trellis, 0, 0.0
        if self.lines.local is None:
            return least
        local = self.bundles.local.reshape(-1, trellis.length + 1, trellis.labels, LANES)
        for costs in self.lines.local:
            least = min(least, float(costs.min(initial=0)))
            if largest_finite(costs) > self._ceiling:
                costs = lowered(costs, self._ceiling)
            for phase in range(trellis.phases if self.temperature else 0):
                costs[trellis.labels_of(phase)] = self._weights(costs[trellis.labels_of(phase)])
            some, done = slots[done : done + costs.shape[2]], done + costs.shape[2]
            local[some // LANES, :-1, :, some % LANES] = costs.T
        local[:, -1] = self.temperature is not None
        used = np.bincount(slots // LANES)
        for bundle in np.flatnonzero(used < LANES):
            local[bundle, ..., used[bundle] :] = local[bundle, ..., used[bundle] - 1, None]
        return least

    def _workspace(self, member: int, members: int) -> MessageWorkspace:
        bundles = [
            np.append(np.array_split(np.arange(*batch), members)[member], MEET)
            for batch in pairwise(self._batches)
        ]
        return MessageWorkspace(
            bundles=np.concatenate(bundles),
            beliefs=self._vectors(2 * self.bundles.rows),
            kept=self._vectors(self._states.sum() if self.temperature else 0),
            rolling=self._vectors(3 * self._rolling),
        )

    def run(self, task: Task, member: int, members: int, barrier: Array) -> None:
        """A thread's share of the lines. It returns once all members have done theirs."""
        if (member, members) not in self._workspaces:
            self._workspaces[member, members] = self._workspace(member, members)
        workspace = self._workspaces[member, members]
        self._kernel(
            self._walk, self.bundles, workspace, task, self.beliefs.values, barrier, members
        )

    def report(self) -> tuple[float, float]:
        """The sums of what the last run reported."""
        least, size = self.bundles.reports.sum(axis=1).tolist()
        if least == math.inf:
            raise Infeasible(
                f"no choice of `{'`, `'.join(dict.fromkeys(self.fields))}` obeys "
                f"`{'`, `'.join(self.lines.names)}` together with the other rules and the data"
            )
        return least, size

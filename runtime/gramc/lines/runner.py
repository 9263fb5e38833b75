"""One task on one group of lines: its tables, and the calls of its kernel."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gramc.evaluate import SITES_WORTH_COMPILING, Box, box_shape
from gramc.lines import unrolled
from gramc.lines.line import Line
from gramc.lines.output import Output, strides_of
from gramc.lines.recent import derived
from gramc.lines.semirings import LOG, MIN, SUM
from gramc.lines.stretch import (
    BEGIN,
    BELIEFS,
    DONE,
    OUT,
    PATH,
    REDRAWS,
    UNFIT,
    Jobs,
    Room,
    stretch_kernel,
)
from gramc.lines.tables import (
    fit_for_sum,
    fits_weights,
    in_semiring,
    lanes,
    message_rows,
    pack,
    rolling_rows,
)
from gramc.memory import require_memory
from gramc.problem import Array
from gramc.simd.vector import LANES
from gramc_compiler.errors import Infeasible
from gramc_compiler.trellis import Trellis

Ending = Literal["draw", "argmin", "marginals"]
# In float32, a large cost that every path must pay would swallow the differences between them.
REAL = np.float64
ARCS_WORTH_SHARING = 32  # a step; with fewer, a pass in lanes costs less than one draw alone


def _by_lane(table: Array) -> Array:
    """[set of lanes, entry, lane] from [job, entry]. Spare lanes repeat the last job."""
    jobs = table.take(np.arange(len(table) + -len(table) % LANES), axis=0, mode="clip")
    return np.ascontiguousarray(jobs.reshape(-1, LANES, table.shape[1]).swapaxes(1, 2))


@dataclass(frozen=True)
class Ran:
    """What a call found at the ends of its stretches. Each table has a row for each job."""

    semiring: int
    jobs: Jobs

    def _by_job(self, table: Array) -> Array:
        return table.swapaxes(1, 2).reshape(-1, table.shape[1])[: self.jobs.filled]

    def _costs(self, table: Array) -> Array:
        with np.errstate(divide="ignore"):
            return -np.log(table) if self.semiring == SUM else table

    def reached(self) -> Array:
        """The cost of each last state, of which the least is 0."""
        costs = self._costs(self.jobs.reached)
        return self._by_job(costs - costs.min(axis=1, keepdims=True))

    def began(self) -> Array:
        return self._by_job(self.jobs.began)

    def least(self, stopping: Array) -> Array:
        """Under MIN, the least cost of each job, with that of stopping where it is the last."""
        removed, closed = self._by_job(self.jobs.totals).T
        going_on = self._by_job(self.jobs.reached.min(axis=1, keepdims=True))[:, 0]
        return np.asarray(removed + np.where(stopping, closed, going_on))

    def cannot_stop(self) -> Array:
        return np.asarray(self._by_job(self._costs(self.jobs.totals[:, 1:]))[:, 0] == np.inf)


class Runner:
    def __init__(
        self,
        line: Line,
        ending: Ending,
        draws: int = 1,
        temperature: float = 1.0,
        key: np.uint64 | int = 0,
        instead: tuple[Trellis, Callable[[Box], Array]] | None = None,
    ) -> None:
        """`instead` gives other costs for the same arcs and labels."""
        self.line, self.draws, self.marginals = line, draws, ending == "marginals"
        self.trellis, self.costs = instead or (line.trellis, line.costs)
        self._temperature, self._key = temperature, np.uint64(key)
        fits = derived(fits_weights, self.trellis, REAL, temperature)
        self._semirings = [MIN] if ending == "argmin" else [SUM, LOG] if fits else [LOG]
        self._rooms = threading.local()
        self._columns = 0
        self._way_back = BELIEFS if self.marginals else PATH
        large = math.prod(box_shape(line.box)) >= SITES_WORTH_COMPILING
        self._unrolls = ending == "argmin" and large and unrolled.suits(self.trellis)
        self.output = Output(line, draws, self.marginals)
        self._along = 1 + line.axes.index(line.axis)
        self._column = np.eye(1 + len(line.axes), dtype=np.int64)[self._along]
        self._numbering = strides_of((draws, *box_shape(line.box))) * (1 - self._column)

    def _rows(self, columns: int) -> dict[str, tuple[int, type[np.generic]]]:
        trellis = self.trellis
        kept, path = message_rows(trellis, columns), self._way_back == PATH
        return {
            "local": (columns * trellis.labels, REAL),
            "messages": (rolling_rows(trellis) if path else kept, REAL),
            "kept": (kept, np.int32) if path else (columns * sum(trellis.symbols), REAL),
            "shares": (2 * trellis.states, REAL),
            "places": (OUT + trellis.phases, np.int64),
            "states": (1, np.int32),
            "keys": (2, np.uint32),
        }

    def _bytes(self, columns: int) -> int:
        return LANES * sum(n * np.dtype(kind).itemsize for n, kind in self._rows(columns).values())

    @property
    def bytes_a_column(self) -> int:
        return self._bytes(1) - self._bytes(0)

    def share_forward_passes(self, room: int) -> bool:
        """Makes all draws of a line come from one forward pass, where that pays and fits."""
        trellis = self.trellis
        pays = self.draws >= LANES and trellis.arcs > ARCS_WORTH_SHARING * trellis.phases
        if pays and message_rows(trellis, trellis.length) * LANES * 8 < room:
            self._way_back = REDRAWS
        return self._way_back == REDRAWS

    def reserve(self, columns: int, segments: int, threads: int) -> None:
        self._columns = columns
        borders = 4 * 8 * self.trellis.states * max(segments, LANES)
        require_memory(threads * self._bytes(columns) + borders, "the messages along a line")

    def _room(self) -> Room:
        if not hasattr(self._rooms, "room"):
            rows = self._rows(self._columns)
            self._rooms.room = Room(**{name: lanes(*rows[name]) for name in rows})
        room: Room = self._rooms.room
        return room

    def borders(self, segments: int, rows: int, states: bool) -> Array:
        """Room for what segments are given, and for what they find: by state, or a single one."""
        count = len(self.trellis.end) if states else 1
        return np.zeros((2, segments, rows, count))

    def sites_at(self, sites: Array, columns: Array) -> Array:
        """Moves rows of a draw and an index for each axis along their lines, to each column."""
        return np.reshape(sites + columns[:, None, None] * self._column, (-1, len(self._column)))

    def run(
        self,
        sites: Array,
        columns: int,
        costs: tuple[Box, Array],
        entering: Array | None,
        leaving: Array,
        final: bool = True,
        draws: int = 1,
    ) -> Ran:
        """Runs a stretch from each of `sites`, with no `entering` if that is a line's beginning.

        A run that is not final ends anywhere, and leaves no output.
        """
        (box, table), trellis, output = costs, self.trellis, self.output
        in_table = [0, *strides_of(box_shape(box))]
        steps = np.column_stack([self._column, self._numbering, in_table, output.strides * final])
        first = sum(r.start * step for r, step in zip(box.values(), in_table[1:], strict=True))
        origins = np.concatenate([[0, 0, -first], output.bases if final else output.spare])
        addresses = _by_lane(sites @ steps + origins)
        entering = trellis.start[None] / self._temperature if entering is None else entering
        end = trellis.end / self._temperature if final else np.zeros_like(trellis.end)
        for semiring in self._semirings:
            if semiring == SUM and not fit_for_sum(entering, REAL):
                continue
            jobs = Jobs(
                columns=columns,
                filled=len(sites),
                draws=draws,
                key=self._key,
                coldness=1 / self._temperature,
                costs=table.reshape(len(table), -1),
                addresses=addresses,
                a_column=steps[self._along],
                a_draw=steps[0],
                entering=_by_lane(in_semiring(semiring, entering)),
                end=_by_lane(in_semiring(semiring, end[None])),
                leaving=_by_lane(leaving),
                reached=np.empty((len(addresses), len(end), LANES)),
                began=np.empty((len(addresses), entering.shape[1] if self.marginals else 1, LANES)),
                totals=np.empty((len(addresses), 2, LANES)),
            )
            group, dead, finished = self._call(semiring, jobs)
            if group == DONE:
                ran = Ran(semiring, jobs)
                if final and (stuck := ran.cannot_stop() & (leaving[:, 0] < 0)).any():
                    raise self._dead_end(sites[np.argmax(stuck)], columns)
                return ran
            if group != UNFIT:
                job = group * LANES + (dead & -dead).bit_length() - 1
                raise self._dead_end(sites[job], finished)
        raise AssertionError("only SUM can be unfit")

    def _call(self, semiring: int, jobs: Jobs) -> tuple[int, int, int]:
        tables = derived(pack, self.trellis, semiring, REAL, self._temperature)
        arguments = tables, jobs, self._room(), self.output.flat
        found: tuple[int, int, int] = UNFIT, 0, 0
        if self._unrolls and jobs.addresses[0, BEGIN, 0] >= tables.head:
            found = derived(unrolled.unrolled_kernel, self.trellis)(*arguments)
        if found[0] == UNFIT:
            found = stretch_kernel(semiring, self._way_back)(*arguments)
        return found

    def _dead_end(self, site: Array, columns: int) -> Infeasible:
        line = self.line
        at = dict(zip(line.axes, site[1:], strict=True))
        at[line.axis] = min(at[line.axis] + columns, self.trellis.length - 1)
        names = dict.fromkeys([r.name for r in line.rules] + [t.name for t in line.terms])
        pinned = (
            " and the sites given" if any(f in line.problem.pinned for f in line.fields) else ""
        )
        return Infeasible(
            f"no line of `{'`, `'.join(line.fields)}` along {line.axis} obeys "
            f"`{'`, `'.join(names)}`{pinned}: every choice has failed by "
            + ", ".join(f"{axis} = {index}" for axis, index in at.items())
        )

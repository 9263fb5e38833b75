"""One task on one group of lines: its tables, its output, and the calls of its kernel."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gramc.evaluate import Box, box_shape
from gramc.lines.line import Line
from gramc.lines.semirings import LOG, MIN, SUM
from gramc.lines.stretch import DONE, UNFIT, Jobs, Room, stretch_kernel
from gramc.lines.tables import Tables, fits_weights, lanes, message_rows, pack, rolling_rows
from gramc.memory import require_memory
from gramc.problem import Array, Fields, position_type
from gramc.simd.vector import LANES
from gramc_compiler.errors import Infeasible
from gramc_compiler.trellis import Trellis

Ending = Literal["draw", "argmin", "marginals"]
# In float32, a large cost that every path must pay would swallow the differences between them.
REAL = np.float64


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[n + 1 :]) for n in range(len(shape))]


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
        fits = fits_weights(self.trellis, REAL, temperature)
        self._semirings = [MIN] if ending == "argmin" else [SUM, LOG] if fits else [LOG]
        self._tables: dict[int, Tables] = {}
        self._rooms = threading.local()
        self._columns = 0
        self._lay_out()

    def _lay_out(self) -> None:
        """One flat array holds all the fields, and then a spare place for what is not wanted."""
        line, problem = self.line, self.line.problem
        self._shapes = {
            name: (self.draws, *problem.shape(name), problem.symbols(name) if self.marginals else 1)
            for name in line.fields
            if name not in problem.known
        }
        size = sum(map(math.prod, self._shapes.values()))
        kind = REAL if self.marginals else position_type(max(self.trellis.symbols))
        require_memory(size * np.dtype(kind).itemsize, f"the result for `{line.fields[0]}`")
        self._out = np.empty(size + max(self.trellis.symbols), kind)
        self._spare = np.full(self.trellis.phases, size)
        self._bases, base = self._spare.copy(), 0
        self._strides = {axis: np.zeros_like(self._spare) for axis in ("", *line.axes)}
        for name, shape in self._shapes.items():
            phase, axes = line.fields.index(name), ("", *problem.program.fields[name].axes)
            self._bases[phase], base = base, base + math.prod(shape)
            for axis, stride in zip(axes, _strides(shape), strict=False):
                self._strides[axis][phase] = stride

    def results(self) -> Fields:
        """Marginals [*sites, symbol], or else fields [draw, *sites]."""
        found = {}
        for name, shape in self._shapes.items():
            base = self._bases[self.line.fields.index(name)]
            part = self._out[base : base + math.prod(shape)].reshape(shape)
            kind = position_type(self.line.problem.symbols(name))
            found[name] = part[0] if self.marginals else part[..., 0].astype(kind, copy=False)
        return found

    def _rows(self, columns: int) -> dict[str, tuple[int, type[np.generic]]]:
        trellis = self.trellis
        kept = message_rows(trellis, columns)
        return {
            "local": (columns * trellis.labels, REAL),
            "messages": (kept if self.marginals else rolling_rows(trellis), REAL),
            "kept": (columns * sum(trellis.symbols), REAL) if self.marginals else (kept, np.int32),
            "shares": (2 * trellis.states, REAL),
            "places": (trellis.phases, np.int64),
            "states": (1, np.int32),
            "keys": (2, np.uint32),
        }

    def _bytes(self, columns: int) -> int:
        return LANES * sum(n * np.dtype(kind).itemsize for n, kind in self._rows(columns).values())

    @property
    def bytes_a_column(self) -> int:
        return self._bytes(1) - self._bytes(0)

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
        count = max(len(self.trellis.start), len(self.trellis.end)) if states else 1
        return np.zeros((2, segments, rows, count))

    def start(self, rows: int) -> Array:
        return np.tile(self.trellis.start / self._temperature, (1, rows, 1))

    def jobs(
        self,
        sites: dict[str, Array],
        begins: Array,
        columns: int,
        box: Box,
        entering: Array,
        leaving: Array,
    ) -> Jobs:
        """A job for each beginning and each row. `sites` gives each row's draw, under "", and line."""
        line, count = self.line, len(begins) * len(sites[""])
        at = {axis: np.tile(index, len(begins)) for axis, index in sites.items()}
        number = np.ravel_multi_index(list(at.values()), (self.draws, *box_shape(line.box)))
        at[line.axis] = np.repeat(begins, len(sites[""]))
        strides = zip(box, _strides(box_shape(box)), strict=True)
        first, last = (
            len(self.trellis.start if begins[0] == 0 else self.trellis.end),
            len(self.trellis.end),
        )
        return Jobs(
            columns=columns,
            begins=at[line.axis],
            line=np.asarray(number),
            cost_at=np.asarray(sum((at[axis] - box[axis].start) * step for axis, step in strides)),
            places=self._bases + sum(index[:, None] * self._strides[a] for a, index in at.items()),
            entering=np.ascontiguousarray(entering.reshape(count, -1)[:, :first]),
            leaving=leaving.reshape(count, -1),
            reached=np.empty((count, last)),
            began=np.empty((count, first if self.marginals else 1)),
            least=np.empty((count, 2)),
        )

    def run(self, jobs: Jobs, costs: Array, final: bool) -> None:
        """A run that is not final ends anywhere, and leaves no output."""
        end, strides = self.trellis.end / self._temperature, self._strides[self.line.axis]
        if not final:
            end, strides = np.zeros_like(end), np.zeros_like(strides)
            jobs.places[:] = self._spare
        column = _strides(costs.shape)[1 + self.line.axes.index(self.line.axis)]
        steps = np.array([column, costs[0].size])
        for semiring in self._semirings:
            if semiring not in self._tables:
                self._tables[semiring] = pack(self.trellis, semiring, REAL, self._temperature)
            job, finished = stretch_kernel(semiring, self.marginals)(
                self._tables[semiring], jobs, costs.ravel(), steps, 1 / self._temperature, end,
                self._key, self._room(), self._out, strides,
            )  # fmt: skip
            if job == DONE:
                return
            if job != UNFIT:
                raise self._dead_end(int(jobs.line[job]), int(jobs.begins[job]) + finished)

    def _dead_end(self, number: int, column: int) -> Infeasible:
        line = self.line
        site = np.unravel_index(number, (self.draws, *box_shape(line.box)))[1:]
        at = dict(zip(line.axes, site, strict=True)) | {
            line.axis: min(column, self.trellis.length - 1)
        }
        names = dict.fromkeys(part.name for part in (*line.rules, *line.terms))
        pinned = (
            " and the sites given" if any(f in line.problem.pinned for f in line.fields) else ""
        )
        return Infeasible(
            f"no line of `{'`, `'.join(line.fields)}` along {line.axis} obeys "
            f"`{'`, `'.join(names)}`{pinned}: every choice has failed by "
            + ", ".join(f"{axis} = {index}" for axis, index in at.items())
        )

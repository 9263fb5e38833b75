"""One task on one group of lines: its tables, its output, and the calls of its kernel."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gramc.evaluate import Box, box_shape
from gramc.lines.line import Line
from gramc.lines.semirings import LOG, MIN, SUM
from gramc.lines.stretch import (
    BELIEFS,
    OUT,
    PATH,
    REDRAWS,
    UNFIT,
    Given,
    Jobs,
    Room,
    stretch_kernel,
)
from gramc.lines.tables import Tables, fits_weights, lanes, message_rows, pack, rolling_rows
from gramc.memory import require_memory
from gramc.problem import Array, Fields, position_type
from gramc.simd.vector import LANES
from gramc_compiler.errors import Infeasible
from gramc_compiler.trellis import Trellis

Ending = Literal["draw", "argmin", "marginals"]
# In float32, a large cost that every path must pay would swallow the differences between them.
REAL = np.float64
ARCS_WORTH_SHARING = 32  # a step; with fewer, a pass in lanes costs less than one draw alone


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
        self._way_back = BELIEFS if self.marginals else PATH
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
        self._strides = np.zeros((1 + len(line.axes), self.trellis.phases), np.int64)
        for name, shape in self._shapes.items():
            phase, axes = line.fields.index(name), ("", *problem.program.fields[name].axes)
            self._bases[phase], base = base, base + math.prod(shape)
            for axis, stride in zip(axes, _strides(shape), strict=False):
                self._strides[("", *line.axes).index(axis), phase] = stride
        self._along = 1 + line.axes.index(line.axis)
        self._numbering = _strides((self.draws, *box_shape(line.box)))
        self._numbering[self._along] = 0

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
        count = max(len(self.trellis.start), len(self.trellis.end)) if states else 1
        return np.zeros((2, segments, rows, count))

    def start(self, rows: int) -> Array:
        return np.tile(self.trellis.start / self._temperature, (rows, 1))

    def run(
        self,
        sites: Array,
        columns: int,
        costs: tuple[Box, Array],
        entering: Array,
        leaving: Array,
        final: bool = True,
        draws: int = 1,
    ) -> Jobs:
        """Runs a stretch from each of `sites`, whose rows are a draw and an index for each axis.

        A run that is not final ends anywhere, and leaves no output.
        """
        (box, table), trellis = costs, self.trellis
        in_table = [0, *_strides(box_shape(box))]
        steps = np.column_stack([self._numbering, in_table, self._strides * final])
        first = sum(r.start * step for r, step in zip(box.values(), in_table[1:], strict=True))
        origins = np.concatenate([[0, -first], self._bases if final else self._spare])
        begins = sites[:, self._along]
        states = len(trellis.end if begins[0] else trellis.start)
        jobs = Jobs(
            columns=columns,
            draws=draws,
            begins=begins.copy(),
            addresses=sites @ steps + origins,
            a_column=steps[self._along],
            a_draw=steps[0],
            entering=np.ascontiguousarray(entering[:, :states]),
            leaving=leaving,
            reached=np.empty((len(sites), len(trellis.end))),
            began=np.empty((len(sites), states if self.marginals else 1)),
            least=np.empty((len(sites), 2)),
        )
        end = trellis.end / self._temperature if final else np.zeros_like(trellis.end)
        given = Given(table.reshape(len(table), -1), 1 / self._temperature, end, self._key)
        for semiring in self._semirings:
            if semiring not in self._tables:
                self._tables[semiring] = pack(trellis, semiring, REAL, self._temperature)
            kernel = stretch_kernel(semiring, self._way_back)
            job, finished = kernel(self._tables[semiring], jobs, given, self._room(), self._out)
            if job >= 0:
                raise self._dead_end(sites[job], finished)
            if job != UNFIT:
                break
        return jobs

    def _dead_end(self, site: Array, columns: int) -> Infeasible:
        line = self.line
        at = dict(zip(line.axes, site[1:], strict=True))
        at[line.axis] = min(at[line.axis] + columns, self.trellis.length - 1)
        names = dict.fromkeys(part.name for part in (*line.rules, *line.terms))
        pinned = (
            " and the sites given" if any(f in line.problem.pinned for f in line.fields) else ""
        )
        return Infeasible(
            f"no line of `{'`, `'.join(line.fields)}` along {line.axis} obeys "
            f"`{'`, `'.join(names)}`{pinned}: every choice has failed by "
            + ", ".join(f"{axis} = {index}" for axis, index in at.items())
        )

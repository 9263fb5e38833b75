"""One task on one set of parallel lines: its tables, and the calls of its kernel.

Stretches of the lines go in, with the messages that enter them. Symbols or marginals are written to
the output, and the messages at their far ends come out.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.backend.simd.vector import LANES
from gramc.exact.lines.line import Line
from gramc.exact.lines.output import LineOutput, strides_of
from gramc.exact.lines.recent import derived
from gramc.exact.lines.semirings import LOG, MIN, SUM
from gramc.exact.lines.stretch import (
    ARGMIN,
    BEGIN,
    BELIEFS,
    CHOOSING,
    COSTS,
    DONE,
    DRAW,
    NUMBER,
    OUT,
    REDRAWS,
    UNFIT,
    USAGE,
    Costs,
    Ends,
    Jobs,
    StretchArguments,
    stretch_kernel,
)
from gramc.exact.lines.tables import (
    TrellisWorkspace,
    finite_part,
    fit_for_sum,
    fits_weights,
    in_semiring,
    needs,
    pack,
    route_of,
)
from gramc.exact.trellis import Trellis
from gramc.graph.evaluate import Box, box_shape
from gramc_compiler.errors import Infeasible

# "total" only goes forward, for log Z. "expectations" has that, the marginals and the arcs' usage.
Ending = Literal["draw", "argmin", "marginals", "total", "expectations"]
_WAYS_BACK = {"argmin": ARGMIN, "draw": DRAW, "expectations": USAGE}
ARCS_A_REDRAW = 96  # what a step of one draw alone costs, in arcs of a pass in lanes
ARCS_WORTH_SHARING = 2**30  # saved; that takes about as long as compiling the kernel for it
BYTES_A_STEP = 20  # of a route, while it is made
ANYWHERE = np.full((1, 1), -1.0)  # in place of the state in which a stretch ends


@dataclass(frozen=True)
class Stretches:
    """Equal parts of some lines."""

    sites: Array  # [job, (draw, *axes)], where each begins
    columns: int
    box: Box  # which holds them all
    costs: Array  # [label, *box], with no gaps in memory
    draws: int = 1  # of each, where they share a forward pass
    firsts: Array | None = None  # where lines lie end to end, the first site of each job's line


@dataclass(frozen=True)
class Ran:
    """What a call found at the ends of its stretches. Each table has a row for each job."""

    semiring: int
    jobs: int
    ends: Ends
    offsets: tuple[float, float] = (0.0, 0.0)  # taken out of the weights of the steps, and the end

    def _by_job(self, table: Array) -> Array:
        return table.swapaxes(1, 2).reshape(-1, table.shape[1])[: self.jobs]

    def _costs(self, table: Array) -> Array:
        if self.semiring != SUM:
            return table
        with np.errstate(divide="ignore"):
            return np.asarray(-np.log(table))

    def reached(self) -> Array:
        """The cost of each last state, of which the least is 0."""
        costs = self._costs(self.ends.reached)
        return self._by_job(costs - costs.min(axis=1, keepdims=True))

    def began(self) -> Array:
        return self._by_job(self.ends.began)

    def least(self, stopping: Array) -> Array:
        """The least cost of each job, or in a sum its part of −log Z; with that of stopping where
        it is the last."""
        removed, closed = self._by_job(self.ends.totals[:, :2]).T
        closed = self._costs(closed) + self.offsets[1]
        if not stopping.all():
            going_on = self._by_job(self._costs(self.ends.reached).min(axis=1, keepdims=True))[:, 0]
            closed = np.where(stopping, closed, going_on)
        return np.asarray(removed + self.offsets[0] + closed)

    def expected(self) -> Array:
        """[job, 1 + arc]: the mean cost of its arcs, and then any usage of them."""
        return self._by_job(np.concatenate([self.ends.totals[:, 2:], self.ends.usage], axis=1))

    def cannot_stop(self) -> Array:
        nothing = 0 if self.semiring == SUM else np.inf
        return np.asarray(self.ends.totals[:, 1].ravel()[: self.jobs] == nothing)


def _bytes_a_column(trellis: Trellis, width: int, choosing: bool) -> int:
    none, one = (needs(trellis, columns, choosing).size(width) for columns in (0, 1))
    return one - none + BYTES_A_STEP * trellis.phases


def _least_costs(trellis: Trellis) -> Array:
    return np.array([layer.cost.min(initial=np.inf) for layer in trellis.layers])


class Runner:
    """Runs the kernel of one task on stretches of a `Line`, and holds the task's output."""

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
        self.line, self.draws, self.ending = line, draws, ending
        self.trellis, self.costs = instead or (line.trellis, line.costs)
        self._temperature, self._key = temperature, np.uint64(key)
        fits = derived(fits_weights, self.trellis, temperature)
        self._semirings = [MIN] if ending == "argmin" else [SUM, LOG] if fits else [LOG]
        self._way_back = _WAYS_BACK.get(ending, BELIEFS)
        self.gives_marginals = ending in ("marginals", "expectations")
        self.output = LineOutput(line, draws, self._way_back not in CHOOSING)
        self.expected: dict[int, Array] = {}  # by bundle: the sum of `Ran.expected`, with the ends
        self._along = 1 + line.axes.index(line.axis)
        self._column = np.eye(1 + len(line.axes), dtype=np.int64)[self._along]
        self._numbering = strides_of((draws, *box_shape(line.box))) * (1 - self._column)

    @property
    def used_arcs(self) -> int:
        """How many arcs have their usage counted."""
        if self._way_back != USAGE:
            return 0
        return len(derived(pack, self.trellis, self._semirings[0], self._temperature).cost)

    def expected_of(self, ran: Ran, beginning: bool, stopping: Array) -> Array:
        """`Ran.expected`, with the mean costs of the lines' starts and ends."""
        expected, start, end = ran.expected(), self.trellis.start, self.trellis.end
        if beginning and finite_part(start).any():
            expected[:, 0] += ran.began() @ finite_part(start)
        if stopping.any() and finite_part(end).any():
            weights = in_semiring(SUM, ran.reached()[stopping] + end / self._temperature)
            expected[stopping, 0] += weights @ finite_part(end) / weights.sum(axis=1)
        return expected

    def bytes_a_column(self, width: int) -> int:
        return derived(_bytes_a_column, self.trellis, width, self._way_back in CHOOSING)

    def share_forward_passes(self, most_bytes: int) -> bool:
        """Makes all draws of a line come from one forward pass, where that pays and fits."""
        trellis = self.trellis
        columns = self.draws * math.prod(box_shape(self.line.box))
        saved = columns * (trellis.arcs - ARCS_A_REDRAW * trellis.phases)
        pays = self.draws >= LANES and saved >= ARCS_WORTH_SHARING
        if pays and needs(trellis, trellis.length, choosing=False).size(LANES) < most_bytes:
            self._way_back = REDRAWS
        return self._way_back == REDRAWS

    def reserve(self, width: int, columns: int, borders: int, threads: int) -> None:
        """Prepares for stretches of up to `columns`, in `width` lanes, with some borders kept."""
        self._width, self._of_thread = width, threading.local()
        self._reserved = derived(needs, self.trellis, columns, self._way_back in CHOOSING)
        kept = 4 * 8 * self.trellis.states * borders
        require_memory(threads * self._reserved.size(width) + kept, "the messages along a line")

    def _workspace(self) -> TrellisWorkspace:
        if not hasattr(self._of_thread, "workspace"):
            self._of_thread.workspace = self._reserved.allocate(self._width)
        workspace: TrellisWorkspace = self._of_thread.workspace
        return workspace

    def sites_at(self, sites: Array, columns: Array) -> Array:
        """Moves rows of a draw and an index for each axis along their lines, to each column."""
        moved = np.tile(sites, (len(columns), 1))
        moved[:, self._along] += columns.repeat(len(sites))
        return moved

    def _by_lane(self, table: Array) -> Array:
        """[set of lanes, entry, lane] from [job, entry]. Spare lanes repeat the last job."""
        if len(table) == 1:
            return table[..., None].repeat(self._width, axis=2)
        (full, rest), entries = divmod(len(table), self._width), table.shape[1]
        found = np.empty((full + bool(rest), entries, self._width), table.dtype)
        found[:full] = table[: len(table) - rest].reshape(full, self._width, entries).swapaxes(1, 2)
        if rest:
            found[full, :, :rest], found[full, :, rest:] = table[-rest:].T, table[-1][:, None]
        return found

    def run(
        self,
        stretches: Stretches,
        entering: Array | None,
        leaving: Array | None,
        final: bool = True,
    ) -> Ran:
        """Runs the kernel over some stretches.

        With no `entering` they begin their lines, and with no `leaving` they only go forward.
        A run that is not final ends anywhere, and leaves no output.
        """
        trellis, output, sites = self.trellis, self.output, stretches.sites
        table = stretches.costs
        a_label, *by_axis = (stride // table.itemsize for stride in table.strides)
        in_table = [0, *by_axis]
        first = np.dot([0, *(sites.start for sites in stretches.box.values())], in_table)
        steps = np.column_stack([self._column, self._numbering, in_table, output.strides * final])
        origins = np.concatenate([[0, 0, -first], output.bases if final else output.spare])
        addresses = steps.T @ self._by_lane(sites) + origins[:, None]
        if stretches.firsts is not None:  # so that each line has random numbers of its own
            addresses[:, NUMBER] += self._by_lane(stretches.firsts[:, None])[:, 0]
        sets, begin = len(addresses), 0 if entering is None else int(addresses[0, BEGIN, 0])
        shifts = np.arange(stretches.columns)[:, None] * steps[self._along, OUT:]
        costs = Costs(table.ravel("K"), len(table), a_label, int(steps[self._along, COSTS]))
        jobs = Jobs(
            sets=sets,
            filled=len(sites),
            columns=stretches.columns,
            phases=trellis.phases,
            entering=0 if entering is None else entering.shape[1],
            leaving=0 if leaving is None or leaving is ANYWHERE else leaving.shape[1],
            back=leaving is not None,
            key=self._key,
            beta=1 / self._temperature,
            draws=stretches.draws,
            arcs=self.used_arcs,
            a_draw=steps[0],
            places=np.empty_like(origins),
        )
        entering = trellis.start[None] / self._temperature if entering is None else entering
        end = trellis.end / self._temperature if final else np.zeros_like(trellis.end)
        kernel = stretch_kernel(self._way_back, self._width)
        for semiring in self._semirings:
            if semiring == SUM and not fit_for_sum(entering):
                continue
            route = route_of(trellis, begin, shifts, in_semiring(semiring, end))
            began = 1 if self._way_back in CHOOSING else route.sources
            found = route.targets, began, 3, jobs.arcs
            ends = Ends(
                addresses,
                self._by_lane(in_semiring(semiring, entering)),
                self._by_lane(ANYWHERE if leaving is None else leaving),
                *(np.zeros((sets, rows, self._width)) for rows in found),
            )
            tables = derived(pack, trellis, semiring, self._temperature)
            call = StretchArguments(tables, route, jobs, costs, output.flat)
            number, dead, done = kernel(call, ends, self._workspace())
            if number == DONE:
                ran = Ran(semiring, len(sites), ends)
                if semiring == SUM and self.ending in ("total", "expectations"):
                    steps = derived(_least_costs, trellis)[route.layers].sum() / self._temperature
                    ran = replace(ran, offsets=(steps + entering.min(), end.min()))
                if (
                    final
                    and leaving is not None
                    and (stuck := ran.cannot_stop() & (leaving[:, 0] < 0)).any()
                ):
                    raise self._dead_end(sites[np.argmax(stuck)], stretches.columns)
                return ran
            if number != UNFIT:
                job = number * self._width + (dead & -dead).bit_length() - 1
                raise self._dead_end(sites[job], done // trellis.phases)
        raise AssertionError("only SUM can be unfit")

    def _dead_end(self, site: Array, columns: int) -> Infeasible:
        line = self.line
        at = dict(zip(line.axes, site[1:], strict=True))
        at[line.axis] = min(at[line.axis] + columns, self.trellis.length - 1)
        pinned = " and the sites given" if any(f in line.problem.pinned for f in line.shown) else ""
        return Infeasible(
            f"no line of `{'`, `'.join(line.shown or line.fields[:1])}` along {line.axis} obeys "
            f"`{'`, `'.join(line.names)}`{pinned}: every choice has failed by "
            + ", ".join(f"{axis} = {index}" for axis, index in at.items())
        )

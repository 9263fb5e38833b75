"""The kernel that runs forward and back over equal stretches of many lines, one in each lane.

Arc tables, costs and entering messages go in. Paths or marginals, and leaving messages, come out.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.random import subkey
from gramc.backend.simd.pointers import Entries, Rows, as_entries, as_rows, like_row, signed
from gramc.backend.simd.vector import Lanes, where
from gramc.exact.lines import endings, recursion
from gramc.exact.lines import semirings as ring
from gramc.exact.lines.redraws import Draw, redraw
from gramc.exact.lines.semirings import MIN, sum_or_log
from gramc.exact.lines.tables import ArcTables, Route, TrellisWorkspace

# The ways back. USAGE is BELIEFS, with how often each arc is taken.
ARGMIN, DRAW, BELIEFS, REDRAWS, USAGE = range(5)
CHOOSING = ARGMIN, DRAW  # these follow the choices of the forward pass, and the rest its messages
DONE, UNFIT = -1, -2
BEGIN, NUMBER, COSTS, OUT = range(4)  # of a job's addresses; those of later phases follow OUT


class Jobs(NamedTuple):
    """Stretches that all begin in one column, or all beyond the head, in sets of one a lane."""

    sets: int
    filled: int  # lanes; the rest of the last set repeat the last job
    columns: int
    phases: int
    entering: int  # rows of it that each set has, or 0 if one set stands for all
    leaving: int  # the same, and with 0 it is negative
    back: bool  # whether to take the way back at all
    key: np.uint64
    beta: float
    draws: int  # of each job, under REDRAWS
    arcs: int  # rows of `usage` that each set has
    a_draw: Entries  # how far the addresses move
    places: Entries  # to hold the addresses of one draw


class Ends(NamedTuple):
    """What is given and found at the ends of the stretches, as tables [set, row, lane]."""

    addresses: Rows  # its first column, the number of its line and draw, its costs and results
    entering: Rows  # in the semiring, by state
    leaving: Rows  # its last state, or that state's marginals; negative where it may stop
    reached: Rows  # found: the last messages
    began: Rows  # found: its first state, or that state's marginals
    # Found: what was taken out of the messages, their sum over the ways to stop, and the mean cost.
    totals: Rows
    usage: Rows  # found: the mean number of times that each arc is taken


class Costs(NamedTuple):
    table: Entries
    labels: int
    a_label: int  # its strides
    a_column: int


class StretchArguments(NamedTuple):
    tables: ArcTables
    route: Route
    jobs: Jobs
    costs: Costs
    out: Entries


@inlined
def _copy_rows(source: Rows, target: Rows, count: int) -> None:
    for row in range(count):
        target[row] = source[row]


@inlined
def _fetch(costs: Costs, places: Lanes, columns: int, local: Rows) -> None:
    """`local[column, label, lane] = costs[label, places[lane] + column * a_column]`"""
    for label in range(costs.labels):
        for column in range(columns):
            shifted = costs.table + (label * costs.a_label + column * costs.a_column)
            local[column * costs.labels + label] = shifted[places]


@inlined
def _of_set(ends: Ends, call: StretchArguments, number: int, began: int) -> Ends:
    """The ends of one set of lanes. Each set has `began` rows of the table of that name."""
    return Ends(
        ends.addresses + number * (OUT + call.jobs.phases),
        ends.entering + number * call.jobs.entering,
        ends.leaving + number * call.jobs.leaving,
        ends.reached + number * call.route.targets,
        ends.began + number * began,
        ends.totals + number * 3,
        ends.usage + number * call.jobs.arcs,
    )


@inlined
def _last_marginals(
    semiring: int, call: StretchArguments, ends: Ends, last: Rows, shares: Rows
) -> None:
    per_total = ring.inverse(semiring, ends.totals[1])
    for state in range(call.route.targets):
        closed = ring.times(semiring, last[state], call.route.end[state])
        share = ring.to_chance(semiring, ring.times(semiring, closed, per_total))
        given = ends.leaving[state if call.jobs.leaving else 0]
        shares[state] = where(given < 0, share, given)


@inlined
def _redraws(
    semiring: int,
    call: StretchArguments,
    ends: Ends,
    workspace: TrellisWorkspace,
    last: Rows,
    lanes: int,
) -> None:
    tables, route, jobs, _, out = call
    for state in range(1, route.targets):
        workspace.shares[state] += workspace.shares[state - 1]
    for lane in range(lanes):
        for draw in range(jobs.draws):
            for row in range(OUT + jobs.phases):
                jobs.places[row] = ends.addresses[row, lane] + draw * jobs.a_draw[row]
            key = subkey(jobs.key, jobs.places[NUMBER])
            redraw(
                semiring, tables, route, workspace, last, Draw(lane, key, out, jobs.places + OUT)
            )


@cache
def stretch_kernel(way_back: int, width: int) -> Kernel:
    cheapest, random, choosing = way_back == ARGMIN, way_back == DRAW, way_back in CHOOSING
    believing, using = way_back in (BELIEFS, USAGE), way_back == USAGE

    def stretches(
        given: StretchArguments, all_ends: Ends, arrays: TrellisWorkspace
    ) -> tuple[int, int, int]:
        """Returns DONE or UNFIT; or else a set, its lanes with no path, and the steps done."""
        call, (every, workspace) = as_entries(given), as_rows((all_ends, arrays), width)
        tables, route, jobs, costs, out = call
        semiring = signed(MIN) if cheapest else sum_or_log(tables.semiring)
        choices = workspace.choices if choosing else None
        keys = workspace.keys if random else None
        for number in range(jobs.sets):
            ends = _of_set(every, call, number, 1 if choosing else route.sources)
            _copy_rows(ends.entering, workspace.messages, route.sources)
            _fetch(costs, ends.addresses[COSTS], jobs.columns, workspace.local)
            if random:
                # A step's random bits follow from its line and its place in the whole line.
                for lane in range(width):
                    own = subkey(jobs.key, ends.addresses[NUMBER, lane])
                    workspace.keys[0, lane], workspace.keys[1, lane] = own, own >> np.uint64(32)
                workspace.keys[0] += like_row(ends.addresses[BEGIN] * jobs.phases, workspace.keys)
            fetched, least = jobs.columns * costs.labels, like_row(0, workspace.local)
            for row in range(fetched if believing and jobs.back else 0):
                cost = workspace.local[row]
                workspace.local[fetched + row] = where(cost < np.inf, cost, 0)
            if not cheapest:
                fit, least = recursion.weigh(semiring, tables, route, workspace.local, jobs.beta)
                if not fit:
                    return UNFIT, 0, 0

            reached = recursion.forward(semiring, tables, route, workspace, choices, keys)
            if reached.steps < route.steps:
                return number if reached.dead else UNFIT, reached.dead, reached.steps
            last, places = reached.last, ends.addresses + OUT
            total = endings.close(semiring, route, last)
            ends.totals[0], ends.totals[1] = reached.removed + least, total
            if believing and semiring == ring.SUM and (using or not jobs.back):
                ends.totals[0] = recursion.scaled_away(tables, route, workspace.messages) + least
            _copy_rows(last, ends.reached, route.targets)
            if not jobs.back:
                continue
            if choosing:
                state = endings.last_state(semiring, route, workspace, last, total, keys)
                state = where(
                    ends.leaving[0] < 0, state, like_row(ends.leaving[0], workspace.choices)
                )
                kept = workspace.choices + reached.choices
                ends.began[0] = endings.trace(tables, route, kept, state, out, places)
            else:
                _last_marginals(semiring, call, ends, last, workspace.shares)
                local = workspace.local + fetched
                at_end = TrellisWorkspace(
                    local, workspace.messages, workspace.choices, workspace.shares, workspace.keys
                )
                if believing:
                    usage = ends.usage if using else None
                    began, ends.totals[2] = endings.backward(
                        semiring, tables, route, at_end, last, out, places, local + fetched, usage
                    )
                    _copy_rows(began, ends.began, route.sources)
                else:
                    lanes = min(width, jobs.filled - number * width)
                    _redraws(semiring, call, ends, at_end, last, lanes)
        return DONE, 0, 0

    return Kernel(stretches)

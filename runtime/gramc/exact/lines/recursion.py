"""The forward recursion of Viterbi and forward-backward, in any semiring, with a line in each lane.

Arc tables and local costs go in, and messages or back-pointers come out. Kernels join the parts:

    weigh, forward, close, last_state, trace    a draw, or under MIN an argmin
    weigh, forward, close, backward             marginals
    weigh, forward, close, redraws.redraw       any number of draws of one lane

numba compiles no branch that an argument of None rules out, so that is how a kernel leaves out what
it does not need.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.backend.jit import inlined
from gramc.backend.simd.functions import exp, log, maximum, minimum
from gramc.backend.simd.pointers import Rows, like_row, signed
from gramc.backend.simd.vector import Lanes, bits_of, reinterpret, where
from gramc.exact.lines import semirings as ring
from gramc.exact.lines.semirings import LOG, MIN, SUM
from gramc.exact.lines.tables import FAINT, ArcTables, Route, TrellisWorkspace

UNSEEN = 50.0  # nats; so much lighter a term is lost in the rounding of a sum


class Reached(NamedTuple):
    """How far a forward pass came."""

    steps: int  # fewer than all if some lanes have no path left, or if SUM might underflow
    dead: int  # a bit for each of those lanes
    last: Rows  # the messages there
    choices: int  # how many rows of them were kept
    removed: Lanes  # what was taken out of the messages, but under SUM


@inlined
def random_bits(keys: Rows, step: int) -> Lanes:
    """The random bits of a step, which do not depend on which other steps are taken."""
    bits = keys[0] + step
    bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    bits = (bits ^ (bits >> 15)) + keys[1]
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D
    bits = (bits ^ (bits >> 15)) * 0x846CA68B
    return bits ^ (bits >> 16)


@inlined
def fraction_of(semiring: int, total: Lanes, bits: Lanes, like: Rows) -> Lanes:
    """A uniform one."""
    chance = (like_row(reinterpret(bits >> 1, np.int32), like) + 0.5) * 2.0**-31
    return ring.times(semiring, total, ring.from_chance(semiring, chance))


@inlined
def weigh(
    semiring: int, tables: ArcTables, route: Route, local: Rows, beta: float
) -> tuple[bool, Lanes]:
    """Turns costs into values of SUM or LOG, at a temperature of 1 / `beta`.

    Returns whether the semiring can hold them, and the cost that was taken out of them.
    """
    unfit, removed = 0, like_row(0, local)
    for step in range(route.steps):
        labels = tables.layers[route.layers[step]].labels
        if semiring == SUM and labels == 2:
            # Of two rivals the lesser weighs 1, so one exponential serves both.
            first, second = local[0], local[1]
            least, most = minimum(first, second), maximum(first, second)
            light = exp(where(least < math.inf, (least - most) * beta, -math.inf))
            heavy = like_row(least < math.inf, local)
            local[0] = where(first < second, heavy, light)
            local[1] = where(first < second, light, heavy)
            unfit |= bits_of((light < FAINT) & (most < math.inf))
        else:
            least = like_row(math.inf, local)
            for label in range(labels):
                least = minimum(least, local[label])
            least = where(least < math.inf, least, 0)
            for label in range(labels):
                value = cost = (local[label] - least) * beta
                if semiring == SUM:
                    value = like_row(cost == 0, local)
                    # Where there are only hard rules, no lane needs the exponential.
                    if bits_of((cost > 0) & (cost < math.inf)):
                        value = exp(-cost)
                        unfit |= bits_of((value < FAINT) & (cost < math.inf))
                local[label] = value
        local, removed = local + labels, removed + least
    return unfit == 0, removed * beta


@inlined
def scaled_away(tables: ArcTables, route: Route, messages: Rows) -> Lanes:
    """Under SUM, the cost that the scales of the kept messages took out."""
    removed, product = like_row(0, messages), like_row(1, messages)
    for step in range(route.steps):
        layer = tables.layers[route.layers[step]]
        messages = messages + (layer.sources + 1)
        product *= messages[layer.targets]
        if bits_of((product < FAINT) | (product > 1 / FAINT)):
            removed, product = removed + log(product), like_row(1, messages)
    return removed + log(product)


@inlined
def along(semiring: int, tables: ArcTables, arc: int, messages: Rows, local: Rows) -> Lanes:
    """What reaches the end of an arc."""
    own = ring.times(semiring, local[tables.label[arc]], tables.weight[arc])
    return ring.times(semiring, messages[tables.source[arc]], own)


@inlined
def _log_sum(tables: ArcTables, arcs: range, messages: Rows, local: Rows) -> Lanes:
    """Under LOG, what many arcs bring: with one logarithm, and exponentials that overlap."""
    least, weight = like_row(math.inf, local), like_row(0, local)
    for arc in arcs:
        least = minimum(least, along(LOG, tables, arc, messages, local))
    level = where(least < math.inf, least, 0)
    for arc in arcs:
        lighter = level - along(LOG, tables, arc, messages, local)
        if bits_of(lighter > -UNSEEN):
            weight += exp(maximum(lighter, like_row(-UNSEEN, local)))
    return least - log(weight)


@inlined
def forward(
    semiring: int,
    tables: ArcTables,
    route: Route,
    workspace: TrellisWorkspace,
    choices: Rows | None,
    keys: Rows | None,
) -> Reached:
    """Sums over paths, state by state, from the first rows of `workspace.messages`.

    With `choices`, it keeps only the latest messages, and for each state an arc into it: one drawn
    in proportion to what it brings, or with no `keys` the cheapest. With None, it keeps all
    messages, each step's with their scale.
    """
    local, here = workspace.local, workspace.messages
    there, sums = here + tables.widest, here + 2 * tables.widest
    removed = like_row(0, here)
    scale, nothing = removed + (semiring == SUM), removed + ring.nothing(semiring)
    step = kept = dead = signed(0)
    while step < route.steps:
        layer = tables.layers[route.layers[step]]
        targets, first_arc = layer.targets, tables.first_arc + layer.first
        if choices is None:
            there = here + layer.sources + 1
        if keys is not None:
            bits = random_bits(keys, step)
        best, faintest, stop = nothing, like_row(1, here), signed(first_arc[0])
        for target in range(targets):
            arc, stop = stop, signed(first_arc[target + 1])
            total = along(semiring, tables, arc, here, local)
            chosen = like_row(tables.choice[arc], workspace.choices)
            if choices is None and semiring == LOG and stop > arc + 2:
                total, arc = _log_sum(tables, range(arc, stop), here, local), stop
            for other in range(arc + 1, stop):
                brought = along(semiring, tables, other, here, local)
                if keys is None:
                    chosen = where(brought < total, tables.choice[other], chosen)
                else:
                    sums[other - arc - 1] = total
                total = ring.plus(semiring, total, brought)
            if keys is not None and stop > arc + 1:
                # Each state gets different bits, so that paths from different states soon meet.
                threshold = fraction_of(semiring, total, bits * (2 * target + 1), here)
                for other in range(arc + 1, stop):
                    short = ring.lighter(semiring, sums[other - arc - 1], threshold)
                    chosen = where(short, tables.choice[other], chosen)
            if choices is not None:
                choices[kept + target] = chosen
            # Scaling by the step before keeps values in range, without a second pass.
            there[target] = total = ring.times(semiring, total, scale)
            best = ring.heavier_of(semiring, best, total)
            if semiring != MIN:
                faintest = minimum(faintest, where(total > 0, total, 1))
        if semiring == SUM and bits_of(faintest < FAINT):
            break
        dead = bits_of(best == nothing)
        if dead:
            break
        if choices is None:
            there[targets] = scale
        removed, scale = removed - scale, ring.inverse(semiring, best)
        here, there, local = there, here, local + layer.labels
        step, kept = step + 1, kept + targets
    return Reached(step, dead, here, kept, removed)

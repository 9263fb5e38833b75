"""The kernel of TRW-S and belief propagation, which takes each bundle through the stages of a task.

Bundles of lines and the beliefs go in. Messages and beliefs are renewed in place.
"""

import math
from functools import cache
from typing import Literal

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.simd.functions import absolute
from gramc.backend.simd.memory import scratch, vectors
from gramc.backend.simd.vector import LANES, cast, mask_of, total, where
from gramc.backend.threads import meet
from gramc.messages.binary import binary_pass
from gramc.messages.bundles import (
    BACK,
    BOUND,
    DECODE,
    FETCH,
    MEET,
    OUT,
    Bundles,
    MessageWorkspace,
    Task,
)
from gramc.messages.reweighted import decode, largest_finite, reweigh
from gramc.messages.steps import absorb, carry, fill, meet_halfway
from gramc.messages.summing import LEAST_WEIGHT, lift, renew, weigh
from gramc.messages.transfer import move_lanes, move_vectors
from gramc.messages.walk import Walk

Algorithm = Literal["reweighted", "binary", "summing"]


@cache
def kernel_of(algorithm: Algorithm, real: type, width: int) -> Kernel:
    """Only what these choices need is compiled."""
    summing, binary, floor = algorithm == "summing", algorithm == "binary", LEAST_WEIGHT[real]
    unit, nothing, deepest = float(summing), 0.0 if summing else math.inf, math.log(floor)

    def run(
        walk: Walk,
        lines: Bundles,
        workspace: MessageWorkspace,
        task: Task,
        planes: Array,
        barrier: Array,
        team: int,
    ) -> None:
        zero, one, none = cast(0, real), cast(unit, real), cast(nothing, real)
        if width:
            work = scratch(zero, width), scratch(zero, width), scratch(zero, width)
        else:
            part, rolling = len(workspace.rolling) // LANES // 3, workspace.rolling
            work = vectors(rolling, part), vectors(rolling, 2 * part), vectors(rolling, 0)
        (here, _, own), rows, all_kept = work, lines.rows, workspace.kept if summing else lines.kept
        for bundle in workspace.bundles:
            if bundle == MEET:
                meet(barrier, team)
                continue
            costs = vectors(lines.local, bundle * lines.local_rows), lines.local_rows > 0, real
            least, size = cast(0, np.float64), zero
            for stage in task.stages:
                if stage >= FETCH:
                    for move in lines.moves:
                        if move.stage == stage:
                            at = bundle, move.phase
                            starts, lie = lines.starts[at], lines.lies[at]
                            done = move_vectors(move, lie, starts, planes, workspace.beliefs)
                            move_lanes(move, done, starts, planes, workspace.beliefs)
                    continue
                steps = walk.steps[np.intp(stage >= BACK)]
                shares = task.shares[min(bundle, len(task.shares) - 1)]
                if binary:
                    line = (
                        vectors(workspace.beliefs, 0),
                        vectors(lines.messages, bundle * rows),
                        vectors(workspace.beliefs, rows),
                        vectors(lines.kept, bundle * rows),
                    )
                    least, size = binary_pass(stage, steps, walk.arcs, costs, line, shares, zero)
                    continue
                least, size = cast(0, np.float64), zero
                fill(here, max(width, 1), one)
                for step in steps:
                    carry(summing, width, walk, step, costs, work)
                    symbols, count = (width, width) if width else (step.symbols, step.states)
                    site = (
                        vectors(workspace.beliefs, step.row),
                        vectors(lines.messages, bundle * rows + step.row),
                        vectors(workspace.beliefs, rows + step.row),
                    )
                    kept = vectors(all_kept, bundle * lines.kept_rows + step.kept)
                    if step.site and OUT <= stage <= BACK:
                        meet_halfway(summing, width, walk.states, step, kept, work, none)
                    if not step.site:
                        fill(own, symbols, one)
                    elif summing:
                        if stage == OUT:
                            weigh(symbols, site, deepest, zero)
                        else:
                            size += renew(symbols, site, own, task.pace, zero)
                        for symbol in range(symbols):
                            own[symbol] = site[2][symbol]
                    elif stage == DECODE:
                        decode(width, walk.states, step, site, kept, work, zero)
                    else:
                        size += reweigh(stage, symbols, site, own, shares[step.node], zero)
                    whole = absorb(summing, width, walk.states, step, work, none)
                    if summing:
                        lift(here, count, floor)
                        whole = where(whole > 0, zero, math.inf)
                    elif stage == BOUND:
                        size += absolute(whole) + largest_finite(here, count, zero)
                    least += cast(whole, np.float64)
            active = mask_of(lines.active[bundle])
            lines.reports[0, bundle] = total(where(active, least, 0))
            lines.reports[1, bundle] = total(where(active, cast(size, np.float64), 0))

    return Kernel(run)

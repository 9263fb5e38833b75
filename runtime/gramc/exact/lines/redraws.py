"""Backward sampling: any number of draws from one forward pass.

The forward messages go in, and a path comes out. A draw visits only the states on its own path.
"""

import math
from typing import NamedTuple

import numpy as np

from gramc.backend.jit import inlined
from gramc.backend.random import subkey
from gramc.backend.simd.pointers import Entries, Rows, signed
from gramc.exact.lines.semirings import SUM
from gramc.exact.lines.tables import ArcTables, Route, TrellisWorkspace


class Draw(NamedTuple):
    lane: int
    key: np.uint64
    out: Entries
    places: Entries  # in `out`, for each phase


@inlined
def redraw(
    semiring: int,
    tables: ArcTables,
    route: Route,
    workspace: TrellisWorkspace,
    last: Rows,
    draw: Draw,
) -> None:
    """Draws one lane's whole line back from its end.

    `workspace.shares` has the running sums of the last state's marginals, and `workspace.local`
    points to its end.
    """
    (lane, key, out, places), local, here = draw, workspace.local, last
    state, latest = 0, route.targets - 1
    threshold = chance_of(key) * workspace.shares[latest, lane]
    while state < latest:
        middle = (state + latest) >> 1
        short = workspace.shares[middle, lane] < threshold
        state, latest = (middle + 1, latest) if short else (state, middle)
    for step in range(route.steps - 1, -1, -1):
        layer = tables.layers[route.layers[step]]
        there, here, local = here, here + (-layer.sources - 1), local + -layer.labels
        first_arc = tables.first_arc + layer.first + state
        chosen, stop = signed(first_arc[0]), signed(first_arc[1])
        if stop > chosen + 1:
            total, scale = there[state, lane], there[layer.targets, lane]
            left = chance_of(subkey(key, step))
            for arc in range(chosen, stop):
                came, own = here[tables.source[arc], lane], local[tables.label[arc], lane]
                if semiring == SUM:
                    share = came * own * tables.weight[arc] * scale / total
                else:
                    share = math.exp(total - scale - came - own - tables.weight[arc])
                chosen = arc if left > 0 and share > 0 else chosen
                left -= share
        state = signed(tables.source[chosen])
        out[places[layer.phase] + route.shifts[step]] = tables.symbol[chosen]


@inlined
def chance_of(bits: np.uint64) -> float:
    return (np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52

"""The argmin kernel for one small trellis, with its arcs written out as straight-line code.

It does the sums of `recursion.forward` in the same order, but reads no table of arcs, and keeps
no choice for a state with one way in. It takes only stretches that lie past the head.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np

from gramc.cache import code_digest
from gramc.kernels import Kernel, emitted_module
from gramc.lines.semirings import MIN
from gramc.lines.tables import Tables, pack
from gramc.simd.vector import LANES
from gramc_compiler.trellis import Trellis

MOST_ARCS = 48  # a column; compiling takes longer with each
BLOCK = 64  # columns whose costs are fetched at a time, so that they stay in the first cache

_KERNEL = """\
# {helpers}
import math

import numpy as np

from gramc.lines.semirings import MIN
from gramc.lines.stretch import COSTS, DONE, OUT, UNFIT, enter, last_state, leave
from gramc.lines.transposing import deliver_choice, fetch_by_squares
from gramc.simd.functions import minimum
from gramc.simd.memory import load, store
from gramc.simd.vector import LANES, bits_of, cast, where


def stretches(tables, jobs, room, out):
    local, messages, kept, _, places, states, _ = room
    columns, step, weight = jobs.columns, jobs.a_column[COSTS], tables.weight
    for group in range(len(jobs.addresses)):
        enter(jobs, group, room)
        {load}
        best = removed = cast(0, np.float64)
        for first in range(0, columns, {block}):
            count = min({block}, columns - first)
            fetch_by_squares(jobs.costs, places[COSTS * LANES :], step, first, count, local)
            for column in range(count):
                at, row = column * {labels}, (first + column) * {rows}
                {forward}
        if bits_of(~(removed + best < math.inf)):
            return UNFIT, 0, 0
        {store}
        leave(MIN, jobs, group, room, 0, removed)
        state = last_state(MIN, jobs, group, room, cast(0, np.uint32))
        for column in range(columns - 1, -1, -1):
            row = column * {rows}
            {back}
        store(jobs.began, group * LANES, state)
    return DONE, 0, 0
"""


def suits(trellis: Trellis) -> bool:
    few = max(trellis.arcs, trellis.states) <= MOST_ARCS
    return few and all(layer.targets for layer in trellis.layers)


def _arcs_into(tables: Tables, phase: int) -> list[range]:
    layer = tables.head * tables.phases + phase
    firsts = tables.first_arc[tables.first_state[layer] : tables.first_state[layer + 1] + 1]
    return list(map(range, firsts[:-1], firsts[1:]))


def _step(tables: Tables, phase: int, row: int) -> tuple[list[str], list[str], int]:
    """The statements of one phase forward and back, and the next free row of choices."""
    forward, back, into = [], [], _arcs_into(tables, phase)
    bits = int(np.diff(tables.first_symbol)[phase] - 1).bit_length()
    packed = tables.source // LANES << bits | tables.symbol  # a choice: a state above a symbol
    owns: dict[tuple[int, float], str] = {}

    def along(arc: int) -> str:
        label, weight = tables.label[arc], tables.weight[arc]
        if (label, weight) not in owns:
            owns[label, weight] = f"own{arc}"
            forward.append(
                f"own{arc} = load(local, at + {label})" + f" + weight[{arc}]" * bool(weight)
            )
        return f"message{tables.source[arc] // LANES} + {owns[label, weight]}"

    for target, (arc, *others) in enumerate(into):
        total, choice = f"total{target}", f"cast({packed[arc]}, np.int32)"
        forward.append(f"{total} = {along(arc)}")
        for other in others:
            forward.append(f"brought = {along(other)}")
            forward.append(f"chosen = where(brought < {total}, {packed[other]}, {choice})")
            forward.append(f"{total} = minimum({total}, brought)")
            choice = "chosen"
        if others:
            forward.append(f"store(kept, row + {row}, chosen)")
            choice, row = f"load(kept, row + {row})", row + LANES
        back.append(
            f"choice = where(state == {target}, {choice}, choice)"
            if target
            else f"choice = {choice}"
        )
    forward += [f"message{target} = total{target} - best" for target in range(len(into))]
    forward += ["removed += best", "best = message0"]
    forward += [f"best = minimum(best, message{target})" for target in range(1, len(into))]
    back.append(
        f"state = deliver_choice(choice, {bits}, states, out, places, "
        f"(OUT + {phase}) * LANES, column * jobs.a_column[OUT + {phase}])"
    )
    return forward, back, row


@lru_cache(maxsize=64)
def _kernel(source: str) -> Kernel:
    return Kernel(emitted_module(source).stretches)


def unrolled_kernel(trellis: Trellis) -> Kernel:
    """As `stretch_kernel(MIN, PATH)`, but it says only UNFIT where a lane has no path."""
    tables = pack(trellis, MIN, np.float64)
    forward, back, rows = list[str](), list[str](), 0
    for phase in range(tables.phases):
        ahead, behind, rows = _step(tables, phase, rows)
        forward, back = forward + ahead, behind + back
    states = range(len(_arcs_into(tables, tables.phases - 1)))

    def indented(lines: list[str], depth: int) -> str:
        return ("\n" + "    " * depth).join(lines)

    source = _KERNEL.format(
        helpers=code_digest(Path(__file__).parent),  # for the cache's key
        block=BLOCK,
        labels=tables.labels * LANES,
        rows=rows,
        load=indented([f"message{n} = load(messages, {n * LANES})" for n in states], 2),
        store=indented([f"store(messages, {n * LANES}, message{n})" for n in states], 2),
        forward=indented(forward, 4),
        back=indented(back, 3),
    )
    return _kernel(source)

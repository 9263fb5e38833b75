"""The argmin kernel for one small trellis, with its arcs written out as straight-line code.

It does the sums of `recursion.forward` in the same order, but reads no table of arcs, and keeps
no choice for a state with one way in. It takes only stretches that lie past the head.
"""

from functools import lru_cache
from pathlib import Path

from gramc.cache import code_digest
from gramc.kernels import Kernel, emitted_module
from gramc.lines.semirings import MIN
from gramc.lines.tables import Tables, pack
from gramc_compiler.trellis import Trellis

MOST_ARCS = 48  # a column; compiling takes longer with each
BLOCK = 64  # columns whose costs are fetched at a time, so that they stay in the first cache

_KERNEL = """\
# {helpers}
import math

import numpy as np

from gramc.lines.endings import last_state
from gramc.simd.pointers import as_entries, as_rows
from gramc.lines.semirings import MIN
from gramc.lines.stretch import COSTS, DONE, OUT, UNFIT, of_set, report
from gramc.lines.transposing import fetch_by_squares
from gramc.simd.functions import minimum
from gramc.simd.vector import LANES, bits_of, cast, where


def stretches(given, all_ends, arrays):
    call, (every, room) = as_entries(given), as_rows((all_ends, arrays), LANES)
    tables, route, jobs, costs, out = call
    for number in range(jobs.sets):
        ends = of_set(every, call, number, 1)
        {load}
        best = removed = cast(0, np.float64)
        for first in range(0, jobs.columns, {block}):
            count = min({block}, jobs.columns - first)
            fetch_by_squares(costs, ends.addresses + COSTS, first, count, room.local)
            for column in range(count):
                local = room.local + column * {labels}
                kept = room.choices + (first + column) * {rows}
                {forward}
        if bits_of(~(removed + best < math.inf)):
            return UNFIT, 0, 0
        {store}
        total = report(MIN, route, ends, room.messages, removed)
        state = last_state(MIN, route, room, room.messages, total, None)
        state = where(ends.leaving[0] < 0, state, cast(ends.leaving[0], np.int32))
        for column in range(jobs.columns - 1 if jobs.back else -1, -1, -1):
            kept, shifts = room.choices + column * {rows}, route.shifts + column * {phases}
            {back}
        ends.began[0] = state
    return DONE, 0, 0
"""


def suits(trellis: Trellis) -> bool:
    few = max(trellis.arcs, trellis.states) <= MOST_ARCS
    return few and all(layer.targets for layer in trellis.layers)


def _step(
    trellis: Trellis, tables: Tables, phase: int, row: int
) -> tuple[list[str], list[str], int]:
    """The statements of one phase forward and back, and the next free row of choices."""
    layer = tables.layers[phase - trellis.phases]
    firsts = tables.first_arc[layer["first"] :][: layer["targets"] + 1]
    forward, back, into = [], [], list(map(range, firsts[:-1], firsts[1:]))
    bits = (trellis.symbols[phase] - 1).bit_length()
    packed = tables.source << bits | tables.symbol  # a choice: a state above a symbol
    owns: dict[tuple[int, float], str] = {}

    def along(arc: int) -> str:
        label, weight = trellis.first_label[phase] + tables.label[arc], tables.weight[arc]
        if (label, weight) not in owns:
            owns[label, weight] = f"own{arc}"
            forward.append(f"own{arc} = local[{label}]" + f" + tables.weight[{arc}]" * bool(weight))
        return f"message{tables.source[arc]} + {owns[label, weight]}"

    for target, (arc, *others) in enumerate(into):
        total, choice = f"total{target}", f"cast({packed[arc]}, np.int32)"
        forward.append(f"{total} = {along(arc)}")
        for other in others:
            forward.append(f"brought = {along(other)}")
            forward.append(f"chosen = where(brought < {total}, {packed[other]}, {choice})")
            forward.append(f"{total} = minimum({total}, brought)")
            choice = "chosen"
        if others:
            forward.append(f"kept[{row}] = chosen")
            choice, row = f"kept[{row}]", row + 1
        back.append(
            f"choice = where(state == {target}, {choice}, choice)"
            if target
            else f"choice = {choice}"
        )
    forward += [f"message{target} = total{target} - best" for target in range(len(into))]
    forward += ["removed += best", "best = message0"]
    forward += [f"best = minimum(best, message{target})" for target in range(1, len(into))]
    back.append(f"(out + shifts[{phase}])[ends.addresses[OUT + {phase}]] = choice & {2**bits - 1}")
    back.append(f"state = choice >> {bits}")
    return forward, back, row


@lru_cache(maxsize=64)
def _kernel(source: str) -> Kernel:
    return Kernel(emitted_module(source).stretches)


def unrolled_kernel(trellis: Trellis) -> Kernel:
    """As `stretch_kernel(MIN, PATH, LANES)`, but it says only UNFIT where a lane has no path."""
    tables = pack(trellis, MIN)
    forward, back, rows = list[str](), list[str](), 0
    for phase in range(trellis.phases):
        ahead, behind, rows = _step(trellis, tables, phase, rows)
        forward, back = forward + ahead, behind + back
    states = range(len(trellis.end))

    def indented(lines: list[str], depth: int) -> str:
        return ("\n" + "    " * depth).join(lines)

    source = _KERNEL.format(
        helpers=code_digest(Path(__file__).parent),  # for the cache's key
        block=BLOCK,
        labels=trellis.labels,
        phases=trellis.phases,
        rows=rows,
        load=indented([f"message{n} = ends.entering[{n}]" for n in states], 2),
        store=indented([f"room.messages[{n}] = message{n}" for n in states], 2),
        forward=indented(forward, 4),
        back=indented(back, 3),
    )
    return _kernel(source)

"""Transposes between sixteen lines of an array and rows of one value a lane, four columns a call.

In come the lines' starts and a column. Out go four vectors; or, the other way, four values a line.
"""

from typing import Any

from llvmlite import ir
from numba import types

from gramc.backend.jit import primitive
from gramc.backend.numba_internals import (
    intp_t,
)
from gramc.backend.simd.memory import entry_address, lane_constants
from gramc.backend.simd.vector import LANES, vector_of

QUAD = 4


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    return builder.shuffle_vector(left, right, lane_constants(*order))


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Transposes each of the 4×4 blocks that four vectors hold side by side."""

    def mixed(left: Any, right: Any, pattern: tuple[int, ...]) -> Any:
        order = (block + n for block in range(0, LANES, QUAD) for n in pattern)
        return _shuffle(builder, left, right, order)

    pairs = [
        [mixed(rows[n], rows[n + 1], (at, LANES + at, at + 1, LANES + at + 1)) for n in (0, 2)]
        for at in (0, 2)
    ]
    return [
        mixed(a, b, (at, at + 1, LANES + at, LANES + at + 1)) for a, b in pairs for at in (0, 2)
    ]


def _quad_mover(outward: bool) -> Any:
    def definition(
        typing: Any, planes: Any, offset: Any, starts: Any, rows: Any, row: Any, step: Any
    ) -> Any:
        """Four columns of 16 lines, by loads and stores of four values and cheap shuffles."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            whole = context.get_value_type(vector_of(planes.dtype))
            base = entry_address(context, builder, planes, *values[:2])
            first = entry_address(context, builder, starts, values[2], intp_t(0))
            quad = ir.VectorType(whole.element, QUAD).as_pointer()
            begins = [builder.load(builder.gep(first, [intp_t(n)])) for n in range(LANES)]
            lines = [builder.bitcast(builder.gep(base, [begin]), quad) for begin in begins]
            zero = entry_address(context, builder, rows, values[3], intp_t(0))
            top = builder.gep(builder.bitcast(zero, whole.as_pointer()), [values[4]])
            steps = [builder.mul(values[5], intp_t(n)) for n in range(QUAD)]
            columns = [builder.gep(top, [n]) for n in steps]
            if outward:
                for n, block in enumerate(_transposed(builder, [builder.load(c) for c in columns])):
                    for part, line in enumerate(lines[n::QUAD]):
                        order = range(part * QUAD, (part + 1) * QUAD)
                        builder.store(_shuffle(builder, block, block, order), line, align=1)
                return
            blocks = []
            for n in range(QUAD):
                parts = [builder.load(line, align=1) for line in lines[n::QUAD]]
                halves = [
                    _shuffle(builder, parts[h], parts[h + 1], range(2 * QUAD)) for h in (0, 2)
                ]
                blocks.append(_shuffle(builder, halves[0], halves[1], range(LANES)))
            for column, value in zip(columns, _transposed(builder, blocks), strict=True):
                builder.store(value, column)

        whole = types.intp
        return types.void(planes, whole, starts, rows, whole, whole), generate

    return primitive(definition)


read_quads, write_quads = _quad_mover(False), _quad_mover(True)

"""Moves values between planes of beliefs, laid out as the grid is, and rows of one value a lane."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined, primitive
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.vector import LANES, vector_of

# How a bundle's sites lie in a plane: side by side, one after another on each line, or anyhow.
ACROSS, ALONG, SCATTERED = range(3)
QUAD = 4
# One plane of beliefs, at `offset + column * stride` from the starts of a phase, to or from the
# rows `row + column * apart`.
_MOVE = "stage", "outward", "phase", "offset", "stride", "row", "apart", "columns"
MOVE = np.dtype([(name, np.int64) for name in _MOVE])


def _data(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@primitive
def vectors(typing: Any, array: Any, row: Any) -> Any:
    """An aligned array from some row on, as a pointer to vectors."""
    pointer = types.CPointer(vector_of(array.dtype))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.mul(values[1], cgutils.intp_t(LANES))
        address = _data(context, builder, array, values[0], first)
        return builder.bitcast(address, context.get_value_type(pointer))

    return pointer(array, types.intp), generate


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(left, right, ir.VectorType(cgutils.int32_t, len(order))(order))


def _turned(builder: Any, rows: list[Any]) -> list[Any]:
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
            base = _data(context, builder, planes, *values[:2])
            first = _data(context, builder, starts, values[2], cgutils.intp_t(0))
            quad = ir.VectorType(whole.element, QUAD).as_pointer()
            begins = [builder.load(builder.gep(first, [cgutils.intp_t(n)])) for n in range(LANES)]
            lines = [builder.bitcast(builder.gep(base, [begin]), quad) for begin in begins]
            zero = _data(context, builder, rows, values[3], cgutils.intp_t(0))
            top = builder.gep(builder.bitcast(zero, whole.as_pointer()), [values[4]])
            steps = [builder.mul(values[5], cgutils.intp_t(n)) for n in range(QUAD)]
            columns = [builder.gep(top, [n]) for n in steps]
            if outward:
                for n, block in enumerate(_turned(builder, [builder.load(c) for c in columns])):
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
            for column, value in zip(columns, _turned(builder, blocks), strict=True):
                builder.store(value, column)

        whole = types.intp
        return types.void(planes, whole, starts, rows, whole, whole), generate

    return primitive(definition)


_read_quads, _write_quads = _quad_mover(False), _quad_mover(True)


@inlined
def move_vectors(move: Any, lie: int, starts: Array, planes: Array, rows: Array) -> int:
    """As `move_lanes`, for as many columns as lie well. Returns their number."""
    offset, stride, row, apart, outward = (
        move.offset,
        move.stride,
        move.row,
        move.apart,
        move.outward,
    )
    if lie == ACROSS:
        first = starts[0] + offset
        for column in range(move.columns):
            there, here = first + column * stride, (row + column * apart) * LANES
            if outward:
                store(planes, there, load(rows, here))
            else:
                store(rows, here, load(planes, there))
        return int(move.columns)
    done: int = move.columns // QUAD * QUAD * (lie == ALONG)
    for column in range(0, done, QUAD):
        if outward:
            _write_quads(planes, offset + column, starts, rows, row + column * apart, apart)
        else:
            _read_quads(planes, offset + column, starts, rows, row + column * apart, apart)
    return done


@inlined
def move_lanes(move: Any, done: Any, starts: Array, planes: Array, rows: Array) -> None:
    """Makes a `MOVE` for the 16 lines that have these `starts`, from the column `done` on."""
    outward = move.outward
    for column in range(done, move.columns):
        offset, first = move.offset + column * move.stride, (move.row + column * move.apart) * LANES
        for lane in range(LANES):
            there, here = np.uintp(starts[lane] + offset), np.uintp(first + lane)
            if outward:
                planes[there] = rows[here]
            else:
                rows[here] = planes[there]

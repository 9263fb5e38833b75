"""Moves values between where each lane's line keeps them, and rows of one value a lane."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gramc.problem import Array
from gramc.simd.memory import store
from gramc.simd.vector import LANES, Lanes, call_llvm, inlined, primitive

SIDE = 4  # of the squares that are transposed in registers
AHEAD = 64  # columns; the processor does not foresee so many streams by itself
_TO_READ_SOON = tuple(map(cgutils.int32_t, (0, 2, 1)))
_HALVES = (0, 1, 4, 5), (2, 3, 6, 7)
_ALTERNATES = (0, 4, 2, 6), (1, 5, 3, 7)


@primitive
def _transpose(typing: Any, source: Any, starts: Any, target: Any, at: Any, stride: Any) -> Any:
    """`target[at + row * stride + n] = source[starts[n] + row]`, over one square."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = ir.VectorType(context.get_value_type(source.dtype), SIDE)

        def address(number: int, index: Any) -> Any:
            array = context.make_array(signature.args[number])(context, builder, values[number])
            return builder.bitcast(builder.gep(array.data, [index]), held.as_pointer())

        def mixed(first: Any, second: Any, *order: int) -> Any:
            return builder.shuffle_vector(
                first, second, ir.VectorType(cgutils.int32_t, SIDE)(order)
            )

        rows = [address(0, start) for start in cgutils.unpack_tuple(builder, values[1])]
        a, b, c, d = (builder.load(row, align=1) for row in rows)
        for row in rows:
            later = builder.gep(row, [cgutils.intp_t(AHEAD // SIDE)])
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), later, *_TO_READ_SOON)
        halves = [[mixed(*pair, *order) for pair in ((a, c), (b, d))] for order in _HALVES]
        place = values[3]
        for pair in halves:
            for order in _ALTERNATES:
                builder.store(mixed(*pair, *order), address(2, place), align=1)
                place = builder.add(place, values[4])

    return types.void(source, starts, target, types.intp, types.intp), generate


@inlined
def fetch(costs: Array, places: Array, step: int, first: int, columns: int, local: Array) -> None:
    """`local[column, label, lane] = costs[label, places[lane] + (first + column) * step]`"""
    labels = len(costs)
    for label in range(labels):
        for column in range(columns):
            row, shift = (column * labels + label) * LANES, (first + column) * step
            for n in range(LANES):
                local[np.uintp(row + n)] = costs[label, np.uintp(places[n] + shift)]


@inlined
def fetch_by_squares(
    costs: Array, places: Array, step: int, first: int, columns: int, local: Array
) -> None:
    """As `fetch`, but quicker to run and slower to compile."""
    labels, sites = costs.shape
    stride, squared = labels * LANES, columns - columns % SIDE if step == 1 else 0
    for label in range(labels):
        for column in range(0, squared, SIDE):
            row, shift = column * stride + label * LANES, label * sites + first + column
            for n in range(0, LANES, SIDE):
                a, b, c, d = places[n], places[n + 1], places[n + 2], places[n + 3]
                _transpose(
                    costs, (a + shift, b + shift, c + shift, d + shift), local, row + n, stride
                )
    fetch(costs, places, step, first + squared, columns - squared, local[squared * stride :])


@inlined
def deliver_choice(
    choice: Lanes, bits: int, room: Array, out: Array, places: Array, at: int, shift: int
) -> Lanes:
    """Writes each lane's low bits to `out[places[at + lane] + shift]`, and returns the rest."""
    store(room, 0, choice & ((1 << bits) - 1))
    for lane in range(LANES):
        out[np.uintp(places[np.uintp(at + lane)] + shift)] = room[lane]
    return choice >> bits

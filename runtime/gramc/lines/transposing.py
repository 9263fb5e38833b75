"""Moves values between where each lane's line keeps them, and rows of one value a lane."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gramc.simd.jit import inlined, primitive
from gramc.simd.pointers import Entries, Rows
from gramc.simd.vector import LANES, Lanes, call_llvm

SIDE = 4  # of the squares that are transposed in registers
AHEAD = 64  # columns; the processor does not foresee so many streams by itself
_TO_READ_SOON = tuple(map(cgutils.int32_t, (0, 2, 1)))
_HALVES = (0, 1, 4, 5), (2, 3, 6, 7)
_ALTERNATES = (0, 4, 2, 6), (1, 5, 3, 7)


class Costs(NamedTuple):
    table: Entries  # [label, site]
    labels: int
    sites: int
    a_column: int  # in sites


@primitive
def _transpose(typing: Any, source: Any, starts: Any, target: Any, at: Any, stride: Any) -> Any:
    """`target[at + row * stride + n] = source[starts[n] + row]`, over one square, in entries."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = ir.VectorType(context.get_value_type(source.element), SIDE)

        def address(number: int, index: Any) -> Any:
            return builder.bitcast(builder.gep(values[number], [index]), held.as_pointer())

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
def fetch(costs: Costs, places: Lanes, first: int, columns: int, local: Rows) -> None:
    """`local[column, label, lane] = costs[label, places[lane] + (first + column) * a_column]`"""
    for label in range(costs.labels):
        for column in range(columns):
            shifted = costs.table + (label * costs.sites + (first + column) * costs.a_column)
            local[column * costs.labels + label] = shifted[places]


@inlined
def fetch_by_squares(costs: Costs, places: Rows, first: int, columns: int, local: Rows) -> None:
    """As `fetch` from the first row of `places`, but quicker to run and slower to compile."""
    labels, squared = costs.labels, columns - columns % SIDE if costs.a_column == 1 else 0
    for label in range(labels):
        for column in range(0, squared, SIDE):
            table = costs.table + (label * costs.sites + first + column)
            for n in range(0, LANES, SIDE):
                starts = places[0, n], places[0, n + 1], places[0, n + 2], places[0, n + 3]
                _transpose(table, starts, local + (column * labels + label), n, labels * LANES)
    fetch(costs, places[0], first + squared, columns - squared, local + squared * labels)

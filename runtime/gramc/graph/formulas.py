"""Runs a formula on numpy arrays, with the language's rules for zeros and infinities.

Kernels are imported only where they are used, so that checking a model does not import numba.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.compiled import deepen_stack
from gramc_compiler.codegen.evaluators import evaluator_source
from gramc_compiler.codegen.fused import FusedRow, Variation, fused_row
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.functions import FUNCTIONS, angle, code_name, norm
from gramc_compiler.ir.reads import Read

if TYPE_CHECKING:
    from gramc.graph.fused.rows import Fused

LARGEST_TABLE = 4096
FEWEST_FUSED = 2**14  # values
SHORTEST_FUSED_ROW = 32


def _times(a: Array, b: Array) -> Array:
    product = np.multiply(a, b)
    if not np.isnan(product).any():
        return np.asarray(product)
    return np.where(np.isnan(product) & ~np.isnan(a) & ~np.isnan(b), 0.0, product)


def _lookup(table: Array, *indices: Array) -> Array:
    """Indexes a table's open slots, which come before its site axes.

    Binding has checked the indices, so one that is out of range is in a branch that is not taken.
    """
    whole = [
        np.asarray(np.fmax(np.fmin(index, size - 1), -size)).astype(np.intp)
        for index, size in zip(indices, table.shape, strict=False)
    ]
    extent = table.shape[len(whole) :]
    if math.prod(extent) == 1 and table.flags.c_contiguous and all(n.min() >= 0 for n in whole):
        flat = whole[0]  # one `take` is several times quicker than an index for each slot
        for index, size in zip(whole[1:], table.shape[1:], strict=False):
            flat = flat * size + index
        found = table.reshape(-1).take(flat)
    elif math.prod(extent) == 1:
        found = table.reshape(table.shape[: len(whole)])[tuple(whole)]
    elif all(math.prod(np.shape(index)[-len(extent) :]) == 1 for index in whole):
        found = table[tuple(index.reshape(index.shape[: -len(extent)]) for index in whole)]
    else:
        found = table[(*whole, *np.indices(extent, sparse=True))]
    return np.asarray(found, np.float64)


def _vector(*components: Array) -> Array:
    found = np.empty((len(components), np.broadcast(*components).size))
    for row, values in zip(found, components, strict=True):
        row[:] = values
    return found


_NAMESPACE: dict[str, Any] = {
    **{code_name(name): function.numeric for name, function in FUNCTIONS.items()},
    "Real": np.float64,
    "cast": np.asarray,
    "where": np.where,
    "power": np.power,
    "modulo": np.mod,
    "times": _times,
    "lookup": _lookup,
    "vector": _vector,
    "norm": norm,
    "angle": angle,
    "inf": math.inf,
    "nan": math.nan,
}


@lru_cache(maxsize=4096)
def evaluator(formula: Formula) -> Callable[..., Any]:
    deepen_stack()
    namespace = dict(_NAMESPACE)
    exec(evaluator_source(formula), namespace)
    function: Callable[..., Any] = namespace["formula"]
    return function


def _converted(read: Read, argument: Array, symbols: Array | None) -> Array:
    if symbols is not None:
        return np.asarray(symbols[argument])
    return argument if None in read.slots else np.asarray(argument, np.float64)


def _call(formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]) -> Array:
    converted = map(_converted, formula.reads, arguments, values)
    with np.errstate(all="ignore"):
        return np.asarray(evaluator(formula)(*converted), np.float64)


def _split(
    formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]
) -> FusedRow | None:
    """None where a compiled pass would gain nothing."""
    shapes = [a.shape[r.slots.count(None) :] for r, a in zip(formula.reads, arguments, strict=True)]
    shape = np.broadcast_shapes(*shapes)
    if math.prod(shape) < FEWEST_FUSED or shape[-1] < SHORTEST_FUSED_ROW:
        return None
    variations: list[Variation] = [
        "steady" if own[-1:] != shape[-1:] else "free" if symbols is None else "symbolic"
        for own, symbols in zip(shapes, values, strict=True)
    ]
    return fused_row(formula, tuple(variations))


def _fused(
    formula: Formula,
    parts: FusedRow,
    arguments: Sequence[Array],
    values: Sequence[Array | None],
    keep: bool,
) -> "Fused":
    """The same bits as numpy gives, from one compiled pass."""
    from gramc.graph.fused.rows import run_rows

    converted: dict[int, Array] = {}

    def by_site(n: int) -> Array:
        if n not in converted:
            converted[n] = _converted(formula.reads[n], arguments[n], values[n])
        return converted[n]

    operands, fields = [], dict[int, Array]()
    with np.errstate(all="ignore"):
        for operand in parts.operands:
            numbers = list(map(formula.reads.index, operand.formula.reads))
            if operand.formula.op == "read" and operand.variation == "free":
                operands.append(arguments[numbers[0]])
                continue
            by_symbol = operand.varying if operand.variation == "symbolic" else ()
            fields |= {n: arguments[n] for n in by_symbol}
            given = (values[n] if n in by_symbol else by_site(n) for n in numbers)
            operands.append(np.asarray(evaluator(operand.formula)(*given), np.float64))
    columns = arguments[next(n for each in parts.operands for n in each.varying)].shape[-1]
    return run_rows(parts, operands, fields, columns, keep)


@dataclass(frozen=True)
class Tabled:
    """A formula's value for each combination of its arguments, and the combination at each site."""

    table: Array
    index: Array

    def values(self) -> Array:
        from gramc.graph.fused.tables import take

        return take(self.table, self.index)

    def total(self) -> float:
        from gramc.graph.fused.tables import bincount

        met = bincount(self.index, len(self.table))
        with np.errstate(all="ignore"):
            return float((self.table[met > 0] * met[met > 0]).sum())


def tabled(
    formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]
) -> Tabled | None:
    """Where the arguments are large, and all that vary are small whole numbers, as fields and
    counts are, the formula is worked out once for each combination."""
    varying = [
        number
        for number, (read, argument) in enumerate(zip(formula.reads, arguments, strict=True))
        if math.prod(argument.shape[read.slots.count(None) :]) > 1
    ]
    whole = all(
        arguments[n].dtype.kind in "iub" and None not in formula.reads[n].slots for n in varying
    )
    if not (whole and varying and max(arguments[n].size for n in varying) > 2 * LARGEST_TABLE):
        return None
    counts = [
        len(known) if (known := values[n]) is not None else int(arguments[n].max()) + 1
        for n in varying
    ]
    negative = any(values[n] is None and arguments[n].min() < 0 for n in varying)
    if negative or math.prod(counts) > LARGEST_TABLE:
        return None
    grids = dict(zip(varying, np.indices(counts).reshape(len(counts), -1), strict=True))
    compact = [
        grids[n] if n in grids else argument.reshape(argument.shape[: read.slots.count(None)])
        for n, (read, argument) in enumerate(zip(formula.reads, arguments, strict=True))
    ]
    table = np.broadcast_to(_call(formula, compact, values), math.prod(counts)).copy()
    index = arguments[varying[0]].astype(np.uint16)
    for number, count in zip(varying[1:], counts[1:], strict=True):
        index *= np.uint16(count)
        index = np.add(index, arguments[number], dtype=np.uint16, casting="unsafe")
    return Tabled(table, index)


def applied(
    formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None], may_fuse: bool
) -> tuple[Array, bool]:
    """The formula's float64 value, and whether it was seen in passing to hold no NaN or −∞.

    An argument that has `values` holds positions in them.
    """
    if table := tabled(formula, arguments, values):
        return table.values(), bool(table.table.min() > -math.inf)
    if may_fuse and (parts := _split(formula, arguments, values)):
        found = _fused(formula, parts, arguments, values, keep=True)
        return found.values, found.total > -math.inf
    return _call(formula, arguments, values), False


def apply(formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]) -> Array:
    """The value alone, with no pass of its own compiled."""
    return applied(formula, arguments, values, may_fuse=False)[0]


def summed(
    formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None], may_fuse: bool
) -> tuple[float, int] | None:
    """The sum of the values, and their number, if those can be had without keeping the values."""
    if table := tabled(formula, arguments, values):
        return table.total(), table.index.size
    parts = _split(formula, arguments, values) if may_fuse else None
    return _fused(formula, parts, arguments, values, keep=False)[1:] if parts else None

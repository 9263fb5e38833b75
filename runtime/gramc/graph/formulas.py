"""Runs a formula on numpy arrays, with the language's rules for zeros and infinities.

Kernels are imported only where they are used, so that checking a model does not import numba.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.fused.split import Fused, Split, Variation, split
from gramc_compiler.functions import FUNCTIONS, code_name
from gramc_compiler.ir.program import Formula, Read

LARGEST_TABLE = 4096
FEWEST_FUSED = 2**14  # values
SHORTEST_FUSED_ROW = 32


def _times(a: Array, b: Array) -> Array:
    product = np.multiply(a, b)
    if not np.isnan(product).any():
        return np.asarray(product)
    return np.where(np.isnan(product) & ~np.isnan(a) & ~np.isnan(b), 0.0, product)


def _lookup(table: Array, *indices: Array) -> Array:
    """Indexes a table's open slots, which come before its site axes. NaN indexes anything."""
    whole = [np.nan_to_num(index).astype(np.intp, copy=False) for index in indices]
    extent = table.shape[len(whole) :]
    if math.prod(extent) == 1:
        found = table.reshape(table.shape[: len(whole)])[tuple(whole)]
    elif all(math.prod(np.shape(index)[-len(extent) :]) == 1 for index in whole):
        found = table[tuple(index.reshape(index.shape[: -len(extent)]) for index in whole)]
    else:
        found = table[(*whole, *np.indices(extent, sparse=True))]
    return np.asarray(found, np.float64)


_NAMESPACE: dict[str, Any] = {
    **{code_name(name): function.numeric for name, function in FUNCTIONS.items()},
    "Real": np.float64,
    "cast": np.asarray,
    "where": np.where,
    "power": np.power,
    "modulo": np.mod,
    "times": _times,
    "lookup": _lookup,
    "inf": math.inf,
    "nan": math.nan,
}


@lru_cache(maxsize=4096)
def _function(source: str) -> Callable[..., Any]:
    namespace = dict(_NAMESPACE)
    exec(source, namespace)
    function: Callable[..., Any] = namespace["formula"]
    return function


def _converted(read: Read, argument: Array, symbols: Array | None) -> Array:
    if symbols is not None:
        return np.asarray(symbols[argument])
    return argument if None in read.slots else np.asarray(argument, np.float64)


def _call(formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]) -> Array:
    converted = map(_converted, formula.reads, arguments, values)
    with np.errstate(all="ignore"):
        return np.asarray(_function(formula.source)(*converted), np.float64)


def _split(
    formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]
) -> Split | None:
    """None where a compiled pass would gain nothing."""
    shapes = [a.shape[r.slots.count(None) :] for r, a in zip(formula.reads, arguments, strict=True)]
    shape = np.broadcast_shapes(*shapes)
    if math.prod(shape) < FEWEST_FUSED or shape[-1] < SHORTEST_FUSED_ROW:
        return None
    variations: list[Variation] = [
        "steady" if own[-1:] != shape[-1:] else "free" if symbols is None else "symbolic"
        for own, symbols in zip(shapes, values, strict=True)
    ]
    return split(formula.source, tuple(variations))


def _fused(
    formula: Formula,
    parts: Split,
    arguments: Sequence[Array],
    values: Sequence[Array | None],
    keep: bool,
) -> Fused:
    """The same bits as numpy gives, from one compiled pass."""
    from gramc.graph.fused.rows import run_rows

    @cache
    def by_site(n: int) -> Array:
        return _converted(formula.reads[n], arguments[n], values[n])

    operands, fields = [], {}
    steady = [by_site(n) if each == "steady" else None for n, each in enumerate(parts.variations)]
    with np.errstate(all="ignore"):
        for operand in parts.operands:
            if operand.bare and operand.variation == "free":
                operands.append(arguments[operand.reads[0]])
                continue
            given = list(steady)
            for n in operand.reads:
                if operand.variation == "symbolic":
                    given[n], fields[n] = values[n], arguments[n]
                else:
                    given[n] = by_site(n)
            operands.append(np.asarray(_function(operand.source)(*given), np.float64))
    columns = arguments[next(n for operand in parts.operands for n in operand.reads)].shape[-1]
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

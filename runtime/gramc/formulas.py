"""Runs a formula on numpy arrays, with the language's rules for zeros and infinities."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gramc.kernels import Kernel
from gramc.problem import Array
from gramc_compiler.functions import FUNCTIONS, code_name
from gramc_compiler.program import Formula

LARGEST_TABLE = 4096
TABULATED_FACTORIALS = 4096
TALLIES = 4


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


@cache
def _log_factorials() -> Array:
    return np.array([math.lgamma(n + 1) for n in range(TABULATED_FACTORIALS)])


def _log_factorial(count: Array) -> Array:
    whole = np.clip(np.nan_to_num(count), 0, TABULATED_FACTORIALS - 1).astype(np.intp)
    if np.all((whole == count) | np.isnan(count)):
        return np.asarray(_log_factorials()[whole])
    from scipy.special import gammaln  # slow to import, and counts seldom need it

    return np.asarray(gammaln(count + 1))


_NAMESPACE: dict[str, Any] = {
    **{code_name(name): function.numeric for name, function in FUNCTIONS.items()},
    "Real": np.float64,
    "cast": np.asarray,
    "where": np.where,
    "power": np.power,
    "modulo": np.mod,
    "times": _times,
    "lookup": _lookup,
    "log_factorial": _log_factorial,
    "inf": math.inf,
    "nan": math.nan,
}


@lru_cache(maxsize=4096)
def _function(source: str) -> Callable[..., Any]:
    namespace = dict(_NAMESPACE)
    exec(source, namespace)
    function: Callable[..., Any] = namespace["formula"]
    return function


def _call(formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]) -> Array:
    converted = []
    for read, argument, symbols in zip(formula.reads, arguments, values, strict=True):
        if symbols is not None:
            converted.append(symbols[argument])
        else:
            converted.append(argument if None in read.slots else np.asarray(argument, np.float64))
    with np.errstate(all="ignore"):
        return np.asarray(_function(formula.source)(*converted), np.float64)


@Kernel
def _take(table: Array, index: Array, out: Array) -> None:
    for n in range(len(index)):
        out[n] = table[index[n]]


@Kernel
def _count(index: Array, counts: Array) -> None:
    """Into several rows in turn, so that a run of one value does not wait on itself."""
    for n in range(len(index)):
        counts[np.uintp(n % TALLIES), index[np.uintp(n)]] += 1


@dataclass(frozen=True)
class Tabled:
    """A formula's value for each combination of its arguments, and the combination at each site."""

    table: Array
    index: Array

    def values(self) -> Array:
        out = np.empty(self.index.shape)
        _take(self.table, self.index.ravel(), out.ravel())
        return out

    def total(self) -> float:
        counts = np.zeros((TALLIES, len(self.table)), np.int64)
        _count(self.index.ravel(), counts)
        met = counts.sum(axis=0)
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


def apply(formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]) -> Array:
    """The formula's float64 value. An argument that has `values` holds positions in them."""
    found = tabled(formula, arguments, values)
    return found.values() if found else _call(formula, arguments, values)

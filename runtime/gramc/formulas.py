"""Runs a formula on numpy arrays, with the language's rules for zeros and infinities."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gramc.problem import Array
from gramc_compiler.functions import FUNCTIONS, code_name
from gramc_compiler.program import Formula

LARGEST_TABLE = 4096
TABULATED_FACTORIALS = 4096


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


def apply(formula: Formula, arguments: Sequence[Array], values: Sequence[Array | None]) -> Array:
    """The formula's float64 value. An argument that has `values` holds positions in them.

    Where every argument that varies is a small whole number, as fields and counts are, the formula
    is worked out once for each combination and then looked up.
    """
    varying = [
        number
        for number, (read, argument) in enumerate(zip(formula.reads, arguments, strict=True))
        if math.prod(argument.shape[read.slots.count(None) :]) > 1
    ]
    whole = all(
        arguments[n].dtype.kind in "iub" and None not in formula.reads[n].slots for n in varying
    )
    if not (whole and varying and max(arguments[n].size for n in varying) > 2 * LARGEST_TABLE):
        return _call(formula, arguments, values)
    counts = [
        len(known) if (known := values[n]) is not None else int(arguments[n].max()) + 1
        for n in varying
    ]
    negative = any(values[n] is None and arguments[n].min() < 0 for n in varying)
    if negative or math.prod(counts) > LARGEST_TABLE:
        return _call(formula, arguments, values)
    grids = dict(zip(varying, np.indices(counts).reshape(len(counts), -1), strict=True))
    compact = [
        grids[n] if n in grids else argument.reshape(argument.shape[: read.slots.count(None)])
        for n, (read, argument) in enumerate(zip(formula.reads, arguments, strict=True))
    ]
    table = np.broadcast_to(_call(formula, compact, values), math.prod(counts))
    index = arguments[varying[0]].astype(np.uint16)
    for number, count in zip(varying[1:], counts[1:], strict=True):
        index = index * np.uint16(count) + arguments[number].astype(np.uint16)
    return table.take(index.astype(np.intp), mode="wrap")

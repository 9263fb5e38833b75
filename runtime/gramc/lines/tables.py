"""A trellis as the flat arrays that the recursion reads, and the room that the recursion needs."""

from typing import Any, NamedTuple

import numpy as np

from gramc.lines.semirings import SUM
from gramc.memory import CACHE_LINE
from gramc.problem import Array
from gramc.simd.vector import LANES
from gramc_compiler.trellis import Layer, Trellis

signed: Any = np.intp  # for arithmetic on the tables' unsigned entries


class Tables(NamedTuple):
    """Arcs by layer, then by target. Sources and labels are multiplied by the number of lanes."""

    head: int
    phases: int
    labels: int
    widest: int
    floor: float  # no product of three weights above this underflows
    first_label: Array  # of each phase
    first_symbol: Array  # of each phase, among the symbols of a column
    sources: Array  # how many states come before each layer
    first_state: Array  # of each layer's targets, in `first_arc`
    first_arc: Array  # into each target
    source: Array
    label: Array
    symbol: Array
    weight: Array  # in the semiring


def _with_an_arc_into_each_state(layer: Layer) -> Layer:
    """The recursion then needs no test for an empty sum."""
    bare = np.setdiff1d(np.arange(layer.targets), layer.target)
    at = np.searchsorted(layer.target, bare)
    source, symbol, label = (np.insert(v, at, 0) for v in (layer.source, layer.symbol, layer.label))
    target, cost = np.insert(layer.target, at, bare), np.insert(layer.cost, at, np.inf)
    return Layer(layer.sources, layer.targets, source, target, symbol, label, cost)


def least_safe_weight(real: Any) -> float:
    return 2 * float(np.cbrt(np.finfo(real).tiny))


def in_semiring(semiring: int, costs: Array) -> Array:
    """Rival costs, along the last axis. As weights, the greatest is 1."""
    if semiring != SUM:
        return costs
    least = costs.min(axis=-1, keepdims=True)
    return np.asarray(np.exp(np.where(least < np.inf, least, 0) - costs))


def fit_for_sum(costs: Array, real: Any) -> bool:
    faint = in_semiring(SUM, costs) < least_safe_weight(real)
    return not (faint & (costs < np.inf)).any()


def fits_weights(trellis: Trellis, real: Any, temperature: float = 1.0) -> bool:
    """Whether SUM can hold the trellis's own weights. If not, use LOG."""
    rivals = trellis.start, trellis.end, *(layer.cost for layer in trellis.layers)
    return all(fit_for_sum(costs / temperature, real) for costs in rivals if len(costs))


def pack(trellis: Trellis, semiring: int, real: Any, temperature: float = 1.0) -> Tables:
    """`real` is np.float32 or np.float64, and must be the type of the recursion's other arrays."""
    layers = [_with_an_arc_into_each_state(layer) for layer in trellis.layers]

    def starts(counts: Any) -> Array:
        return np.concatenate([[0], np.cumsum(counts)]).astype(np.uint32)

    def joined(name: str) -> Array:
        return np.concatenate([getattr(layer, name) for layer in layers]).astype(np.uint32)

    return Tables(
        head=trellis.head,
        phases=trellis.phases,
        labels=trellis.labels,
        widest=trellis.states,
        floor=least_safe_weight(real),
        first_label=np.array(trellis.first_label, np.uint32),
        first_symbol=starts(trellis.symbols),
        sources=np.array([layer.sources for layer in layers], np.uint32),
        first_state=starts([layer.targets for layer in layers]),
        first_arc=starts(np.concatenate([np.bincount(layer.target) for layer in layers])),
        source=joined("source") * np.uint32(LANES),
        label=joined("label") * np.uint32(LANES),
        symbol=joined("symbol"),
        weight=np.concatenate(
            [in_semiring(semiring, layer.cost / temperature) for layer in layers]
        ).astype(real),
    )


def lanes(rows: int, dtype: Any) -> Array:
    """Room for some vectors, aligned so that none straddles a cache line. It is not cleared."""
    size = rows * LANES * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    skipped = -raw.ctypes.data % CACHE_LINE
    return np.asarray(raw[skipped : skipped + size].view(dtype))


def message_rows(trellis: Trellis, columns: int) -> int:
    """Vectors in the `messages` of a pass that ends in marginals, or the `choices` of any other."""
    rows = [layer.targets + 1 for layer in trellis.layers]
    head = trellis.head * trellis.phases
    return trellis.states + 1 + sum(rows[:head]) + columns * sum(rows[head:])


def rolling_rows(trellis: Trellis) -> int:
    """Vectors in the `messages` of a pass that keeps its choices instead."""
    widest_sum = max(np.bincount(layer.target, minlength=1).max() for layer in trellis.layers)
    return 2 * (trellis.states + 1) + max(trellis.states, int(widest_sum))

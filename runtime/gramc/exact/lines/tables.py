"""A trellis as kernels read it.

A trellis and a semiring go in. Out come flat arrays of its arcs, and the workspace of a pass.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import aligned
from gramc.backend.simd.pointers import Entries, Rows
from gramc.backend.simd.vector import LANES
from gramc.exact.lines.semirings import SUM
from gramc.exact.trellis import Layer, Trellis

# In float32, a large cost that every path must pay would swallow the differences between them.
REAL = np.float64
FAINT = 2 * float(np.cbrt(np.finfo(REAL).tiny))  # no product of three greater weights underflows
FEW_LINES = 3  # these are quicker one by one than side by side
ARCS_WORTH_NARROWING = 2**26  # in one lane, which then saves about the time to compile its kernel
ARCS_A_STEP = 16  # what a step costs beside its arcs

_LAYER_FIELDS = "phase", "symbols", "bits", "labels", "sources", "targets", "first"
LAYER = np.dtype([(name, np.int64) for name in _LAYER_FIELDS])


class ArcTables(NamedTuple):
    """Arcs by layer, then by target."""

    semiring: int
    widest: int
    layers: Entries  # of `LAYER`, whose `first` is its first target in `first_arc`
    first_arc: Entries  # into each target
    source: Entries
    label: Entries  # among those of its phase
    symbol: Entries
    choice: Entries  # its source, above its symbol in the layer's `bits`
    weight: Entries  # in the semiring
    cost: Entries  # at a temperature of 1; and 0 where it is infinite


class Route(NamedTuple):
    """The steps of a stretch of a line."""

    steps: int
    sources: int  # states before them
    targets: int  # and after
    layers: Entries  # the number of each step's
    shifts: Entries  # where each step's result goes, from the place of its phase
    adjacent: bool  # whether there is one phase, of symbols that are bytes and lie side by side
    end: Entries  # what stopping in each state is worth, in the semiring


class TrellisWorkspace(NamedTuple):
    local: Rows  # a value for each label of each step
    messages: Rows
    choices: Rows  # the `choice` of an arc into each state of each step
    shares: Rows  # marginals: of the states at two steps, and of the symbols at one
    keys: Rows  # two random words


def width_for(trellis: Trellis, lines: int, passes: int = 1) -> int:
    """How many lanes suit some passes over lines that can run side by side."""
    arcs = passes * trellis.length * (trellis.arcs + ARCS_A_STEP * trellis.phases)
    return 1 if lines <= FEW_LINES and arcs >= ARCS_WORTH_NARROWING else LANES


def starts(counts: Sequence[int] | Array) -> Array:
    """Where each of some parts begins, if they lie end to end; and where the last one stops."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def in_semiring(semiring: int, costs: Array) -> Array:
    """Rival costs along the last axis, as a semiring's values. Of weights, the greatest is 1."""
    if semiring != SUM:
        return costs
    least = costs.min(axis=-1, keepdims=True)
    return np.asarray(np.exp(np.where(least < np.inf, least, 0) - costs))


def finite_part(costs: Array) -> Array:
    """For a mean, in which an infinite cost has no share."""
    return np.where(costs < np.inf, costs, 0.0)


def fit_for_sum(costs: Array) -> bool:
    return not ((in_semiring(SUM, costs) < FAINT) & (costs < np.inf)).any()


def fits_weights(trellis: Trellis, temperature: float) -> bool:
    """Whether SUM can hold the trellis's own weights. If not, use LOG."""
    rivals = trellis.start, trellis.end, *(layer.cost for layer in trellis.layers)
    return all(fit_for_sum(costs / temperature) for costs in rivals if len(costs))


def _with_an_arc_into_each_state(layer: Layer, label: int) -> Layer:
    """Adds infinite arcs into bare states, so that no sum in the recursion is empty."""
    bare = np.flatnonzero(np.bincount(layer.target, minlength=layer.targets) == 0)
    at = np.searchsorted(layer.target, bare)
    added: dict[str, Any] = {
        "source": 0,
        "target": bare,
        "symbol": 0,
        "label": label,
        "cost": np.inf,
    }
    arrays: dict[str, Any] = {n: np.insert(getattr(layer, n), at, v) for n, v in added.items()}
    return replace(layer, **arrays)


def pack(trellis: Trellis, semiring: int, temperature: float = 1.0) -> ArcTables:
    phases = np.arange(len(trellis.layers)) % trellis.phases
    first_labels = np.take(trellis.first_label, phases)
    layers = list(map(_with_an_arc_into_each_state, trellis.layers, first_labels))
    records = np.empty(len(layers), LAYER)
    records["phase"], records["symbols"] = phases, np.take(trellis.symbols, phases)
    records["bits"] = np.frexp(records["symbols"] - 1)[1]
    records["labels"] = np.diff(trellis.first_label)[phases]
    records["sources"] = [layer.sources for layer in layers]
    records["targets"] = [layer.targets for layer in layers]
    records["first"] = starts(records["targets"])[:-1]
    arcs_in = np.concatenate([np.bincount(layer.target) for layer in layers])
    labels = [layer.label - first for layer, first in zip(layers, first_labels, strict=True)]
    choices = [a.source << n | a.symbol for a, n in zip(layers, records["bits"], strict=True)]
    return ArcTables(
        semiring=semiring,
        widest=trellis.states,
        layers=records,
        first_arc=starts(arcs_in).astype(np.int32),
        source=np.concatenate([layer.source for layer in layers]).astype(np.int32),
        label=np.concatenate(labels).astype(np.int32),
        symbol=np.concatenate([layer.symbol for layer in layers]).astype(np.int32),
        choice=np.concatenate(choices).astype(np.int32),
        weight=np.concatenate([in_semiring(semiring, each.cost / temperature) for each in layers]),
        cost=finite_part(np.concatenate([layer.cost for layer in layers])),
    )


def route_of(trellis: Trellis, first: int, shifts: Array, end: Array) -> Route:
    """The route that begins at the column `first`, with `shifts` [column, phase]."""
    phases, head = trellis.phases, trellis.head
    layers = np.empty(len(shifts) * phases, np.int32)
    layers.reshape(-1, phases)[:] = range(head * phases, (head + 1) * phases)
    own = np.arange(first * phases, min(head, first + len(shifts)) * phases)
    layers[: len(own)] = own
    sources, targets = trellis.layers[layers[0]].sources, trellis.layers[layers[-1]].targets
    flat = shifts.astype(np.int64).ravel()
    adjacent = phases == 1 and trellis.symbols[0] <= 256 and bool((flat[1:] - flat[:-1] == 1).all())
    return Route(len(layers), sources, targets, layers, flat, adjacent, end)


class Needs(NamedTuple):
    """The rows in each part of a `TrellisWorkspace`."""

    local: int
    messages: int
    choices: int
    shares: int
    keys: int = 2

    def size(self, width: int) -> int:
        """The size of a workspace of so many lanes, in bytes."""
        sizes = (np.dtype(kind).itemsize for kind in _WORKSPACE_TYPES)
        return width * sum(map(math.prod, zip(self, sizes, strict=True)))

    def allocate(self, width: int) -> TrellisWorkspace:
        """The long parts are written before they are read, so only the short ones are cleared."""
        makers = np.empty, np.zeros, np.empty, np.zeros, np.zeros
        shapes = [(rows, width) for rows in self]
        return TrellisWorkspace(*map(aligned, shapes, _WORKSPACE_TYPES, makers))


_WORKSPACE_TYPES = REAL, REAL, np.int32, REAL, np.uint32


def needs(trellis: Trellis, columns: int, choosing: bool) -> Needs:
    """The workspace of a pass that keeps its choices, or else all its messages."""
    rows = [layer.targets + 1 for layer in trellis.layers]
    head, local = trellis.head * trellis.phases, columns * trellis.labels
    kept = trellis.states + 1 + sum(rows[:head]) + columns * sum(rows[head:])
    if not choosing:
        return Needs(2 * local, kept, 0, 2 * trellis.states + max(trellis.symbols))
    widest_sum = max(np.bincount(layer.target, minlength=1).max() for layer in trellis.layers)
    return Needs(local, 2 * trellis.states + int(widest_sum), kept, 0)

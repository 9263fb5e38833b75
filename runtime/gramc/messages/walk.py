"""A trellis as a row of nodes, which a pass can walk from either end.

A trellis goes in, and flat tables of its steps, states and arcs come out, for both directions.

Each state of a node stands for one symbol of one variable, so that a marginal needs no arcs.
There is a node of no variable before the first, and one after the last.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.recent import derived
from gramc.exact.trellis import Layer, Trellis
from gramc.exact.trellis.states import matches
from gramc.messages.junctions import junctions_of, with_junctions

# The arcs that lead to a node, and the node. `row` is its first among the beliefs, `kept` its first
# among all states of the line, and `local` the first of the costs that these arcs pay.
_STEP = "first_arc", "first_state", "local", "node", "states", "symbols", "row", "kept", "site"
STEP = np.dtype([(name, np.int64) for name in (*_STEP, "junctions")])


class Walk(NamedTuple):
    steps: Array  # [way, step]. The last of each way ends the line
    # Of each state: its `symbol`, how many `arcs` lead to it, and the `base` that they add to.
    # A layer's junctions are listed just before its first state.
    states: Array
    arcs: Array  # each one's `source`, its `weight`, and the `label` of the local cost that it pays


def _with_a_head(trellis: Trellis) -> Trellis:
    """The first column is entered from the start, so it needs layers of its own even on a ring."""
    copies = min(2, trellis.length)
    return trellis if trellis.head else replace(trellis, head=1, layers=trellis.layers * copies)


class SplitTrellis(NamedTuple):
    """A trellis whose states have been split by the symbol that led to them."""

    layers: list[Layer]  # and then one that ends the line
    symbols: list[Array]  # of each layer's states
    width: int  # the number of symbols if a line is one variable whose state is its symbol, or 0


def _nodes(trellis: Trellis) -> SplitTrellis:
    trellis = _with_a_head(trellis)
    layers, radix = trellis.layers, max(trellis.symbols)
    keys = [layer.target.astype(np.int64) * radix + layer.symbol for layer in layers]
    states = [np.unique(np.append(key, 0) if not len(key) else key) for key in keys]
    if (head := trellis.head * trellis.phases) < len(layers):
        states[-1] = states[head - 1] = np.union1d(states[-1], states[head - 1])

    split = []
    for number, layer in enumerate(layers):
        if number:
            whole = states[number - 1] // radix
            arcs, source = matches(whole, layer.source)
            sources, cost = len(whole), layer.cost[arcs]
        else:
            arcs = np.arange(len(layer.cost))
            sources, source, cost = 1, 0 * arcs, layer.cost + trellis.start[layer.source]
        target = np.searchsorted(states[number], keys[number][arcs])
        symbol, label = layer.symbol[arcs], layer.label[arcs]
        split.append(Layer(sources, len(states[number]), source, target, symbol, label, cost))
    last = np.arange(len(states[-1]))
    zeros = np.zeros_like(last)
    ending = Layer(len(last), 1, last, zeros, zeros, zeros, trellis.end[states[-1] // radix])
    symbols = [state % radix for state in states]
    plain = trellis.phases == 1 and all(each.tolist() == [*range(radix)] for each in symbols)
    return SplitTrellis([*split, ending], symbols, radix if plain else 0)


def width_of(trellis: Trellis) -> int:
    return derived(_nodes, trellis).width


def _filled(layer: Layer, width: int) -> Layer:
    """The layer with an arc for each pair of `width` states. The missing ones are infinite."""
    target, source = np.divmod(np.arange(width * width), width)
    cost, label = np.full(width * width, np.inf), np.zeros(width * width, int)
    at = layer.target * width + layer.source
    cost[at], label[at] = layer.cost, layer.label
    return Layer(width, width, source, target, target, label, cost)


def _shared_change(layer: Layer) -> float:
    """What every change of state costs, if that is one number and no less than staying, as in a
    Potts model. Otherwise infinite."""
    stays, count = layer.source == layer.target, layer.targets
    pairs = np.unique(layer.target * count + layer.source)
    if count != layer.sources or not len(layer.cost) == len(pairs) == count**2 > 1:
        return np.inf
    changes = layer.cost[~stays]
    return float(changes[0]) if changes.max() == changes.min() >= layer.cost.max() else np.inf


def _arcs_where(layer: Layer, kept: Array) -> Layer:
    """Some of a layer's arcs, sorted by target and then by source."""
    order = np.flatnonzero(kept)[np.lexsort((layer.source[kept], layer.target[kept]))]
    arrays = layer.source, layer.target, layer.symbol, layer.label, layer.cost
    return Layer(layer.sources, layer.targets, *(array[order] for array in arrays))


def _steps(trellis: Trellis, layers: list[Layer], sites: Array) -> Array:
    """`layers` are those of the way out and then those of the way back."""
    column, phase = np.divmod(np.arange(trellis.length * trellis.phases), trellis.phases)
    layer = np.minimum(column, trellis.head) * trellis.phases + phase
    steps = np.zeros((2, len(layer) + 1), STEP)
    nodes = steps[0, :-1]
    nodes["node"] = np.arange(len(layer))
    nodes["states"] = np.take([each.targets for each in layers], layer)
    nodes["symbols"], nodes["site"] = np.take(trellis.symbols, phase), sites[phase]
    for first, count in (("row", "symbols"), ("kept", "states")):
        nodes[first] = np.cumsum(nodes[count]) - nodes[count]
    steps[1, :-1] = nodes[::-1]
    steps["states"][:, -1] = steps["symbols"][:, -1] = 1
    # The arcs that end a line pay the costs of a column after the last, which are all 0.
    link, local = np.append(layer, len(layers) // 2 - 1), np.append(column, trellis.length)
    links = [link, link[::-1] + len(layers) // 2]
    steps["first_arc"] = np.cumsum([0, *(len(each.cost) for each in layers)])[links]
    steps["junctions"] = np.take([junctions_of(each) for each in layers], links)
    firsts = np.cumsum([0, *(junctions_of(each) + each.targets for each in layers)])
    steps["first_state"] = firsts[links] + steps["junctions"]
    steps["local"] = np.array([local, local[::-1]]) * trellis.labels
    return steps


def walk_of(
    trellis: Trellis, sites: tuple[bool, ...], width: int, sharing: bool, joining: bool
) -> Walk:
    """The walk of a trellis, with float64 costs for weights. `sites` marks the phases that have
    beliefs, and `width` is 0 or that of `width_of`.

    With `sharing`, a layer whose changes of state all cost the same has that as its base, and keeps
    only the arcs that stay. That is right for a pass that scales its states' total to 1. With
    `joining` too, other layers get junctions, which is right for min-plus.
    """
    layers, symbols, _ = derived(_nodes, trellis)
    layers = [_filled(layer, width) if width else layer for layer in layers]
    bases = [_shared_change(layer) if sharing else np.inf for layer in layers]
    if sharing and joining and not width:
        layers = [
            a if b < np.inf else with_junctions(a) for a, b in zip(layers, bases, strict=True)
        ]
    bases *= 2
    layers += [
        replace(a, sources=a.targets, targets=a.sources, source=a.target, target=a.source)
        for a in layers
    ]
    layers = [
        _arcs_where(layer, (layer.source == layer.target) | (base == np.inf))
        for layer, base in zip(layers, bases, strict=True)
    ]
    junctions = [junctions_of(layer) for layer in layers]
    counts = [layer.targets + more for layer, more in zip(layers, junctions, strict=True)]
    # The way back comes to each node by the layer after it. The ends have no symbols of their own.
    symbols = [*symbols, np.zeros(1, int), np.zeros(1, int), *symbols]
    each = list(zip(layers, symbols, junctions, strict=True))
    states = _records(
        symbol=np.concatenate(
            [np.append([0] * n, np.resize(s, a.targets)).astype(int) for a, s, n in each]
        ),
        arcs=np.concatenate(
            [np.bincount(a.target + n, minlength=a.targets + n) for a, _, n in each]
        ),
        base=np.repeat(bases, counts),
    )
    arcs = _records(
        source=np.concatenate([layer.source for layer in layers]),
        label=np.concatenate([layer.label for layer in layers]),
        weight=np.concatenate([layer.cost for layer in layers], dtype=np.float64),
    )
    return Walk(_steps(_with_a_head(trellis), layers, np.array(sites)), states, arcs)


def weighed(walk: Walk, weight: Array, base: Array, real: type) -> Walk:
    """The walk with other weights and bases, in the precision of a kernel."""
    states, arcs = walk.states, walk.arcs
    return Walk(
        walk.steps,
        _records(symbol=states["symbol"], arcs=states["arcs"], base=base.astype(real)),
        _records(source=arcs["source"], label=arcs["label"], weight=weight.astype(real)),
    )


def _records(**columns: Array) -> Array:
    kinds = [(name, a.dtype if a.dtype.kind == "f" else np.int32) for name, a in columns.items()]
    records = np.empty(len(next(iter(columns.values()))), kinds)
    for name, column in columns.items():
        records[name] = column
    return records

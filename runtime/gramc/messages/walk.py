"""A trellis as a row of nodes, which a pass can walk from either end.

Each state of a node stands for one symbol of one variable, so that a marginal needs no arcs.
There is a node of no variable before the first, and one after the last.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gramc.problem import Array
from gramc_compiler.trellis import Layer, Trellis
from gramc_compiler.trellis.states import matches

# The columns of `Walk.nodes`. For each way, the arcs that lead to the node and their local costs.
STATES, FIRST_STATE, SYMBOLS, ROW, KEPT, SITE, AHEAD, AHEAD_LOCAL, BACK, BACK_LOCAL = range(10)


class Walk(NamedTuple):
    nodes: Array
    symbol: Array  # of each state
    first_arc: Array  # into each state
    source: Array
    label: Array  # which of a column's own costs an arc pays
    weight: Array
    # By a layer's first state: what every change of symbol weighs, if that is one number and no
    # better than staying, as in a Potts model. Otherwise NaN.
    change: Array


def _with_a_head(trellis: Trellis) -> Trellis:
    """The first column is entered from the start, so it needs layers of its own even on a ring."""
    copies = min(2, trellis.length)
    return trellis if trellis.head else replace(trellis, head=1, layers=trellis.layers * copies)


def _by_symbol(trellis: Trellis) -> tuple[list[Layer], Layer, list[Array]]:
    """The layers with their states split, one that ends the line, and the states' symbols."""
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
    return split, ending, [state % radix for state in states]


def width_of(trellis: Trellis) -> int:
    """The number of symbols if a line is one variable whose only state is its symbol, or else 0."""
    symbols, states = np.arange(trellis.symbols[0]), _by_symbol(_with_a_head(trellis))[2]
    plain = trellis.phases == 1 and all(np.array_equal(each, symbols) for each in states)
    return len(symbols) if plain else 0


def _filled(layer: Layer, width: int) -> Layer:
    """With one arc for each pair of `width` states. Those that were missing are infinite."""
    target, source = np.divmod(np.arange(width * width), width)
    cost, label = np.full(width * width, np.inf), np.zeros(width * width, int)
    at = layer.target * width + layer.source
    cost[at], label[at] = layer.cost, layer.label
    return Layer(width, width, source, target, target, label, cost)


def _change(layer: Layer, width: int) -> float:
    table = layer.cost.reshape(width, width)
    changes = np.unique(table[~np.eye(width, dtype=bool)])
    plain = len(changes) == 1 and table.diagonal().max() <= changes[0] < np.inf
    return float(changes[0]) if plain else np.nan


def walk_of(trellis: Trellis, sites: Array, width: int) -> Walk:
    """With float64 costs for weights. `sites` marks the phases that the sheet holds, and `width`
    is 0 or that of `width_of`."""
    layers, ending, symbols = _by_symbol(trellis := _with_a_head(trellis))
    layers = [_filled(layer, width) if width else layer for layer in (*layers, ending)]
    mirrored = [replace(a, targets=a.sources, source=a.target, target=a.source) for a in layers]
    both = layers + mirrored
    orders = [np.lexsort((layer.source, layer.target)) for layer in both]
    first_target = np.cumsum([0, *(layer.targets for layer in both)])
    arcs_in = np.concatenate([np.bincount(a.target, minlength=a.targets) for a in both])

    def joined(name: str, dtype: type) -> Array:
        parts = [getattr(layer, name)[order] for layer, order in zip(both, orders, strict=True)]
        return np.concatenate(parts).astype(dtype)

    arcs = (
        np.concatenate(symbols).astype(np.uint32),
        np.append(0, np.cumsum(arcs_in)).astype(np.uint32),
        joined("source", np.uint32),
        joined("label", np.uint32),
        joined("cost", np.float64),
        np.repeat([_change(a, width) if width else np.nan for a in both], np.diff(first_target)),
    )
    column, phase = np.divmod(np.arange(trellis.length * trellis.phases), trellis.phases)
    layer = np.minimum(column, trellis.head) * trellis.phases + phase
    nodes = np.zeros((len(layer) + 2, BACK_LOCAL + 1), np.int64)
    counts, inner = np.array([len(each) for each in symbols]), nodes[1:-1]
    nodes[:, STATES] = [1, *counts[layer], 1]
    inner[:, FIRST_STATE] = (np.cumsum(counts) - counts)[layer]
    inner[:, SYMBOLS] = np.array(trellis.symbols)[phase]
    inner[:, SITE] = sites[phase]
    for total, count in ((ROW, SYMBOLS), (KEPT, STATES)):
        inner[:, total] = np.cumsum(inner[:, count]) - inner[:, count]
    # The arcs that end a line pay the costs of a column after the last, which are all 0.
    link, local = np.append(layer, len(layers) - 1), np.append(column, trellis.length)
    nodes[1:, AHEAD], nodes[:-1, BACK] = first_target[link], first_target[link + len(layers)]
    nodes[1:, AHEAD_LOCAL] = nodes[:-1, BACK_LOCAL] = local * trellis.labels
    return Walk(nodes, *arcs)

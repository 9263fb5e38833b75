"""Junctions: points inside a layer of a trellis, where arcs with the same choices ahead are joined.

A layer goes in, and one with the same least cost between any two states comes out, in fewer arcs.

A run of weighted length may end in any of its n states, and what may follow is the same m choices
from each. Through a junction those take n + m arcs, where they took n × m.
"""

from collections import defaultdict

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.trellis import Layer

MATCHING_BITS = 36  # of 53. Costs that are equal but for their rounding agree in this many


def _blurred(costs: Array) -> Array:
    fractions, exponents = np.frexp(costs)
    return np.asarray(np.ldexp(np.round(fractions * 2**MATCHING_BITS), exponents - MATCHING_BITS))


def junctions_of(layer: Layer) -> int:
    return -int(layer.target.min(initial=0))


def with_junctions(layer: Layer) -> Layer:
    """Junctions are numbered from −1 down, as sources and as targets. Labels are not kept, so the
    arcs must pay no local costs. Where costs match only nearly, the lowest stands for them all."""
    merging = np.bincount(layer.target, minlength=layer.targets)[layer.target] > 1
    arcs = np.flatnonzero(merging & np.isfinite(layer.cost))
    arcs = arcs[np.lexsort((layer.target[arcs], layer.source[arcs]))]
    leaving = np.full(layer.sources, np.inf)
    np.minimum.at(leaving, layer.source[arcs], layer.cost[arcs])
    onward = layer.cost[arcs] - leaving[layer.source[arcs]]

    choices = np.column_stack([layer.target[arcs], _blurred(onward)])
    _, firsts, counts = np.unique(layer.source[arcs], return_index=True, return_counts=True)
    alike: dict[bytes, list[range]] = defaultdict(list)
    for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
        alike[choices[first : first + count].tobytes()].append(range(first, first + count))

    direct, parts = np.ones(len(layer.cost), bool), []
    blocks = (np.array(rows) for rows in alike.values())  # each is [source, choice]
    for number, block in enumerate(each for each in blocks if each.size > sum(each.shape)):
        sources, targets = layer.source[arcs[block[:, 0]]], layer.target[arcs[block[0]]]
        parts.append((sources, np.full(len(sources), ~number), leaving[sources]))
        parts.append((np.full(len(targets), ~number), targets, onward[block].min(axis=0)))
        direct[arcs[block]] = False
    parts.append((layer.source[direct], layer.target[direct], layer.cost[direct]))
    source, target, cost = map(np.concatenate, zip(*parts, strict=True))
    return Layer(layer.sources, layer.targets, source, target, 0 * source, 0 * source, cost)

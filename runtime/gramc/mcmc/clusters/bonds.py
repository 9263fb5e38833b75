"""The tables of the cluster kernel: a network of bonds in, flat arrays out."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.mcmc.clusters.network import BondFamily, BondNetwork, network_of

BLOCK = 512  # cells, whose bonds are one vector of bits
MOST_LEVELS = 4  # of weights that are drawn a block at a time; more are quicker lane by lane
BY_WORDS, BY_EQUALITY, BY_TABLE = range(3)  # how the bonds of a family are drawn


def _record(whole: str, real: str = "") -> np.dtype[Any]:
    return np.dtype([*((n, np.int64) for n in whole.split()), *((n, float) for n in real.split())])


# Pairs at one step: their blocks, and where their weights and their tables of strengths begin.
FAMILY = _record("step way first last weights strengths symbols choices", "gap")
# Any other coupling: where its cells, the fields and strides of its sites and its tables begin.
OTHER = _record("points sites cells first_site starts table varies")


class BondTables(NamedTuple):
    families: Array
    blocks: Array  # the first cell of each
    masks: Array  # [block, word]: the cells that have a pair
    weights: Array  # [block, cell]
    strengths: Array  # [involution, a, b]: what turning one end costs
    images: Array  # [involution, field, label, symbol]: the symbol in a cluster of that label
    ends: Array  # of the fields' cells
    costs: Array  # [cell, symbol]; or empty
    others: Array
    other_cells: Array  # [point, site]
    other_sites: Array  # [site, (field, stride)]
    other_starts: Array  # of each choice's row of the table
    other_tables: Array
    prefixes: Array  # [byte, bit]: the number of lower bits that are set


def _images(network: BondNetwork) -> Array:
    most = max(network.symbols.values())
    same = np.arange(most, dtype=np.uint8)
    if network.potts:
        shifted = np.add.outer(same, same, dtype=int) % most
        return np.tile(shifted.astype(np.uint8), (1, len(network.symbols), 1, 1))
    images = np.tile(same, (len(network.involutions), len(network.symbols), 2, 1))
    for own, involution in zip(images, network.involutions, strict=True):
        for rows, name in zip(own, network.symbols, strict=True):
            if name in involution:
                rows[1, : len(involution[name])] = involution[name]
    return images


def _strengths(network: BondNetwork, pairs: BondFamily) -> Array:
    same = np.arange(len(pairs.table))
    turned = [pairs.table[each.get(pairs.fields[0], same)] for each in network.involutions]
    with np.errstate(invalid="ignore"):  # which only an illegal pair is
        return np.ravel(np.nan_to_num(turned - pairs.table, posinf=np.inf, neginf=-np.inf))


def _families(network: BondNetwork) -> Iterator[tuple[int, BondFamily]]:
    """Where the involution always swaps two symbols, as for Potts only equality matters."""
    for pairs in network.pairs:
        binary = pairs.table.shape == (2, 2) and all(
            each.keys() >= set(pairs.fields) for each in network.involutions
        )
        if pairs.equality_gap is None or not (binary or network.potts):
            yield BY_TABLE, pairs
            continue
        level = pairs.weights.min() == pairs.weights.max()
        weights = pairs.weights[:1] if level else np.unique(pairs.weights)
        if len(weights) > MOST_LEVELS:
            yield BY_EQUALITY, pairs
            continue
        for weight in weights:
            gap, cells = weight * pairs.equality_gap, pairs.cells[pairs.weights == weight]
            yield BY_WORDS, replace(pairs, cells=cells, equality_gap=gap)


def _flat(parts: list[Array], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *(part.ravel().astype(dtype) for part in parts)])


def _count(parts: list[Array]) -> int:
    return sum(part.size for part in parts)


def _pair_tables(network: BondNetwork) -> tuple[Array, ...]:
    families = []
    arrays: list[list[Array]] = [[], [], [], []]
    blocks, masks, weights, strengths = arrays
    for way, pairs in _families(network):
        spread = np.zeros((-(-network.size // BLOCK), BLOCK), bool)
        spread.ravel()[pairs.cells] = True
        used = np.flatnonzero(spread.any(axis=1))
        where = _count(blocks), _count(blocks) + len(used), _count(weights), _count(strengths)
        sizes = pairs.table.shape[1], pairs.table.size
        families.append((pairs.step, way, *where, *sizes, pairs.equality_gap or 0))
        blocks.append(used * BLOCK)
        masks.append(np.packbits(spread[used], bitorder="little").view(np.uint64))
        if way != BY_WORDS:
            weights.append(np.zeros((len(used), BLOCK), np.float32))
            weights[-1][spread[used]] = pairs.weights
        if way == BY_TABLE:
            strengths.append(_strengths(network, pairs))
    kinds = np.int64, np.uint64, np.float32, np.float32
    return np.array(families, FAMILY), *itertools.starmap(_flat, zip(arrays, kinds, strict=True))


def _other_tables(network: BondNetwork) -> tuple[Array, ...]:
    others, names = [], list(network.symbols)
    arrays: list[list[Array]] = [[], [], [], []]
    cells, sites, starts, tables = arrays
    for coupling, own in network.others:
        counts, table = coupling.factor.counts, coupling.table
        where = _count(cells), _count(sites) // 2, _count(starts), _count(tables)
        others.append((*own.shape, *where, table.shape[1] > 1))
        strides = np.cumprod([1, *counts[:0:-1]])[::-1]
        sites.append(np.column_stack([list(map(names.index, coupling.factor.fields)), strides]))
        cells.append(own)
        starts.append(coupling.classes.of_choice * table.shape[1])
        tables.append(table)
    kinds = np.int32, np.int64, np.int64, np.float64
    return np.array(others, OTHER), *itertools.starmap(_flat, zip(arrays, kinds, strict=True))


@once_per_graph
def bond_tables(graph: FactorGraph) -> BondTables:
    network = network_of(graph)
    costs = np.empty(0) if network.costs is None else network.costs.T.ravel()
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    prefixes = (bits.cumsum(axis=1) - bits).astype(np.uint32)
    return BondTables._make(
        (
            *_pair_tables(network),
            *(_images(network), network.ends, costs),
            *(*_other_tables(network), prefixes),
        )
    )

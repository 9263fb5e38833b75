"""The kernel of cluster moves: tables and chains in, the chains after some sweeps out.

A sweep draws bonds as bits. Cells that bonds join to the next in the row form runs, and only runs
are nodes of the union-find forest. A root is the least run of its tree, so one ascending pass
gives every run the label of its cluster.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined, pasted
from gramc.backend.kernels import Kernel
from gramc.backend.random import new_stream, random_words, start_stream, subkey, uniform
from gramc.backend.simd.bits import WORD_BITS, load_bytes, lowest_bit, popcount
from gramc.backend.simd.functions import exp
from gramc.backend.simd.memory import gather, load, store
from gramc.backend.simd.pointers import Entries, as_entries, as_rows, signed
from gramc.backend.simd.vector import (
    LANES,
    WORDS,
    Lanes,
    bits_of,
    cast,
    lane,
    lane_numbers,
    reinterpret,
    where,
)
from gramc.mcmc.clusters.bonds import BLOCK, BY_TABLE, BY_WORDS, BondTables
from gramc.mcmc.gibbs.steps import any_bit, load_bits
from gramc_compiler.codegen.sites.plan import TALLY_UNIT

MOST_PATTERNS = 2**6  # of turned sites that are tried; a wider coupling always joins its sites
MOST_PROBES = 64  # cells that vote for the largest cluster, which gives its share to about 0.06
LEAST_FRESH = 1 / 8  # the chance of a new label, so that a small cluster does not just alternate
_ONE, _GOLDEN_STEP = np.uint64(1), (math.sqrt(5) - 1) / 2


class Forest(NamedTuple):
    """A thread's workspace."""

    bonds: Array  # [block of a family, word]
    joined: Array  # a bit for each cell: whether it is in one run with the next
    runs: Array  # of each cell
    parents: Array  # of each run
    labels: Array
    roots: Array  # of the cells that vote for the largest cluster
    odds: Array  # of each run: the log odds against turning it; at last, the chance of that
    shifts: Array  # of a choice of symbols, as each site of one coupling turns
    tallies: Array  # [cell, symbol]


@inlined
def _chance(stream: Lanes) -> Any:
    return (lane(random_words(stream), 0) >> np.uint64(11)) * 2.0**-53


@inlined
def _thinned(stream: Lanes, bits: Lanes, threshold: Any) -> Lanes:
    """Keeps each bit with probability `threshold` / 2⁶⁴. Half are decided at each of its bits."""
    kept = cast(0, np.uint64)
    for level in range(63, -1, -1):
        if not any_bit(bits):
            break
        decided = bits & random_words(stream)
        kept |= decided & (np.uint64(0) - ((threshold >> np.uint64(level)) & _ONE))
        bits ^= decided
    return kept


@pasted
def _draw_by_words(
    tables: BondTables, family: Any, cells: Array, beta: float, stream: Lanes, bonds: Array
) -> None:
    unequal = np.uint64(0) - np.uint64(family.gap < 0)
    threshold = ~(np.uint64(min(math.exp(-beta * abs(family.gap)), 1 - 2.0**-53) * 2.0**63) << _ONE)
    words, blocks, step = as_entries(bonds), as_entries(tables.blocks), family.step
    for block in range(family.first, family.last):
        for word in range(WORDS):
            at = blocks[block] + word * WORD_BITS
            words[block * WORDS + word] = bits_of(
                load_bytes(cells, at) == load_bytes(cells, at + step)
            )
    for block in range(family.first, family.last):
        content = (load(bonds, block * WORDS) ^ unequal) & load(tables.masks, block * WORDS)
        store(bonds, block * WORDS, _thinned(stream, content, threshold))


@pasted
def _draw_by_lanes(
    tables: BondTables,
    family: Any,
    turn: int,
    cells: Array,
    beta: float,
    stream: Lanes,
    bonds: Array,
) -> None:
    """A bond holds unless an exponential variate exceeds what turning one end would cost."""
    words, masks, blocks = as_entries((bonds, tables.masks, tables.blocks))
    table, gap = family.strengths + turn * family.choices, cast(family.gap, np.float32)
    for word in range(family.first * WORDS, family.last * WORDS):
        held, first = np.uint64(0), blocks[word // WORDS] + word % WORDS * WORD_BITS
        weights = family.weights + (word - family.first * WORDS) * WORD_BITS
        for part in range(0, WORD_BITS, LANES):
            if not (masks[word] >> np.uint64(part)) & np.uint64(2**LANES - 1):
                continue
            a, b = load(cells, first + part), load(cells, first + part + family.step)
            if family.way == BY_TABLE:
                choice = cast(a, np.int32) * family.symbols + cast(b, np.int32)
                # Lanes that have no pair may hold the symbols of another field.
                strength = gather(
                    tables.strengths, table, where(choice < family.choices, choice, 0)
                )
            else:
                strength = where(a == b, gap, -gap)
            loose = exp(strength * load(tables.weights, weights + part) * -beta)
            held |= np.uint64(bits_of(uniform(stream) > loose)) << np.uint64(part)
        words[word] = held & masks[word]


@pasted
def _number_runs(tables: BondTables, forest: Forest, size: int) -> int:
    """Makes each run a tree of its own, and returns how many there are."""
    runs, prefixes = as_rows((forest.runs, tables.prefixes), 8)
    joined, count = as_entries(forest.joined), np.uint64(0)
    for word in range(-(-size // WORD_BITS)):
        breaks = ~joined[word]
        for byte in range(8):
            bits = (breaks >> np.uint64(8 * byte)) & np.uint64(255)
            runs[8 * word + byte] = prefixes[bits] + count
            count += popcount(bits)
    found: int = signed(forest.runs[size - 1]) + 1
    for first in range(0, found, LANES):
        store(forest.parents, first, lane_numbers(np.uint32) + first)
    return found


@inlined
def unite(parents: Entries, first: Any, second: Any) -> None:
    """Two steps up nearly always reach the roots, and take no branch that could be mispredicted."""
    a, b = parents[parents[first]], parents[parents[second]]
    while (parents[a] ^ a) | (parents[b] ^ b):
        above_a, above_b = parents[parents[a]], parents[parents[b]]
        parents[a], parents[b] = above_a, above_b
        a, b = above_a, above_b
    root = min(a, b)
    parents[max(a, b)] = root
    parents[first] = root
    parents[second] = root


@pasted
def _unite_bonds(tables: BondTables, family: Any, forest: Forest) -> None:
    words, runs, parents, blocks = as_entries(
        (forest.bonds, forest.runs, forest.parents, tables.blocks)
    )
    for block in range(family.first, family.last):
        # A carry takes each bond along both its runs, to the bonds that would only repeat it.
        at, bonds = blocks[block] // WORD_BITS, load(forest.bonds, block * WORDS)
        both = load(forest.joined, at) & load_bits(forest.joined, at, family.step)
        carried = bonds & both
        store(forest.bonds, block * WORDS, bonds & ~((both + carried) ^ both ^ carried))
    for word in range(family.first * WORDS, family.last * WORDS):
        bits, near = words[word], runs + (blocks[word >> 3] + (word & 7) * WORD_BITS)
        far = near + family.step
        while bits:
            place = lowest_bit(bits)
            bits &= bits - _ONE
            unite(parents, near[place], far[place])


@pasted
def _freeze(
    tables: BondTables,
    other: Any,
    turn: int,
    cells: Array,
    beta: float,
    stream: Lanes,
    forest: Forest,
) -> None:
    """Edwards and Sokal's bond for any coupling. Its weight is the least that turning some sites
    could leave, which binds nothing, plus the rest, which joins them and weighs on them."""
    own, runs, parents, odds = as_entries((cells, forest.runs, forest.parents, forest.odds))
    sites = as_entries(tables.other_sites) + 2 * other.first_site
    starts = as_entries(tables.other_starts) + other.starts
    _, fields, _, width = tables.images.shape
    images = as_entries(tables.images) + (turn * fields * 2 + 1) * width
    shifts = as_entries(forest.shifts)
    for point in range(other.points):
        places = as_entries(tables.other_cells) + (other.cells + point * other.sites)
        table = as_entries(tables.other_tables) + (other.table + point * other.varies)
        choice = turned = moving = 0
        for site in range(other.sites):
            symbol, stride = signed(own[places[site]]), sites[2 * site + 1]
            shift = (signed(images[2 * width * sites[2 * site] + symbol]) - symbol) * stride
            choice, turned = choice + symbol * stride, turned + symbol * stride + shift
            shifts[moving] = shift
            moving += shift != 0
        now, then = table[starts[choice]], table[starts[turned]]
        most = now if 1 << moving <= MOST_PATTERNS else math.inf
        for pattern in range(1, 1 << moving if most < math.inf else 0):  # in Gray's order
            site = lowest_bit(pattern)
            choice, shifts[site] = choice + shifts[site], -shifts[site]
            most = max(most, table[starts[choice]])
        chance = -math.expm1(beta * (now - most))
        if not _chance(stream) < chance:
            continue
        root = -1
        for site in range(other.sites):
            symbol = own[places[site]]
            if images[2 * width * sites[2 * site] + symbol] != symbol:
                root = signed(runs[places[site]]) if root < 0 else root
                unite(parents, np.uint32(root), runs[places[site]])
        if then == most:
            odds[root] += math.inf if then != now else 0.0
        elif then != now:
            odds[root] += beta * (then - now) + math.log(chance / -math.expm1(beta * (then - most)))


@pasted
def _add_costs(tables: BondTables, turn: int, cells: Array, beta: float, forest: Forest) -> None:
    own, runs, odds, costs = as_entries((cells, forest.runs, forest.odds, tables.costs))
    _, fields, _, width = tables.images.shape
    for field in range(fields):
        images = as_entries(tables.images) + ((turn * fields + field) * 2 + 1) * width
        for cell in range(tables.ends[field], tables.ends[field + 1]):
            row = costs + cell * width
            odds[runs[cell]] += beta * (row[images[own[cell]]] - row[own[cell]])


@pasted
def _weigh_labels(forest: Forest, count: int, stream: Lanes) -> None:
    """Turns each cluster by its odds."""
    parents, labels, odds = as_entries((forest.parents, forest.labels, forest.odds))
    for run in range(count - 1, -1, -1):
        own, odds[run] = odds[run], 0.0
        odds[parents[run]] += own
    for first in range(0, count, LANES):
        chances = 1 / (1 + exp(load(forest.odds, first)))
        store(forest.odds, first, chances)
        store(forest.labels, first, cast(uniform(stream), np.float64) < chances)
    for run in range(count):
        odds[run], labels[run] = odds[parents[run]], labels[parents[run]]


@pasted
def _largest_cluster(forest: Forest, size: int, stream: Lanes) -> tuple[int, float]:
    """The root that most of some scattered cells have, and about what share of all it holds."""
    runs, parents, votes, roots = as_entries(
        (forest.runs, forest.parents, forest.labels, forest.roots)
    )
    probes, place = min(LANES + size // BLOCK, MOST_PROBES), _chance(stream)
    for probe in range(probes):
        place += _GOLDEN_STEP - (place + _GOLDEN_STEP >= 1)
        root = parents[parents[runs[min(signed(place * size), size - 1)]]]
        while parents[root] != root:
            root = parents[parents[root]]
        roots[probe], votes[root] = root, 0
    best = most = 0
    for probe in range(probes):
        votes[roots[probe]] += 1
        if votes[roots[probe]] > most:
            best, most = signed(roots[probe]), most + 1
    return best, (most - 1) / probes


@pasted
def _draw_labels(forest: Forest, count: int, size: int, choices: int, stream: Lanes) -> None:
    """Any labels will do whose law depends on the bonds alone, and is that of their inverses.

    So the largest cluster always turns against the rest, which are drawn afresh less often the
    more of them it touches. At a critical point that nearly halves the autocorrelation time.
    """
    parents, labels = as_entries((forest.parents, forest.labels))
    largest, share = _largest_cluster(forest, size, stream)
    fresh = max((1 - share) ** 4, LEAST_FRESH)
    common = signed(_chance(stream) * choices)  # turns everything, so that no phase is favoured
    for first in range(0, count, LANES):
        drawn = cast(uniform(stream) * (choices / fresh), np.int32)
        store(forest.labels, first, where(drawn < choices, drawn, common))
    labels[largest] = (common + 1 + signed(_chance(stream) * (choices - 1))) % choices
    for run in range(count):
        labels[run] = labels[parents[run]]


@pasted
def _relabel(tables: BondTables, turn: int, cells: Array, forest: Forest, tallied: bool) -> None:
    own, runs, labels, chances, tallies = as_entries(
        (cells, forest.runs, forest.labels, forest.odds, forest.tallies)
    )
    _, fields, choices, width = tables.images.shape
    for field in range(fields):
        images = as_entries(tables.images) + (turn * fields + field) * choices * width
        first, last = tables.ends[field], tables.ends[field + 1]
        for cell in range(first, last if tallied else 0):
            share, row = signed(chances[runs[cell]] * TALLY_UNIT + 0.5), tallies + cell * width
            row[own[cell]] += TALLY_UNIT - share
            row[images[width + own[cell]]] += share
        for cell in range(first, last):
            own[cell] = images[labels[runs[cell]] * width + own[cell]]


@inlined
def _keep(cells: Array, size: int, into: Array, as_bits: bool) -> None:
    words = as_entries(into)
    for word in range(-(-size // WORD_BITS)):
        some = load_bytes(cells, word * WORD_BITS)
        if as_bits:
            words[word] = bits_of(some != 0)
        else:
            store(into, word * WORDS, reinterpret(some, np.uint64))


def _kernel(weighed: bool, by_lanes: bool) -> Kernel:
    """Parts that a model does not need are not compiled for it."""

    @Kernel
    def sweep(
        tables: BondTables,
        forest: Forest,
        chains: Array,
        betas: Array,
        key: Any,
        first_sweep: int,
        first_chain: int,
        last_chain: int,
        tallied: int,
        looks: Array,
        every: int,
        as_bits: bool,
    ) -> None:
        stream, size = new_stream(), tables.ends[-1]
        for chain in range(first_chain, last_chain):
            cells = chains[chain]
            for step in range(len(betas)):
                beta = betas[step, min(chain, betas.shape[1] - 1)]
                start_stream(stream, subkey(subkey(key, chain), first_sweep + step))
                turn = signed(_chance(stream) * len(tables.images))
                for word in range(0, size // WORD_BITS + 1, WORDS):
                    store(forest.joined, word, 0)
                for number in range(len(tables.families)):
                    family = tables.families[number]
                    if family.way == BY_WORDS:
                        _draw_by_words(tables, family, cells, beta, stream, forest.bonds)
                    elif by_lanes:
                        _draw_by_lanes(tables, family, turn, cells, beta, stream, forest.bonds)
                    for block in range(family.first, family.last if family.step == 1 else 0):
                        at = tables.blocks[block] // BLOCK * WORDS
                        bonds = load(forest.bonds, block * WORDS)
                        store(forest.joined, at, load(forest.joined, at) | bonds)
                count = _number_runs(tables, forest, size)
                for number in range(len(tables.families)):
                    if tables.families[number].step != 1:
                        _unite_bonds(tables, tables.families[number], forest)
                if weighed:
                    for first in range(0, count, LANES):
                        store(forest.odds, first, 0.0)
                    for number in range(len(tables.others)):
                        _freeze(tables, tables.others[number], turn, cells, beta, stream, forest)
                    if len(tables.costs):
                        _add_costs(tables, turn, cells, beta, forest)
                    _weigh_labels(forest, count, stream)
                else:
                    _draw_labels(forest, count, size, tables.images.shape[2], stream)
                _relabel(tables, turn, cells, forest, weighed and chain < tallied)
                if every and (step + 1) % every == 0:
                    _keep(cells, size, looks[step // every, chain], as_bits)

    return sweep


SWEEPS = {(a, b): _kernel(a, b) for a in (False, True) for b in (False, True)}

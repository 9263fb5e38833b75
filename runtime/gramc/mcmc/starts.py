"""Starts for chains: a factor graph in, legal fields for each chain out, alike or dispersed."""

import itertools
import math
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.constraints.legal import legal_starts
from gramc.constraints.mending import mended
from gramc.graph.evaluate import PIECE
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.problem import Fields, position_type
from gramc.graph.score import score
from gramc.solving import Options
from gramc_compiler.errors import NotConverged

# A chain with no data leans to one symbol. From an even mix, an ordered phase would grow
# domains whose walls outlast any run.
LEANINGS = (0.5, 0.9)
DOUBT, SMALL_GRID = 0.3, 256  # the power that doubting chains raise beliefs to; and sites
# A random start leans so little that a disordered phase stays so, and enough for domains to vanish.
SLIGHT = 0.125
_STARTS = 121  # the purpose of a random key


def has_data(graph: FactorGraph, name: str) -> bool:
    """Whether a field's own costs differ from site to site."""
    own = (each for each in graph.local_factors if [site.field for site in each.sites] == [name])
    return any(factor.varies for factor in own)


def starts(
    graph: FactorGraph, options: Options, hard: bool, chains: int, opposed: bool = False
) -> Fields:
    """Legal fields for each chain. `opposed` chains lean to each symbol in turn, not at random."""
    if hard:
        return legal_starts(graph, options, chains)
    random, fields = np.random.default_rng(options.key(_STARTS, chains)), {}
    for name in graph.free:
        shape = (chains, *graph.shape(name))
        if name in options.start:
            fields[name] = np.broadcast_to(options.start[name], shape)
            continue
        leanings = (0.0,) if has_data(graph, name) else LEANINGS
        fields[name] = _mixed(random, shape, graph.symbols(name), leanings, opposed)
        if (pins := graph.pinned.get(name)) is not None:
            np.copyto(fields[name], pins, casting="unsafe", where=pins >= 0)
    return fields


def dispersed(
    graph: FactorGraph, options: Options, hard: bool, chains: int, beliefs: dict[str, Array] | None
) -> Fields:
    """Starts for chains that must agree, drawn from `beliefs` if there are any.

    A start that the user gave is the first chain's."""
    plain = replace(options, start={})
    if beliefs is None:
        fields = starts(graph, plain, hard, chains, opposed=True)
    else:
        # Beliefs are too sure, so half of the chains doubt them; on a small grid, wholly.
        powers = 1.0, DOUBT if graph.free_sites > SMALL_GRID else 0.0
        halves = [_believed(graph, plain, hard, -(-chains // 2), beliefs, p) for p in powers]
        paired = {name: np.stack([half[name] for half in halves], axis=1) for name in graph.free}
        fields = {name: a.reshape(-1, *a.shape[2:])[:chains] for name, a in paired.items()}
    if options.start:
        first = {
            name: field[0] if field.ndim > len(graph.shape(name)) else field
            for name, field in options.start.items()
        }
        for name, field in starts(graph, replace(options, start=first), hard, 1).items():
            fields[name] = np.concatenate([field, fields[name][1:]])
    return fields


def constant_starts(
    graph: FactorGraph, options: Options, orbits: dict[str, Array], most: int
) -> list[Fields]:
    """For each symbol, but for those that a symmetry gives, one chain with as much of it as is
    legal. Of too many, those of the lowest energy."""
    firsts = [np.unique(orbits[name]).tolist() for name in graph.free]
    few = math.prod(map(len, firsts)) <= 4 * most
    longest = max(firsts, key=len)
    together = ([each[n % len(each)] for each in firsts] for n in range(len(longest)))
    found, plain = [], replace(options, start={})
    for symbols in itertools.product(*firsts) if few else together:
        fields, costs = {}, {}
        for name, symbol in zip(graph.free, symbols, strict=True):
            pins = graph.pinned.get(name, np.full(graph.shape(name), -1, np.int16))
            kind = position_type(graph.symbols(name))
            fields[name] = np.where(pins < 0, symbol, pins).astype(kind)[None]
            own = (np.arange(graph.symbols(name)) != symbol).astype(np.float32)
            costs[name] = np.broadcast_to(own, (*graph.shape(name), len(own)))
        if graph.hard and score(graph, fields).broken:
            try:
                fields = mended(graph, fields) or legal_starts(graph, plain, 1, costs)
            except NotConverged:  # that preference leads the search astray
                continue
        found.append(fields)
    if len(found) > most:
        found.sort(key=lambda fields: float(np.sum(score(graph, fields).energy)))
    return found[:most]


def neutral_starts(
    graph: FactorGraph, options: Options, chains: int, beliefs: dict[str, Array] | None
) -> Fields:
    """Starts that favour no phase: drawn from `beliefs`, or at random."""
    if beliefs is not None or options.start or (graph.hard and not graph.couplings.sites_connect):
        return dispersed(graph, options, graph.hard, chains, beliefs)
    random, fields = np.random.default_rng(options.key(_STARTS, chains)), {}
    for name in graph.free:
        leaning = SLIGHT * (not has_data(graph, name))
        shape = chains, *graph.shape(name)
        fields[name] = _mixed(random, shape, graph.symbols(name), (leaning,), opposed=True)
        if (pins := graph.pinned.get(name)) is not None:
            np.copyto(fields[name], pins, casting="unsafe", where=pins >= 0)
    return (mended(graph, fields) or legal_starts(graph, options, chains)) if graph.hard else fields


def _believed(
    graph: FactorGraph,
    options: Options,
    hard: bool,
    chains: int,
    beliefs: dict[str, Array],
    power: float,
) -> Fields:
    """Fields drawn site by site from the beliefs, raised to a power."""
    options = replace(options, seed=int(options.key(_STARTS, chains, power < 1)))
    weights = {name: (p > 0) * np.maximum(p, 1e-30) ** power for name, p in beliefs.items()}
    random = np.random.default_rng(options.seed)
    fields = {name: _drawn(random, chains, each) for name, each in weights.items()}
    if not hard:
        return fields
    costs = {name: -np.log(each + 1e-30) for name, each in weights.items()}
    return mended(graph, fields) or legal_starts(graph, options, chains, costs)


def _drawn(random: np.random.Generator, chains: int, weights: Array) -> Array:
    levels = list(itertools.accumulate(np.moveaxis(weights, -1, 0)))
    field = np.zeros((chains, *weights.shape[:-1]), position_type(len(levels)))
    points = random.random(field.shape, np.float32) * levels[-1]
    for level in levels[:-1]:
        field += level <= points
    return field


def _mixed(
    random: np.random.Generator,
    shape: tuple[int, ...],
    symbols: int,
    leanings: tuple[float, ...],
    opposed: bool,
) -> Array:
    """Random symbols, of which each chain's leaning turns a share into its favourite."""
    dtype, chains = position_type(symbols), shape[0]
    turn = random.integers(symbols * len(leanings), size=1 if opposed else chains)
    turn = turn + np.arange(chains)
    favourite: Array = (turn % symbols).astype(dtype)[:, None]
    strength = (turn // symbols if symbols < 3 else turn) % len(leanings)
    below = (256 * np.take(leanings, strength)).astype(np.uint8)[:, None]
    field = np.empty((chains, math.prod(shape[1:])), dtype)
    rows = max(1, PIECE // field.shape[1])
    for row, first in itertools.product(range(0, chains, rows), range(0, field.shape[1], PIECE)):
        some = slice(row, row + rows)
        part = field[some, first : first + PIECE]
        noise = random.bit_generator.random_raw(part.size // 2 + 1).view(np.uint16)
        wide, narrow = noise[: 2 * part.size].reshape(2, *part.shape)
        part[...] = wide * np.uint32(symbols) >> 16
        part += (narrow.astype(np.uint8) < below[some]) * (favourite[some] - part)
    return field.reshape(shape)

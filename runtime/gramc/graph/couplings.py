"""A survey of the factors that join sites: how strong they are, and which symbols are always safe.

Factors go in, and bounds on their values come out. A factor is evaluated for every choice of
symbols at every point, up to a limit on the work. Beyond that, a sample of choices proves nothing:
the bounds are infinite, the factor counts as hard unless its form shows otherwise, and its safe
symbols are only tested.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.costs import site_costs
from gramc.graph.evaluate import COSTS_A_PIECE, Box, box_shape, has_finite_data, pieces
from gramc.graph.factors import MOST_ENTRIES, Factor
from gramc.graph.problem import Problem
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Site

# The limit on one factor's values: `MOST_ENTRIES`, or this many for each point with its own table,
# which takes about as long as a short run of Gibbs sampling.
VALUES_A_POINT = 2**8
MOST_SORTED = 2**18  # choices that are sorted into classes, which takes about a tenth of a second
SAMPLED_A_POINT = 2**6  # choices, beyond the limit; and more, where the points are few


@dataclass
class Couplings:
    """What is known of the factors that read several sites."""

    largest: float = 0.0  # a bound on the size of any coupling's finite values
    swing: float = 0.0  # a bound on how far all couplings together favour one symbol over another
    scale: float = 0.0  # the largest size that was seen, for heuristics
    infinite_data: bool = False
    safe: dict[str, set[int]] = field(default_factory=dict)  # of each field under a hard coupling
    unproved: list[str] = field(default_factory=list)  # factors for which `safe` is only tested

    @property
    def hard(self) -> bool:
        """False only on proof that no coupling forbids anything."""
        return bool(self.safe)

    @property
    def sites_connect(self) -> bool:
        """With a symbol that is always safe to write, single sites lead everywhere through it."""
        return all(self.safe.values())

    @property
    def connectivity(self) -> Literal["proved", "tested", "failed"]:
        """How sure `sites_connect` is."""
        return "failed" if not self.sites_connect else "tested" if self.unproved else "proved"

    @property
    def notes(self) -> list[str]:
        """What qualifies a result that relies on `sites_connect`."""
        return [
            f"`{name}` has too many choices of symbols to try them all. That changes of single "
            "sites reach every legal state was tested on a sample of them, and is not proved."
            for name in dict.fromkeys(self.unproved if self.sites_connect else ())
        ]

    def safe_at(self, factor: Factor) -> list[set[int]]:
        """For each site of a hard factor, the symbols that nothing has yet shown to be unsafe."""
        pairs = zip(factor.fields, factor.counts, strict=True)
        return [self.safe.setdefault(name, set(range(count))) for name, count in pairs]


def local_terms(problem: Problem) -> list[Term]:
    """The terms, and those that stand for rules."""
    return [
        *problem.program.terms,
        *(term for rule in problem.program.rules for term in rule.local or ()),
    ]


def survey(problem: Problem, factors: Sequence[Factor]) -> Couplings:
    found = Couplings()
    # Missing observations are NaN, but their likelihoods never multiply them out.
    found.infinite_data = any(
        (term.kind != "observe" or len(problem.unknowns(term)) > 1)
        and not has_finite_data(problem, term)
        for term in local_terms(problem)
    )
    for factor in factors:
        if len(factor.sites) > 1:
            _examine(factor, found)
    for name, safe in found.safe.items():
        unary = [factor for factor in factors if factor.fields == (name,)]
        if safe and unary:
            allowed = site_costs(problem, name, unary) < math.inf
            settled = (allowed.sum(axis=0) < 2) | (problem.pinned.get(name, -1) >= 0)
            safe -= {symbol for symbol in safe if not (allowed[symbol] | settled).all()}
    return found


def _examine(factor: Factor, found: Couplings) -> None:
    points = math.prod(box_shape(factor.distinct))
    limit = max(MOST_ENTRIES, VALUES_A_POINT * points)
    by_class = (
        factor.varies and factor.choices <= MOST_SORTED and factor.choices * points > COSTS_A_PIECE
    )
    rows = len(factor.classes.examples) if by_class else factor.choices
    if factor.choices > MOST_ENTRIES or rows * points > limit:
        _sample(factor, found, max(SAMPLED_A_POINT, SAMPLED_A_POINT**2 // points))
        return
    least, most = math.inf, -math.inf
    for values in _every_value(factor, by_class):
        low, high = float(values.min()), float(values.max())
        least, most = min(least, low), max(most, high)
        size = max(-low, high) if high < math.inf else _largest_size(values)
        found.largest, found.scale = max(found.largest, size), max(found.scale, size)
        if high == math.inf and any(safe := found.safe_at(factor)) and limit >= 0:
            patterns = _patterns(values < math.inf)
            limit -= factor.choices * len(patterns)
            for bits in patterns[: None if limit >= 0 else 1]:
                _strike_unsafe(bits[factor.classes.of_choice] if by_class else bits, factor, safe)
    found.swing += len(factor.sites) * (most - least) if most < math.inf else math.inf
    if limit < 0:
        found.unproved.append(factor.name)


def _largest_size(values: Array) -> float:
    return float(np.abs(values).max(initial=0, where=values < math.inf))


def _as_chosen(factor: Factor, symbols: Sequence[Array]) -> dict[Site, Array]:
    """Choices along a leading axis, from the symbols at each site."""
    shaped = (each.reshape(-1, *(1,) * len(factor.box)) for each in symbols)
    return dict(zip(factor.sites, shaped, strict=True))


def _every_value(factor: Factor, by_class: bool) -> Iterator[Array]:
    """[choice or class, point], for one part of the factor's box after another."""
    if not by_class:
        for part in pieces(factor.distinct, factor.choices, COSTS_A_PIECE):
            yield factor.table(part).reshape(factor.choices, -1)
        return
    examples = factor.classes.examples
    chosen = _as_chosen(factor, np.unravel_index(examples, factor.counts))
    for part in pieces(factor.box, len(examples), COSTS_A_PIECE):
        yield factor.values(part, chosen).reshape(len(examples), -1)


def _patterns(legal: Array) -> Array:
    """The distinct columns of flags [row, point], eight to a byte: [byte, row]."""
    if legal.shape[1] > 8:
        columns = np.ascontiguousarray(np.packbits(legal, axis=0).T)
        width = columns.shape[1]
        keys = columns.view(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}")
        legal = legal[:, np.unique(keys, return_index=True)[1]]
    return np.packbits(legal, axis=1).T


def _strike_unsafe(legal: Array, factor: Factor, safe: list[set[int]]) -> None:
    """`legal` has a byte of flags for each choice. A symbol is unsafe at a site if it is illegal
    beside some symbols at the other sites with which another symbol is legal."""
    counts = factor.counts
    for site in (site for site, symbols in enumerate(safe) if symbols):
        around = legal.reshape(math.prod(counts[:site]), counts[site], -1)
        own = around.swapaxes(0, 1).reshape(counts[site], -1)
        spoilt = (np.bitwise_or.reduce(own) & ~own).any(axis=1)
        safe[site] -= set(np.flatnonzero(spoilt).tolist())


def _sample(factor: Factor, found: Couplings, size: int) -> None:
    """Tries some choices, from all one symbol to fully mixed, since rules often count symbols."""
    random, counts = np.random.default_rng(0), factor.counts
    mixed, common = random.random(size) ** 2, random.integers(max(counts), size=size)
    drawn = [
        np.where(random.random(size) < mixed, random.integers(n, size=size), common % n)
        for n in counts
    ]
    chosen = _as_chosen(factor, drawn)
    found.largest = found.swing = math.inf
    if not factor.finite:
        found.unproved.append(factor.name)
    for part in pieces(factor.distinct, size):
        values = factor.values(part, chosen)
        found.scale = max(found.scale, _largest_size(values))
        if not factor.finite:
            _try_symbols(factor, part, chosen, values < math.inf, found.safe_at(factor))


def _try_symbols(
    factor: Factor, part: Box, chosen: dict[Site, Array], legal: Array, safe: list[set[int]]
) -> None:
    """Strikes the symbols that make one of some `legal` choices illegal."""
    for site, symbols in zip(factor.sites, safe, strict=True) if not legal.all() else ():
        for symbol in list(symbols):
            if (legal & np.isinf(factor.values(part, chosen | {site: np.array(symbol)}))).any():
                symbols.remove(symbol)

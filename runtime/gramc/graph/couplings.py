"""Looks over a model's couplings with its data: are they valid, how strong, and are any hard?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.costs import site_costs
from gramc.graph.evaluate import (
    Box,
    box_of,
    box_shape,
    checked,
    evaluate,
    has_finite_data,
    pieces,
    varies,
)
from gramc.graph.problem import Problem
from gramc_compiler.ir.program import Site, Term

MOST_CHOICES = {False: 2**18, True: 2**8}  # tried in full, by whether the term varies over the grid
SAMPLED_CHOICES = {False: 2**12, True: 2**6}


@dataclass
class Couplings:
    largest: float = 0.0  # of the finite values that any coupling takes
    swing: float = 0.0  # the most that all couplings together can favour one symbol over another
    infinite_data: bool = False
    safe: dict[str, set[int]] = field(default_factory=dict)  # of each field under a hard coupling

    @property
    def hard(self) -> bool:
        return bool(self.safe)

    @property
    def sites_connect(self) -> bool:
        """With a symbol that is always safe to write, single sites lead everywhere through it."""
        return all(self.safe.values())


def local_terms(problem: Problem) -> list[Term]:
    """The terms, and those that stand for rules."""
    return [
        *problem.program.terms,
        *(term for rule in problem.program.rules for term in rule.local or ()),
    ]


def unary_terms(problem: Problem, name: str) -> list[Term]:
    return [
        term
        for term in local_terms(problem)
        if [site.field for site in problem.unknowns(term)] == [name]
    ]


def survey(problem: Problem) -> Couplings:
    found, random = Couplings(), np.random.default_rng(0)
    for term in local_terms(problem):
        sites, box = problem.unknowns(term), box_of(problem, term.extent)
        finite = has_finite_data(problem, term)
        # Missing observations are NaN, but their likelihoods never multiply them out.
        found.infinite_data |= not finite and (term.kind != "observe" or len(sites) > 1)
        if len(sites) < 2 or box is None:
            continue
        swing = 0.0
        for piece, chosen in _trials(problem, term, box, finite and term.formula.bounded, random):
            values = checked(term, piece, evaluate(problem, term.formula, piece, None, chosen))
            legal = values < math.inf
            found.largest = max(found.largest, np.abs(values).max(initial=0, where=legal))
            swing = max(swing, len(sites) * float(np.ptp(values)) if legal.all() else math.inf)
            for site in sites if not legal.all() else ():
                safe = found.safe.setdefault(site.field, set(range(problem.symbols(site.field))))
                for symbol in list(safe):
                    rewritten = evaluate(
                        problem, term.formula, piece, None, chosen | {site: np.array(symbol)}
                    )
                    if (legal & (rewritten == math.inf)).any():
                        safe.remove(symbol)
        found.swing += swing
    for name, safe in found.safe.items():
        if safe and (terms := unary_terms(problem, name)):
            allowed = site_costs(problem, name, terms) < math.inf
            settled = (allowed.sum(axis=0) < 2) | (problem.pinned.get(name, -1) >= 0)
            safe -= {symbol for symbol in safe if not (allowed[symbol] | settled).all()}
    return found


def _trials(
    problem: Problem, term: Term, box: Box, always_finite: bool, random: np.random.Generator
) -> Iterator[tuple[Box, dict[Site, Array]]]:
    """Choices of symbols at the term's sites, along a leading axis: all, or else a sample."""
    sites, varying = problem.unknowns(term), varies(problem, term.formula)
    counts = [problem.symbols(site.field) for site in sites]
    if varying and always_finite:
        # Only its size is in question, and one random choice at each site tells that.
        for piece in pieces(box):
            drawn = (random.integers(n, size=box_shape(piece), dtype=np.uint16) for n in counts)
            yield piece, dict(zip(sites, drawn, strict=True))
        return
    if math.prod(counts) <= MOST_CHOICES[varying]:
        choices = list(np.unravel_index(np.arange(math.prod(counts)), counts))
    else:
        # From all one symbol to fully mixed, since rules often count their symbols.
        size = SAMPLED_CHOICES[varying]
        mixed, common = random.random(size) ** 2, random.integers(max(counts), size=size)
        choices = [
            np.where(random.random(size) < mixed, random.integers(n, size=size), common % n)
            for n in counts
        ]
    chosen = {
        site: each.reshape(-1, *(1,) * len(box)) for site, each in zip(sites, choices, strict=True)
    }
    for piece in pieces(box, len(choices[0])) if varying else [box]:
        yield piece, chosen

"""Factors: terms bound to the data of one run. Every table of a term is made here."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from gramc.backend.arrays import Array
from gramc.graph.classes import Classes, classes_of
from gramc.graph.evaluate import (
    Box,
    Chosen,
    box_of,
    has_finite_data,
    term_table,
    term_values,
    varies,
)
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.program import Site, Term

MOST_ENTRIES = 2**22  # in the table of one factor at one site


@dataclass(frozen=True, eq=False)
class Factor:
    """A term that reads the unknown `sites`, at each point of `box`."""

    problem: Problem
    term: Term
    sites: tuple[Site, ...]
    box: Box

    @property
    def name(self) -> str:
        return self.term.name

    @property
    def counts(self) -> list[int]:
        """The number of symbols at each site."""
        return [self.problem.symbols(site.field) for site in self.sites]

    @property
    def choices(self) -> int:
        return math.prod(self.counts)

    @cached_property
    def varies(self) -> bool:
        """Whether its table differs from point to point."""
        return varies(self.problem, self.term.formula)

    @cached_property
    def finite(self) -> bool:
        """Whether its form and its data prove that it forbids nothing."""
        return self.term.formula.bounded and has_finite_data(self.problem, self.term)

    @cached_property
    def classes(self) -> Classes:
        """Its choices, sorted into classes that cost the same at every point."""
        return classes_of(self.problem, [self.term], self.box)

    def values(self, part: Box, chosen: Chosen | None, fields: Fields | None = None) -> Array:
        """Costs over `part`, with the symbols in `chosen`, and other sites read from `fields`."""
        return term_values(self.problem, self.term, part, fields, chosen)

    def table(self, part: Box) -> Array:
        """Costs [*symbol at each site, *part], with length 1 along axes that change nothing."""
        return term_table(self.problem, self.term, part)


def factors_of(problem: Problem, terms: Iterable[Term]) -> Iterator[Factor]:
    """Those that read an unknown site, and apply somewhere."""
    for term in terms:
        sites, box = problem.unknowns(term), box_of(problem, term.extent)
        if sites and box is not None:
            yield Factor(problem, term, sites, box)

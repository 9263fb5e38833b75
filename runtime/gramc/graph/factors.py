"""Factors: terms bound to the data of one run.

A problem and its terms go in. Out come their sites and boxes, and their tables on demand.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.classes import Classes, classes_of
from gramc.graph.evaluate import (
    Box,
    Chosen,
    box_of,
    box_shape,
    has_finite_data,
    over,
    pieces,
    term_table,
    term_values,
    varies,
)
from gramc.graph.problem import Fields, Problem
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Site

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
    def fields(self) -> tuple[str, ...]:
        """The field of each site."""
        return tuple(site.field for site in self.sites)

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

    @property
    def distinct(self) -> Box:
        """The points that can have different tables: all, or just the first."""
        return self.box if self.varies else {axis: at[:1] for axis, at in self.box.items()}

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

    def whole_table(self) -> Array:
        """`table` over all of `distinct`, with small temporaries."""
        box = self.distinct
        if not self.varies:
            return self.table(box)
        shape = *self.counts, *box_shape(box)
        require_memory(8 * math.prod(shape), f"the table of `{self.name}`")
        whole = np.empty(shape)
        for part in pieces(box, self.choices):
            at = {a: range(r.start - box[a].start, r.stop - box[a].start) for a, r in part.items()}
            whole[over(at)] = self.table(part)
        return whole


def joint_classes(factors: Sequence[Factor]) -> Classes:
    """Of the sum of factors that have the same sites and the same box."""
    first, *others = factors
    terms = [factor.term for factor in factors]
    return classes_of(first.problem, terms, first.box) if others else first.classes


def factors_of(problem: Problem, terms: Iterable[Term]) -> Iterator[Factor]:
    """Those that read an unknown site, and apply somewhere."""
    for term in terms:
        sites, box = problem.unknowns(term), box_of(problem, term.extent)
        if sites and box is not None:
            yield Factor(problem, term, sites, box)

"""Sorts a term's choices of symbols into classes that cost the same at every site.

`w[i, j] * (C[i, j] != C[i, j+1])` has two classes for any number of labels, so a table of it needs
two numbers a site.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.evaluate import (
    COSTS_A_PIECE,
    Box,
    box_shape,
    pieces,
    tabulate,
    term_values,
    varies,
)
from gramc.graph.problem import Problem
from gramc_compiler.ir.formula import Formula, product
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Site


@dataclass
class Classes:
    """Of the choices at `sites`, in C order, under the sum of some terms that read no others."""

    problem: Problem
    terms: Sequence[Term]
    sites: Sequence[Site]
    box: Box  # just one point, if the terms are the same at all
    of_choice: Array
    examples: Array  # a choice of each class

    @property
    def entries(self) -> int:
        return len(self.examples) * math.prod(box_shape(self.box))

    def table(self) -> Array:
        """[class, point of the box], checked."""
        require_memory(8 * self.entries, f"the table of `{self.terms[0].name}`")
        counts = [self.problem.symbols(site.field) for site in self.sites]
        examples = self.examples.reshape(-1, *(1,) * len(self.box))
        chosen = dict(zip(self.sites, np.unravel_index(examples, counts), strict=True))
        table = np.zeros((len(examples), *box_shape(self.box)))
        for piece in pieces(self.box, len(examples), COSTS_A_PIECE):
            ranges = zip(piece.values(), self.box.values(), strict=True)
            at = [slice(own.start - whole.start, own.stop - whole.start) for own, whole in ranges]
            for term in self.terms:
                table[:, *at] += term_values(self.problem, term, piece, None, chosen)
        return table.reshape(len(examples), -1)


def classes_of(problem: Problem, terms: Sequence[Term], box: Box) -> Classes:
    """Two choices are alike if all parts of the formulas that no data enter are equal for them."""
    sites = problem.unknowns(terms[0])
    choices = math.prod(problem.symbols(site.field) for site in sites)
    one_site = {axis: points[:1] for axis, points in box.items()}
    parts = [
        tabulate(problem, part, sites, one_site).reshape(choices)
        for term in terms
        for part in _steady_parts(problem, term.formula)
    ]
    keys = np.array(parts or [np.zeros(choices)])
    _, examples, of_choice = np.unique(keys, return_index=True, return_inverse=True, axis=1)
    box = box if any(varies(problem, term.formula) for term in terms) else one_site
    return Classes(problem, terms, sites, box, of_choice.ravel(), examples)


def _of_symbols_alone(factor: Formula) -> bool:
    return factor.type == "number" and factor.bounded and not factor.reads_data


def _steady_parts(problem: Problem, formula: Formula) -> Iterator[Formula]:
    """The largest parts that read free fields, and nothing else that varies from site to site."""
    pending, seen = [formula], set()
    while pending:
        node = pending.pop()
        if node in seen or all(site.field in problem.known for site in node.sites):
            continue
        seen.add(node)
        if not varies(problem, node):
            yield node
            continue
        # A product takes these first, so keeping them together changes no rounding.
        first = [each for each in node.operands if node.op == "*" and _of_symbols_alone(each)]
        if not any(varies(problem, each) for each in first):
            pending += [product(*first), *(each for each in node.operands if each not in first)]
        else:
            pending += node.operands

"""Sorts a term's choices of symbols into classes that cost the same at every site.

`w[i, j] * (C[i, j] != C[i, j+1])` has two classes for any number of labels, so a table of it needs
two numbers a site.
"""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.graph.costs import COSTS_A_PIECE
from gramc.graph.evaluate import Box, box_shape, pieces, tabulate, term_values, varies
from gramc.graph.problem import Problem
from gramc_compiler.ir.program import Formula, Site, Term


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


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _steady_parts(problem: Problem, formula: Formula) -> Iterator[Formula]:
    """The largest parts that read free fields, and nothing else that varies from site to site."""
    free = [read for read in formula.reads if read.of_field and read.name not in problem.known]
    function, *wrappers = ast.parse(formula.source).body
    if wrappers:  # they may do anything with the symbols
        yield from (Formula("def formula(symbol):\n    return symbol\n", (read,)) for read in free)
        return
    assert isinstance(function, ast.FunctionDef)
    reads = {each.arg: read for each, read in zip(function.args.args, formula.reads, strict=True)}
    symbolic = {name for name, read in reads.items() if read in free}
    varying = {n for n, read in reads.items() if varies(problem, replace(formula, reads=(read,)))}
    steady_lines = formula.source.splitlines()[:1]

    def parts(node: ast.AST) -> Iterator[Formula]:
        if _names(node) & varying:
            for child in ast.iter_child_nodes(node):
                yield from parts(child)
        elif _names(node) & symbolic:
            source = "\n    ".join([*steady_lines, f"return {ast.unparse(node)}"])
            yield replace(formula, source=source)

    for statement in function.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if _names(value) & varying:
                yield from parts(value)
                varying.add(name)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                steady_lines.append(ast.unparse(statement))
                symbolic |= {name} if _names(value) & symbolic else set()
            case _:
                assert isinstance(statement, ast.Return)
                assert statement.value
                yield from parts(statement.value)

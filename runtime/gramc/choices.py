"""Sorts a term's choices of symbols into classes that cost the same at every site.

`w[i, j] * (C[i, j] != C[i, j+1])` has two classes for any number of labels, so a table of it needs
two numbers a site.
"""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramc.costs import COSTS_A_PIECE
from gramc.evaluate import Box, box_shape, pieces, tabulate, term_values, varies
from gramc.memory import require_memory
from gramc.problem import Array, Problem
from gramc_compiler.program import Formula, Site, Term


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
        require_memory(16 * self.entries, f"the table of `{self.terms[0].name}`")
        counts = [self.problem.symbols(site.field) for site in self.sites]
        examples = self.examples.reshape(-1, *(1,) * len(self.box))
        chosen = dict(zip(self.sites, np.unravel_index(examples, counts), strict=True))
        parts = []
        for piece in pieces(self.box, len(examples), COSTS_A_PIECE):
            total = sum(term_values(self.problem, t, piece, None, chosen) for t in self.terms)
            whole = np.broadcast_to(total, (len(examples), *box_shape(piece)))
            parts.append(whole.reshape(len(examples), -1))
        return np.concatenate(parts, axis=1)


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


def _steady_parts(problem: Problem, formula: Formula) -> Iterator[Formula]:
    """The largest parts that read free fields, and nothing else that varies from site to site."""
    function, *wrappers = ast.parse(formula.source).body
    assert isinstance(function, ast.FunctionDef)
    names = [argument.arg for argument in function.args.args]
    reads = dict(zip(names, formula.reads, strict=False))
    symbolic = {n for n, read in reads.items() if read.of_field and read.name not in problem.known}
    varying = {n for n, read in reads.items() if varies(problem, replace(formula, reads=(read,)))}
    header, steps = formula.source.splitlines()[0], []

    def parts(node: ast.AST) -> Iterator[Formula]:
        used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        if used & varying:
            for child in ast.iter_child_nodes(node):
                yield from parts(child)
        elif used & symbolic:
            source = "\n    ".join([header, *steps, f"return {ast.unparse(node)}"])
            yield replace(formula, source=source)

    if wrappers:  # they may do anything with the symbols
        for read in formula.reads:
            if read.of_field and read.name not in problem.known:
                yield Formula("def formula(symbol):\n    return symbol\n", (read,))
        return
    for statement in function.body:
        assert isinstance(statement, ast.Assign | ast.Return)
        assert statement.value
        used = {each.id for each in ast.walk(statement.value) if isinstance(each, ast.Name)}
        if isinstance(statement, ast.Return) or used & varying:
            yield from parts(statement.value)
        if isinstance(statement, ast.Assign):
            name = ast.unparse(statement.targets[0])
            if used & varying:
                varying.add(name)
            else:
                steps.append(ast.unparse(statement))
                symbolic |= {name} if used & symbolic else set()

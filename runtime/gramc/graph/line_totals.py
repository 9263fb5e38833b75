"""The lines of a joined problem, one by one: its fields go in, and their energies come out."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from gramc.backend import compiled
from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, box_of, box_shape, evaluate, pieces, term_values
from gramc.graph.lets import leading_shape
from gramc.graph.problem import Fields, Problem
from gramc.graph.rules import line_energies, rule_automaton
from gramc.graph.score import constant_energy, constant_part, term_total
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.ir.formula import ONE
from gramc_compiler.ir.passes.join_lines import within_line, within_lines
from gramc_compiler.ir.program import LineRule, Term
from gramc_compiler.ir.reads import Extent


def line_totals(problem: Problem, fields: Fields) -> dict[str, Array]:
    """The terms of each line of a joined problem: [*leading axes of the fields, line]."""
    assert problem.borders is not None
    shape, totals = (*leading_shape(problem, fields), len(problem.borders) - 1), dict[str, Array]()
    parts: list[Term | LineRule] = [*problem.program.terms, *problem.program.rules]
    for part in parts:
        own = (
            _of_term(problem, part, fields)
            if isinstance(part, Term)
            else _of_rule(problem, part, fields)
        )
        totals[part.name] = totals.get(part.name, np.zeros(shape)) + own
    return totals


def constant_energies(problem: Problem) -> Array:
    """`constant_energy`, for each line."""
    assert problem.borders is not None
    return sum(line_totals(constant_part(problem), {}).values(), np.zeros(len(problem.borders) - 1))


def all_constant_energy(problem: Problem) -> float:
    """`constant_energy`, whether or not lines are joined."""
    joined = problem.borders is not None
    return float(constant_energies(problem).sum()) if joined else constant_energy(problem)


def times_counted(problem: Problem, extent: Extent, box: Box) -> Array:
    """At each point: 1, but 0 across a join of lines; or once for each, if it is off their axis."""
    if problem.borders is None:
        return np.ones((1,) * len(box))
    (axis,) = next(iter(problem.program.fields.values())).axes
    if axis not in box:
        return np.full((1,) * len(box), len(problem.borders) - 1.0)
    return evaluate(problem, within_line(ONE, extent, axis), box)


def _of_term(problem: Problem, term: Term, fields: Fields) -> Array:
    assert problem.borders is not None
    (axis,), leading = (
        next(iter(problem.program.fields.values())).axes,
        leading_shape(problem, fields),
    )
    if axis not in term.extent.axes or (box := box_of(problem, term.extent)) is None:
        return term_total(problem, term, fields)[0][..., None]
    term, by_site = within_lines(term, axis), np.zeros((*leading, problem.sizes[axis]))
    others = tuple(n - len(box) for n, own in enumerate(box) if own != axis)
    for piece in pieces(box, math.prod(leading)):
        values = term_values(problem, term, piece, fields, None)
        values = np.broadcast_to(values, (*leading, *box_shape(piece)))
        by_site[..., piece[axis].start : piece[axis].stop] += (
            values.sum(others) if others else values
        )
    return np.add.reduceat(by_site, problem.borders[:-1], axis=-1)


def _of_rule(problem: Problem, rule: LineRule, fields: Fields) -> Array:
    """Lines of one length lie together, and are read in one call."""
    borders = problem.borders
    assert borders is not None
    letters, automaton = (problem.known | fields)[rule.field], rule_automaton(problem, rule)
    changes, found = np.flatnonzero(np.diff(np.diff(borders), prepend=0, append=0)).tolist(), []
    for first, stop in itertools.pairwise(changes):
        words = letters[..., borders[first] : borders[stop]]
        words = words.reshape(*letters.shape[:-1], stop - first, -1)
        found.append(line_energies(automaton, False, words, words.ndim - 1)[0])
    return np.concatenate(found, axis=-1)


def line_sites(problem: Problem) -> Callable[[int], slice]:
    assert problem.borders is not None
    borders = problem.borders.tolist()
    return lambda line: slice(borders[line], borders[line + 1])


def part_of(array: Array, axes: tuple[str, ...], axis: str, sites: slice) -> Array:
    """A view of an array that ends in some axes."""
    return array[(slice(None),) * (array.ndim - len(axes) + axes.index(axis)) + (sites,)]


def one_line(problem: Problem, declarations: Declarations, axis: str, sites: slice) -> Problem:
    """The problem of one data set of a joined one, for its `let`s and measures."""
    program = compiled.program(problem.origin)
    data = {name: each for name, each in problem.data.items() if name not in program.operations}
    for name in (name for name in data if axis in declarations.axes_of(name)):
        data[name] = part_of(data[name], declarations.axes_of(name), axis, sites)
    known = {name: field[sites] for name, field in problem.known.items()}
    sizes = problem.sizes | {axis: sites.stop - sites.start}
    return Problem(program, sizes, data, known, {}, problem.origin)

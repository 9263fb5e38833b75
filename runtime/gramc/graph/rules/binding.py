"""What a `follows` rule comes to under one run's data.

A problem and a rule go in. Out come the fields that it joins, its automaton, and its cuts.
"""

import math
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, box_of, checked, constant, evaluate, over, pieces
from gramc.graph.problem import Fields, Problem
from gramc_compiler.automata.cuts import with_cuts
from gramc_compiler.errors import DataError
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.program import LineRule, Term


def fields_of(problem: Problem, part: Term | LineRule) -> list[str]:
    """The fields that a term or rule joins; none if it is a constant."""
    if isinstance(part, Term):
        applies = box_of(problem, part.extent) is not None
        return [site.field for site in problem.unknowns(part) if applies]
    cutting = fields_of(problem, part.unless) if part.unless else []
    return [part.field, *cutting] if cutting or part.field not in problem.known else []


def rule_automaton(problem: Problem, rule: LineRule) -> Automaton:
    """The automaton, with the penalty in its costs. Under `unless` it reads `2 * symbol + cut`."""
    automaton = rule.automaton
    if rule.penalty:
        weight = constant(problem, rule.penalty)
        if not weight > -math.inf:
            raise DataError(f"the penalty of `{rule.name}` ({rule.span}) is {weight}")
        counts = automaton.cost
        automaton = replace(automaton, cost=np.where(counts > 0, weight, 0.0) * counts)
    return with_cuts(automaton) if rule.unless else automaton


def unless_box(problem: Problem, rule: LineRule) -> Box | None:
    """The sites of the rule's field at which its condition can be read."""
    if not rule.unless:
        return None
    axes = problem.program.fields[rule.field].axes
    return box_of(problem, replace(rule.unless.extent, axes=axes))


def cuts(problem: Problem, rule: LineRule, fields: Fields) -> Array:
    """Whether the line is cut after each site, with the leading axes of any free fields read."""
    shape, box = problem.shape(rule.field), unless_box(problem, rule)
    if not (rule.unless and box):
        return np.zeros(shape, bool)
    names = {site.field for site in problem.unknowns(rule.unless)}
    leading = np.broadcast_shapes(*(fields[n].shape[: -len(problem.shape(n))] for n in names))
    found = np.zeros(leading + shape, bool)
    for piece in pieces(box, math.prod(leading)):
        values = evaluate(problem, rule.unless.formula, piece, fields)
        found[over(piece)] = checked(rule.unless, piece, values) != 0
    return found

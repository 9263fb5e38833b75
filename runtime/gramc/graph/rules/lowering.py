"""Binds `follows` rules to one run's data, and lowers `unless`.

A problem goes in, and its bound rules come out. Each `unless` becomes a hidden binary field of
cuts, a hard factor that ties those to the condition, and an automaton over (symbol, cut).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gramc.graph.evaluate import box_shape, box_slices
from gramc.graph.factors import Factor, factors_of
from gramc.graph.problem import Problem
from gramc.graph.rules.binding import fields_of, rule_automaton, unless_box
from gramc.graph.rules.windows import refuse_windows
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.passes.cuts import with_cut_field
from gramc_compiler.ir.passes.unfold_mirrors import unfolded
from gramc_compiler.ir.program import LineRule, Term


@dataclass(frozen=True, eq=False)
class BoundRule:
    """An automaton that each line along an axis must follow, where something in it is unknown."""

    problem: Problem
    rule: LineRule  # as it was written
    cut: str | None = None  # the hidden field that is 1 where a line is cut after a site
    ties: tuple[Factor, ...] = ()  # forbid a cut to differ from its condition, where that is read

    @property
    def name(self) -> str:
        return self.rule.name

    @property
    def axis(self) -> str:
        return self.rule.axis

    @property
    def fields(self) -> tuple[str, ...]:
        """Each gives one digit of the automaton's letters."""
        return (self.rule.field, self.cut) if self.cut else (self.rule.field,)

    @cached_property
    def automaton(self) -> Automaton:
        """The automaton over `fields`, with the penalty in its costs."""
        return rule_automaton(self.problem, self.rule)

    @cached_property
    def hard(self) -> bool:
        return not self.rule.penalty or bool(np.isinf(self.automaton.cost).any())

    @cached_property
    def local(self) -> tuple[Factor, ...] | None:
        """Factors that have all of its energy and need no cuts, if there are such."""
        terms = self.rule.local
        if terms is None or not all(map(self.problem.unknowns, terms)):
            return None
        return tuple(factors_of(self.problem, terms))


def bind_rules(problem: Problem) -> tuple[Problem, tuple[BoundRule, ...]]:
    """The problem with fields for its cuts, which has the same energy; and its rules."""
    refuse_windows(problem)
    lowered, bound = problem, []
    for number, rule in enumerate(problem.program.rules):
        if fields_of(problem, rule) and rule.unless:
            lowered, cut, ties = _with_cuts(lowered, number)
            bound.append(BoundRule(problem, rule, cut, tuple(factors_of(lowered, ties))))
        elif fields_of(problem, rule):
            bound.append(BoundRule(problem, rule))
    return lowered, tuple(bound)


def _with_cuts(problem: Problem, number: int) -> tuple[Problem, str, list[Term]]:
    """Lowers the `unless` of one rule. Also returns the name of its cuts, and their ties."""
    program, pinned = problem.program, problem.pinned
    rules, rule = list(program.rules), program.rules[number]
    cut, tie, condition = with_cut_field(rule, program.fields[rule.field])
    rules[number] = replace(rule, unless=condition, local=None)
    shape, box = problem.shape(rule.field), unless_box(problem, rule)
    if box is None or box_shape(box) != shape:
        pins = np.zeros(shape, np.int16)  # no cut where the condition would read off the grid
        if box:
            pins[box_slices(box)] = -1
        pinned = pinned | {cut.name: pins}
    ties = unfolded(tie, problem.sizes)
    fields, terms = program.fields | {cut.name: cut}, (*program.terms, *ties)
    program = replace(program, fields=fields, terms=terms, rules=tuple(rules))
    return replace(problem, program=program, pinned=pinned), cut.name, ties

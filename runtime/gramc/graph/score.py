"""The energy of given fields, term by term, and the values of `let`s."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import (
    Box,
    box_of,
    box_shape,
    checked,
    evaluate,
    pieces,
    place,
    quick_total,
)
from gramc.graph.lets import leading_shape
from gramc.graph.operations import worked_out
from gramc.graph.problem import Fields, Problem
from gramc.graph.rules import fields_of, rule_energy
from gramc_compiler.errors import Infeasible
from gramc_compiler.ir.program import LineRule, Term

QUICK_PIECE = 2**21  # quick totals have few temporaries, and each piece has a fixed cost in Python


@dataclass
class Score:
    terms: dict[str, Array]  # over the leading axes of the fields
    energy: Array
    broken: str | None  # the first hard rule that is broken, and where


def _sums(
    problem: Problem, term: Term, box: Box, fields: Fields, chains: int
) -> Iterator[tuple[Array | float, str | None]]:
    """A term's sums over the parts of a box, each with the place at which it is infinite."""
    for large in pieces(box, values=QUICK_PIECE) if chains == 1 else [box]:
        quick = quick_total(problem, term.formula, large, fields) if chains == 1 else None
        if quick is not None and math.isfinite(quick):
            yield quick, None
            continue
        for piece in pieces(large, chains):
            values = evaluate(problem, term.formula, piece, fields)
            sites = values.shape[values.ndim - len(piece) :]
            with np.errstate(all="ignore"):
                part = values.reshape(*values.shape[: values.ndim - len(piece)], -1).sum(axis=-1)
            finite = np.isfinite(part).all()
            where = None if finite else place(piece, np.isinf(checked(term, piece, values)))
            yield part * (math.prod(box_shape(piece)) // math.prod(sites)), where


def term_total(problem: Problem, term: Term, fields: Fields) -> tuple[Array, str | None]:
    """A term's sum over its extent, and where it is first infinite."""
    leading = leading_shape(problem, fields)
    total, broken = np.zeros(leading), None
    box = box_of(problem, term.extent)
    for part, where in () if box is None else _sums(problem, term, box, fields, math.prod(leading)):
        total, broken = total + part, broken or where
    return total, broken


def term_mean(problem: Problem, term: Term, fields: Fields) -> Array:
    """A term's mean over the sites where it applies."""
    box = box_of(problem, term.extent)
    return term_total(problem, term, fields)[0] / (
        math.nan if box is None else math.prod(box_shape(box))
    )


def score(problem: Problem, fields: Fields) -> Score:
    zero = np.zeros(leading_shape(problem, fields))
    found = Score({}, zero, None)
    parts: list[Term | LineRule] = [*problem.program.terms, *problem.program.rules]
    for part in parts:
        if isinstance(part, Term):
            total, where = term_total(problem, part, fields)
        else:
            total, where = rule_energy(problem, part, fields)
        found.terms[part.name] = found.terms.get(part.name, zero) + total
        found.energy = found.energy + total
        if where is not None and found.broken is None:
            found.broken = f"`{part.name}` ({part.span}) is broken {where.strip()}".strip()
    return found


def constant_part(problem: Problem) -> Problem:
    """With just the terms and rules that read no free field."""
    program = problem.program
    terms = tuple(term for term in program.terms if not fields_of(problem, term))
    rules = tuple(rule for rule in program.rules if not fields_of(problem, rule))
    return replace(problem, program=replace(program, terms=terms, rules=rules))


def constant_energy(problem: Problem) -> float:
    return float(score(constant_part(problem), {}).energy)


def check_given(problem: Problem) -> None:
    """Refuses a problem whose data and known fields already break a hard rule."""
    for term in problem.program.terms:
        if not problem.unknowns(term) and (where := term_total(problem, term, {})[1]) is not None:
            raise Infeasible(f"what was given breaks `{term.name}` ({term.span}){where}")
    for rule in problem.program.rules:
        settled = rule.field in problem.known and not (
            rule.unless and problem.unknowns(rule.unless)
        )
        if settled and (where := rule_energy(problem, rule, {})[1]) is not None:
            raise Infeasible(f"what was given breaks `{rule.name}` ({rule.span}) {where}")


def recorded(problem: Problem, name: str, fields: Fields) -> float:
    """The mean of a let over its sites, or of a term a site of its grid; and over the chains."""
    if let := problem.program.lets.get(name):
        problem = worked_out(problem, fields, only_for=[let])
        return float(term_mean(problem, let, fields).mean())
    parts = [
        term_total(problem, term, fields)[0]
        / math.prod(problem.sizes[axis] for axis in term.extent.axes)
        for term in problem.program.terms
        if term.name == name
    ]
    parts += [
        rule_energy(problem, rule, fields)[0] / math.prod(problem.shape(rule.field))
        for rule in problem.program.rules
        if rule.name == name
    ]
    return float(np.mean(sum(parts)))

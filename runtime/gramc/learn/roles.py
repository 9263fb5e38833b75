"""What each fitted param does in a model, and so how it can be estimated.

Declarations, a problem and names go in. Out comes a `Role` for each, or the reason to refuse it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.evidence.gradient import slopes
from gramc.graph.problem import Problem
from gramc.learn.families import FAMILIES
from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import AHEAD, Declarations, names_in, weights_in
from gramc_compiler.errors import DataError
from gramc_compiler.ir.formula import Formula
from gramc_compiler.syntax import tree

MOST_SCORED = 512  # entries of a param whose M-step solves a dense system


@dataclass(frozen=True)
class Role:
    constraint: str | None  # "positive" or "stochastic", as written or as its place demands
    prior: tuple[Array, Array] | None  # the mean and sd of each entry, if the file gives them
    # A param of the observations' distributions alone has an M-step on pooled data, which is
    # "table", "mean", "spread" or "scoring". Any other is a weight, and follows its gradient.
    step: str | None = None
    linear: bool = False  # whether the energy is linear in this weight
    in_grammar: bool = False  # whether it is itself a grammar's weight
    of_lengths: bool = False  # whether each of its rows weighs the lengths of a run


def entry_of(formula: Formula) -> str | None:
    """The array of which the formula is just an entry, if it is."""
    array = formula.operands[0] if formula.op == "lookup" else formula
    return str(array.value.name) if array.op == "read" and not array.value.of_field else None


def reads(formula: Formula, name: str) -> bool:
    return any(read.name == name for read in formula.reads)


def _uses(problem: Problem, name: str) -> Iterator[tuple[str, bool]]:
    """For each argument of a distribution that reads it: its step, and if it must be positive."""
    for observation in problem.program.observations:
        family = FAMILIES.get(observation.distribution)
        for place, argument in enumerate(observation.arguments):
            if not reads(argument, name):
                continue
            if family is None:
                yield "table" if observation.table == name else "gradient", False
            elif entry_of(argument) == name:
                yield family.closed[place] or "scoring", family.positive[place]
            else:
                yield "scoring", False


def _prior(param: tree.Param, problem: Problem) -> tuple[Array, Array] | None:
    if not isinstance(param.prior, tree.Call):
        return None
    name, (mean, sd) = param.name.text, map(Constants(problem.data), param.prior.arguments)
    shape = problem.data[name].shape
    try:
        found: Any = np.broadcast_to(mean, shape), np.broadcast_to(sd, shape)
    except ValueError:
        raise DataError(f"the prior of `{name}` does not suit its shape, {shape}") from None
    if not (np.isfinite(mean).all() and (np.isfinite(sd) & (sd > 0)).all()):
        raise DataError(f"the prior of `{name}` needs a finite mean, and a finite sd above 0")
    return found[0], found[1]


def written_role(declarations: Declarations, problem: Problem, name: str) -> Role:
    """As far as the param's own line says."""
    param = declarations.declared[name]
    assert isinstance(param, tree.Param)
    mark = param.constraint.text if param.constraint else None
    return Role(None if mark == AHEAD else mark, _prior(param, problem))


def _role(declarations: Declarations, problem: Problem, name: str, names: list[str]) -> Role | None:
    program, param = problem.program, declarations.declared[name]
    assert isinstance(param, tree.Param)
    own = written_role(declarations, problem, name)
    written, prior = own.constraint, own.prior
    terms = [term for term in program.terms if reads(term.formula, name)]
    cuts = [rule.unless for rule in program.rules if rule.unless]
    for term in (*(t for t in terms if t.kind in ("forbid", "expect")), *cuts):
        if reads(term.formula, name):
            raise DataError(
                f"`{name}` cannot be fitted, since `{term.name}` ({term.span}) has no slope by it. "
                "Give its value, or `choose` it."
            )
    penalties = [r.penalty for r in program.rules if r.penalty and reads(r.penalty, name)]
    grammars = [declarations.declared[rule.grammar] for rule in program.rules]
    weights = [w for each in grammars for w in weights_in(each) if name in names_in(w)]
    if not (terms or penalties or weights):
        return None
    # Where only some entries must be positive, the search keeps those in range instead.
    entries = [isinstance(w, tree.Index) and w.name == param.name for w in weights]
    bare = param.name in weights or (bool(weights) and all(entries) and not (terms or penalties))
    uses = list(_uses(problem, name))
    steps, positive = {step for step, _ in uses}, bool(uses) and all(sign for _, sign in uses)
    needed = "stochastic" if "table" in steps else "positive" if positive or bare else None
    constraint = needed if needed == "stochastic" else written or needed
    step = steps.pop() if len(steps) == 1 and not prior and constraint == needed else "scoring"
    pooled = not (penalties or weights) and all(term.kind == "observe" for term in terms)
    if pooled and step in ("table", "mean", "spread"):
        return Role(constraint, prior, step)
    formulas = [*(term.formula for term in terms), *penalties]
    derived = [slope for each in formulas for _, _, slope in slopes(each, [name])]
    if not (derived or weights):
        raise DataError(
            f"`{name}` cannot be fitted, since it only moves jumps of `{terms[0].name}` "
            f"({terms[0].span}). Give its value, or `choose` it."
        )
    small = problem.data[name].size <= MOST_SCORED and constraint != "stochastic"
    if pooled and small and all(step != "gradient" for step, _ in uses):
        return Role(constraint, prior, "scoring")
    linear = not weights and not any(reads(slope, other) for slope in derived for other in names)
    runs = bare and not terms and all(Constants(problem.data)(w).ndim == 1 for w in weights)
    return Role(constraint, prior, None, linear, bare, runs)


def roles_of(declarations: Declarations, problem: Problem, names: list[str]) -> dict[str, Role]:
    """Of those that the energy reads. The problem's sums must have been written out."""
    found = {name: _role(declarations, problem, name, names) for name in names}
    return {name: role for name, role in found.items() if role}

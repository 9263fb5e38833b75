"""Fields on a circle: a problem goes in, and is refused unless its energy is periodic in them."""

import math

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import box_of, box_shape, evaluate, pieces
from gramc.graph.problem import Problem
from gramc_compiler.errors import SourceError
from gramc_compiler.ir.formula import read
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Read

TRIALS = 2**12  # random arguments of a term, or one for each of its sites if those are more
ROUNDING = 1e-9  # of a term's values: far above what the rounding of 2π does to them
_HINT = "Write it with `cos` and `sin`, as in `-cos(a[t] - y[t])`, or declare the field `real`."


def angle_fields(problem: Problem) -> list[str]:
    """The unknown ones."""
    return [name for name in problem.free_reals if problem.program.reals[name].circular]


def refuse_aperiodic(problem: Problem) -> None:
    """Tries every term at random arguments, with each angle in turn wound on by whole turns."""
    program = problem.program
    if not (angles := {name for name, field in program.reals.items() if field.circular}):
        return
    terms = problem.all_terms
    for each in program.operations_behind(terms):
        if each.operand in angles:
            raise SourceError(
                f"`{each.operator}` of the angle `{each.operand}` changes when it gains 2π",
                each.span,
                "Apply it to a `let` of the angle's `cos` or `sin`.",
            )
        terms += [program.lets[each.operand]] if each.operand in program.lets else []
    for term in terms:
        for angle in (each for each in term.formula.reads if each.name in angles):
            if not _is_periodic(problem, term, angle):
                raise SourceError(
                    f"`{angle.name}` is an angle, but this changes when it gains 2π",
                    term.span,
                    _HINT,
                )


def _is_periodic(problem: Problem, term: Term, angle: Read) -> bool:
    if (box := box_of(problem, term.extent)) is None:
        return True
    random, program = np.random.default_rng(0), problem.program
    trials = -(-TRIALS // math.prod(box_shape(box)))
    data: dict[str, Array] = {}
    fields: dict[str, Array] = {}
    for each in term.formula.reads:
        shape = trials, *problem.shape_on(tuple(slot.axis for slot in each.placed))
        if each.of_field:
            fields[each.name] = random.integers(problem.symbols(each.name), size=shape)
        elif (field := program.reals.get(each.name)) and field.circular:
            data[each.name] = random.uniform(-math.pi, math.pi, shape)
        elif each.kind == "data" and each.name not in problem.data:
            data[each.name] = random.exponential(size=shape)
    turns = Read("data", "whole turns", angle.slots)
    data[turns.name] = 2 * math.pi * random.choice([-2, -1, 1, 2], data[angle.name].shape)
    wound = term.formula.replaced({read(angle): read(angle) + read(turns)})
    problem = problem.with_data(data)
    for piece in pieces(box, trials):
        before, after = (evaluate(problem, each, piece, fields) for each in (term.formula, wound))
        sizes = np.abs(before[np.isfinite(before)])
        slack = ROUNDING * (np.median(sizes) if sizes.size else 0)
        if not np.allclose(before, after, ROUNDING, slack, equal_nan=True):
            return False
    return True

"""The stand-in for an endless grid: a model and its data in, a factor graph with room for every
term out. What could differ from site to site, or with the grid's size, is refused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.graph.bind import bind, bind_params
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.graph.operations import refuse_unsolvable
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Program, Term

LONGEST_REACH = 64  # sites; a bond would have at least 2⁶⁴ states


def not_uniform(name: str, fault: str) -> DataError:
    return DataError(f"`capacity` needs a model that is the same everywhere, but `{name}` {fault}")


def at_the_border(term: Term, axes: tuple[str, ...]) -> bool:
    """Whether it stands at fixed positions, and so has no share in an endless grid."""
    return not set(axes) <= set(term.extent.axes)


def _axes(program: Program) -> tuple[str, ...]:
    if program.reals or not program.fields:
        raise DataError("`capacity` needs fields, and that all of them are discrete")
    if program.expectations:
        raise DataError("`capacity` cannot solve for an `expect`. Write a weight in an `energy`.")
    for rule in (rule for rule in program.rules if rule.long_windows):
        raise DataError(f"`{rule.name}` has a `count` window that is too long for an automaton")
    axes = next(iter(program.fields.values())).axes
    if len(axes) > 2 or any(set(each.axes) != set(axes) for each in program.fields.values()):
        raise DataError("`capacity` needs fields that all have the same one or two axes")
    return axes


def endless_graph(declarations: Declarations, given: Mapping[str, Any]) -> FactorGraph:
    """Of the model without its observations. The sizes of the fields' axes are ignored."""
    program = compiled.program(bind_params(declarations, given)[1])
    axes = _axes(program)
    for name, value in given.items():
        if (kind := declarations.kinds[name]) in ("field", "observation"):
            raise not_uniform(name, "was given")
        if kind == "input" and np.ndim(value) and {*declarations.axes_of(name)} & {*axes}:
            raise not_uniform(name, "is an array. Give it one number.")
    terms = [term for term in program.terms if term.kind != "observe"]
    terms += [rule.unless for rule in program.rules if rule.unless]
    for operation in program.operations_behind(terms):
        if not operation.reduces or {*operation.summed_axes} & {*axes}:
            raise not_uniform(operation.name, "depends on the size of the grid")
        terms.append(program.lets[operation.operand])
    reach = 0
    for term in terms:
        for read, slot in ((r, s) for r in term.formula.reads for s in r.placed if s.axis in axes):
            if read.kind == "index" or declarations.kinds.get(read.name) == "param":
                raise not_uniform(term.name, f"changes along {slot.axis}")
            reach = max(reach, abs(slot.offset))
    if reach > LONGEST_REACH:
        raise DataError(f"this model reaches too far for `capacity`: {reach:,} sites")
    problem = bind(declarations, {**given, **dict.fromkeys(axes, 4 * reach + 8)}, needs_data=False)
    refuse_unsolvable("sample", graph := factor_graph(problem.prior()))
    return graph

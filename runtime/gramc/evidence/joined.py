"""`evidence` of lines that lie end to end: a joined problem in, and each line's log Z out.

A gradient by an array that the lines share has a first axis of lines.
"""

import math
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.evidence.dependence import Dependence, checked_names
from gramc.evidence.gradient import Gradient, add_slopes, needed_for, slopes
from gramc.evidence.tasks import plain_gradient, prior_of
from gramc.exact.lines.expectations import of_line
from gramc.exact.lines.groups import lines_of, why_not_exact
from gramc.graph.evaluate import box_of
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.line_totals import constant_energies, line_sites, part_of
from gramc.graph.operations import forgetting
from gramc.graph.problem import Problem
from gramc.graph.rewrite import for_solvers, with_sums_written_out
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.ir.formula import Formula, read
from gramc_compiler.ir.passes.join_lines import within_lines
from gramc_compiler.ir.reads import Read, Slot

LINE = "the line"  # the number of each site's own


def _log_z(
    problem: Problem, axis: str, varied: dict[str, bool], options: Options
) -> tuple[Array, Gradient] | None:
    """`varied` tells of each name whether it lies along the axis. None if this way cannot serve."""
    written = with_sums_written_out(forgetting(problem, varied), varied)
    graph = for_solvers(written, varied).as_a(FactorGraph)
    penalties = (rule.penalty for rule in graph.program.rules if rule.penalty)
    if why_not_exact(graph) or any(slopes(each, varied) for each in penalties):
        return None
    assert problem.borders is not None
    lengths, temperature = np.diff(problem.borders), options.temperature[-1]
    numbers = np.arange(len(lengths))
    shapes = {
        n: (len(lengths),) * (not varied[n]) + graph.data[n].shape
        for n in varied.keys() & graph.data
    }
    require_memory(32 * sum(map(math.prod, shapes.values())), "a gradient for each data set")
    gradient = {name: np.zeros(shape) for name, shape in shapes.items()}

    def of_own_line(entry: Formula) -> Formula:
        table, *indices = entry.operands if entry.op == "lookup" else [entry]
        if varied[table.value.name]:
            return entry
        wider = replace(table.value, slots=(None, *table.value.slots))
        return Formula("lookup", read(wider), read(Read("data", LINE, (Slot(axis),))), *indices)

    # What is the same at every site is added once for each line, as if that were one site.
    by_site = graph.with_data({LINE: numbers.repeat(lengths)})
    by_line = replace(graph.with_data({LINE: numbers}), sizes=graph.sizes | {axis: len(lengths)})
    each_line = {axis: range(len(lengths))}
    log_z, needed = -constant_energies(graph) / temperature, needed_for(graph, varied)
    for line in lines_of(graph):
        own, at_points, totals, _ = of_line(line, needed, options)
        log_z += own
        for factor, weights in at_points.items():
            formula = within_lines(factor.term, axis).formula
            add_slopes(gradient, by_site, formula, factor.sites, factor.box, weights, of_own_line)
        for factor, weights in totals.items():
            add_slopes(
                gradient,
                by_line,
                factor.term.formula,
                factor.sites,
                each_line,
                weights,
                of_own_line,
            )
    for term in graph.program.terms:
        if not graph.unknowns(term) and (box := box_of(graph, term.extent)) is not None:
            over, box = (by_site, box) if axis in box else (by_line, each_line | box)
            formula = within_lines(term, axis).formula
            add_slopes(gradient, over, formula, (), box, np.ones((1,) * len(box)), of_own_line)
    return log_z, {name: each / -temperature + 0.0 for name, each in gradient.items()}


def line_evidence(
    declarations: Declarations,
    given: Container[str],
    problem: Problem,
    axis: str,
    asked: object,
    options: Options,
) -> tuple[dict[str, list[Any]], dict[str, Callable[[int], Any]]] | None:
    """Each line's numbers, and how to make its gradients."""
    names = checked_names(declarations, asked)
    dependence, sites = Dependence(declarations, given, problem, names), line_sites(problem)
    if dependence.grammars.expressions:
        return None
    varied = {name: axis in declarations.axes_of(name) for name in dependence.varied}
    found, prior = _log_z(problem, axis, varied, options), prior_of(problem)
    of_prior = _log_z(prior, axis, varied, options) if prior and found else found
    if not (found and of_prior):
        return None

    def of_one(gradient: Gradient, line: int) -> Gradient:
        own = {
            name: np.array(
                part_of(each, declarations.axes_of(name), axis, sites(line))
                if varied[name]
                else each[line]
            )
            for name, each in gradient.items()
        }
        dependence.through_defaults(own)
        return {name: own[name] for name in names}

    def of_likelihood(line: int) -> dict[str, object]:
        own, others = of_one(found[1], line), of_one(of_prior[1], line)
        return plain_gradient({name: own[name] - others[name] for name in names})

    with np.errstate(invalid="ignore"):
        columns = {"value": found[0].tolist(), "log_likelihood": (found[0] - of_prior[0]).tolist()}
    return columns, {
        "gradient": lambda line: plain_gradient(of_one(found[1], line)),
        "likelihood_gradient": of_likelihood,
    }

"""Joins lines for a fit: data sets go in, and fewer problems with the same likelihood come out."""

from collections.abc import Sequence
from dataclasses import replace

from gramc.exact.lines.groups import lines_of, why_not_exact
from gramc.exact.lines.ragged import ShortLines
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.joined import DataSet, joinable_lines
from gramc.graph.operations import forgetting
from gramc.graph.problem import Problem
from gramc.graph.rewrite import for_solvers, with_sums_written_out
from gramc.learn.labels import broken_rule
from gramc.solving import Options
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import GramError
from gramc_compiler.ir.program import Program


def _serves(program: Program, axis: str, first: DataSet) -> bool:
    observations = program.observations
    if any(rule.penalty for rule in program.rules):  # which given fields pay across joins
        return False
    moving = all(s.anchor == "site" for each in observations for s in each.extent.slots)
    return moving and all(axis in each.extent.axes for each in observations)


def joined_for_fit(
    declarations: Declarations, data_sets: Sequence[DataSet]
) -> dict[int, Problem | None]:
    """By the number of its first data set, each joined problem; and None for its others."""
    found: dict[int, Problem | None] = {}
    for _, lines in joinable_lines(declarations, data_sets, _serves):
        try:
            problem = lines.bound(needs_data=True)
            names = declarations.to_fit(lines.data_sets[0])
            written = with_sums_written_out(forgetting(problem, names), names)
            graph = for_solvers(written, names).as_a(FactorGraph)
            prior = for_solvers(replace(written, known={}, pinned={}), names).as_a(FactorGraph)
            legal = not broken_rule(written, Options(0, 1))
        except (
            GramError,
            ShortLines,
        ):  # which a data set on its own will name, unless a join caused it
            continue
        if legal and all(
            not why_not_exact(each)
            and all(line.trellis.head <= lines.lengths[-1] for line in lines_of(each))
            for each in (graph, prior)
        ):
            found |= dict.fromkeys(lines.numbers) | {min(lines.numbers): problem}
    return found

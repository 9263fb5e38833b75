"""Joins lines for EM: data sets go in, and fewer problems with the same likelihood come out."""

from collections.abc import Sequence

from gramc.exact.lines.groups import lines_of, why_not_exact
from gramc.graph.factor_graph import factor_graph
from gramc.graph.joined import DataSet, joinable_lines
from gramc.graph.problem import Problem
from gramc.graph.score import check_given
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import GramError
from gramc_compiler.ir.program import Program


def _serves(program: Program, axis: str, first: DataSet) -> bool:
    """Tables are fitted from counts alone, where other params need each line's own start."""
    observations = program.observations
    moving = all(s.anchor == "site" for each in observations for s in each.extent.slots)
    return moving and all(each.table and axis in each.extent.axes for each in observations)


def joined_for_fit(
    declarations: Declarations, data_sets: Sequence[DataSet]
) -> dict[int, Problem | None]:
    """By the number of its first data set, each joined problem; and None for its others."""
    found: dict[int, Problem | None] = {}
    for _, lines in joinable_lines(declarations, data_sets, _serves):
        try:
            graph = factor_graph(problem := lines.bound(needs_data=True))
            check_given(problem.prior())
        except GramError:  # which a data set on its own will name, unless a join caused it
            continue
        if not why_not_exact(graph) and all(
            line.trellis.head <= lines.lengths[-1] for line in lines_of(graph)
        ):
            found |= dict.fromkeys(lines.numbers) | {min(lines.numbers): problem}
    return found

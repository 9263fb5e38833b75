"""What TRW-S and belief propagation share: beliefs at each site, and the lines that renew them.

A factor graph goes in. Sweeps over its lines change the beliefs, and report on each family.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.threads import run_team
from gramc.exact.lines.line import NotLines
from gramc.graph.cost_levels import cost_levels
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.messages.beliefs import Beliefs, largest_finite
from gramc.messages.bundles import Task
from gramc.messages.cover import Cover
from gramc.messages.family import Family
from gramc.messages.placing import ParallelLines
from gramc.messages.walk import width_of

# In typical costs; or for sum-product, in nats.
LARGEST_IN_FLOAT32 = 1000.0  # couplings above this would blur the typical costs beside them
SPREAD_IN_FLOAT32 = 100.0  # of a site's own costs, on average. More would loosen the bound
RANGE_IN_FLOAT32 = (
    1e15  # of the typical cost, either side of 1, so that nothing under- or overflows
)
LARGEST_WEIGHED_IN_FLOAT32 = 6.0  # sum-product needs range too, and hard rules need the most
# Sites. With fewer, float32 would round by more than the gap that is asked for, and all models
# share one kernel in float64. From here on a model's kernel does not depend on its size.
FEWEST_IN_FLOAT32 = 2**10
UNROLLED_WIDTHS = range(2, 17)
ARCS_A_THREAD, ARCS_A_BARRIER = 2**17, 2**13  # of bundles. With fewer, a thread would not pay


def _shared_width(families: list[ParallelLines]) -> int:
    """The width that one unrolled kernel could serve them all with, or else 0."""
    widths = {width_of(lines.trellis) if lines.trellis.length > 1 else 0 for lines in families}
    return max(widths) if len(widths) == 1 and max(widths) in UNROLLED_WIDTHS else 0


@once_per_graph
def _cover_or_reason(graph: FactorGraph) -> Cover | str:
    try:
        return Cover(graph)
    except NotLines as reason:
        return str(reason)


def why_not_messages(graph: FactorGraph) -> str | None:
    found = _cover_or_reason(graph)
    return found if isinstance(found, str) else None


def _decisive(graph: FactorGraph) -> float:
    """A site's own cost that no neighbours could outweigh, or infinity."""
    stencils = all(
        len(site.slots) == len(factor.box) and all(slot.anchor == "site" for slot in site.slots)
        for factor in graph.factors
        if len(factor.sites) > 1
        for site in factor.sites
    )
    return 2 * graph.couplings.swing or math.inf if stencils and not graph.rules else math.inf


class MessageNetwork:
    """The beliefs of a factor graph, and the families of lines that cover it."""

    def __init__(
        self, graph: FactorGraph, temperature: float | None = None, ceiling: float | None = None
    ) -> None:
        """With a temperature it is for sum-product, and without for min-plus. Raises `NotLines`.

        With a `ceiling` it is in float64, and finite costs above that are lowered to it, so that
        they round no others away. A bound on what is left is a bound on the model."""
        if isinstance(cover := _cover_or_reason(graph), str):
            raise NotLines(cover)
        found, problem = graph.couplings, graph.with_cuts
        of_rules = [largest_finite(np.abs(rule.automaton.cost)) for rule in graph.rules]
        largest = max([found.largest, *of_rules])
        self.hard = found.hard or bool(graph.rules)
        self.sites = sum(math.prod(problem.shape(name)) for name in cover.fields)
        large, self.lowered = self.sites >= FEWEST_IN_FLOAT32, ceiling is not None
        unit, own_ceiling = 1.0, math.inf
        if temperature is None:
            unit = cost_levels(graph).typical or largest or 1.0
            own_ceiling = min(ceiling or math.inf, _decisive(graph))
            narrow = largest <= LARGEST_IN_FLOAT32 * unit and not self.lowered
            narrow &= 1 / RANGE_IN_FLOAT32 < unit < RANGE_IN_FLOAT32
        else:
            narrow = not self.hard and largest <= LARGEST_WEIGHED_IN_FLOAT32 * temperature
        narrow &= large

        self.beliefs = beliefs = Beliefs(problem, cover.fields)
        lines = list(cover.lines(beliefs))
        width = _shared_width(lines) if large else 0
        binary = temperature is None and not self.hard and width == 2
        binary &= all(graph.symbols(name) == 2 for name in graph.free) and not graph.pinned
        fill = partial(beliefs.fill, cover.unary, temperature or 1.0, own_ceiling)
        fill(np.float32 if narrow else np.float64, binary)
        fits = beliefs.spread <= SPREAD_IN_FLOAT32 * unit * self.sites
        if (narrow and not fits) or (binary and beliefs.forbids):
            fill(np.float32 if narrow and fits else np.float64, binary and not beliefs.forbids)
        self.ceiling = ceiling or max(largest, beliefs.spread)  # no finite cost is above it
        self.families = [
            Family(each, beliefs, temperature, width, ceiling or math.inf) for each in lines
        ]
        arcs, batches = sum(f.arcs for f in self.families), sum(f.batches for f in self.families)
        self._most_threads = max(1, arcs // max(ARCS_A_THREAD, batches * ARCS_A_BARRIER))

    def run(self, threads: int, tasks: Sequence[Task]) -> list[tuple[float, float]]:
        """Takes each family in turn through its task, and returns their reports."""
        members = min(threads, self._most_threads)

        def attend(member: int, barrier: Array) -> None:
            for family, task in zip(self.families, tasks, strict=True):
                family.run(task, member, members, barrier)

        run_team(attend, members)
        return [family.report() for family in self.families]

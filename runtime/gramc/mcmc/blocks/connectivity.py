"""Whether resampling blocks can lead from any legal configuration to any other.

That cannot be decided in general. So it is tested on small grids with the same hard rules.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from gramc.constraints.legal import solver_of
from gramc.graph.cells import Grid
from gramc.graph.factor_graph import FactorGraph
from gramc.mcmc.blocks.across import memory
from gramc.mcmc.blocks.listings import Listing, connects, listing, small_listings
from gramc.mcmc.blocks.regions import islands, regions
from gramc.mcmc.blocks.shapes import Shape

# Run-length (2,4), whose rules reach over four sites, first defeats strips of two at 8×8.
ROOM_BEYOND_REACH = 4


@dataclass(frozen=True)
class Verdict:
    """Whether blocks connect the legal configurations, and the reason."""

    connectivity: Literal["proved", "tested", "failed"]
    reason: str
    convincing: bool = False  # a proof, or a test on grids large enough for the rules to bite
    tried: bool = True


class ConnectivityTest:
    """Tries blocks on small grids that have the model's hard rules."""

    def __init__(self, graph: FactorGraph, grid: Grid) -> None:
        self.graph, self.grid = graph, grid
        self._tangled = False  # whether hard rules join fields that have different axes
        self._hard = [clause for clause in grid.clauses if clause.hard]
        joined = {rule.axis for rule in grid.rules if rule.hard}
        for clause in self._hard:
            shared = set.intersection(*(set(offsets) for _, offsets in clause.cells))
            joined |= {axis for axis in clause.box if clause.span(axis) or axis not in shared}
            self._tangled |= shared != set(clause.box)
        # The axes along which hard rules join sites.
        self.joined = [axis for axis, size in grid.sizes.items() if axis in joined and size > 1]

    def _span(self, axis: str) -> int:
        """The longest reach of a hard clause, but for those that join fixed positions."""
        return max((c.span(axis) for c in self._hard if len(c.box.get(axis, ())) > 1), default=0)

    @cached_property
    def _wanted(self) -> dict[str, int]:
        """The sizes of a grid that would make a convincing test."""
        wanted = {}
        for axis in self.joined:
            rules = [rule for rule in self.grid.rules if rule.hard and rule.axis == axis]
            memories = [memory(rule.automaton) for rule in rules]
            size = self.grid.sizes[axis]
            reach = max([self._span(axis), *(size if n is None else n for n in memories)])
            wanted[axis] = min(size, reach + ROOM_BEYOND_REACH * (reach > 1))
        return wanted

    @cached_property
    def _has_safe_symbols(self) -> bool:
        local = all(rule.local is not None for rule in self.graph.program.rules)
        return local and self.graph.couplings.connectivity == "proved"

    @cached_property
    def _whole(self) -> Listing | None:
        return listing(solver_of(self.graph))

    @cached_property
    def _small(self) -> list[list[Listing]]:
        """For each region that has legal configurations by itself."""
        each = (small_listings(self.graph, self._wanted, r) for r in regions(self.grid))
        return [listings for listings in each if listings]

    @cached_property
    def _islands(self) -> str:
        return islands(self.grid)

    def _tells(self, small: Grid, shapes: Sequence[Shape]) -> bool:
        """A small grid tells nothing if a block covers it, or if a hard clause does not fit."""
        return all(
            small.sizes[axis] > max(self._span(axis), *(s.widths.get(axis, 0) for s in shapes))
            or small.sizes[axis] == self.grid.sizes[axis]
            for axis in self.joined
        )

    def _pass_islands(self, listed: Listing, shapes: Sequence[Shape]) -> bool:
        if self._islands == "large":
            # The test holds a single cell, which stands for these only if no block surrounds it.
            shapes = [
                replace(s, widths={a: min(n, 2) for a, n in s.widths.items()}) for s in shapes
            ]
        return self._islands == "none" or connects(listed, shapes, self.joined, held=True)

    def are_apart(self, shapes: Sequence[Shape]) -> bool:
        """Whether no hard rule joins one block to another."""
        return not self._tangled and all(
            s.spans(self.grid, a) for s in shapes for a in self.joined if a in (*s.widths, s.long)
        )

    def most_held(self, axis: str) -> int:
        """How many columns of strips along a ring may keep their values, at either of two
        opposite places, while the strips still make every move that a test relies on."""
        if axis not in self.joined or self._whole:
            return 0
        size = self.grid.sizes[axis]
        tested = [listed.grid.sizes[axis] for each in self._small for listed in each]
        return size // 2 - max(tested, default=size)

    def verdict(self, shapes: Sequence[Shape]) -> Verdict:
        grid, joined = self.grid, self.joined
        if self.are_apart(shapes):
            return Verdict("proved", "no hard rule joins one block to another", convincing=True)
        if self._has_safe_symbols:
            return Verdict("proved", "some symbol is always safe to write", convincing=True)
        if self._whole:
            if not connects(self._whole, shapes, joined):
                return Verdict("failed", "they leave the legal configurations in separate pieces")
            reason = f"they join all {len(self._whole.solutions):,} legal configurations"
            return Verdict("proved", reason, convincing=True)

        telling = [[one for one in each if self._tells(one.grid, shapes)] for each in self._small]
        if not (telling and all(telling)):
            reason = "no grid large enough to test them on has few enough configurations"
            return Verdict("failed", reason, tried=False)
        for listed in (one for each in reversed(telling) for one in each):
            kind = "periodic grid" if grid.periodic & set(joined) else "grid"
            small = f"a {kind} of {'×'.join(str(listed.grid.sizes[axis]) for axis in joined)}"
            pieces = f"they leave the legal configurations of {small} in separate pieces"
            if not connects(listed, shapes, joined):
                return Verdict("failed", pieces)
            if not self._pass_islands(listed, shapes):
                return Verdict("failed", f"{pieces} when sites inside it are fixed, as here")
        large = all(
            each[-1].grid.sizes[a] >= n for each in telling for a, n in self._wanted.items()
        )
        reason = f"they join all {len(listed.solutions):,} legal configurations of {small}"
        return Verdict("tested", reason, convincing=large)

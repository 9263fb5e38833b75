"""Chooses the blocks for a model: the smallest that can reach every legal configuration."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gramc.exact.lines.tables import needs
from gramc.exact.trellis import TrellisTooLarge
from gramc.graph.cells import Grid
from gramc.graph.factor_graph import FactorGraph, once_per_graph
from gramc.graph.tabulate import grid_of
from gramc.mcmc.blocks.connectivity import ConnectivityTest, Verdict
from gramc.mcmc.blocks.factors import Block
from gramc.mcmc.blocks.shapes import Shape
from gramc_compiler.errors import DataError

# Arcs a step. One exact draw of the whole grid stands in for hundreds of sweeps.
ARCS_FOR_THE_WHOLE, ARCS_FOR_A_BLOCK, ARCS_AT_LAST = 2**11, 2**13, 2**17
MOST_ROWS = 2**22  # of choices, at 64 bytes each
MOST_PHASES = 64
WIDEST_STRIP = 4
HELD_ONE_IN = 8  # columns of a ring, at most


@dataclass(frozen=True)
class BlockChoice:
    """The blocks that a model gets, and whether they connect its legal configurations."""

    grid: Grid
    blocks: list[Block]
    verdict: Verdict

    @property
    def exact(self) -> bool:
        """Whether one block is the whole model."""
        block = self.blocks[0]
        return len(self.blocks) == 1 and all(block.shape.spans(self.grid, a) for a in block.axes)

    @property
    def name(self) -> str:
        names = dict.fromkeys(str(block.shape) for block in self.blocks)
        return "the whole grid" if self.exact else " and ".join(names)


class Chooser:
    """Builds and tests blocks for one model, from small to large."""

    def __init__(self, graph: FactorGraph) -> None:
        self.grid = grid = grid_of(graph)
        if grid.untabulated:
            raise DataError(
                f"`{grid.untabulated[0]}` reads too many sites to be resampled in blocks"
            )
        families: dict[frozenset[str], list[str]] = {}
        for name, field in grid.fields.items():
            families.setdefault(frozenset(field.axes), []).append(name)
        self.families = [tuple(names) for names in families.values()]
        self.judge = ConnectivityTest(graph, grid)
        self.joined = self.judge.joined

    def _widths(self, names: tuple[str, ...], width: int) -> dict[str, int]:
        axes, sizes = self.grid.fields[names[0]].axes, self.grid.sizes
        return {axis: min(width, sizes[axis]) if axis in self.joined else 1 for axis in axes}

    def strips(self, width: int) -> list[Shape]:
        shapes = []
        for names in self.families:
            widths = self._widths(names, width)
            for long in [axis for axis in widths if axis in self.joined] or list(widths):
                shapes.append(Shape(names, {a: n for a, n in widths.items() if a != long}, long))
        return shapes

    def tiles(self, side: int) -> list[Shape]:
        return [Shape(names, self._widths(names, side)) for names in self.families]

    def whole(self) -> list[Shape]:
        """One strip, along a free axis if it can, since a ring squares the states."""
        sizes = {axis: self.grid.sizes[axis] for axis in self.grid.fields[self.families[0][0]].axes}
        long = max(sizes, key=lambda axis: sizes[axis] * (1 if axis in self.grid.periodic else 2))
        del sizes[long]
        return [Shape(self.families[0], sizes, long)] if len(self.families) == 1 else []

    def _block(self, shape: Shape, most_arcs: int, apart: bool) -> Block:
        """Opened, if it lies around a ring and loses no way between configurations by that."""
        grid, long = self.grid, shape.long
        whole = all(shape.spans(grid, axis) for axis in shape.widths)
        if long is None or long not in grid.periodic or whole:
            return Block(grid, shape, most_arcs)
        if not apart:
            return Block(grid, shape, most_arcs, self.judge.most_held(long))
        block = Block(grid, shape, most_arcs, grid.sizes[long] // HELD_ONE_IN)
        suits = len(block.openings) == 1 or block.forgets_its_holds
        return block if suits else Block(grid, shape, most_arcs)

    def built(self, shapes: Sequence[Shape], most_arcs: int = ARCS_FOR_A_BLOCK) -> list[Block]:
        """The blocks of some shapes; nothing, if any is too large."""
        if any(math.prod(s.widths.values()) * len(s.fields) > MOST_PHASES for s in shapes):
            return []
        # A block has to hold at least its grammars.
        most_arcs = max([most_arcs, *(4 * len(rule.automaton.cost) for rule in self.grid.rules)])
        try:
            apart = self.judge.are_apart(shapes)
            blocks = [self._block(shape, most_arcs, apart) for shape in shapes]
        except TrellisTooLarge:
            return []
        fit = all(
            t.arcs <= most_arcs * t.phases
            and needs(t, t.length, choosing=True).choices <= MOST_ROWS
            for t in (block.trellis for block in blocks)
        )
        return blocks if fit else []

    def ladders(self) -> Iterator[Iterator[list[Shape]]]:
        yield (self.strips(width) for width in range(1, WIDEST_STRIP + 1))
        longest = 4 * WIDEST_STRIP if len(self.joined) == 1 else WIDEST_STRIP + 1
        yield (self.tiles(side) for side in range(1, longest + 1))

    def _climb(self, ladder: Iterator[list[Shape]]) -> BlockChoice | None:
        """The first blocks that pass, or else the last that could be built and tested."""
        tried = None
        for shapes in ladder:
            if not (blocks := self.built(shapes)):
                break
            if tried and tried.verdict.connectivity == "tested":
                # That test was on too small a grid, so take one size more than passed it.
                return replace(tried, blocks=blocks)
            verdict = self.judge.verdict(shapes)
            if tried and not verdict.tried:
                break
            tried = BlockChoice(self.grid, blocks, verdict)
            if verdict.convincing:
                break
        return tried

    def choose(self) -> BlockChoice:
        exact = Verdict("proved", "each sweep is an exact draw", convincing=True)
        if blocks := self.built(self.whole(), ARCS_FOR_THE_WHOLE):
            return BlockChoice(self.grid, blocks, exact)
        failed = None
        for tried in map(self._climb, self.ladders()):
            if tried and tried.verdict.connectivity != "failed":
                return tried
            failed = failed or tried
        if blocks := self.built(self.whole(), ARCS_AT_LAST):
            return BlockChoice(self.grid, blocks, exact)
        if failed is None:
            raise DataError("the fields at one site have too many combinations to be resampled")
        return failed


@once_per_graph
def choice_for(graph: FactorGraph) -> BlockChoice:
    return Chooser(graph).choose()


def describe(graph: FactorGraph) -> str:
    choice = choice_for(graph)
    states = max(block.trellis.states for block in choice.blocks)
    return (
        f"{choice.name}, on a trellis of up to {states:,} states; "
        f"connectivity {choice.verdict.connectivity}: {choice.verdict.reason}"
    )

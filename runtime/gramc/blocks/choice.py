"""Chooses the blocks for a model: the smallest that can reach every legal configuration."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

from gramc.blocks.across import memory
from gramc.blocks.connectivity import Listing, connects, islands, listing, small_listings
from gramc.blocks.factors import Block
from gramc.blocks.grid import Grid, grid_of
from gramc.blocks.legal import solver_of
from gramc.blocks.shapes import Shape
from gramc.lines.tables import message_rows
from gramc.problem import Problem
from gramc_compiler.errors import DataError
from gramc_compiler.trellis import TrellisTooLarge

Connectivity = Literal["proved", "tested", "failed"]

# Arcs a step. One exact draw of the whole grid stands in for hundreds of sweeps.
ARCS_FOR_THE_WHOLE, ARCS_FOR_A_BLOCK, ARCS_AT_LAST = 2**11, 2**13, 2**17
MOST_ROWS = 2**22  # of choices, at 64 bytes each
MOST_PHASES = 64
WIDEST_STRIP = 4
# Run-length (2,4), whose rules reach over four sites, first defeats strips of two at 8×8.
ROOM_BEYOND_REACH = 4
UNTESTED = "no grid large enough to test them on has few enough configurations"


@dataclass(frozen=True)
class Choice:
    grid: Grid
    blocks: list[Block]
    connectivity: Connectivity
    reason: str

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
    def __init__(self, problem: Problem) -> None:
        self.problem, self.grid = problem, grid_of(problem)
        grid = self.grid
        if grid.untabulated:
            raise DataError(
                f"`{grid.untabulated[0]}` reads too many sites to be resampled in blocks"
            )
        families: dict[frozenset[str], list[str]] = {}
        for name, sheet in grid.sheets.items():
            families.setdefault(frozenset(sheet.axes), []).append(name)
        self.families = [tuple(names) for names in families.values()]
        self.tangled = False  # whether hard rules join fields that have different axes
        joined = {rule.axis for rule in grid.rules if rule.hard}
        for clause in grid.clauses:
            if clause.hard:
                shared = set.intersection(*(set(offsets) for _, offsets in clause.cells))
                joined |= {axis for axis in clause.box if clause.span(axis) or axis not in shared}
                self.tangled |= shared != set(clause.box)
        self.joined = [axis for axis in grid.sizes if axis in joined and grid.sizes[axis] > 1]

    def _widths(self, names: tuple[str, ...], width: int) -> dict[str, int]:
        axes, sizes = self.grid.sheets[names[0]].axes, self.grid.sizes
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
        sizes = {axis: self.grid.sizes[axis] for axis in self.grid.sheets[self.families[0][0]].axes}
        long = max(sizes, key=lambda axis: sizes[axis] * (1 if axis in self.grid.periodic else 2))
        del sizes[long]
        return [Shape(self.families[0], sizes, long)] if len(self.families) == 1 else []

    def built(self, shapes: Sequence[Shape], most_arcs: int = ARCS_FOR_A_BLOCK) -> list[Block]:
        """Nothing, if any is too large."""
        if any(math.prod(s.widths.values()) * len(s.fields) > MOST_PHASES for s in shapes):
            return []
        # A block has to hold at least its grammars.
        most_arcs = max([most_arcs, *(4 * len(rule.automaton.cost) for rule in self.grid.rules)])
        try:
            blocks = [Block(self.grid, shape, most_arcs) for shape in shapes]
        except TrellisTooLarge:
            return []
        fit = all(
            t.arcs <= most_arcs * t.phases and message_rows(t, t.length) <= MOST_ROWS
            for t in (block.trellis for block in blocks)
        )
        return blocks if fit else []

    @cached_property
    def listed(self) -> Listing | None:
        return listing(solver_of(self.problem))

    @cached_property
    def small(self) -> list[Listing]:
        return small_listings(self.problem, self.wanted)

    def _reach(self, axis: str) -> int:
        """Of the hard rules, but for those that join fixed positions."""
        clauses = [c for c in self.grid.clauses if c.hard and len(c.box.get(axis, ())) > 1]
        return max((clause.span(axis) for clause in clauses), default=0)

    @cached_property
    def wanted(self) -> dict[str, int]:
        """The sizes of a grid that would make a convincing test."""
        reach = {axis: self._reach(axis) for axis in self.joined}
        for rule in self.grid.rules:
            if rule.hard and rule.axis in reach:
                reach[rule.axis] = max(reach[rule.axis], memory(rule.automaton) or 0)
        room = {axis: ROOM_BEYOND_REACH * (n > 1) for axis, n in reach.items()}
        return {a: min(self.grid.sizes[a], n + room[a]) for a, n in reach.items()}

    def _convincing(self, choice: Choice) -> bool:
        if choice.connectivity != "tested":
            return choice.connectivity == "proved"
        return all(self.small[-1].grid.sizes[axis] >= size for axis, size in self.wanted.items())

    def _tells(self, small: Grid, shapes: Sequence[Shape]) -> bool:
        """A small grid tells nothing if a block covers it, or if a hard clause does not fit."""
        for axis in self.joined:
            needed = [self._reach(axis), *(shape.widths.get(axis, 0) for shape in shapes)]
            if small.sizes[axis] <= max(needed) and small.sizes[axis] < self.grid.sizes[axis]:
                return False
        return True

    def verdict(self, shapes: Sequence[Shape]) -> tuple[Connectivity, str]:
        grid, joined = self.grid, self.joined
        axes = [
            (shape, axis)
            for shape in shapes
            for axis in joined
            if axis in (*shape.widths, shape.long)
        ]
        if not self.tangled and all(shape.spans(grid, axis) for shape, axis in axes):
            return "proved", "no hard rule joins one block to another"
        if self.listed:
            if connects(self.listed, shapes, joined):
                return (
                    "proved",
                    f"they join all {len(self.listed.solutions):,} legal configurations",
                )
            return "failed", "they leave the legal configurations in separate pieces"
        telling = [listed for listed in self.small if self._tells(listed.grid, shapes)]
        if not telling:
            return "failed", UNTESTED
        for listed in telling:
            size = "×".join(str(listed.grid.sizes[axis]) for axis in joined)
            torus = " periodic" if grid.periodic & set(joined) else ""
            pieces = (
                f"they leave the legal configurations of a{torus} grid of {size} in separate pieces"
            )
            if not connects(listed, shapes, joined):
                return "failed", pieces
            if not self._pass_islands(listed, shapes):
                return "failed", f"{pieces} when sites inside it are fixed, as they are here"
        return "tested", f"they join all {len(listed.solutions):,} legal configurations of {size}"

    @cached_property
    def _islands(self) -> str:
        return islands(self.grid)

    def _pass_islands(self, listed: Listing, shapes: Sequence[Shape]) -> bool:
        if self._islands == "large":
            # The test holds a single cell, which stands for these only if no block can surround it.
            shapes = [
                replace(s, widths={a: min(n, 2) for a, n in s.widths.items()}) for s in shapes
            ]
        return self._islands == "none" or connects(listed, shapes, self.joined, held=True)

    def ladders(self) -> Iterator[Iterator[list[Shape]]]:
        yield (self.strips(width) for width in range(1, WIDEST_STRIP + 1))
        longest = 4 * WIDEST_STRIP if len(self.joined) == 1 else WIDEST_STRIP + 1
        yield (self.tiles(side) for side in range(1, longest + 1))

    def choose(self) -> Choice:
        if blocks := self.built(self.whole(), ARCS_FOR_THE_WHOLE):
            return Choice(self.grid, blocks, "proved", "each sweep is an exact draw")
        widest = None
        for ladder in self.ladders():
            tried = passed = None
            for shapes in ladder:
                if not (blocks := self.built(shapes)):
                    break
                # Where the test was on too small a grid, take one size more than passed it.
                if passed:
                    return replace(
                        passed, blocks=blocks, reason=f"{passed.reason}, even if narrower"
                    )
                verdict = self.verdict(shapes)
                if tried and verdict[1] == UNTESTED:
                    break
                tried = Choice(self.grid, blocks, *verdict)
                if self._convincing(tried):
                    return tried
                passed = tried if tried.connectivity == "tested" else None
            if passed:
                return passed
            widest = widest or tried
        if blocks := self.built(self.whole(), ARCS_AT_LAST):
            return Choice(self.grid, blocks, "proved", "each sweep is an exact draw")
        if widest is None:
            raise DataError("the fields at one site have too many combinations to be resampled")
        return widest


_choices: WeakKeyDictionary[Problem, Choice] = WeakKeyDictionary()


def choice_for(problem: Problem) -> Choice:
    if problem not in _choices:
        _choices[problem] = Chooser(problem).choose()
    return _choices[problem]


def describe(problem: Problem) -> str:
    choice = choice_for(problem)
    states = max(block.trellis.states for block in choice.blocks)
    return (
        f"{choice.name}, on a trellis of up to {states:,} states; "
        f"connectivity {choice.connectivity}: {choice.reason}"
    )

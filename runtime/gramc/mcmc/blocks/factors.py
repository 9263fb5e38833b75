"""The trellis of a block: what lies wholly inside it is fixed, and the rest is read at run time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.trellis import (
    Track,
    TrellisFactor,
    TrellisTooLarge,
    Variable,
    build_trellis,
    only_equal,
)
from gramc.graph.cells import Clause, Grid
from gramc.graph.rules import BoundRule
from gramc.mcmc.blocks import across
from gramc.mcmc.blocks.shapes import Shape

WORDS_AN_ARC = 32  # how much larger than the limit on arcs a table across the block may be


@dataclass(frozen=True)
class Contact:
    """One way for a clause to meet the block."""

    clause: Clause
    shift: dict[str, int]  # its place: from the block's column on the block's axes, else from 0
    inside: tuple[bool, ...]  # for each of its cells
    factor: TrellisFactor
    along: str = ""  # an axis that the block lacks,
    repeats: int = 1  # on which so many places in a row meet it alike


@dataclass(frozen=True)
class Crossing:
    """One line of a rule, which passes through a column of the block."""

    rule: BoundRule
    offset: dict[str, int]  # of its first cell in the block
    factor: TrellisFactor


class Block:
    """Raises `TrellisTooLarge`.

    Closing a strip around a ring squares its states. So if no more than `most_held` columns decide
    its state, it is opened instead: those keep their values, and come at both of its ends.
    """

    def __init__(self, grid: Grid, shape: Shape, most_arcs: int, most_held: int = 0) -> None:
        self.grid, self.shape, self._most_arcs = grid, shape, most_arcs
        self.axes = grid.fields[shape.fields[0]].axes
        self._length = grid.sizes[shape.long] if shape.long else 1
        self.cells = [(name, offset) for offset in shape.offsets() for name in shape.fields]
        self._phases = {(name, *at.values()): n for n, (name, at) in enumerate(self.cells)}
        self._corners = shape.corners(grid)
        self.reach = dict.fromkeys(shape.widths, 0)
        self.contacts: list[Contact] = []
        self.crossings: list[Crossing] = []
        self._fixed: list[TrellisFactor] = []
        self._tracks: list[Track] = []
        for rule in grid.rules:
            if rule.fields[0] in shape.fields:
                self._add_rule(rule)
        for clause in (*(grid.unary(name) for name in shape.fields), *grid.clauses):
            self._add_clause(clause)
        varying = [part.factor for parts in (self.contacts, self.crossings) for part in parts]
        ring, held = shape.long in grid.periodic, self._deciding_columns(self._fixed + varying)
        self._held = held if ring and held and held <= most_held else 0
        self.openings = [0, self._length // 2] if self._held else [0]  # sweeps take them in turn
        self.trellis = build_trellis(
            [grid.fields[name].symbols for name, _ in self.cells],
            self._fixed + varying,
            self._tracks,
            self._length + self._held,
            "endless" if self._held else "ring" if ring else "free",
            most_arcs,
        )

    def _deciding_columns(self, factors: list[TrellisFactor]) -> int | None:
        """How many columns always decide the state after them. None if no number does."""
        memories = [across.memory(track.automaton) for track in self._tracks]
        known = [memory for memory in memories if memory is not None]
        reaches = [factor.reach for factor in factors]
        return max([0, *known, *reaches]) if known == memories else None

    @property
    def forgets_its_holds(self) -> bool:
        """Whether anything can be drawn at one opening, whatever is held at the other."""
        mild = (len(c.factor.variables) == 1 and not c.clause.hard for c in self.contacts)
        return all(mild) and self.trellis.forgets_within(self._length // 2 - self._held)

    def holds(self, opening: int) -> Iterator[Contact]:
        """What keeps the values of the columns from one of the `openings`."""
        if not (self._held and self.shape.long):
            return
        box = {axis: range(self.grid.sizes[axis]) for axis in self.axes}
        box[self.shape.long] = range(opening, opening + self._held)
        for phase, (name, offset) in enumerate(self.cells):
            cell, symbols = (name, dict.fromkeys(self.axes, 0)), self.grid.fields[name].symbols
            table = only_equal(symbols).reshape(symbols, symbols, *[1] * len(box))
            clause = Clause(name, (cell, cell), box, table)
            yield Contact(
                clause, cell[1] | offset, (True, False), TrellisFactor((Variable(phase),))
            )

    def _phase(self, name: str, at: dict[str, int]) -> int | None:
        """The phase of the cell at some offsets from the corner; None if it is outside."""
        if name not in self.shape.fields:
            return None
        grid = self.grid
        wrapped = (
            at[a] % grid.sizes[a] if a in grid.periodic else at[a] for a in self.shape.widths
        )
        return self._phases.get((name, *wrapped))

    def _add_rule(self, rule: BoundRule) -> None:
        grid, axis = self.grid, rule.axis
        if axis == self.shape.long:
            for offset in self.shape.offsets():
                phases = tuple(self._phases[name, *offset.values()] for name in rule.fields)
                self._tracks.append(Track(rule.automaton, phases))
            return
        size, width, memory = (
            grid.sizes[axis],
            self.shape.widths[axis],
            across.memory(rule.automaton),
        )
        reach = size if memory is None else memory
        whole = width == size or (axis in grid.periodic and width + reach > size)
        if rule.automaton.symbols ** (size if whole else width) > WORDS_AN_ARC * self._most_arcs:
            raise TrellisTooLarge(self._most_arcs)
        self.reach[axis] = max(self.reach[axis], reach)
        tables = [across.as_clause(grid, rule)] if whole else across.as_windows(grid, rule)
        for clause in tables:
            self._add_clause(clause)
        possible = across.stretches(grid, rule, width)
        for offset in self.shape.offsets():
            if not offset[axis]:
                places = [(offset | {axis: index}).values() for index in range(width)]
                line = tuple(
                    Variable(self._phases[name, *at]) for at in places for name in rule.fields
                )
                for count in range(1, len(line) + 1):
                    beginnings = possible.min(axis=tuple(range(count, len(line))))
                    self._fixed.append(TrellisFactor(line[:count], beginnings))
                if not tables:
                    self.crossings.append(Crossing(rule, offset, TrellisFactor(line)))

    def _runs(self, clause: Clause) -> tuple[str, dict[int, int]]:
        """The clause's longest axis that the block lacks, if any; and by its first place, the
        length of each run of places on it within which no index wraps."""
        lacking = [axis for axis in clause.box if axis not in self.axes]
        if not lacking:
            return "", {}
        axis = max(lacking, key=lambda axis: len(clause.box[axis]))
        sites, size = clause.box[axis], self.grid.sizes[axis]
        wraps = {-offsets.get(axis, 0) % size for _, offsets in clause.cells}
        borders = sorted({sites.start, sites.stop, *(n for n in wraps if n in sites)})
        return axis, {first: stop - first for first, stop in itertools.pairwise(borders)}

    def _shifts(self, clause: Clause) -> Iterator[dict[str, int]]:
        """The clause's places that might touch a column, and lie on the grid for some block."""
        own = [offsets for name, offsets in clause.cells if name in self.shape.fields]
        choices: dict[str, list[int]] = {}
        along, runs = self._runs(clause)
        for axis, sites in clause.box.items():
            if axis in self.shape.widths:
                hits = {n - at[axis] for at in own for n in range(self.shape.widths[axis])}
                if axis in self.grid.periodic:
                    hits = {hit % self.grid.sizes[axis] for hit in hits}
                choices[axis] = [
                    hit for hit in sorted(hits) if self._on_grid(clause, axis, hit).any()
                ]
            elif axis == self.shape.long:
                choices[axis] = [0]
            else:
                choices[axis] = list(runs if axis == along else sites)
        return (dict(zip(choices, at, strict=True)) for at in itertools.product(*choices.values()))

    def _on_grid(self, clause: Clause, axis: str, shift: int) -> Array:
        return self.grid.within(clause, axis, np.array(self._corners[axis]) + shift)[1]

    def _add_clause(self, clause: Clause) -> None:
        long, count = self.shape.long, len(clause.cells)
        if not clause.table.any() or all(name not in self.shape.fields for name, _ in clause.cells):
            return
        for axis in self.reach:
            self.reach[axis] = max(self.reach[axis], clause.span(axis))
        constant = all(length == 1 for length in clause.table.shape[count:])
        along, runs = self._runs(clause)
        for shift in self._shifts(clause):
            phases = [
                self._phase(name, {axis: shift[axis] + n for axis, n in offsets.items()})
                for name, offsets in clause.cells
            ]
            met = [
                (phase, offsets[long] if long else 0)
                for phase, (_, offsets) in zip(phases, clause.cells, strict=True)
                if phase is not None
            ]
            if not met:
                continue
            last = max(offset for _, offset in met)
            factor = TrellisFactor(tuple(Variable(phase, last - offset) for phase, offset in met))
            everywhere = all(self._on_grid(clause, a, shift[a]).all() for a in self._corners)
            if long:
                shift[long] = -last
                fitting = self._length - (0 if long in self.grid.periodic else factor.reach)
                everywhere &= len(clause.box[long]) == fitting
            if constant and everywhere and len(met) == count:
                table = clause.table.reshape(clause.table.shape[:count])
                self._fixed.append(TrellisFactor(factor.variables, table))
            else:
                inside = tuple(phase is not None for phase in phases)
                repeats = runs[shift[along]] if along else 1
                self.contacts.append(Contact(clause, shift, inside, factor, along, repeats))

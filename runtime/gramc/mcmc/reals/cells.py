"""Cells: the sites of some fields that move as one, such as a label and the values under it.

A problem and some axes go in. Each point of those axes is a cell, with every site that lies there.
"""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, box_of, box_shape, window
from gramc.graph.problem import Fields, Problem
from gramc.graph.rules import fields_of
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Read, Slot

MOST_JOINED = 5  # cells in one term, whose table has an entry for each subset of them
Place = tuple[Slot, ...]  # of a cell, as seen from a term


def long_axes(problem: Problem, name: str) -> tuple[str, ...]:
    return tuple(a for a in problem.program.all_fields[name].axes if problem.sizes[a] > 1)


class Cells:
    """Of those among `names` that have all the `axes`. With no axes there is one cell."""

    def __init__(self, problem: Problem, names: Iterable[str], axes: tuple[str, ...]) -> None:
        self.problem, self.axes = problem, axes
        fields = problem.program.all_fields
        self.names = [name for name in names if set(axes) <= set(fields[name].axes)]
        self.count = math.prod(problem.shape_on(axes))
        self._numbers = np.arange(self.count).reshape(problem.shape_on(axes))
        self.of_site = {
            name: self.at(tuple(map(Slot, axes)), self._grid(fields[name].axes))
            for name in self.names
        }

    def _grid(self, axes: tuple[str, ...]) -> Box:
        return {axis: range(self.problem.sizes[axis]) for axis in axes}

    def at(self, place: Place, box: Box) -> Array:
        """The number of the cell at a place, from each site of a box."""
        return np.broadcast_to(window(self.problem, self._numbers, place, box), box_shape(box))

    def place(self, read: Read) -> Place:
        slots = {slot.axis: slot for slot in read.placed}
        return tuple(slots[axis] for axis in self.axes)

    def places(self, term: Term) -> tuple[Place, ...]:
        return tuple(sorted({self.place(r) for r in term.formula.reads if r.name in self.names}))

    @cached_property
    def terms(self) -> list[tuple[Term, Box]]:
        """Those that read a cell, each with where it applies."""
        program = self.problem.program
        terms = (*program.terms, *(term for rule in program.rules for term in rule.local or ()))
        boxes = ((term, box_of(self.problem, term.extent)) for term in terms if self.places(term))
        return [(term, box) for term, box in boxes if box is not None]

    @cached_property
    def local(self) -> bool:
        """Whether all that the cells change is a sum of terms, each of a few of them."""
        program, names = self.problem.program, set(self.names)
        operations = program.operations_behind(program.terms)
        automata = (rule for rule in program.rules if rule.local is None)
        return not (
            any(each.sources & names for each in operations)
            or any(names.intersection(fields_of(self.problem, rule)) for rule in automata)
            or any(len(self.places(term)) > MOST_JOINED for term, _ in self.terms)
        )

    @cached_property
    def _members(self) -> dict[str, Array]:
        """[cell, member]: the flat sites of each field."""
        return {
            name: np.argsort(cells, axis=None, kind="stable").reshape(self.count, -1)
            for name, cells in self.of_site.items()
        }

    def gathered(self, fields: Fields, names: list[str]) -> Array:
        """[chain, cell, member], from fields [chain, *sites]."""
        parts = [fields[n].reshape(len(fields[n]), -1).take(self._members[n], 1) for n in names]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def scattered(self, values: Array, names: list[str]) -> Fields:
        """The reverse of `gathered`."""
        fields, first = {}, 0
        for name in names:
            sites = self._members[name]
            flat = np.empty((len(values), sites.size), values.dtype)
            flat[:, sites] = values[..., first : first + sites.shape[1]]
            fields[name] = flat.reshape(len(values), *self.of_site[name].shape)
            first += sites.shape[1]
        return fields

    def chosen(self, taken: Array, new: Fields, old: Fields) -> Fields:
        """The new fields in the cells that are `taken` [chain, cell], and the old elsewhere."""
        return {n: np.where(taken.take(self.of_site[n], 1), new[n], old[n]) for n in self.names}

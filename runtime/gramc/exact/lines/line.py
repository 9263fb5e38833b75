"""Parallel lines of a factor graph.

Factors and rules along one axis go in. Out come a trellis, and the costs that vary along it.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.recent import trellis_of
from gramc.exact.trellis import (
    Topology,
    Track,
    Trellis,
    TrellisFactor,
    TrellisTooLarge,
    Variable,
    only_equal,
)
from gramc.graph.evaluate import (
    Box,
    box_shape,
    box_slices,
    fixed_index,
    pieces,
)
from gramc.graph.factors import MOST_ENTRIES, Factor
from gramc.graph.problem import Problem
from gramc.graph.row_sums import RowSum
from gramc.graph.rules import BoundRule
from gramc_compiler.ir.automaton import only_infinities
from gramc_compiler.ir.passes.join_lines import within_lines
from gramc_compiler.ir.reads import Site, Slot

MOST_ARCS = 2**19  # a step, unless an automaton is itself that large
COSTS_A_PIECE = 2**21  # so that those for one call of the kernel are made at once
COSTS_IN_CACHE = 2**18  # where several tables have to be added up
NEAR = 8  # fixed positions this close together are simply remembered


class NotLines(Exception):
    """Says why some factors and rules are not independent lines along an axis."""


@dataclass(frozen=True)
class VaryingCosts:
    """Costs that vary from site to site."""

    factor: TrellisFactor
    table: Callable[[Box], Array]  # over the factor's variables, then a part of `box`
    box: Box  # where they apply, in their own coordinates
    shift: dict[str, int]  # from there to the site at which the factor is charged
    fixed: dict[str, int]  # where it is charged, on axes along which it does not move
    origin: Factor | None = None


class Line:
    """The lines of some fields along an axis. The fields have the same axes, in any order.

    The first phases of the trellis are the fields, with the cuts of rules among them. The rest are
    copies of the sites at fixed positions, which are carried along the line.
    """

    def __init__(
        self,
        problem: Problem,
        axis: str,
        fields: Sequence[str],
        factors: Sequence[Factor],
        rules: Sequence[BoundRule],
        most_arcs: int = MOST_ARCS,
        at_run_time: Collection[Factor] = (),
    ) -> None:
        """The factors `at_run_time` are told apart by labels, even if their costs never vary."""
        self.problem, self.axis, self.fields = problem, axis, list(fields)
        self.rules = rules
        self.names = list(dict.fromkeys([*(r.name for r in rules), *(f.name for f in factors)]))
        cuts = {rule.cut for rule in rules}
        self.shown = [name for name in fields if name not in cuts and name not in problem.known]
        self.axes = problem.program.fields[fields[0]].axes
        self.box = {name: range(problem.sizes[name]) for name in self.axes}
        self._ring = axis in problem.program.periodic
        self._symbols = [problem.symbols(name) for name in fields]
        self._fixed: list[TrellisFactor] = []
        self._sources: list[VaryingCosts] = []
        self._copies: dict[tuple[str, int], int] = {}
        for name in fields:
            self._add_pins(name)
        self.placed = {each: self._add_factor(each, each in at_run_time) for each in factors}
        tracks = [self._track(rule) for rule in rules]
        placed = [*self._fixed, *(source.factor for source in self._sources)]
        most_arcs = max([most_arcs, *(2 * len(track.automaton.cost) for track in tracks)])
        topology: Topology = "ring" if self._ring else "free"
        length = problem.sizes[axis] if problem.borders is None else int(problem.borders[1])
        try:
            self._recipe = placed, tracks, length, topology, most_arcs
            self.trellis = trellis_of(self._symbols, *self._recipe)
        except TrellisTooLarge as error:
            raise NotLines(str(error)) from None

    def _without_costs(self) -> list[TrellisFactor]:
        """Only infinite costs shape a trellis, so runs whose weights differ can share one."""
        return [
            f if f.table is None else replace(f, table=only_infinities(f.table))
            for f in self._recipe[0]
        ]

    def labelled_by(self, factors: Sequence[TrellisFactor]) -> Trellis:
        """The trellis's own arcs in their order, with labels that also tell what these read."""
        return trellis_of(self._symbols, [*self._without_costs(), *factors], *self._recipe[1:])

    def numbered_by(self, rule: BoundRule) -> Trellis:
        """The same arcs. Each costs the number, from 1, of the rule's arc that it takes; or 0."""
        tracks = []
        for own, track in zip(self.rules, self._recipe[1], strict=True):
            bare = track.automaton.unweighted()
            numbers = np.arange(1, len(bare.cost) + 1) * (own is rule)
            tracks.append(replace(track, automaton=replace(bare, cost=bare.cost + numbers)))
        return trellis_of(self._symbols, self._without_costs(), tracks, *self._recipe[2:])

    def is_fixed(self, factor: Factor) -> bool:
        """Whether its costs are those of the arcs, and not of the labels."""
        return all(source is not self.placed[factor] for source in self._sources)

    @property
    def trellis_factors(self) -> tuple[list[TrellisFactor], list[TrellisFactor]]:
        """Those whose costs `costs` gives, and those whose costs are the arcs'."""
        return [source.factor for source in self._sources], self._fixed

    @property
    def varies(self) -> bool:
        """Whether any cost is left for `costs` to give."""
        return bool(self._sources)

    def costs(self, box: Box) -> Array:
        """[label, *box], in float64: what each label costs at the sites of a box over `axes`."""
        shape, parts = (self.trellis.labels, *box_shape(box)), self._parts(box)
        first = next(parts, None)
        if first and len(self._sources) == 1 and first[1].shape == shape:
            return first[1] if _by_site(first[1]) else np.require(first[1], requirements=["C", "W"])
        total = np.zeros(shape)
        for places, table in itertools.chain([first] if first else [], parts):
            total[places] += table
        return total

    def _parts(self, box: Box) -> Iterator[tuple[tuple[slice, ...], Array]]:
        """The tables that add up to `costs`, and where each belongs."""
        for source in self._sources:
            if (own := self._own_box(source, box)) is None:
                continue
            rows = self.trellis.labels_of(source.factor.phase)
            entries = self.trellis.entries(source.factor)
            size = math.prod(self._symbols[v.phase] for v in source.factor.variables)
            in_order = np.array_equal(entries, np.arange(size))
            most = COSTS_A_PIECE if len(self._sources) == 1 else COSTS_IN_CACHE
            for piece, table in _tables(source, own, size, most):
                table = table.reshape(size, *table.shape[len(source.factor.variables) :])
                table = self._on_axes(source, piece, table if in_order else table[entries])
                yield (rows, *self._charged(source, piece, box)), table

    def _own_box(self, source: VaryingCosts, box: Box) -> Box | None:
        """The part of a source's box that is charged within `box`, if there is any."""
        own = dict(source.box)
        for axis, shift in source.shift.items():
            first, stop = box[axis].start - shift, box[axis].stop - shift
            if axis not in self.problem.program.periodic:
                first, stop = max(first, own[axis].start), min(stop, own[axis].stop)
            own[axis] = range(first, stop)
        inside = all(index in box[axis] for axis, index in source.fixed.items())
        return own if inside and all(own.values()) else None

    def _on_axes(self, source: VaryingCosts, piece: Box, table: Array) -> Array:
        """Sums over the axes along which the factor stays put, and orders the rest as `axes`."""
        own = list(piece)
        if tuple(own) == self.axes and not source.fixed:
            return table
        for axis in [axis for axis in own if axis not in source.shift]:
            dimension = 1 + own.index(axis)
            repeats = len(piece[axis]) // table.shape[dimension]
            table = (
                table.squeeze(dimension)
                if len(piece[axis]) == 1
                else table.sum(dimension) * repeats
            )
            own.remove(axis)
        table = table.transpose(0, *(1 + own.index(axis) for axis in self.axes if axis in own))
        return np.expand_dims(table, [n for n, a in enumerate(self.axes, 1) if a not in own])

    def _charged(self, source: VaryingCosts, piece: Box, box: Box) -> list[slice]:
        slices = []
        for axis in self.axes:
            moves = axis in source.shift
            first = piece[axis].start + source.shift[axis] if moves else source.fixed[axis]
            first -= box[axis].start
            slices.append(slice(first, first + (len(piece[axis]) if moves else 1)))
        return slices

    def _add_pins(self, name: str) -> None:
        given = self.problem.known.get(name, self.problem.pinned.get(name))
        if given is None:
            return
        own_axes = self.problem.program.fields[name].axes
        given = given.transpose([own_axes.index(axis) for axis in self.axes])
        symbols = np.arange(self.problem.symbols(name)).reshape(-1, *[1] * len(self.axes))

        def table(box: Box) -> Array:
            values = given[box_slices(box)]
            return np.where((values < 0) | (values == symbols), 0.0, np.inf)

        factor = TrellisFactor((Variable(self.fields.index(name)),))
        self._sources.append(VaryingCosts(factor, table, self.box, dict.fromkeys(self.axes, 0), {}))

    def _copy(self, name: str, index: int) -> Variable:
        """A variable that holds, in every column, what a field has at one position."""
        if (name, index) not in self._copies:
            symbols = self.problem.symbols(name)
            phase = self._copies[name, index] = len(self._symbols)
            self._symbols.append(symbols)
            equal = only_equal(symbols)
            self._fixed.append(TrellisFactor((Variable(phase, 1), Variable(phase)), equal))
            factor = TrellisFactor((Variable(self.fields.index(name)), Variable(phase)))
            across = {axis: sites for axis, sites in self.box.items() if axis != self.axis}
            table = equal.reshape(equal.shape + (1,) * len(across))
            shift, fixed = dict.fromkeys(across, 0), {self.axis: index}
            self._sources.append(VaryingCosts(factor, lambda box: table, across, shift, fixed))
        return Variable(self._copies[name, index])

    def _source(self, factor: Factor) -> VaryingCosts:
        """Places a factor on the line that its sites share."""
        name, sites, phases = factor.name, factor.sites, map(self.fields.index, factor.fields)
        if factor.choices > MOST_ENTRIES:
            raise NotLines(f"`{name}` reads too many sites to be tabulated")
        shift, fixed = {}, {}
        slots = {axis: [_slot(site, axis) for site in sites] for axis in self.axes}
        along = slots.pop(self.axis)
        for axis, (slot, *others) in slots.items():
            if any(other != slot for other in others):
                raise NotLines(f"`{name}` joins sites along {axis}")
            if slot.anchor == "site":
                shift[axis] = slot.offset
            else:
                fixed[axis] = fixed_index(self.problem, slot)

        moving = [slot.anchor == "site" for slot in along]
        at = [s.offset if s.anchor == "site" else fixed_index(self.problem, s) for s in along]
        if any(moving):
            direct = moving
            last = shift[self.axis] = max(n for n, moves in zip(at, moving, strict=True) if moves)
        else:
            last = fixed[self.axis] = max(at)
            direct = [last - index <= NEAR for index in at]
        variables = tuple(
            Variable(phase, last - index) if near else self._copy(site.field, index)
            for site, phase, index, near in zip(sites, phases, at, direct, strict=True)
        )
        return VaryingCosts(
            TrellisFactor(variables), factor.table, factor.box, shift, fixed, factor
        )

    def _add_factor(self, factor: Factor, at_run_time: bool) -> VaryingCosts:
        source, box = self._source(factor), factor.box
        natural = dict(zip(self.axes, box_shape(self.box), strict=True))
        natural[self.axis] -= 0 if self._ring else source.factor.reach
        everywhere = not source.fixed and {axis: len(box[axis]) for axis in box} == natural
        if everywhere and not (factor.varies or at_run_time):
            table = factor.whole_table().reshape(factor.counts)
            self._fixed.append(TrellisFactor(source.factor.variables, table))
        else:
            if self.problem.borders is not None:
                source = self._source(replace(factor, term=within_lines(factor.term, self.axis)))
            self._sources.append(source)
        return source

    def _track(self, rule: BoundRule) -> Track:
        if rule.axis != self.axis:
            raise NotLines(f"`{rule.name}` runs along {rule.axis}")
        return Track(rule.automaton, tuple(map(self.fields.index, rule.fields)))


def _by_site(costs: Array) -> bool:
    """Whether the labels of each site lie together, which suits the kernels as well."""
    by_site = costs.transpose(*range(1, costs.ndim), 0)
    return bool(by_site.flags.c_contiguous and costs.flags.writeable)


def _tables(source: VaryingCosts, box: Box, size: int, most: int) -> Iterator[tuple[Box, Array]]:
    """A source's tables on parts of a box. Where it can, it sums over its own axes at once."""
    summed = {axis: sites for axis, sites in box.items() if axis not in source.shift}
    factor = source.origin if summed else None
    if not (rows := factor and RowSum.of(factor.problem, factor.term.formula, factor.sites, box)):
        yield from ((piece, source.table(piece)) for piece in pieces(box, size, most))
        return
    kept = {axis: sites for axis, sites in box.items() if axis not in summed}
    for part in pieces(kept, size + math.prod(box_shape(summed)), most):
        if (table := rows.costs(box | part, summed)) is not None:
            yield box | part | {axis: sites[:1] for axis, sites in summed.items()}, table
        else:
            yield from ((piece, source.table(piece)) for piece in pieces(box | part, size, most))


def _slot(site: Site, axis: str) -> Slot:
    return next(slot for slot in site.slots if slot.axis == axis)

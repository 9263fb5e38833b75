"""Covers a factor graph with chains, so that each coupling lies on exactly one of them.

A factor graph goes in, and sets of parallel lines come out. Rules, and factors that stay on a line
along an axis, share a trellis while it is small. Any other factor gets oblique lines of its own.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.line import Line, NotLines
from gramc.graph.evaluate import PIECE, box_shape, pieces
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.factors import Factor, factors_of, joint_classes
from gramc.graph.problem import Problem
from gramc.graph.rules import BoundRule
from gramc.messages.beliefs import Beliefs
from gramc.messages.oblique import Oblique
from gramc.messages.placing import ParallelLines
from gramc_compiler.ir.reads import Slot

Part = Factor | BoundRule
MOST_SHARED_ARCS = 2**10  # a step, of a trellis that several parts share
MOST_ARCS = 2**15
CHOICES_A_CLASS = 4


def _axis_of(factor: Factor) -> str | None:
    """The axis of the lines that a factor stays on."""
    sites = factor.sites
    slots = {slot for site in sites for slot in site.slots}
    axes = [slot.axis for slot in sites[0].slots]
    if any({slot.axis for slot in site.slots} != set(axes) for site in sites):
        return None
    joining = [axis for axis in axes if sum(slot.axis == axis for slot in slots) > 1]
    if len(joining) > 1 or any(slot.anchor != "site" for slot in slots):
        return None
    return (joining or axes)[-1]


def _own_ties(rule: BoundRule) -> list[Factor]:
    """A rule's tie, if it lies on the rule's lines. Those then carry it, and keep its cuts."""
    if len(rule.ties) != 1:  # at a mirror there are several, which read fixed positions
        return []
    [tie] = rule.ties
    across = [{slot for slot in site.slots if slot.axis != rule.axis} for site in tie.sites]
    axes = rule.problem.program.fields[rule.fields[0]].axes
    on_line = all(len(site.slots) == len(axes) for site in tie.sites) and all(
        slots == {Slot(axis) for axis in axes if axis != rule.axis} for slots in across
    )
    return [tie] if on_line else []


def _fields_of(part: Part) -> set[str]:
    ties = _own_ties(part) if isinstance(part, BoundRule) else []
    return set(part.fields).union(*(tie.fields for tie in ties))


def _connected(parts: Sequence[Part]) -> list[list[Part]]:
    groups: list[tuple[set[str], list[Part]]] = []
    for part in parts:
        names = _fields_of(part)
        met = [group for group in groups if group[0] & names]
        groups = [group for group in groups if not group[0] & names]
        joined = [earlier for _, members in met for earlier in members]
        groups.append((names.union(*(fields for fields, _ in met)), [*joined, part]))
    return [members for _, members in groups]


def _has_few_classes(factors: Sequence[Factor]) -> bool:
    """Whether these are one coupling that varies over the grid, but needs few numbers a site."""
    first = factors[0]
    if any((each.sites, each.box) != (first.sites, first.box) for each in factors):
        return False
    if first.choices > MOST_ARCS or not any(each.varies for each in factors):
        return False
    return len(joint_classes(factors).examples) * CHOICES_A_CLASS <= first.choices


def _line(problem: Problem, axis: str, parts: Sequence[Part], most_arcs: int) -> Line:
    used = set().union(*map(_fields_of, parts))
    fields = [field for field in problem.program.fields.values() if field.name in used]
    if len({frozenset(field.axes) for field in fields}) > 1:
        raise NotLines(f"`{parts[0].name}` joins fields with different axes")
    rules = [part for part in parts if isinstance(part, BoundRule)]
    factors = [*_factors_among(parts), *(tie for rule in rules for tie in _own_ties(rule))]
    return Line(problem, axis, [field.name for field in fields], factors, rules, most_arcs)


def _factors_among(parts: Sequence[Part]) -> list[Factor]:
    return [part for part in parts if isinstance(part, Factor)]


def _opened(
    free: Problem, axis: str, factors: Sequence[Factor]
) -> tuple[list[Factor], list[Factor]]:
    """Factors on a ring, where they fit a `free` axis in its place; and where they wrap around."""
    inner, seams = [], []
    for factor in factors:
        fitting = list(factors_of(free, [factor.term]))
        inner += fitting
        kept = fitting[0].box[axis] if fitting else range(0)
        ends = range(kept.start), range(kept.stop, free.sizes[axis])
        seams += [replace(factor, box=factor.box | {axis: end}) for end in ends if end]
    return inner, seams


def _laid_out(line: Line, beliefs: Beliefs) -> ParallelLines:
    problem, trellis, heads = line.problem, line.trellis, line.box | {line.axis: range(1)}
    index = dict(zip(heads, np.indices(box_shape(heads)).reshape(len(heads), -1), strict=True))
    fields = [name if name in beliefs.fields else None for name in line.fields]
    fields += [None] * (trellis.phases - len(fields))
    starts = np.zeros((len(index[line.axis]), trellis.phases), np.intp)
    strides = [0] * trellis.phases
    for phase, name in enumerate(fields):
        if name:
            axes = problem.program.fields[name].axes
            starts[:, phase] = beliefs.address(name, [index[axis] for axis in axes])
            strides[phase] = beliefs.strides[name][1 + axes.index(line.axis)]

    def local() -> Iterator[Array]:
        for some in pieces(heads, min(PIECE // 16, trellis.length * trellis.labels)):
            costs = line.costs(some | {line.axis: range(trellis.length)})
            costs = np.moveaxis(costs, 1 + line.axes.index(line.axis), 1)
            yield costs.reshape(trellis.labels, trellis.length, -1)

    return ParallelLines(
        line.names, trellis, fields, starts, strides, local() if line.varies else None
    )


class Cover:
    """The lines that carry each coupling. Raises `NotLines` if one is too large for a trellis."""

    def __init__(self, graph: FactorGraph) -> None:
        problem = graph.with_cuts
        shared = {r.cut: r.ties for r in graph.rules if r.cut and r.ties and not _own_ties(r)}
        self.fields = [*graph.free, *shared]  # those that have beliefs, which hold their pins
        pinned = {name: pins for name, pins in problem.pinned.items() if name not in self.fields}
        self._problem = replace(problem, pinned=pinned)
        self.unary: list[Factor] = []
        self._lines: list[Line] = []
        self._oblique: dict[Hashable, list[Factor]] = {}  # by their sites and box
        along: dict[str, list[Part]] = {}
        for rule in graph.rules:
            along.setdefault(rule.axis, []).append(rule)
        for factor in (*graph.factors, *(tie for ties in shared.values() for tie in ties)):
            if len(factor.sites) > 1 and (axis := _axis_of(factor)):
                along.setdefault(axis, []).append(factor)
            else:
                self._add_alone([factor])
        for axis, parts in along.items():
            for group in _connected(parts):
                factors = _factors_among(group)
                if factors == group and _has_few_classes(factors):
                    self._add_alone(factors)
                else:
                    self._add_along(axis, group)

    def _add_alone(self, factors: Iterable[Factor]) -> None:
        for factor in factors:
            if len(factor.sites) == 1:
                self.unary.append(factor)
            elif factor.choices > MOST_ARCS:
                raise NotLines(f"`{factor.name}` reads too many sites to be tabulated")
            else:
                self._oblique.setdefault((factor.sites, *factor.box.items()), []).append(factor)

    def _add_along(self, axis: str, parts: Sequence[Part]) -> None:
        problem, program, inner = self._problem, self._problem.program, parts
        seams: list[Factor] = []
        # A ring's trellis is many times larger, so factors alone are cut at its seam.
        if axis in program.periodic and (factors := _factors_among(parts)) == list(parts):
            problem = replace(problem, program=replace(program, periodic=program.periodic - {axis}))
            inner, seams = _opened(problem, axis, factors)
        try:
            most_arcs = MOST_ARCS if len(parts) == 1 else MOST_SHARED_ARCS
            if inner:
                self._lines.append(_line(problem, axis, inner, most_arcs))
        except NotLines:
            self._add_apart(axis, parts)
        else:
            self._add_alone(seams)

    def _add_apart(self, axis: str, parts: Sequence[Part]) -> None:
        if len(parts) > 1:
            for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :]):
                self._add_along(axis, half)
            return
        part = parts[0]
        factors = [part] if isinstance(part, Factor) else part.local
        if factors is None:
            raise NotLines(f"`{part.name}` has no trellis of workable size")
        self._add_alone(factors)

    def lines(self, beliefs: Beliefs) -> Iterator[ParallelLines]:
        """All the lines. Those with rules come last, since the last that are decoded are kept."""
        for factors in self._oblique.values():
            yield from Oblique(factors, beliefs).lines()
        for line in sorted(self._lines, key=lambda line: len(line.rules)):
            yield _laid_out(line, beliefs)

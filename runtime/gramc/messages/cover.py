"""Covers a model with families of lines, so that each coupling lies on exactly one line.

Rules, and terms that stay on a line along an axis, share a trellis while it is small. Any other
term gets oblique lines of its own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.lines.line import Line, NotLines
from gramc.graph.classes import classes_of
from gramc.graph.evaluate import PIECE, Box, box_of, box_shape, pieces, varies
from gramc.graph.factor_graph import FactorGraph
from gramc.graph.rules import fields_of
from gramc.messages.beliefs import Beliefs
from gramc.messages.oblique import Oblique
from gramc.messages.placing import ParallelLines
from gramc_compiler.ir.program import LineRule, Site, Term

Part = Term | LineRule
MOST_SHARED_ARCS = 2**10  # a step, of a trellis that several parts share
MOST_ARCS = 2**15
CHOICES_A_CLASS = 4


def _axis_of(graph: FactorGraph, term: Term) -> str | None:
    """The axis of the lines that a term stays on."""
    sites = graph.unknowns(term)
    slots = {slot for site in sites for slot in site.slots}
    axes = [slot.axis for slot in sites[0].slots]
    if any({slot.axis for slot in site.slots} != set(axes) for site in sites):
        return None
    joining = [axis for axis in axes if sum(slot.axis == axis for slot in slots) > 1]
    if len(joining) > 1 or any(slot.anchor != "site" for slot in slots):
        return None
    return (joining or axes)[-1]


def _connected(graph: FactorGraph, parts: Sequence[Part]) -> list[list[Part]]:
    groups: list[tuple[set[str], list[Part]]] = []
    for part in parts:
        names = set(fields_of(graph, part))
        met = [group for group in groups if group[0] & names]
        groups = [group for group in groups if not group[0] & names]
        joined = [earlier for _, members in met for earlier in members]
        groups.append((names.union(*(fields for fields, _ in met)), [*joined, part]))
    return [members for _, members in groups]


def _has_few_classes(graph: FactorGraph, parts: Sequence[Part]) -> bool:
    """Whether these are one coupling that varies over the grid, but needs few numbers a site."""
    terms = [part for part in parts if isinstance(part, Term)]
    if len(terms) < len(parts) or len({(graph.unknowns(t), t.extent) for t in terms}) > 1:
        return False
    sites, box = graph.unknowns(terms[0]), box_of(graph, terms[0].extent)
    choices = math.prod(graph.symbols(site.field) for site in sites)
    if not (box and choices <= MOST_ARCS and any(varies(graph, t.formula) for t in terms)):
        return False
    return len(classes_of(graph, terms, box).examples) * CHOICES_A_CLASS <= choices


def _line(graph: FactorGraph, axis: str, parts: Sequence[Part], most_arcs: int) -> Line:
    used = {name for part in parts for name in fields_of(graph, part)}
    fields = [field for field in graph.program.fields.values() if field.name in used]
    if len({frozenset(field.axes) for field in fields}) > 1:
        raise NotLines(f"`{parts[0].name}` joins fields with different axes")
    terms = [part for part in parts if isinstance(part, Term)]
    rules = [part for part in parts if isinstance(part, LineRule)]
    return Line(graph, axis, [field.name for field in fields], terms, rules, most_arcs)


def _laid_out(line: Line, beliefs: Beliefs) -> ParallelLines:
    graph, trellis, heads = line.graph, line.trellis, line.box | {line.axis: range(1)}
    index = dict(zip(heads, np.indices(box_shape(heads)).reshape(len(heads), -1), strict=True))
    fields = [name if name in graph.free else None for name in line.fields]
    fields += [None] * (trellis.phases - len(fields))
    starts = np.zeros((len(index[line.axis]), trellis.phases), np.intp)
    strides = [0] * trellis.phases
    for phase, name in enumerate(fields):
        if name:
            axes = graph.program.fields[name].axes
            starts[:, phase] = beliefs.address(name, [index[axis] for axis in axes])
            strides[phase] = beliefs.strides[name][1 + axes.index(line.axis)]

    def local() -> Iterator[Array]:
        for some in pieces(heads, min(PIECE // 16, trellis.length * trellis.labels)):
            costs = line.costs(some | {line.axis: range(trellis.length)})
            costs = np.moveaxis(costs, 1 + line.axes.index(line.axis), 1)
            yield costs.reshape(trellis.labels, trellis.length, -1)

    parts: list[Part] = [*line.rules, *line.terms]
    names = list(dict.fromkeys(part.name for part in parts))
    return ParallelLines(names, trellis, fields, starts, strides, local() if line.varies else None)


class Cover:
    """Raises `NotLines` if some part of the model is too large for a trellis."""

    def __init__(self, graph: FactorGraph) -> None:
        self.whole = graph
        self.graph = replace(graph, pinned={})  # the beliefs have the pins
        self.unary: list[Term] = []
        self._lines: list[Line] = []
        self._oblique: dict[tuple[tuple[Site, ...], tuple[tuple[str, range], ...]], list[Term]] = {}
        along: dict[str, list[Part]] = {}
        for rule in graph.program.rules:
            if fields_of(graph, rule):
                along.setdefault(rule.axis, []).append(rule)
        for term in graph.program.terms:
            if len(fields_of(graph, term)) > 1 and (axis := _axis_of(graph, term)):
                along.setdefault(axis, []).append(term)
            else:
                self._add_term(term, box_of(graph, term.extent))
        for axis, parts in along.items():
            for group in _connected(graph, parts):
                if _has_few_classes(self.graph, group):
                    self._add_terms(group)
                else:
                    self._add_along(axis, group)

    def _add_terms(self, terms: Sequence[Part]) -> None:
        for term in terms:
            assert isinstance(term, Term)
            self._add_term(term, box_of(self.graph, term.extent))

    def _add_term(self, term: Term, box: Box | None) -> None:
        sites = self.graph.unknowns(term)
        if len(sites) == 1:
            self.unary.append(term)
        elif sites and box is not None and all(box.values()):
            if math.prod(self.graph.symbols(site.field) for site in sites) > MOST_ARCS:
                raise NotLines(f"`{term.name}` reads too many sites to be tabulated")
            self._oblique.setdefault((sites, tuple(box.items())), []).append(term)

    def _add_along(self, axis: str, parts: list[Part]) -> None:
        graph, program = self.graph, self.graph.program
        # A ring's trellis is many times larger, so terms alone are cut at its seam.
        if axis in program.periodic and all(isinstance(part, Term) for part in parts):
            graph = replace(graph, program=replace(program, periodic=program.periodic - {axis}))
        try:
            most_arcs = MOST_ARCS if len(parts) == 1 else MOST_SHARED_ARCS
            if fitting := [part for part in parts if fields_of(graph, part)]:
                self._lines.append(_line(graph, axis, fitting, most_arcs))
        except NotLines:
            self._add_apart(axis, parts)
            return
        for term in parts if graph is not self.graph else ():
            if isinstance(term, Term) and (whole := box_of(self.graph, term.extent)):
                inner = (box_of(graph, term.extent) or {axis: range(0)})[axis]
                for seam in (range(inner.start), range(inner.stop, graph.sizes[axis])):
                    self._add_term(term, whole | {axis: seam})

    def _add_apart(self, axis: str, parts: list[Part]) -> None:
        if len(parts) > 1:
            for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :]):
                self._add_along(axis, half)
            return
        part = parts[0]
        terms = [part] if isinstance(part, Term) else part.local
        if terms is None or not all(self.graph.unknowns(term) for term in terms):
            raise NotLines(f"`{part.name}` has no trellis of workable size")
        self._add_terms(terms)

    def lines(self, beliefs: Beliefs) -> Iterator[ParallelLines]:
        """Those with rules come last, since the last paths that are decoded are the ones kept."""
        for (_, box), terms in self._oblique.items():
            yield from Oblique(self.graph, terms, dict(box), beliefs).lines()
        for line in sorted(self._lines, key=lambda line: len(line.rules)):
            yield _laid_out(line, beliefs)

"""A window of an image as a smaller instance of the same model.

In come the whole program and a range of sites on some axes, which on a periodic axis may pass its
ends. Out come the window's program, its parts of arrays, and terms that count only its core.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.evaluate import Box, fixed_index
from gramc.graph.problem import Problem
from gramc.io.lazy import computed
from gramc_compiler.ir.formula import Formula, number, read
from gramc_compiler.ir.passes.unfold_mirrors import unfolded
from gramc_compiler.ir.program import LineRule, Program, Term
from gramc_compiler.ir.reads import Read, Slot


def widened(problem: Problem, box: Box, margins: Mapping[str, int]) -> Box:
    """By so many sites each way, as far as the image goes."""
    found = {}
    for axis, sites in box.items():
        start, stop = sites.start - margins[axis], sites.stop + margins[axis]
        wraps = axis in problem.program.periodic
        found[axis] = range(
            *(start, stop) if wraps else (max(start, 0), min(stop, problem.sizes[axis]))
        )
    return found


def within(window: Box, box: Box) -> Box:
    """A box, counted from the corner of a window that holds it."""
    return {a: range(s.start - window[a].start, s.stop - window[a].start) for a, s in box.items()}


def index_of(axes: Sequence[str], box: Box) -> tuple[slice, ...]:
    return tuple(slice(box[a].start, box[a].stop) if a in box else slice(None) for a in axes)


def part_of(array: Any, axes: Sequence[str], window: Box) -> Array:
    """Reads a window of an array, which may be lazy. It wraps where the window passes an end."""
    for dimension, axis in enumerate(axes):
        sites, size = window.get(axis, range(0)), array.shape[dimension]
        if sites.start < 0 or sites.stop > size:
            laps = range(sites.start // size * size, sites.stop, size)
            ranges = (range(max(sites.start - n, 0), min(sites.stop - n, size)) for n in laps)
            parts = [part_of(array, axes, window | {axis: each}) for each in ranges]
            return np.concatenate(parts, dimension)
    return computed(array[index_of(axes, window)])


def _start_name(axis: str) -> str:
    return f"start of {axis}"


def starts_of(window: Box) -> dict[str, Array]:
    """The data that a window's program adds to its indices. As numbers in the formulas, they would
    give each tile kernels of its own."""
    return {_start_name(axis): np.array(float(sites.start)) for axis, sites in window.items()}


def fixed_places(whole: Problem, term: Term, axis: str) -> list[int]:
    slots = (slot for slot in term.extent.slots if slot.axis == axis and slot.anchor != "site")
    return sorted(fixed_index(whole, slot) for slot in slots)


def without_mirrors(whole: Problem) -> Problem:
    """Each mirror as terms at its own end, lest a cut be taken for one and a hard rule be broken
    there. Real fields keep theirs: their kernels compile slowly, and pins hold no such term."""
    if whole.free_reals:
        return whole
    return whole.with_terms(part for t in whole.program.terms for part in unfolded(t, whole.sizes))


def windowed(whole: Problem, window: Box) -> Program:
    """Indices and fixed positions still mean the image's own, and a ring that is cut is open."""
    program = whole.program
    window = {axis: sites for axis, sites in window.items() if sites != range(whole.sizes[axis])}

    def shift(slot: Slot) -> Slot:
        if slot.axis not in window or slot.anchor == "site":
            return slot
        sites = window[slot.axis]
        moved = -sites.start if slot.anchor == "first" else whole.sizes[slot.axis] - sites.stop
        return replace(slot, offset=slot.offset + moved)

    def placed(each: Read) -> Formula:
        found = read(each.shifted(shift))
        if each.kind != "index" or (axis := each.placed[0].axis) not in window:
            return found
        found += read(Read("data", _start_name(axis)))
        return Formula("%", found, number(whole.sizes[axis])) if axis in program.periodic else found

    def moved(term: Term) -> Term:
        extent = replace(term.extent, slots=frozenset(map(shift, term.extent.slots)))
        return replace(term, formula=term.formula.substituted(placed), extent=extent)

    def applies(term: Term) -> bool:
        return all(n in window[axis] for axis in window for n in fixed_places(whole, term, axis))

    opened = program.periodic & set(window)
    # A ring's automaton has no ends, so its forbidden words stand for it.
    words = (term for rule in program.rules if rule.axis in opened for term in rule.local or ())
    rules: Iterable[LineRule] = (rule for rule in program.rules if rule.axis not in opened)
    return replace(
        program,
        periodic=program.periodic - opened,
        terms=(*map(moved, filter(applies, program.terms)), *words),
        rules=tuple(replace(rule, unless=rule.unless and moved(rule.unless)) for rule in rules),
        lets={name: moved(let) for name, let in program.lets.items()},
    )


def confined(problem: Problem, term: Term, box: Box) -> Term:
    """The term at just those of its sites that lie in a box."""
    ends = {
        Slot(axis, offset)
        for axis, sites in box.items()
        if axis in term.extent.axes and len(sites) < problem.sizes[axis]
        for offset in (-sites.start, problem.sizes[axis] - sites.stop)
    }
    return replace(term, extent=replace(term.extent, slots=term.extent.slots | ends))


def owns(whole: Problem, core: Box, term: Term) -> bool:
    """Whether a core holds any sites of a term. Along an axis on which the term does not move, it
    stands at its first fixed position, or else at 0."""
    still = (axis for axis in core if axis not in term.extent.axes)
    return all([*fixed_places(whole, term, axis), 0][0] in core[axis] for axis in still)


def described(window: Box) -> str:
    corner = ", ".join(f"{axis} = {sites.start}" for axis, sites in window.items())
    return f"in the tile whose sites count from {corner}"

"""Loop peeling for mirrored axes: a term in; its interior, and a term for each border, out.

The terms that come out have plain slots alone, so no solver need know of mirrors.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gramc_compiler.ir.formula import ONE, ZERO, Formula
from gramc_compiler.ir.program import Term
from gramc_compiler.ir.reads import Extent, Shift, Slot


def unfolded(term: Term, sizes: Mapping[str, int]) -> list[Term]:
    terms = [term]
    for axis in sorted({slot.axis for slot in term.extent.slots if slot.steps}):
        terms = [part for each in terms for part in _peeled(each, axis, sizes[axis])]
    return terms


def _fixed(axis: str, index: int, size: int) -> Slot:
    """Counted from the nearer end, so that the terms are the same for all large sizes."""
    return Slot(axis, index, "first") if 2 * index < size else Slot(axis, index - size + 1, "last")


def _peeled(term: Term, axis: str, size: int) -> Iterator[Term]:
    def at(site: int | None) -> Shift:
        def shift(slot: Slot) -> Slot:
            if slot.axis != axis:
                return slot
            if slot.anchor == "site" and site is None:
                return replace(slot, steps=())
            return _fixed(axis, slot.index(site or 0, size), size)

        return shift

    moving = [slot for slot in term.extent.slots if slot.axis == axis and slot.anchor == "site"]
    reached = {0, *(n for slot in moving for n in itertools.accumulate(slot.steps))}
    interior = range(-min(reached), size - max(reached))
    if interior:
        inner = _shifted(term, at(None), term.extent.axes)
        margins = {Slot(axis, offset) for offset in reached if moving}
        yield replace(inner, extent=replace(inner.extent, slots=inner.extent.slots | margins))
    border = [*range(interior.start), *range(interior.stop, size)] if interior else range(size)
    for site in border:
        yield _shifted(term, at(site), tuple(each for each in term.extent.axes if each != axis))


def _shifted(term: Term, shift: Shift, axes: tuple[str, ...]) -> Term:
    formula = term.formula.shifted(shift).rewritten(_self_comparison)
    return replace(
        term, formula=formula, extent=Extent(axes, frozenset(map(shift, term.extent.slots)))
    )


def _self_comparison(node: Formula) -> Formula | None:
    """At a mirror, a site meets itself."""
    if node.op in ("==", "!=") and (side := node.operands[0]) == node.operands[1]:
        return (ONE if node.op == "==" else ZERO) if side.op == "read" and side.sites else None
    return None

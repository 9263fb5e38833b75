"""Subscripts, the ranges of sums, and how a term looks from one of the sites that it reads."""

from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from itertools import groupby, pairwise

from gramc_compiler.explain.document import maths
from gramc_compiler.explain.document.maths import GAP, SUM, Math, number, row, sign
from gramc_compiler.explain.document.templates import typeset
from gramc_compiler.ir.reads import Extent, Slot

_PRIME = "′"


def _axis(axis: str) -> Math:
    plain = maths.name(axis.removesuffix(_PRIME))
    return row(plain, sign(_PRIME)) if axis.endswith(_PRIME) else plain


def _before_end(axis: str, steps: int) -> Math:
    return typeset("n_# - #", _axis(axis), number(steps))


def place(slot: Slot) -> Math:
    """As a number."""
    if slot.anchor == "first":
        return number(slot.offset)
    if slot.anchor == "last":
        return _before_end(slot.axis, 1 - slot.offset)
    if not slot.offset:
        return _axis(slot.axis)
    return row(_axis(slot.axis), sign("+" if slot.offset > 0 else "-"), number(abs(slot.offset)))


def index(slot: Slot) -> Math:
    """As a subscript, in which text counts back from the end as the file does."""
    return place(slot).spelled(str(slot)) if slot.anchor == "last" else place(slot)


def at_site(name: str, axes: Iterable[str]) -> Math:
    return maths.indexed(maths.name(name), [_axis(axis) for axis in axes])


def times(factors: Iterable[Math]) -> Math:
    """Side by side, with a dot only where a word or a number would run into its neighbour."""

    def is_word(factor: Math) -> bool:
        return factor.text == "∞" or (
            factor.text.isalnum() and len(factor.text) > 1 and not maths.is_letter(factor.text)
        )

    listed = list(factors)
    parts = listed[:1]
    for left, right in pairwise(listed):
        dotted = is_word(left) or is_word(right) or right.text[0].isdigit()
        parts += [sign("·") if dotted else GAP.spelled("·"), right]
    return row(*parts)


def summed_over(extent: Extent, periodic: Container[str] = ()) -> Math | None:
    """As text, such as "Σ(i, j < n_j - 1) ". An axis alone runs over all of its n sites."""

    def margins(axis: str) -> tuple[int, int]:
        own = (slot for slot in extent.slots if slot.axis == axis and not slot.steps)
        moving = (slot.offset for slot in own if slot.anchor == "site")
        offsets = [0] if axis in periodic else [0, *moving]
        return -min(offsets), max(offsets)

    sums, texts = [], []
    for (first, spare), alike in groupby(extent.axes, margins):
        axes = list(alike)
        texts += [
            f"{first} ≤ " * bool(first) + axis + f" < n_{axis} - {spare}" * bool(spare)
            for axis in axes
        ]
        if first or spare:
            sums += [
                typeset("Σ_{#=#}^#", _axis(axis), number(first), _before_end(axis, spare + 1))
                for axis in axes
            ]
        else:
            sums.append(maths.script(SUM, maths.joined(map(_axis, axes))))
    return row(*sums).spelled(f"Σ({', '.join(texts)}) ") if sums else None


def seen_from(
    slots: tuple[Slot, ...], extent: Extent, left_out: Iterable[Slot] = ()
) -> tuple[Callable[[Slot], Slot], Math | None]:
    """The move that brings a term's read to the site itself. And what then stands before the term:
    the sites that it applies to, and the axes that it is still summed over, but for `left_out`."""
    shifts = {slot.axis: slot.offset for slot in slots if slot.anchor == "site"}
    fixed = [slot for slot in slots if slot.anchor != "site"]
    # An axis on which the site is fixed needs another letter to be summed over.
    primed = {slot.axis: slot.axis + _PRIME for slot in fixed}

    def centred(slot: Slot) -> Slot:
        if slot.anchor != "site":
            return slot
        axis = primed.get(slot.axis, slot.axis)
        return replace(slot, axis=axis, offset=slot.offset - shifts.get(slot.axis, 0))

    others = tuple(primed.get(axis, axis) for axis in extent.axes if axis not in shifts)
    before = [typeset("[# = #]#", _axis(slot.axis), place(slot), GAP) for slot in fixed]
    before += filter(None, [summed_over(Extent(others))])
    before += [
        typeset("[# ≠ #]#", place(centred(Slot(slot.axis))), place(slot), GAP) for slot in left_out
    ]
    return centred, row(*before) if before else None

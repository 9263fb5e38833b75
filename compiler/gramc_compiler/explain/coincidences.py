"""A term such as `s[0] * s[j]` reads one site twice somewhere. This sets those places apart."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from gramc_compiler.derive import symbolic
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.ir.reads import Extent, Slot


@dataclass(frozen=True)
class Case:
    """Part of a term's sum, in which reads that look different are of different sites."""

    expression: Expr
    extent: Extent
    left_out: tuple[Slot, ...]  # the places on its axes that other cases cover


def cases(expression: Expr, extent: Extent, periodic: Container[str]) -> Iterator[Case]:
    places = _meeting_places(expression, extent, periodic)
    for choice in product(*([None, *each] for each in places.values())):
        fixed = {place.axis: place for place in choice if place}
        yield Case(
            symbolic.moved(expression, partial(_fixed_at, fixed, periodic)),
            Extent(tuple(axis for axis in extent.axes if axis not in fixed)),
            tuple(place for axis in places if axis not in fixed for place in places[axis]),
        )


def _meeting_places(
    expression: Expr, extent: Extent, periodic: Container[str]
) -> dict[str, list[Slot]]:
    """On each axis, where the term stands when a moving read of a field meets a fixed one."""
    slots = {(site.field, slot) for site in symbolic.sites(expression) for slot in site.slots}
    found = {
        _shifted(fixed, -moving.offset, periodic)
        for field, fixed in slots
        if fixed.anchor != "site"
        for other, moving in slots
        if (other, moving.axis, moving.anchor) == (field, fixed.axis, "site")
    }
    places = defaultdict(list)
    for place in sorted(found):
        reads = (Slot(place.axis), *extent.slots)
        if not any(_is_off(_fixed_at({place.axis: place}, periodic, slot)) for slot in reads):
            places[place.axis].append(place)
    return places


def _fixed_at(places: dict[str, Slot], periodic: Container[str], slot: Slot) -> Slot:
    moves = slot.anchor == "site" and slot.axis in places
    return _shifted(places[slot.axis], slot.offset, periodic) if moves else slot


def _shifted(place: Slot, steps: int, periodic: Container[str]) -> Slot:
    moved = replace(place, offset=place.offset + steps)
    if place.axis not in periodic or not _is_off(moved):
        return moved
    if moved.anchor == "first":
        return Slot(moved.axis, moved.offset + 1, "last")
    return Slot(moved.axis, moved.offset - 1, "first")


def _is_off(slot: Slot) -> bool:
    return slot.offset < 0 if slot.anchor == "first" else slot.anchor == "last" and slot.offset > 0

"""What a formula reads: places in arrays, as seen from the site at which a term stands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

Anchor = Literal["site", "first", "last"]


@dataclass(frozen=True, order=True)
class Slot:
    """An index along an axis: `offset` from the term's own site, or from an end of the axis.

    On a mirrored axis it gets there by `steps`, and is reflected onto the grid after each.
    """

    axis: str
    offset: int = 0
    anchor: Anchor = "site"
    steps: tuple[int, ...] = ()

    def index(self, site: Any, size: int) -> Any:
        """Where it points from a site, or an array of sites, before any wrapping."""
        at = {"site": site, "first": 0, "last": size - 1}[self.anchor]
        for step in self.steps:
            turned = (at + step) % (2 * size)
            at = turned + (turned >= size) * (2 * (size - turned) - 1)
        return at if self.steps else at + self.offset

    def seen_from(self, place: "Slot") -> "Slot":
        """This slot of a `let`, where the let is read at `place`."""
        if self.anchor != "site":
            return self
        return Slot(self.axis, place.offset + self.offset, place.anchor, place.steps + self.steps)

    def __str__(self) -> str:
        if self.anchor != "site":
            return str(self.offset - (self.anchor == "last"))
        return f"{self.axis}{self.offset:+d}" if self.offset else self.axis


Shift = Callable[[Slot], Slot]


def shift_to(places: tuple[Slot, ...]) -> Shift:
    """Takes the slots of a `let` to where it is read. Those on other axes stay."""
    by_axis = {place.axis: place for place in places}
    return lambda slot: slot.seen_from(by_axis[slot.axis]) if slot.axis in by_axis else slot


@dataclass(frozen=True, order=True)
class Site:
    """A place in a field, as seen from a term."""

    field: str
    slots: tuple[Slot, ...]

    def __str__(self) -> str:
        return f"{self.field}[{', '.join(map(str, self.slots))}]"


@dataclass(frozen=True)
class Read:
    """One argument of a formula.

    A field is read as its "value" or its "position". "data" is any other array or number;
    a slot of None in it is left open, for the formula to look up. An "index" is its one slot.
    """

    kind: Literal["value", "position", "data", "index"]
    name: str
    slots: tuple[Slot | None, ...] = ()

    @property
    def of_field(self) -> bool:
        return self.kind in ("value", "position")

    @property
    def placed(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in self.slots if slot is not None)

    @property
    def site(self) -> Site:
        return Site(self.name, self.placed)

    @property
    def order(self) -> tuple[str, ...]:
        """A key for sorting, which tells all reads apart."""
        return str(self), self.kind, repr(self.slots)

    def shifted(self, shift: Shift) -> "Read":
        return replace(self, slots=tuple(slot and shift(slot) for slot in self.slots))

    def __str__(self) -> str:
        if self.kind == "index":
            return str(self.slots[0])
        if not self.placed:
            return self.name
        return f"{self.name}[{', '.join(':' if s is None else str(s) for s in self.slots)}]"


@dataclass(frozen=True)
class Extent:
    """Where a term applies: at each point of `axes` from which all of `slots` are on the grid."""

    axes: tuple[str, ...]
    slots: frozenset[Slot] = frozenset()

    def __repr__(self) -> str:
        """The same in every process, since it keys the cache."""
        return f"Extent({self.axes}, {sorted(self.slots)})"

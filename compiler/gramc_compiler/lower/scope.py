"""What the expressions of a model can name, and what those of one term have read."""

from dataclasses import dataclass, field

from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.ir.program import Extent, Field, OpenSlot, Site, Slot
from gramc_compiler.lower.labels import Alphabets, Value


@dataclass
class Footprint:
    slots: dict[Slot, None] = field(default_factory=dict)  # in the order of their mention
    sites: set[Site] = field(default_factory=set)
    operations: int = 0
    depth: int = 0

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(slot.axis for slot in self.slots if slot.anchor == "site"))

    @property
    def extent(self) -> Extent:
        # The order of a field's axes, where one is read, saves transposing it.
        widest = max(sorted(self.sites), key=lambda site: len(site.slots), default=Site("", ()))
        first = [slot.axis for slot in widest.slots if slot.anchor == "site"]
        return Extent(tuple(dict.fromkeys([*first, *self.axes])), frozenset(self.slots))


@dataclass
class Scope:
    declarations: Declarations
    constants: Constants
    fields: dict[str, Field]
    alphabets: Alphabets
    lets: dict[str, tuple[Value, Footprint]] = field(default_factory=dict)
    open_slots: list[OpenSlot] = field(default_factory=list)

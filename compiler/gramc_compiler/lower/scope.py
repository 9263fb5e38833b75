"""What the expressions of a model can name, and what those of one term have read."""

from dataclasses import dataclass, field

from gramc_compiler.check.constants import Constants
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.program import Field, OpenSlot, Operation, Symbol, Term
from gramc_compiler.ir.reads import Extent, Site, Slot
from gramc_compiler.lower.labels import Alphabets, Value
from gramc_compiler.syntax import tree


@dataclass
class Footprint:
    slots: dict[Slot, None] = field(default_factory=dict)  # in the order of their mention
    sites: set[Site] = field(default_factory=set)
    operations: int = 0
    depth: int = 0
    reduces: bool = False  # whether it holds a `sum` or a `mean`

    @property
    def is_constant(self) -> bool:
        """Whether it is of numbers and params alone."""
        return not (self.slots or self.reduces)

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
    symbolic: dict[str, tuple[Symbol, ...]] = field(default_factory=dict)  # observed alphabets
    lets: dict[str, tuple[Value, Footprint]] = field(default_factory=dict)
    open_slots: list[OpenSlot] = field(default_factory=list)
    let_terms: dict[str, Term] = field(default_factory=dict)
    operations: dict[str, Operation] = field(default_factory=dict)
    averages: dict[str, Term] | None = None  # only while measures are lowered
    reductions: dict[tree.Reduction, tuple[Value, Footprint]] = field(default_factory=dict)

    def sources_of(self, *formulas: Formula) -> frozenset[str]:
        """The fields, inputs, params and observations that formulas rest on, through operators."""
        names = {read.name for each in formulas for read in each.reads if read.kind != "index"}
        return frozenset().union(*map(self.sources_of_name, names))

    def sources_of_name(self, name: str) -> frozenset[str]:
        if name in self.operations:
            return self.operations[name].sources
        if name in self.let_terms:
            return self.sources_of(self.let_terms[name].formula)
        return frozenset([name])

    def rests_on_a_field(self, formula: Formula) -> bool:
        return any(
            self.declarations.kinds.get(name) == "field" for name in self.sources_of(formula)
        )

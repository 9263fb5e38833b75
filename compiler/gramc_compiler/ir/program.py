"""A model as plain data: all that the runtime needs, with no sympy in it, so that it can be cached.

The energy is the sum of the program's terms and line rules. Everywhere in the runtime, a discrete
field holds positions in its alphabet; only formulas and results see the values of integer symbols.
Real fields and the results of operators are read as data, so that discrete methods see no others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from gramc_compiler.errors import Span
from gramc_compiler.ir.automaton import Automaton

Border = Literal["free", "periodic", "mirrored"]  # what lies past the ends of an axis
Symbol = int | str
Anchor = Literal["site", "first", "last"]


@dataclass(frozen=True, order=True)
class Slot:
    """An index along an axis: `offset` from the term's own site, or from an end of the axis."""

    axis: str
    offset: int = 0
    anchor: Anchor = "site"

    def __str__(self) -> str:
        if self.anchor != "site":
            return str(self.offset - (self.anchor == "last"))
        return f"{self.axis}{self.offset:+d}" if self.offset else self.axis


@dataclass(frozen=True, order=True)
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
    def site(self) -> "Site":
        return Site(self.name, self.placed)

    def __str__(self) -> str:
        if self.kind == "index":
            return str(self.slots[0])
        if not self.placed:
            return self.name
        return f"{self.name}[{', '.join(':' if s is None else str(s) for s in self.slots)}]"


@dataclass(frozen=True, order=True)
class Site:
    """A place in a field, as seen from a term."""

    field: str
    slots: tuple[Slot, ...]

    def __str__(self) -> str:
        return f"{self.field}[{', '.join(map(str, self.slots))}]"


@dataclass(frozen=True)
class Formula:
    """The source of a function `formula`, which takes one array for each read."""

    source: str
    reads: tuple[Read, ...]
    bounded: bool = False  # whether it is finite wherever its data are

    @cached_property
    def sites(self) -> tuple[Site, ...]:
        """The places in fields that it reads, each once."""
        return tuple(sorted({read.site for read in self.reads if read.of_field}))


@dataclass(frozen=True)
class Extent:
    """Where a term applies: at each point of `axes` from which all of `slots` are on the grid."""

    axes: tuple[str, ...]
    slots: frozenset[Slot] = frozenset()


Kind = Literal["energy", "observe", "forbid", "expect", "follows"]


@dataclass(frozen=True)
class Term:
    """A formula summed over its extent. Infinity forbids. A statement's summands share a name."""

    name: str
    kind: Kind
    formula: Formula
    extent: Extent
    span: Span


@dataclass(frozen=True)
class LineRule:
    """`field follows grammar along axis`.

    With a `penalty`, the automaton accepts every word, and its costs count forbidden words, to be
    multiplied by the penalty. Along a periodic axis a line's cost is that of the one closed path
    that spells it, and `start` and `end` do not apply.
    """

    name: str
    field: str
    axis: str
    automaton: Automaton
    span: Span
    unless: Term | None = None  # nonzero where the line is cut after this site
    penalty: Formula | None = None  # reads params alone
    local: tuple[Term, ...] | None = None  # the same energy as terms, if forbidden words define it
    grammar: str = ""


@dataclass(frozen=True)
class Field:
    name: str
    axes: tuple[str, ...]
    symbols: tuple[Symbol, ...]  # none, if it is real
    nonnegative: bool = False


Number = TypeVar("Number")


@dataclass(frozen=True)
class Operation(Generic[Number]):
    """A `let` that is an operator. The operand and each of `arrays` is a name in the model."""

    name: str
    operator: str
    axes: tuple[str, ...]
    operand: str
    operand_axes: tuple[str, ...]
    numbers: dict[str, Number]  # expressions of params, and in a program their formulas
    arrays: dict[str, str]
    constants: dict[str, Any]  # lists that are written out, and an axis counted from the end
    sources: frozenset[str]  # the fields, inputs, params and observations that it rests on
    span: Span


@dataclass(frozen=True)
class Observation:
    """What `simulate` needs to draw the data of one `observe`."""

    name: str
    distribution: str
    arguments: tuple[Formula, ...]
    extent: Extent
    table: str | None  # the param or input whose rows a datum indexes


@dataclass(frozen=True)
class Expectation:
    """`expect mean(statistic) = target`. The terms of kind "expect" read the param `multiplier`."""

    multiplier: str
    statistic: Term
    target: Formula


@dataclass(frozen=True)
class OpenSlot:
    """A slot of a param or input that is looked up, and the length that it must have."""

    name: str
    slot: int
    length: int
    exactly: bool  # or at least
    span: Span


@dataclass(frozen=True)
class Program:
    periodic: frozenset[str]
    fields: dict[str, Field]
    terms: tuple[Term, ...]
    rules: tuple[LineRule, ...]
    lets: dict[str, Term]
    observations: tuple[Observation, ...]
    expectations: tuple[Expectation, ...]
    open_slots: tuple[OpenSlot, ...]
    reals: dict[str, Field]  # `fields` has the discrete ones alone
    operations: dict[str, Operation[Formula]]  # each after those that it uses
    mirrored: frozenset[str]

    def border(self, axis: str) -> Border:
        if axis in self.periodic:
            return "periodic"
        return "mirrored" if axis in self.mirrored else "free"

    @property
    def all_fields(self) -> dict[str, Field]:
        return self.reals | self.fields

    def sources_of(self, name: str) -> frozenset[str]:
        """What a read of that name rests on."""
        return self.operations[name].sources if name in self.operations else frozenset([name])

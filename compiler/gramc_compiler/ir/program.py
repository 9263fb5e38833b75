"""A model as terms, automata and operators: all that the runtime needs, as data that can be cached.

The energy is the sum of the program's terms and line rules. Everywhere in the runtime, a discrete
field holds positions in its alphabet; only formulas and results see the values of integer symbols.
Real fields and the results of operators are read as data, so that discrete methods see no others.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from gramc_compiler.errors import Span
from gramc_compiler.ir.automaton import ArcWeights, Automaton, CountWindow
from gramc_compiler.ir.formula import Formula
from gramc_compiler.ir.reads import Extent, Read
from gramc_compiler.operators import OPERATORS

Border = Literal["free", "periodic", "mirrored"]  # what lies past the ends of an axis
Symbol = int | str
ENERGY = "energy"  # the datum by which a measure reads the whole energy
REDUCTIONS = ("sum", "mean")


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
    long_windows: tuple[CountWindow, ...] = ()  # which lines must obey too
    weights: ArcWeights | None = None  # where a run varies the weights of its grammar


@dataclass(frozen=True)
class Field:
    name: str
    axes: tuple[str, ...]
    symbols: tuple[Symbol, ...]  # none, if it is real
    nonnegative: bool = False
    circular: bool = False  # an angle, in (−π, π]


@dataclass(frozen=True)
class Operation:
    """A `let` that is an operator. The operand and each of `arrays` is a name in the model.

    `sum` and `mean` are operators too. Each is named by its text, and its operand is a `let` of its
    summand, whose axes are those of the result and then those that are summed over.
    """

    name: str
    operator: str
    axes: tuple[str, ...]
    operand: str
    operand_axes: tuple[str, ...]
    numbers: dict[str, Formula]  # of params alone; a list's entries are "name 1", "name 2", …
    arrays: dict[str, str]
    constants: dict[str, Any]  # lists that are written out, and an axis counted from the end
    sources: frozenset[str]  # the fields, inputs, params and observations that it rests on
    span: Span

    @property
    def reduces(self) -> bool:
        return self.operator in REDUCTIONS

    @property
    def summed_axes(self) -> tuple[str, ...]:
        return self.operand_axes[len(self.axes) :]


@dataclass(frozen=True)
class Observation:
    """What `simulate` needs to draw the data of one `observe`."""

    name: str
    distribution: str
    arguments: tuple[Formula, ...]
    extent: Extent
    table: str | None  # the param or input whose rows a datum indexes
    symbols: tuple[Symbol, ...] = ()  # if its data are symbols, which are held as their positions
    context: tuple[Read, ...] = ()  # symbolic data in slots; where one is missing, so is the datum


@dataclass(frozen=True)
class Expectation:
    """`expect mean(statistic) = target`. The terms of kind "expect" read the param `multiplier`."""

    multiplier: str
    statistic: Term
    target: Formula


@dataclass(frozen=True)
class Measures:
    """The `measure` statements. Each term is a value at each point of its extent, as a `let` is."""

    names: tuple[str, ...] = ()  # in the file's order
    # Functions of the fields: the plain measures, and each `average`, under its own text.
    observables: dict[str, Term] = field(default_factory=dict)
    formulas: dict[str, Term] = field(default_factory=dict)  # which read the averages as data

    @property
    def terms(self) -> tuple[Term, ...]:
        return *self.observables.values(), *self.formulas.values()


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
    operations: dict[str, Operation]  # each after those that it uses
    mirrored: frozenset[str]
    measures: Measures

    def border(self, axis: str) -> Border:
        if axis in self.periodic:
            return "periodic"
        return "mirrored" if axis in self.mirrored else "free"

    @property
    def all_fields(self) -> dict[str, Field]:
        return self.reals | self.fields

    @property
    def symbolic(self) -> dict[str, Field]:
        """The observations whose data are symbols."""
        having = (each for each in self.observations if each.symbols)
        return {each.name: Field(each.name, each.extent.axes, each.symbols) for each in having}

    @property
    def derived(self) -> list[str]:
        """The `let`s that the file names, whether formulas or operators."""
        sums = [each for each in self.operations.values() if each.reduces]
        unnamed = {name for each in sums for name in (each.name, each.operand)}
        return [name for name in (*self.lets, *self.operations) if name not in unnamed]

    def operand_reads(self, operation: str) -> set[str]:
        """The names that an operator's operand and arrays read."""
        each, found = self.operations[operation], set[str]()
        for name in (each.operand, *each.arrays.values()):
            let = self.lets.get(name)
            found |= {read.name for read in let.formula.reads} if let else {name}
        return found

    def variables(self, unknown: Iterable[str]) -> set[str]:
        """Some real fields, and the linear operators through which they act."""
        found = set(unknown)
        for name, operation in self.operations.items():
            if OPERATORS[operation.operator].linear and self.operand_reads(name) & found:
                found.add(name)
        return found

    def operations_behind(self, terms: Iterable[Term]) -> list[Operation]:
        """The operators that some terms rest on, each after those that it uses."""
        needed, found = {read.name for term in terms for read in term.formula.reads}, []
        for name, operation in reversed(self.operations.items()):
            if name in needed:
                needed |= self.operand_reads(name)
                found.append(operation)
        return found[::-1]

    def sources_of(self, name: str) -> frozenset[str]:
        """What a read of that name rests on."""
        return self.operations[name].sources if name in self.operations else frozenset([name])

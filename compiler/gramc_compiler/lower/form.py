"""Factors, and the whole energy that they make."""

from dataclasses import dataclass, field

from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.derive.symbolic import Expr
from gramc_compiler.errors import Span
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.ir.program import Extent, Field, Kind, OpenSlot, Operation


@dataclass(frozen=True)
class SymbolicTerm:
    """An expression, summed over an extent."""

    name: str
    kind: Kind
    expression: Expr
    extent: Extent
    span: Span


@dataclass(frozen=True)
class LineFactor:
    """An automaton along an axis. Its parts are those of a `LineRule`, before they become code."""

    name: str
    field: str
    axis: str
    grammar: Grammar
    automaton: Automaton
    span: Span
    unless: SymbolicTerm | None
    penalty: Expr | None
    local: tuple[SymbolicTerm, ...] | None


@dataclass(frozen=True)
class Likelihood:
    name: str
    distribution: str
    arguments: tuple[Expr, ...]
    extent: Extent
    table: str | None


@dataclass(frozen=True)
class MeanConstraint:
    statistic: SymbolicTerm
    target: Expr


@dataclass
class Energy:
    periodic: frozenset[str]
    fields: dict[str, Field]
    grammars: dict[str, Grammar]
    open_slots: list[OpenSlot]
    mirrored: frozenset[str]
    reals: dict[str, Field] = field(default_factory=dict)
    operations: dict[str, Operation[Expr]] = field(default_factory=dict)
    factors: list[SymbolicTerm] = field(default_factory=list)
    lines: list[LineFactor] = field(default_factory=list)
    lets: dict[str, SymbolicTerm] = field(default_factory=dict)
    likelihoods: list[Likelihood] = field(default_factory=list)
    constraints: list[MeanConstraint] = field(default_factory=list)

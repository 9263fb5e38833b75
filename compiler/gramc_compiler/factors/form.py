"""Factors, and the whole energy that they make."""

from dataclasses import dataclass, field

from gramc_compiler.automaton import Automaton
from gramc_compiler.errors import Span
from gramc_compiler.program import Extent, Field, Kind, OpenSlot, Operation
from gramc_compiler.regular.grammar import Grammar
from gramc_compiler.symbolic import Expr


@dataclass(frozen=True)
class Factor:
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
    unless: Factor | None
    penalty: Expr | None
    local: tuple[Factor, ...] | None


@dataclass(frozen=True)
class Likelihood:
    name: str
    distribution: str
    arguments: tuple[Expr, ...]
    extent: Extent
    table: str | None


@dataclass(frozen=True)
class MeanConstraint:
    statistic: Factor
    target: Expr


@dataclass
class Energy:
    periodic: frozenset[str]
    fields: dict[str, Field]
    grammars: dict[str, Grammar]
    open_slots: list[OpenSlot]
    reals: dict[str, Field] = field(default_factory=dict)
    operations: dict[str, Operation[Expr]] = field(default_factory=dict)
    factors: list[Factor] = field(default_factory=list)
    lines: list[LineFactor] = field(default_factory=list)
    lets: dict[str, Factor] = field(default_factory=dict)
    likelihoods: list[Likelihood] = field(default_factory=list)
    constraints: list[MeanConstraint] = field(default_factory=list)

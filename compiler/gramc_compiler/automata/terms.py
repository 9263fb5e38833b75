"""Patterns with their names, counts and weights worked out. Symbols are alphabet positions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gramc_compiler.errors import Span

SymbolSet = frozenset[int]


@dataclass(eq=False)
class Letters:
    """One symbol from each set in turn. No sets make the empty word."""

    sets: tuple[SymbolSet, ...]
    parts: tuple[Term, ...] = ()


@dataclass(eq=False)
class Use:
    """A word of the rule with this number."""

    rule: int
    span: Span
    parts: tuple[Term, ...] = ()


@dataclass(eq=False)
class Series:
    parts: tuple[Term, ...]


@dataclass(eq=False)
class Either:
    parts: tuple[Term, ...]


@dataclass(eq=False)
class Loop:
    """Its one part, from `least` to `most` times."""

    parts: tuple[Term, ...]
    least: int
    most: int | None


@dataclass(eq=False)
class Lengths:
    """Its one part k times, with weight `weights[k]`. A plain `@ w` is the weights (0, w)."""

    parts: tuple[Term, ...]
    weights: tuple[float, ...]
    costs: tuple[list[float], list[float]] | None = None  # in place of its `run_costs`


Term = Letters | Use | Series | Either | Loop | Lengths


@dataclass(frozen=True)
class WordCount:
    """Forbids each word with k symbols from `counted`, where `bad[k]`. The last entry stands for
    all greater k."""

    counted: SymbolSet
    bad: tuple[bool, ...]
    span: Span


def walk(root: Term) -> Iterator[tuple[Term, bool]]:
    """Each term in source order, and whether nothing can follow it within `root`."""
    pending = [(root, True)]
    while pending:
        term, last = pending.pop()
        yield term, last
        if isinstance(term, Loop):
            last = last and term.most is not None and term.most <= 1
        elif isinstance(term, Lengths):
            last = last and len(term.weights) <= 2
        for part in reversed(term.parts):
            pending.append((part, last))
            last = last and not isinstance(term, Series)

"""Deterministic finite automata as tables, and the operations that need no more than a table.

A step function or some tables go in, and a `Dfa` comes out.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.automata.budget import ARCS, check_size
from gramc_compiler.errors import Span
from gramc_compiler.ir.automaton import Automaton
from gramc_compiler.limits import STATES

Key = TypeVar("Key", bound=Hashable)

NO_ARC = -1


@dataclass(frozen=True, eq=False)
class Dfa:
    """State 0 is the start. States are in the order of their first words, by length then symbol.

    That order makes a minimal automaton depend on its language alone.
    """

    table: NDArray[np.int32]  # [state, symbol] to the next state, or NO_ARC
    accepting: NDArray[np.bool_]

    @property
    def states(self) -> int:
        return len(self.accepting)

    @property
    def symbols(self) -> int:
        return int(self.table.shape[1])

    def with_sink(self) -> "Dfa":
        """The table with a last state that takes every missing arc, which NO_ARC thus indexes."""
        table = np.vstack([self.table, np.full((1, self.symbols), NO_ARC, np.int32)])
        table[table == NO_ARC] = self.states
        return Dfa(table, np.append(self.accepting, False))

    def spread(self, column_of: Sequence[int], span: Span) -> "Dfa":
        """The same automaton over a larger alphabet, whose symbol k acts as `column_of[k]`."""
        check_size(self.states, len(column_of), span)
        return Dfa(np.take(self.table, column_of, axis=1), self.accepting)

    def automaton(self) -> Automaton:
        source, symbol = np.nonzero(self.table != NO_ARC)
        return Automaton(
            symbols=self.symbols,
            source=source.astype(np.int32),
            target=self.table[source, symbol],
            symbol=symbol.astype(np.int32),
            cost=np.zeros(len(source)),
            start=np.where(np.arange(self.states) == 0, 0.0, np.inf),
            end=np.where(self.accepting, 0.0, np.inf),
        )


def every_word(symbols: int) -> Dfa:
    return Dfa(np.zeros((1, symbols), np.int32), np.ones(1, bool))


def no_word(symbols: int) -> Dfa:
    return Dfa(np.zeros((0, symbols), np.int32), np.zeros(0, bool))


class TooWide(Exception):
    """More states were waiting in `explore` than its caller cared to see."""


def explore(
    start: Key,
    step: Callable[[Key], Sequence[Key | None]],
    accepts: Callable[[Key], bool],
    symbols: int,
    span: Span,
    widest: int = STATES.most,
) -> Dfa:
    """The automaton on the keys that `step`, which gives a key or None for each symbol, reaches."""
    most = min(STATES.most, ARCS.most // symbols)
    numbers: dict[Key | None, int] = {None: NO_ARC, start: 0}
    keys = [start]
    table: list[int] = []
    for done, key in enumerate(keys, 1):
        for after in step(key):
            number = numbers.get(after)
            if number is None:
                assert after is not None
                number = numbers[after] = len(keys)
                keys.append(after)
            table.append(number)
        if len(keys) > most:
            check_size(len(keys), symbols, span)
        if len(keys) - done > widest:
            raise TooWide
    accepting = np.fromiter(map(accepts, keys), bool, len(keys))
    return Dfa(np.array(table, np.int32).reshape(len(keys), symbols), accepting)


def intersect(first: Dfa, second: Dfa, span: Span) -> Dfa:
    if not (first.states and second.states):
        return no_word(first.symbols)
    left, right = first.table.tolist(), second.table.tolist()
    left_accepts, right_accepts = first.accepting.tolist(), second.accepting.tolist()

    def step(pair: tuple[int, int]) -> list[tuple[int, int] | None]:
        arcs = zip(left[pair[0]], right[pair[1]], strict=True)
        return [None if NO_ARC in after else after for after in arcs]

    def accepts(pair: tuple[int, int]) -> bool:
        return bool(left_accepts[pair[0]] and right_accepts[pair[1]])

    return explore((0, 0), step, accepts, first.symbols, span)


def complement(dfa: Dfa, span: Span) -> Dfa:
    whole = dfa.with_sink()
    rows, accepting = whole.table.tolist(), whole.accepting.tolist()
    return explore(0, rows.__getitem__, lambda state: not accepting[state], dfa.symbols, span)

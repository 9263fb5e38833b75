"""An automaton as plain arrays: what the compiler hands to the runtime."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.errors import Span


@dataclass(frozen=True)
class CountWindow:
    """Forbids each stretch of `width` symbols with k from `counted`, where `bad[k]`."""

    counted: frozenset[int]  # positions in the alphabet
    bad: tuple[bool, ...]
    span: Span

    @property
    def width(self) -> int:
        return len(self.bad) - 1


def only_infinities(costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """What costs forbid, with all else free."""
    return np.where(costs < np.inf, 0.0, np.inf)


@dataclass(frozen=True, eq=False)
class Automaton:
    """Arcs sorted by source, then symbol. Every state lies on the path of some word.

    A word's cost is the sum along its path, with `start` and `end`; infinity forbids. Each word has
    at most one path. Without weights every finite cost is 0, and the automaton is deterministic.
    The empty language has no states.
    """

    symbols: int  # the size of the alphabet
    source: NDArray[np.int32]
    target: NDArray[np.int32]
    symbol: NDArray[np.int32]  # a position in the alphabet
    cost: NDArray[np.float64]  # −log of each arc's weight
    start: NDArray[np.float64]  # the cost of beginning in each state
    end: NDArray[np.float64]  # the cost of stopping in each state

    @property
    def states(self) -> int:
        return len(self.start)

    @property
    def deterministic(self) -> bool:
        """Whether no state has two arcs with one symbol."""
        return bool(((np.diff(self.source) != 0) | (np.diff(self.symbol) != 0)).all())

    def unweighted(self) -> "Automaton":
        """The same words, at no cost."""
        cost, start, end = map(only_infinities, (self.cost, self.start, self.end))
        return replace(self, cost=cost, start=start, end=end)

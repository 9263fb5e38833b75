"""An automaton as plain arrays: what the compiler hands to the runtime."""

from collections.abc import Mapping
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


def _log_tails(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log weight of all lengths from each on; but 0 for the first, where nothing is paid."""
    return np.concatenate([[0.0], np.logaddexp.accumulate(np.log(weights[::-1]))[::-1][1:]])


def run_costs(
    weights: NDArray[np.float64], lengths: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The costs of stopping and of going on after each number of copies, up to the last that has
    a weight. After k copies a path weighs as all lengths from k on, which suits a run cut short."""
    weights = np.trim_zeros(weights, "b") if lengths is None else weights[:lengths]
    if not weights.size:
        return weights, weights
    with np.errstate(divide="ignore", invalid="ignore"):
        paid = _log_tails(weights)
        stop, go = paid - np.log(weights), -np.diff(paid)
    return np.where(np.isnan(stop), np.inf, stop), np.where(np.isnan(go), np.inf, go)


@dataclass(frozen=True, eq=False)
class ArcWeights:
    """An automaton's costs as functions of its grammar's weights, each a number or a run's list.

    The cost of an arc or an end is a sum of pieces: the `run_costs` of each weight, end to end.
    """

    automaton: Automaton
    lengths: dict[str, int]  # of the run that each weight is, by a name for its data
    payer: NDArray[np.intp]  # an arc; or the number of arcs, plus a state that ends a word
    piece: NDArray[np.intp]  # which it pays

    def weighed(self, data: Mapping[str, NDArray[np.float64]]) -> Automaton:
        runs = (run_costs(_by_length(data[name]), n) for name, n in self.lengths.items())
        pieces, shape = np.concatenate([part for run in runs for part in run]), self.automaton
        arcs = len(shape.cost)
        costs = np.bincount(self.payer, pieces[self.piece], arcs + shape.states).astype(np.float64)
        return replace(shape, cost=costs[:arcs], end=costs[arcs:] + only_infinities(shape.end))

    def slopes(
        self, data: Mapping[str, NDArray[np.float64]], paid: NDArray[np.float64]
    ) -> dict[str, NDArray[np.float64]]:
        """The derivative of the cost by each weight, if the payers are used so often."""
        sizes = [max(2 * n - 1, 0) for n in self.lengths.values()]
        uses = np.split(np.bincount(self.piece, paid[self.payer], sum(sizes)), np.cumsum(sizes))
        found = {}
        for (name, n), own in zip(self.lengths.items(), uses, strict=False):
            weights = _by_length(data[name])
            slope, stops, goes = np.zeros(len(weights)), own[:n], own[n:]
            with np.errstate(divide="ignore", invalid="ignore"):
                # A tail is charged wherever a run arrives, and refunded wherever it leaves.
                left = (stops + np.append(goes, 0))[1:] - goes
                by_tails = np.cumsum(np.nan_to_num(left / np.exp(_log_tails(weights[:n])[1:])))
                slope[:n] = np.append(0, by_tails)[:n] - stops / weights[:n]
            slope = np.where(weights > 0, slope, 0.0)
            found[name] = slope if data[name].ndim else slope[1]
        return found


def _by_length(weight: NDArray[np.float64]) -> NDArray[np.float64]:
    return weight if weight.ndim else np.array([0, weight])

"""The types of a trellis: the factors and tracks that go in, and the layers that come out.

A line is a row of columns, and each column holds the same variables, one for each *phase*: the
fields at a site, or all the sites across a strip. A step of the trellis assigns one variable.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.ir.automaton import Automaton

Array = NDArray[Any]
LONGEST_CYCLE = 128
LARGEST_DENSE = 512  # states

# How a line stops: at borders, by closing on itself, or not at all, so that any state may begin it.
Topology = Literal["free", "ring", "endless"]


def only_equal(count: int) -> Array:
    """Costs that forbid two variables to differ."""
    return np.where(np.eye(count, dtype=bool), 0.0, np.inf)


class Variable(NamedTuple):
    phase: int
    lag: int = 0  # columns back from the one in which the factor ends


@dataclass(frozen=True, eq=False)
class TrellisFactor:
    """A cost on a few variables, at least one of which has no lag.

    With a table, which has an axis for each variable, it applies in every column in which all of
    them are on the line. With None, its costs vary from place to place, and are given at run time.
    """

    variables: tuple[Variable, ...]
    table: Array | None = None

    @property
    def phase(self) -> int:
        """The step of a column at which it is charged: that of its last variable."""
        return max(variable.phase for variable in self.variables if not variable.lag)

    @property
    def reach(self) -> int:
        return max(variable.lag for variable in self.variables)


@dataclass(frozen=True, eq=False)
class Track:
    """An automaton that reads one letter a column, whose digits are the variables of `phases`."""

    automaton: Automaton
    phases: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Layer:
    """The arcs of one step, sorted by target."""

    sources: int
    targets: int
    source: Array
    target: Array
    symbol: Array
    label: Array  # which of a column's run-time costs the arc pays
    cost: Array


@dataclass(frozen=True, eq=False)
class Trellis:
    """One path for each legal line of `length` columns.

    The first `head` columns have layers of their own, since some factors do not fit there yet,
    or some states occur only there. All later columns share the last layers.

    Each phase has a range of labels. If its run-time factors read its own variable alone, they are
    its symbols in order; otherwise, the combinations of values that those factors can meet.
    """

    symbols: tuple[int, ...]  # of each phase
    length: int
    head: int
    layers: tuple[Layer, ...]
    start: Array
    end: Array
    first_label: tuple[int, ...]  # of each phase, and then the number of labels
    label_values: tuple[dict[Variable, Array], ...]  # for each phase, what its labels stand for

    @property
    def phases(self) -> int:
        return len(self.symbols)

    @property
    def labels(self) -> int:
        return self.first_label[-1]

    @cached_property
    def states(self) -> int:
        """The most states at any step."""
        return max(max(layer.sources, layer.targets) for layer in self.layers)

    @cached_property
    def arcs(self) -> int:
        """The number of arcs in the last column."""
        return sum(len(layer.cost) for layer in self.layers[-self.phases :])

    def _reached(self) -> Iterator[Array]:
        """Flags for the states that some path reaches, before each column past the head."""
        states = self.start < np.inf
        for column in itertools.count():
            if column >= self.head:
                yield states
            for layer in self.layers[min(column, self.head) * self.phases :][: self.phases]:
                targets = layer.target[states[layer.source]]
                states = np.bincount(targets, minlength=layer.targets) > 0

    def depth(self, most: int) -> int:
        """The columns past the head in which some state is first reached, counted up to `most`."""
        seen = np.zeros(len(self.end), bool)
        for column, states in enumerate(itertools.islice(self._reached(), most)):
            if not (states & ~seen).any():
                return column
            seen |= states
        return most

    @cached_property
    def _cycle(self) -> tuple[Array, int] | None:
        """`_reached`, until it repeats; and the column that it then returns to."""
        seen: list[bytes] = []
        for states in itertools.islice(self._reached(), LONGEST_CYCLE):
            if states.tobytes() in seen:
                flags = np.frombuffer(b"".join(seen), bool).reshape(len(seen), -1)
                return flags, seen.index(states.tobytes())
            seen.append(states.tobytes())
        return None

    def reachable(self, columns: Array) -> Array:
        """[column, state]: which states some path reaches before columns that are past the head.

        Where that does not soon fall into a cycle, it says all.
        """
        if self._cycle is None:
            return np.ones((len(columns), len(self.end)), bool)
        (flags, first), past = self._cycle, columns - self.head
        turn = np.where(past < first, past, first + (past - first) % (len(flags) - first))
        return flags.take(turn, axis=0)

    def forgets_within(self, columns: int) -> bool:
        """Whether, so many columns on, each state is about as likely whatever the first one was.

        It takes the trellis's own costs, past the head. Of a very large trellis it says no.
        """
        if self.states > LARGEST_DENSE or not all(len(layer.cost) for layer in self.layers):
            return False
        weights = np.eye(len(self.end))
        for layer in self.layers[-self.phases :]:
            step = np.zeros((layer.sources, layer.targets))
            np.add.at(step, (layer.source, layer.target), np.exp(layer.cost.min() - layer.cost))
            weights = weights @ step
        with np.errstate(invalid="ignore"):
            for _ in range(columns.bit_length() - 1):
                weights = weights @ weights
                weights /= weights.max()
            chances = weights / weights.sum(axis=1, keepdims=True)
        return bool((chances.max(axis=0) < 2 * chances.min(axis=0)).all())

    def labels_of(self, phase: int) -> slice:
        return slice(self.first_label[phase], self.first_label[phase + 1])

    def entries(self, factor: TrellisFactor) -> Array:
        """For each label of a run-time factor's phase, the flat index into the factor's table."""
        values = self.label_values[factor.phase]
        shape = [self.symbols[variable.phase] for variable in factor.variables]
        return np.asarray(np.ravel_multi_index([values[v] for v in factor.variables], shape))

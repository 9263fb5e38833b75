"""The factors and automata of a graph as tables over numbered variables, given the pinned sites.

Variables go in. Out comes a `Potential` for each factor, and for the arcs and ends of each rule.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.elimination.variables import NumberedVariables
from gramc.graph.evaluate import COSTS_A_PIECE, Box, box_shape, pieces, window
from gramc.graph.factors import MOST_ENTRIES, Factor
from gramc.graph.rules import BoundRule

MOST_SEPARATE = 4096  # points of a factor that are tabulated one by one, a millisecond each


class TooCostly(Exception):
    """Says why elimination would cost too much."""


class Potential(ABC):
    """A table over some variables, at each of some points."""

    def __init__(self, name: str, counts: Sequence[int], numbers: Sequence[Array]) -> None:
        """`numbers` has, for each axis of the table, those of a `VariableArray` at each point."""
        self.name, self.counts, self.choices = name, list(counts), math.prod(counts)
        self.shape = np.broadcast_shapes(*(each.shape for each in numbers))
        self._numbers = [np.broadcast_to(each, self.shape) for each in numbers]
        self.pinned = any(each.min() < 0 for each in numbers)
        self.free = np.ones(self.shape, bool)  # the points at which there is a choice
        if self.pinned:
            self.free = np.logical_or.reduce([each >= 0 for each in self._numbers])
        columns = [each[self.free] if self.pinned else each.ravel() for each in self._numbers]
        self.variables = np.stack(columns, axis=1)  # [free point, axis of the table]

    @property
    def varies(self) -> bool:
        return False

    @cached_property
    def given(self) -> Array:
        """At each point, the choice that has the pinned symbols, and 0 for the free ones."""
        choice = np.zeros(self.shape, np.int64)
        for count, numbers in zip(self.counts, self._numbers, strict=True) if self.pinned else ():
            choice = choice * count + np.maximum(~numbers, 0)
        return choice

    @abstractmethod
    def steady_table(self) -> Array:
        """[choice], where it does not vary."""

    def costs(self) -> tuple[Array, float]:
        """[choice, free point or 1], and the total over the points at which there is no choice."""
        table = self.steady_table()
        return table[:, None], float(table[self.given[~self.free]].sum()) if self.pinned else 0.0

    def marginals(self, shares: Array, pooled: bool) -> Array:
        """[*counts, *points] from the shares of `costs`; if `pooled`, their mean over points."""
        fixed = self.given[~self.free]
        if pooled:
            total = shares.sum(axis=1) + np.bincount(fixed, minlength=self.choices)
            return np.reshape(total / self.free.size, (*self.counts, *(1,) * len(self.shape)))
        if self.pinned:
            shares, of_free = np.zeros((self.choices, self.free.size)), shares
            shares[:, self.free.ravel()] = of_free
            shares[fixed, np.flatnonzero(~self.free)] = 1
        return shares.reshape(*self.counts, *self.shape)


class RulePotential(Potential):
    def __init__(self, name: str, table: Array, numbers: Sequence[Array]) -> None:
        super().__init__(name, table.shape, numbers)
        self._table = table

    def steady_table(self) -> Array:
        return self._table.ravel()


class FactorPotential(Potential):
    """Its points are those of the factor's box, summed along axes on which no site moves."""

    def __init__(self, variables: NumberedVariables, factor: Factor) -> None:
        super().__init__(factor.name, factor.counts, _numbers(variables, factor, factor.box))
        self.factor = factor

    @property
    def varies(self) -> bool:
        return self.factor.varies

    def _table(self, part: Box) -> Array:
        """[choice, *points] of a part of the box; it may have length 1 where nothing varies."""
        table = self.factor.table(part)
        table = table.reshape(self.choices, *table.shape[len(self.counts) :])
        for dimension, sites in enumerate(part.values(), 1):
            if self.shape[dimension - 1] == 1 < len(sites):
                table = table.sum(dimension, keepdims=True) * (len(sites) // table.shape[dimension])
        return table

    def steady_table(self) -> Array:
        return self._table(self.factor.box).ravel()

    def costs(self) -> tuple[Array, float]:
        if not self.varies:
            return super().costs()
        box, constant = self.factor.box, 0.0
        costs = np.zeros((self.choices, len(self.variables)))
        columns = np.cumsum(self.free).reshape(self.shape) - 1 if self.pinned else self.free
        for part in pieces(box, self.choices, COSTS_A_PIECE):
            at = tuple(
                slice(own.start - whole.start, own.stop - whole.start) if size > 1 else slice(1)
                for own, whole, size in zip(part.values(), box.values(), self.shape, strict=True)
            )
            if not self.pinned:
                costs.reshape(self.choices, *self.shape)[:, *at] += self._table(part)
                continue
            free = self.free[at]
            table = np.broadcast_to(self._table(part), (self.choices, *free.shape))
            costs[:, columns[at][free]] += table[:, free]
            constant += np.take_along_axis(table, self.given[at][None], 0)[0][~free].sum()
        # What the pins rule out must not set the scale of the rest.
        for axis, count in enumerate(self.counts) if self.pinned else ():
            symbols = ~self.variables[:, axis]
            other = (symbols >= 0) & (symbols != np.arange(count)[:, None])
            by_symbol = costs.reshape(math.prod(self.counts[:axis]), count, -1, len(symbols) or 1)
            np.copyto(by_symbol, np.inf, where=other[:, None] if len(symbols) else False)
        return costs, float(constant)


class PointPotential(Potential):
    """One point of a factor that only its pinned sites make small enough to tabulate."""

    def __init__(self, variables: NumberedVariables, factor: Factor, point: Box) -> None:
        numbers = [each.reshape(1) for each in _numbers(variables, factor, point)]
        self._symbols = [~int(each[0]) for each in numbers]
        counts = [1 if s >= 0 else n for s, n in zip(self._symbols, factor.counts, strict=True)]
        if math.prod(counts) > MOST_ENTRIES:
            raise TooCostly(f"`{factor.name}` reads too many sites to be tabulated")
        super().__init__(factor.name, counts, [each.clip(min=~0) for each in numbers])
        self._factor, self._point = factor, point

    def steady_table(self) -> Array:
        factor, table = self._factor, np.empty(self.choices)
        for part in pieces({"choice": range(self.choices)}):
            choices, chosen = part["choice"], {}
            rest = np.arange(choices.start, choices.stop).reshape(-1, *(1,) * len(self._point))
            for site, symbol, count in zip(
                factor.sites[::-1], self._symbols[::-1], self.counts[::-1], strict=True
            ):
                chosen[site], rest = rest % count + max(symbol, 0), rest // count
            table[choices.start : choices.stop] = factor.values(self._point, chosen).ravel()
        return table


def _numbers(variables: NumberedVariables, factor: Factor, box: Box) -> list[Array]:
    problem, arrays = variables.problem, variables.arrays
    return [window(problem, arrays[site.field].numbers, site.slots, box) for site in factor.sites]


def _of_factor(variables: NumberedVariables, factor: Factor) -> Iterator[Potential]:
    if factor.choices <= MOST_ENTRIES:
        yield FactorPotential(variables, factor)
    elif math.prod(box_shape(factor.box)) > MOST_SEPARATE:
        raise TooCostly(f"`{factor.name}` reads too many sites to be tabulated")
    else:
        yield from (PointPotential(variables, factor, at) for at in pieces(factor.box, values=1))


def _of_rule(variables: NumberedVariables, rule: BoundRule) -> Iterator[Potential]:
    """Its arcs, as [state, *letter, next state]; then, but on a ring, its start and its end."""
    automaton, states = rule.automaton, variables.arrays[rule]
    if states.symbols**2 * automaton.symbols > MOST_ENTRIES:
        raise TooCostly(f"`{rule.name}` has too many states to be tabulated")
    arcs = np.full((states.symbols, automaton.symbols, states.symbols), np.inf)
    arcs[automaton.source, automaton.symbol, automaton.target] = automaton.cost
    letters = [variables.arrays[name] for name in rule.fields]
    arcs = arcs.reshape(states.symbols, *(each.symbols for each in letters), states.symbols)
    along, length = states.axes.index(rule.axis), variables.problem.sizes[rule.axis]
    before, after = (states.numbers.take(np.arange(length) + n, along, mode="wrap") for n in (0, 1))
    yield RulePotential(rule.name, arcs, [before, *(each.numbers for each in letters), after])
    if automaton.states and rule.axis not in variables.problem.program.periodic:
        yield RulePotential(rule.name, automaton.start, [states.numbers.take([0], along)])
        yield RulePotential(rule.name, automaton.end, [states.numbers.take([length], along)])


def potentials_of(variables: NumberedVariables) -> dict[Factor | BoundRule, list[Potential]]:
    found: dict[Factor | BoundRule, list[Potential]] = {}
    for each in variables.swept:
        found |= {f: list(_of_factor(variables, f)) for f in each.component.factors}
        found |= {rule: list(_of_rule(variables, rule)) for rule in each.component.rules}
    return found

"""Numbers the variables of a factor graph, and puts them in the order of a sweep.

Swept components go in. Out come the numbers of the free sites and of the automata's states.
"""

import math
from dataclasses import dataclass

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.elimination.width import SweptComponent
from gramc.graph.evaluate import fixed_index
from gramc.graph.problem import Problem
from gramc.graph.rules import BoundRule


@dataclass(frozen=True, eq=False)
class VariableArray:
    """The sites of a field, or the states of a rule before each site and after the last."""

    axes: tuple[str, ...]
    symbols: int
    numbers: Array  # of each variable; where there is no choice, ~symbol, which is negative
    span: slice  # of its numbers

    @property
    def all_free(self) -> bool:
        return bool(self.span.stop - self.span.start == self.numbers.size)

    def of_free(self, values: Array) -> Array:
        """In the order of the variables, from an array over the sites."""
        values = np.broadcast_to(values, self.numbers.shape)
        return values.ravel() if self.all_free else values[self.numbers >= 0]


class NumberedVariables:
    """The free sites and the states of all components."""

    def __init__(self, problem: Problem, swept: list[SweptComponent]) -> None:
        self.problem, self.swept, self.count = problem, swept, 0
        self.arrays: dict[str | BoundRule, VariableArray] = {}
        for each in swept:
            for name in each.component.fields:
                given = problem.known.get(name, problem.pinned.get(name))
                self._add(name, name, problem.shape(name), problem.symbols(name), given)
            for rule in each.component.rules:
                name = rule.fields[0]
                shape = list(problem.shape(name))
                along = problem.program.fields[name].axes.index(rule.axis)
                shape[along] += rule.axis not in problem.program.periodic
                self._add(rule, name, tuple(shape), max(rule.automaton.states, 1), None)
        arrays = self.arrays.values()
        counts = [each.span.stop - each.span.start for each in arrays]
        self.domains = np.repeat([each.symbols for each in arrays], counts).astype(np.int64)

    def _add(
        self,
        key: str | BoundRule,
        field: str,
        shape: tuple[int, ...],
        symbols: int,
        given: Array | None,
    ) -> None:
        first = self.count
        if symbols == 1:
            numbers = np.full(shape, ~0, np.int32)
        elif given is None:
            self.count += math.prod(shape)
            numbers = np.arange(first, self.count, dtype=np.int32).reshape(shape)
        else:
            numbers = ~given[tuple(map(slice, shape))].astype(np.int32)
            free = numbers >= 0
            self.count += int(free.sum())
            numbers[free] = np.arange(first, self.count)
        axes = self.problem.program.fields[field].axes
        self.arrays[key] = VariableArray(axes, symbols, numbers, slice(first, self.count))

    def order(self, turned: bool, states_first: bool) -> Array:
        """The variables, component by component and site by site. What a whole axis shares, or
        reads at a fixed position, waits until that axis is done. `turned` sweeps the second best
        way."""
        orders = []
        for each in self.swept:
            joined = list(each.frontier_bits)
            joined[:2] = joined[:2][:: -1 if turned else 1]
            fields, rules = each.component.fields, each.component.rules
            members: list[str | BoundRule] = [*fields, *rules]
            keys, numbers = [], []
            for member in members[::-1] if states_first else members:
                array, key = self.arrays[member], np.zeros((), np.int64)
                for axis in (*each.parallel, *joined):
                    key = key * (self.problem.sizes[axis] + 2) + self._times(each, member, axis)
                keys.append(array.of_free(key))
                numbers.append(np.arange(array.span.start, array.span.stop))
            orders.append(np.concatenate(numbers)[np.argsort(np.concatenate(keys), kind="stable")])
        return np.concatenate(orders)

    def _times(self, swept: SweptComponent, member: str | BoundRule, axis: str) -> Array:
        """When the sweep along an axis eliminates each variable of an array."""
        array, last = self.arrays[member], self.problem.sizes[axis] + 1
        if axis not in array.axes:
            return np.array(last)
        dimension = array.axes.index(axis)
        times = np.arange(array.numbers.shape[dimension])
        if isinstance(member, BoundRule) and member.axis == axis:
            times = times.clip(max=last - 2)  # a line's last state goes with its last site
        times = times.reshape(-1, *(1,) * (len(array.axes) - dimension - 1))
        shared = set()
        for factor in swept.component.factors:
            fixed = {
                site: slot.anchor != "site"
                for site in factor.sites
                for slot in site.slots
                if slot.axis == axis
            }
            if not all(fixed.values()):
                shared |= {site for site in fixed if fixed[site] and site.field == member}
        times = np.array(np.broadcast_to(times, array.numbers.shape)) if shared else times
        for site in shared:
            at = (
                slice(None) if s.anchor == "site" else fixed_index(self.problem, s)
                for s in site.slots
            )
            times[tuple(at)] = last
        return times

    def place(self, variable: int) -> str:
        """Where a variable is, as "i = 3, j = 0"."""
        array = next(each for each in self.arrays.values() if variable < each.span.stop)
        index = np.argwhere(array.numbers == variable)[0]
        sizes = self.problem.sizes
        named = zip(array.axes, index, strict=True)
        return ", ".join(f"{axis} = {min(at, sizes[axis] - 1)}" for axis, at in named)

"""The states of a trellis, and the step from one set of them to the next.

Factors, automata and some states go in, and the arcs that leave those states come out.

A state is a row of numbers: the state of each automaton, then the earlier values that unfinished
factors still need.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gramc.exact.trellis.form import Array, Track, TrellisFactor, Variable

CANDIDATES_AN_ARC = 8  # how many more arcs than the limit may be tried, before pruning
NUMBERS_A_STATE = 32  # an arc between longer states counts as several


class TrellisTooLarge(Exception):
    def __init__(self, most_arcs: int) -> None:
        super().__init__(f"its trellis would have more than {most_arcs:,} arcs a step")


def row_keys(rows: Array, radices: Sequence[int]) -> Array:
    """One sortable value for each row, equal only where the rows are."""
    if math.prod(radices) < 2**63:
        keys = np.zeros(len(rows), np.int64)
        for digits, radix in zip(rows.T, radices, strict=True):
            keys = keys * radix + digits
        return keys
    return np.ascontiguousarray(rows).view(f"V{rows.itemsize * len(radices)}").ravel()


def matches(sorted_keys: Array, keys: Array, most: int = 2**25) -> tuple[Array, Array]:
    """Every pair of places at which `keys` and `sorted_keys` are equal."""
    first = np.searchsorted(sorted_keys, keys)
    counts = np.searchsorted(sorted_keys, keys, "right") - first
    if counts.sum() > most:
        raise TrellisTooLarge(most)
    kept = np.repeat(np.arange(len(keys)), counts)
    return kept, np.arange(len(kept)) + (first + counts - np.cumsum(counts))[kept]


@dataclass(frozen=True)
class Transitions:
    """Arcs from a set of states, with the whole state that each leads to."""

    source: Array
    symbol: Array
    cost: Array
    reached: Array
    labelled: Array  # the values that run-time factors read


class StateSpace:
    def __init__(
        self,
        symbols: Sequence[int],
        factors: Sequence[TrellisFactor],
        tracks: Sequence[Track],
        most_arcs: int,
    ) -> None:
        self.symbols, self.tracks, self.most_arcs = symbols, tracks, most_arcs
        self.phases = phases = len(symbols)
        self._fixed: list[list[TrellisFactor]] = [[] for _ in symbols]
        labelled: list[set[Variable]] = [{Variable(phase)} for phase in range(phases)]
        needed = [0] * phases  # for how many steps each phase's value must be kept
        letters = [TrellisFactor(tuple(map(Variable, track.phases))) for track in tracks]
        for factor in (*factors, *letters):
            for variable in factor.variables:
                age = self._age(factor.phase, variable)
                needed[variable.phase] = max(needed[variable.phase], age)
        for factor in factors:
            if factor.table is None:
                labelled[factor.phase].update(factor.variables)
            else:
                self._fixed[factor.phase].append(factor)
        self.labelled = [sorted(variables) for variables in labelled]
        # The ages, in steps, of the values that a state holds before each phase.
        self._ages = [
            [age for age in range(1, max(needed) + 1) if age <= needed[(phase - age) % phases]]
            for phase in range(phases)
        ]
        automata = [max(1, track.automaton.states) for track in tracks]
        self._radices = [
            automata + [symbols[(phase - age) % phases] for age in ages]
            for phase, ages in enumerate(self._ages)
        ]
        self._arc_keys = [
            a.source.astype(np.int64) * a.symbols + a.symbol for a in (t.automaton for t in tracks)
        ]

    def _age(self, phase: int, variable: Variable) -> int:
        return variable.lag * self.phases + phase - variable.phase

    def keys(self, states: Array, phase: int) -> Array:
        """Sortable keys of states that come before a phase."""
        return row_keys(states, self._radices[phase % self.phases])

    def distinct(self, states: Array, phase: int) -> Array:
        """Each state once, in the order of their keys."""
        return np.asarray(states[np.unique(self.keys(states, phase), return_index=True)[1]])

    def first_states(self, anywhere: bool) -> Array:
        """Where the automata may start, or else all their states. Earlier values are 0."""
        choices = [np.flatnonzero(np.isfinite(t.automaton.start) | anywhere) for t in self.tracks]
        count = math.prod(map(len, choices))
        if count > self.most_arcs:
            raise TrellisTooLarge(self.most_arcs)
        states = np.zeros((count, len(self._radices[0])), np.int32)
        rest = np.arange(count)
        for number, each in reversed(list(enumerate(choices))):
            rest, chosen = np.divmod(rest, len(each))
            states[:, number] = each[chosen]
        return states

    def border_costs(self, states: Array, end: bool) -> Array:
        costs = np.zeros(len(states))
        for number, track in enumerate(self.tracks):
            costs += (track.automaton.end if end else track.automaton.start)[states[:, number]]
        return costs

    def step(self, states: Array, phase: int, column: float = math.inf) -> Transitions:
        """Every arc that no fixed cost forbids."""
        count = self.symbols[phase]
        if len(states) * count > CANDIDATES_AN_ARC * self.most_arcs:
            raise TrellisTooLarge(self.most_arcs)
        source, symbol = np.divmod(np.arange(len(states) * count, dtype=np.int32), count)
        cost = np.zeros(len(source))
        places = {age: place for place, age in enumerate(self._ages[phase], len(self.tracks))}

        def aged(age: int) -> Array:
            return np.asarray(states[source, places[age]] if age else symbol)

        def value(variable: Variable) -> Array:
            return aged(self._age(phase, variable))

        for factor in self._fixed[phase]:
            if factor.table is not None and factor.reach <= column:
                cost += factor.table[tuple(map(value, factor.variables))]
        allowed = cost < np.inf
        source, symbol, cost = source[allowed], symbol[allowed], cost[allowed]

        moved: dict[int, Array] = {}
        for number, track in enumerate(self.tracks):
            if max(track.phases) == phase:
                key = states[source, number].astype(np.int64)
                for digit in track.phases:
                    key = key * self.symbols[digit] + value(Variable(digit))
                kept, arcs = matches(
                    self._arc_keys[number], key, CANDIDATES_AN_ARC * self.most_arcs
                )
                source, symbol = source[kept], symbol[kept]
                cost = cost[kept] + track.automaton.cost[arcs]
                moved = {earlier: targets[kept] for earlier, targets in moved.items()}
                moved[number] = track.automaton.target[arcs]
        if len(source) * max(1, states.shape[1] / NUMBERS_A_STATE) > self.most_arcs:
            raise TrellisTooLarge(self.most_arcs)

        parts = [moved[n] if n in moved else states[source, n] for n in range(len(self.tracks))]
        parts += [aged(age - 1) for age in self._ages[(phase + 1) % self.phases]]
        reached = np.array(parts, np.int32).reshape(len(parts), len(source)).T
        labelled = np.array([value(variable) for variable in self.labelled[phase]]).T
        return Transitions(source, symbol, cost, reached, labelled)

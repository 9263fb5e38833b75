"""Builds a trellis from the states that can be reached, so that its size follows its arcs.

Factors, automata and a length go in, and a `Trellis` comes out.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gramc.exact.trellis.form import Array, Layer, Topology, Track, Trellis, TrellisFactor, Variable
from gramc.exact.trellis.reshape import paired_with_starts, recurrent, trimmed
from gramc.exact.trellis.states import StateSpace, Transitions, TrellisTooLarge, row_keys

HEAD_ALLOWANCE = 8  # all the head's layers may have this many times the arcs of one column
FEW_STATES = 32  # with no more, a longer head would not repay its making
MOST_PASSING = 256  # columns


def build_trellis(
    symbols: Sequence[int],
    factors: Sequence[TrellisFactor],
    tracks: Sequence[Track],
    length: int,
    topology: Topology,
    most_arcs: int,
) -> Trellis:
    """Raises `TrellisTooLarge` as soon as a step is seen to need more than `most_arcs`.

    A run-time factor that would reach off the start of a free line must be given costs of 0.
    """
    space = StateSpace(symbols, factors, tracks, most_arcs)
    states = first = space.first_states(anywhere=topology != "free")
    steps: list[tuple[Transitions, Layer]] = []
    if topology != "free":
        # After these columns, a state's earlier values are all real ones.
        for column in range(max((factor.reach for factor in factors), default=0)):
            states = _across(space, states, column)
        head, states = 0, _closure(space, states, length)
        _add_column(space, steps, states, math.inf, closed=True)
    else:
        reach = max((factor.reach for factor in factors if factor.table is not None), default=0)
        head = min(length, max(1, reach))
        for column in range(head):
            states = _add_column(space, steps, states, column, closed=False)
            if sum(len(step.cost) for step, _ in steps) > HEAD_ALLOWANCE * most_arcs * len(symbols):
                raise TrellisTooLarge(most_arcs)
        closure = _closure(space, states, length - head)
        if passing := _passing_columns(space, closure, length - head):
            for _ in range(passing):
                states = _add_column(space, steps, states, math.inf, closed=False)
            head += passing
            closure = _closure(space, states, length - head)
        if head < length:
            entering, states = states, closure
            step, last = steps[-1]
            numbers = np.searchsorted(space.keys(states, 0), space.keys(entering, 0))
            steps[-1] = step, replace(last, targets=len(states), target=numbers[last.target])
            _add_column(space, steps, states, math.inf, closed=True)

    layers, first_label, label_values = _labelled(space, steps)
    if topology == "ring":
        layers, start, end = paired_with_starts(recurrent(layers), HEAD_ALLOWANCE * most_arcs)
    elif topology == "endless":
        layers = recurrent(layers)
        start = end = np.zeros(layers[0].sources)
    else:
        start, end = space.border_costs(first, end=False), space.border_costs(states, end=True)
    layers, start, end = trimmed(layers, head * len(symbols), start, end)
    return Trellis(
        tuple(symbols), length, head, tuple(layers), start, end, first_label, label_values
    )


def _across(space: StateSpace, states: Array, column: float = math.inf) -> Array:
    for phase in range(space.phases):
        states = space.distinct(space.step(states, phase, column).reached, phase + 1)
    return states


def _closure(space: StateSpace, states: Array, columns: int) -> Array:
    """The states that lie within some columns of the given ones."""
    found, seen = [states], set(space.keys(states, 0).tolist())
    for _ in range(columns):
        reached = _across(space, found[-1])
        keys = space.keys(reached, 0).tolist()
        new = [number for number, key in enumerate(keys) if key not in seen]
        if not new:
            break
        seen.update(keys)
        found.append(reached[new])
        if len(seen) > space.most_arcs:
            raise TrellisTooLarge(space.most_arcs)
    return space.distinct(np.concatenate(found), 0)


def _passing_columns(space: StateSpace, states: Array, columns: int) -> int:
    """The columns to add to the head, to be rid of states that occur only near the start."""
    affordable = HEAD_ALLOWANCE * space.most_arcs // (max(1, len(states)) * max(space.symbols))
    most = min(columns // 4, affordable, MOST_PASSING) if len(states) > FEW_STATES else 0
    passing, lasting = 0, states
    while passing < most and len(later := _across(space, lasting)) < len(lasting):
        passing, lasting = passing + 1, later
    return passing if len(lasting) < 0.75 * len(states) else 0


def _add_column(
    space: StateSpace,
    steps: list[tuple[Transitions, Layer]],
    states: Array,
    column: float,
    closed: bool,
) -> Array:
    """Appends a column's layers. A closed one leads back to the states that it began with."""
    entering = states
    for phase in range(space.phases):
        step, sources = space.step(states, phase, column), len(states)
        back = closed and phase == space.phases - 1
        states = entering if back else space.distinct(step.reached, phase + 1)
        keys, reached = space.keys(states, phase + 1), space.keys(step.reached, phase + 1)
        target = np.minimum(np.searchsorted(keys, reached), len(keys) - 1)
        # An arc can lead out of a closure only beyond the end of the line.
        cost = np.where(keys[target] == reached, step.cost, np.inf)
        layer = Layer(sources, len(states), step.source, target, step.symbol, step.symbol, cost)
        steps.append((step, layer))
    return states


def _labelled(
    space: StateSpace, steps: list[tuple[Transitions, Layer]]
) -> tuple[list[Layer], tuple[int, ...], tuple[dict[Variable, Array], ...]]:
    layers, first_label, label_values = [layer for _, layer in steps], [0], []
    for phase, variables in enumerate(space.labelled):
        numbers = range(phase, len(steps), space.phases)
        radices = [space.symbols[variable.phase] for variable in variables]
        if len(variables) == 1:
            values = np.arange(radices[0])[:, None]
        else:
            met = np.concatenate([steps[number][0].labelled for number in numbers])
            values = met[np.unique(row_keys(met, radices), return_index=True)[1]]
        for number in numbers:
            keys = row_keys(steps[number][0].labelled, radices)
            label = first_label[-1] + np.searchsorted(row_keys(values, radices), keys)
            layers[number] = replace(layers[number], label=label)
        first_label.append(first_label[-1] + len(values))
        label_values.append(dict(zip(variables, values.T, strict=True)))
    return layers, tuple(first_label), tuple(label_values)

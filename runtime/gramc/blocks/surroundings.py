"""What the rest of the grid charges for each label of 16 blocks. These are parts of a kernel."""

import math
from typing import Any, NamedTuple

import numpy as np

from gramc.blocks.layout import NO_BOUND, Layout
from gramc.problem import Array
from gramc.simd.functions import maximum, minimum
from gramc.simd.memory import gather, load, store
from gramc.simd.vector import LANES, Lanes, bits_of, cast, inlined, where


class Room(NamedTuple):
    local: Array
    messages: Array
    choices: Array
    ends: Array
    contexts: Array  # three sets of rows for a grammar's states, then rows for its words
    blocks: Array  # of each lane
    chains: Array  # where each lane's cells begin
    neighbours: Array
    places: Array
    states: Array
    keys: Array


@inlined
def probe(by_block: Array, number: int, blocks: Array) -> Lanes:
    """The part of a probe that depends on the block."""
    return gather(by_block, number * by_block.shape[1], load(blocks, 0))


@inlined
def _add(local: Array, row: int, cost: Lanes) -> None:
    store(local, row * LANES, load(local, row * LANES) + cost)


@inlined
def add_contact(
    layout: Layout, contact: Any, labels: int, costs: Array, cells: Array, room: Room
) -> None:
    neighbours = layout.neighbours[contact.first_neighbour : contact.stop_neighbour]
    for n in range(len(neighbours)):
        store(
            room.neighbours,
            n * LANES,
            probe(layout.by_block, neighbours[n].probe, room.blocks) + load(room.chains, 0),
        )
    first = probe(layout.by_block, contact.probe, room.blocks)
    on_grid = first >= 0
    for column in range(layout.columns):
        shift = layout.by_column[contact.probe, column]
        if shift >= 0:
            index = where(on_grid, first + shift, 0)
            for n in range(len(neighbours)):
                along = layout.by_column[neighbours[n].probe, column]
                found = gather(cells, along, load(room.neighbours, n * LANES))
                index += cast(found, np.int32) * neighbours[n].stride
            for entry in layout.entries[contact.first_entry : contact.stop_entry]:
                cost = gather(costs, entry.index, index)
                _add(room.local, column * labels + entry.label, where(on_grid, cost, 0))


@inlined
def _letters(crossing: Any, cells: Array, line: Lanes, position: Lanes) -> Lanes:
    """Off the end of a free line, those at the end."""
    if crossing.ring:
        position = where(position < 0, position + crossing.size, position)
        position = where(position < crossing.size, position, position - crossing.size)
    else:
        position = minimum(maximum(position, cast(0, np.int32)), cast(crossing.size - 1, np.int32))
    at = line + position * crossing.stride
    letters = cast(gather(cells, 0, at), np.int32)
    if crossing.to_cut:
        letters = 2 * letters + cast(gather(cells, crossing.to_cut, at), np.int32)
    return letters


@inlined
def _context(
    layout: Layout,
    crossing: Any,
    cells: Array,
    line: Lanes,
    nearest: Lanes,
    outward: int,
    room: Room,
) -> None:
    """The cost, by state, of the line on one side of the block.

    It reads inwards, from as far out as matters: where a line ends, or where its state is decided.
    """
    states = layout.states[crossing.first_state : crossing.stop_state]
    spare, own = 2 * len(states) * LANES, (outward > 0) * len(states) * LANES
    distance, doubtful = crossing.memory, -1
    while crossing.memory == NO_BOUND and (doubtful or distance < 0):
        distance += 1
        position = nearest + outward * distance
        deciding = gather(
            layout.deciding, crossing.first_letter, _letters(crossing, cells, line, position)
        )
        doubtful &= bits_of(deciding == 0) & bits_of((position >= 0) & (position < crossing.size))
    distance += crossing.memory == NO_BOUND
    for state in range(len(states)):
        store(room.contexts, spare + state * LANES, 0)
    for step in range(distance, -1, -1):
        position = nearest + outward * step
        if step < distance:
            letters = _letters(crossing, cells, line, position)
            for state in range(len(states)):
                store(room.contexts, spare + state * LANES, math.inf)
            for arc in layout.arcs[crossing.first_arc : crossing.stop_arc]:
                outer, inner = (arc.target, arc.source) if outward > 0 else (arc.source, arc.target)
                cost = load(room.contexts, own + outer * LANES) + arc.cost
                least = load(room.contexts, spare + inner * LANES)
                least = where(letters == arc.letter, minimum(least, cost), least)
                store(room.contexts, spare + inner * LANES, least)
        beyond = ((position < 0) | (position >= crossing.size)) & (crossing.ring == 0)
        for state in range(len(states)):
            border = states[state].end if outward > 0 else states[state].start
            cost = where(beyond, border, load(room.contexts, spare + state * LANES))
            store(room.contexts, own + state * LANES, cost)


@inlined
def add_crossing(layout: Layout, crossing: Any, labels: int, cells: Array, room: Room) -> None:
    first, position = (
        probe(layout.by_block, crossing.line, room.blocks),
        probe(layout.by_block, crossing.position, room.blocks),
    )
    after = (crossing.stop_state - crossing.first_state) * LANES
    words = 3 * after
    for column in range(layout.columns):
        line = first + load(room.chains, 0) + layout.by_column[crossing.line, column]
        for side in range(2):
            nearest = position + (crossing.width if side else -1)
            _context(layout, crossing, cells, line, nearest, 2 * side - 1, room)
        for word in range(crossing.words):
            store(room.contexts, words + word * LANES, math.inf)
        for path in layout.arcs[crossing.first_path : crossing.stop_path]:
            cost = load(room.contexts, path.source * LANES) + path.cost
            cost += load(room.contexts, after + path.target * LANES)
            at = words + path.letter * LANES
            store(room.contexts, at, minimum(load(room.contexts, at), cost))
        for entry in layout.entries[crossing.first_entry : crossing.stop_entry]:
            _add(
                room.local,
                column * labels + entry.label,
                load(room.contexts, words + entry.index * LANES),
            )

"""What the rest of the grid charges for each label of some blocks. These are parts of a kernel."""

import math
from typing import Any, NamedTuple

from gramc.backend.jit import inlined
from gramc.backend.simd.functions import minimum
from gramc.backend.simd.pointers import Entries, Rows, like_row
from gramc.backend.simd.vector import Lanes, bits_of, where
from gramc.mcmc.blocks.layout import NO_BOUND, BlockLayout


class BlockWorkspace(NamedTuple):
    """The workspace for what is known of the blocks in the lanes."""

    blocks: Rows  # the number of each
    chains: Rows  # where the cells of its chain begin
    places: Rows  # of some cells in its first column
    contexts: Rows  # three sets of rows for a grammar's states, then rows for its words


@inlined
def probe(layout: BlockLayout, number: int, notes: BlockWorkspace) -> Lanes:
    """The part of a probe that depends on the block."""
    return (layout.by_block + number * layout.blocks)[notes.blocks[0]]


@inlined
def add_contact(
    layout: BlockLayout,
    contact: Any,
    costs: Entries,
    cells: Entries,
    notes: BlockWorkspace,
    local: Rows,
) -> None:
    first = probe(layout, contact.probe, notes)
    on_grid = first >= 0
    if not bits_of(on_grid):
        return
    neighbours = layout.neighbours + contact.first_neighbour
    count = contact.stop_neighbour - contact.first_neighbour
    for repeat in range(contact.repeats):
        for n in range(count):
            place = probe(layout, neighbours[n].probe, notes) + repeat * neighbours[n].a_repeat
            notes.places[n] = place + notes.chains[0]
        for column in range(layout.columns):
            by_column = layout.by_column + column * layout.probes
            if by_column[contact.probe] >= 0:
                index = where(on_grid, first + by_column[contact.probe], 0)
                for n in range(count):
                    found = (cells + by_column[neighbours[n].probe])[notes.places[n]]
                    index += like_row(found, notes.places) * neighbours[n].stride
                own = local + column * layout.labels
                for number in range(contact.first_entry, contact.stop_entry):
                    entry = layout.entries[number]
                    own[entry.label] += where(on_grid, (costs + entry.index)[index], 0)
        first += contact.a_repeat


@inlined
def _letters(crossing: Any, cells: Entries, line: Lanes, position: Lanes, like: Rows) -> Lanes:
    """Off the end of a free line, any that are on it."""
    if crossing.ring:
        position = where(position < 0, position + crossing.size, position)
        position = where(position < crossing.size, position, position - crossing.size)
    at = line + where((position < 0) | (position >= crossing.size), 0, position) * crossing.stride
    letters = like_row(cells[at], like)
    if crossing.to_cut:
        letters = 2 * letters + like_row((cells + crossing.to_cut)[at], like)
    return letters


@inlined
def _distance(
    layout: BlockLayout,
    crossing: Any,
    cells: Entries,
    notes: BlockWorkspace,
    line: Lanes,
    outward: int,
) -> int:
    """How far out every lane has met the end of its line, or a letter that decides the state."""
    distance, doubtful, position = 0, -1, notes.places[0]
    while doubtful:
        letters = _letters(crossing, cells, line, position, notes.places)
        deciding = (layout.deciding + crossing.first_letter)[letters]
        doubtful &= bits_of((deciding == 0) & (position >= 0) & (position < crossing.size))
        distance, position = distance + 1, position + outward
    return distance


@inlined
def _context(
    layout: BlockLayout,
    crossing: Any,
    cells: Entries,
    notes: BlockWorkspace,
    line: Lanes,
    outward: int,
) -> None:
    """The cost, by state, of the line on one side of the block, from `notes.places[0]` outward.

    It reads inwards, from as far out as matters: where a line ends, or where its state is decided.
    """
    count, states = crossing.stop_state - crossing.first_state, layout.states + crossing.first_state
    own, spare = notes.contexts + (outward > 0) * count, notes.contexts + 2 * count
    distance = crossing.memory
    if distance == NO_BOUND:
        distance = _distance(layout, crossing, cells, notes, line, outward)
    for step in range(distance, -1, -1):
        position = notes.places[0] + outward * step
        if step < distance:
            letters = _letters(crossing, cells, line, position, notes.places)
            for number in range(crossing.first_arc, crossing.stop_arc):
                arc = layout.arcs[number]
                outer, inner = (arc.target, arc.source) if outward > 0 else (arc.source, arc.target)
                cost = where(letters == arc.letter, own[outer] + arc.cost, math.inf)
                spare[inner] = minimum(spare[inner], cost)
        beyond = ((position < 0) | (position >= crossing.size)) & (crossing.ring == 0)
        for state in range(count):
            border = states[state].end if outward > 0 else states[state].start
            own[state] = where(beyond, border, where(step < distance, spare[state], 0))
            spare[state] = math.inf


@inlined
def add_crossing(
    layout: BlockLayout, crossing: Any, cells: Entries, notes: BlockWorkspace, local: Rows
) -> None:
    first = probe(layout, crossing.line, notes) + notes.chains[0]
    position = probe(layout, crossing.position, notes)
    count = crossing.stop_state - crossing.first_state
    before, after, words = notes.contexts, notes.contexts + count, notes.contexts + 3 * count
    for column in range(layout.columns):
        line = first + layout.by_column[column * layout.probes + crossing.line]
        for outward in range(-1, 2, 2):
            notes.places[0] = position + (crossing.width if outward > 0 else -1)
            _context(layout, crossing, cells, notes, line, outward)
        for word in range(crossing.words):
            words[word] = math.inf
        for number in range(crossing.first_path, crossing.stop_path):
            path = layout.arcs[number]
            cost = before[path.source] + path.cost + after[path.target]
            words[path.letter] = minimum(words[path.letter], cost)
        for number in range(crossing.first_entry, crossing.stop_entry):
            entry = layout.entries[number]
            local[entry.label] += words[entry.index]
        local = local + layout.labels

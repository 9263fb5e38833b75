"""The moves on links. A dot has two ports, each empty or holding an arc.

A move names an arc from a tail to a head, a port at each end, and one of three acts:

- link: remove the arc if it is in use. Else give it those ports, and link the two dots that
  thereby lose a link to each other.
- exchange: the head, and the dot in the tail's port, take each other's places.
- relocate: the head leaves its place, which closes up, and comes between the tail and that dot.
"""

from typing import Any, NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined

FORMS = 16  # a bit for each port, and two for the act
EXCHANGE, _RELOCATE = 2, 3  # links are twice as common as either
DISTINCT_FORMS = np.array([0, 1, 2, 3, 8, 9, 12, 13, 14])
MOST_TOUCHED, MOST_EDITS = 6, 9
_EMPTY = -1


class Edits(NamedTuple):
    """The changes that one move makes to ports."""

    ports: Array
    arcs: Array  # what each port is to hold; once the move is made, what it held
    dots: Array  # those of the ports, each once


@inlined
def mate_of(arcs: Any, ports: Array, port: int) -> int:
    """The port at the other end of a port's arc."""
    arc = ports[port]
    if arc < 0:
        return _EMPTY
    return int(2 * arcs.heads[arc] + (ports[2 * arcs.heads[arc]] != arcs.twins[arc]))


@inlined
def _pairings(arcs: Any, chances: Array, ports: Array, arc: int, form: int) -> tuple[Any, float]:
    """Four pairs of ports to join, and the chance of proposing the way back; 0 if there is none.

    A port that is paired with _EMPTY is emptied.
    """
    tail, head, act = arcs.tails[arc], arcs.heads[arc], form >> 2
    near, far, no = 2 * tail + (form & 1), 2 * head + (form >> 1 & 1), np.int64(_EMPTY)
    held, mate = mate_of(arcs, ports, near), mate_of(arcs, ports, far)
    other = mate_of(arcs, ports, far ^ 1)
    used, dot = mate >> 1 == tail or other >> 1 == tail, held >> 1
    if act < EXCHANGE:
        if used:
            ends = (mate, no, far, no) if mate >> 1 == tail else (other, no, far ^ 1, no)
            return (*ends, no, no, no, no), chances[arc] / 4
        back = chances[ports[near]] if held >= 0 else 0.0
        back += chances[ports[far]] if mate >= 0 else 0.0
        return (near, far, held, mate, no, no, no, no), back if back else 4 * chances[arc]
    if act == _RELOCATE and mate == near and other >= 0:
        return (near, other, far, no, far ^ 1, no, no, no), chances[arc]
    back = 0.0
    if used or held < 0 or dot == mate >> 1 or dot == other >> 1:
        return (no, no, no, no, no, no, no, no), back
    if act == EXCHANGE:
        behind, side = mate_of(arcs, ports, held ^ 1), 2 * head + (held & 1)
        mate, other = (mate, other) if side == far else (other, mate)
        return (near, side, behind, side ^ 1, held, mate, held ^ 1, other), chances[ports[near]]
    if (mate < 0) == (other < 0):
        back = chances[arc] if mate < 0 else chances[ports[mate]]
    return (near, far, held, far ^ 1, mate, other, no, no), back


@inlined
def propose(
    arcs: Any, chances: Array, ports: Array, edits: Any, arc: int, form: int, reversible: bool
) -> tuple[int, float]:
    """Lists a move's edits. Gives their number, and how much likelier the way back is than it."""
    pairs, back = _pairings(arcs, chances, ports, arc, form)
    forth, count = chances[arc], 0
    for pair in range(4 if back else 0):
        one, other = pairs[2 * pair], pairs[2 * pair + 1]
        found = twin = _EMPTY
        if one >= 0 and other >= 0:
            for each in range(arcs.first[one >> 1], arcs.first[(one >> 1) + 1]):
                if arcs.heads[each] == other >> 1:
                    found, twin = each, arcs.twins[each]
            second_link = pair == 1 and form >> 2 < EXCHANGE
            if found < 0 and (reversible or not second_link):
                return 0, 1.0
            forth += chances[found] if second_link and found >= 0 else 0.0
        edits.ports[count], edits.arcs[count] = one, found
        count += one >= 0
        edits.ports[count], edits.arcs[count] = other, twin
        count += other >= 0
    return count, back / forth

"""A cache of the latest small trellises, since a model is often run again on other data.

What `build_trellis` takes goes in, and a shared trellis comes out.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from gramc.exact.trellis import Topology, Track, Trellis, TrellisFactor, build_trellis

KEPT = 16
MOST_KEPT_ENTRIES = 2**12  # of arcs, and of a factor's table

Made = TypeVar("Made")

_recent: dict[Hashable, Trellis] = {}
_derived: WeakKeyDictionary[Trellis, dict[Hashable, Any]] = WeakKeyDictionary()
_changing = threading.RLock()  # one thing may be derived from another


def _keep(known: dict[Hashable, Made], key: Hashable, value: Made) -> None:
    known[key] = value
    if len(known) > KEPT:
        del known[next(iter(known))]


def trellis_of(
    symbols: Sequence[int],
    factors: Sequence[TrellisFactor],
    tracks: Sequence[Track],
    length: int,
    topology: Topology,
    most_arcs: int,
) -> Trellis:
    """As `build_trellis`. What it returns may be shared, and must not be changed."""
    if any(f.table is not None and f.table.size > MOST_KEPT_ENTRIES for f in factors):
        return build_trellis(symbols, factors, tracks, length, topology, most_arcs)
    key = (
        tuple(symbols),
        tuple((f.variables, None if f.table is None else f.table.tobytes()) for f in factors),
        tuple((track.automaton, track.phases) for track in tracks),
        (length, topology, most_arcs),
    )
    trellis = _recent.get(key) or build_trellis(
        symbols, factors, tracks, length, topology, most_arcs
    )
    if sum(len(layer.cost) for layer in trellis.layers) <= MOST_KEPT_ENTRIES:
        with _changing:
            _keep(_recent, key, trellis)
    return trellis


def derived(make: Callable[..., Made], trellis: Trellis, *settings: Hashable) -> Made:
    """`make(trellis, *settings)`, of which the latest few are kept as long as the trellis is."""
    with _changing:
        known, key = _derived.setdefault(trellis, {}), (make, settings)
        made: Made = known[key] if key in known else make(trellis, *settings)
        _keep(known, key, made)
    return made

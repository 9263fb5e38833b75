"""A grid's hard rules as a network of constraints, each a list of the tuples that it allows.

A `Grid` goes in. Out come the flat arrays that the search reads, and the first domains.

The variables are the cells, and then the state of each automaton between each two cells of a line.
So a grammar is one more kind of constraint: (state, letter, next state) must be an arc.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.memory import require_memory
from gramc.backend.simd.pointers import Entries
from gramc.exact.lines.tables import starts
from gramc.graph.cells import Clause, Grid
from gramc.graph.evaluate import box_shape
from gramc.graph.rules import BoundRule

WORD_BITS = 6
WORD = 2**WORD_BITS  # values of a variable in each word of its domain


class ConstraintNetwork(NamedTuple):
    first_word: Entries  # of each variable's domain
    kind: Entries  # of each constraint
    first_scope: Entries  # of each constraint, in `scopes`
    first_mask: Entries  # of each constraint, in `masks`, which say which tuples hold at its place
    scopes: Entries
    masks: Entries
    first_tuple: Entries  # of each kind, in `tuples`
    tuples: Entries
    first_watcher: Entries  # of each variable, in `watchers`: the constraints on it
    watchers: Entries


@dataclass(frozen=True)
class _Kind:
    name: str
    scopes: Array  # [constraint, variable]
    tuples: Array  # [tuple, value]
    masks: Array | None = None  # [constraint, tuple]


def _as_words(allowed: Array) -> Array:
    """[..., word] from flags [..., value]."""
    packed = np.packbits(allowed, axis=-1, bitorder="little")
    words = np.zeros((*packed.shape[:-1], max(1, -(-allowed.shape[-1] // WORD)) * 8), np.uint8)
    words[..., : packed.shape[-1]] = packed
    return words.view("<u8").astype(np.uint64, copy=False)


def _open_grid(ranges: dict[str, range]) -> dict[str, Array]:
    return dict(zip(ranges, np.ix_(*(np.array(sites) for sites in ranges.values())), strict=True))


def _stacked(variables: list[Array]) -> Array:
    stacked = np.stack(np.broadcast_arrays(*variables), axis=-1, dtype=np.int32)
    return stacked.reshape(-1, len(variables))


def _clause_kind(grid: Grid, clause: Clause) -> _Kind:
    at, counts = _open_grid(clause.box), clause.table.shape[: len(clause.cells)]
    scopes = _stacked(
        [
            grid.index(name, {a: at[a] + n for a, n in offsets.items()})
            for name, offsets in clause.cells
        ]
    )
    allowed = (clause.table < np.inf).reshape(math.prod(counts), *clause.table.shape[len(counts) :])
    somewhere = allowed.reshape(len(allowed), -1).any(axis=1)
    tuples = np.argwhere(somewhere.reshape(counts))
    if allowed[somewhere].all():
        return _Kind(clause.name, scopes, tuples)
    masks = np.broadcast_to(allowed, (len(allowed), *box_shape(clause.box))).reshape(
        len(allowed), -1
    )
    binding = ~masks.all(axis=0)
    return _Kind(clause.name, scopes[binding], tuples, masks[somewhere][:, binding].T)


def _rule_kind(grid: Grid, rule: BoundRule, first: int) -> tuple[_Kind, Array]:
    """A rule's constraints, and the domains of its states, which are numbered from `first`."""
    field, automaton = grid.fields[rule.fields[0]], rule.automaton
    ring, along = rule.axis in grid.periodic, field.axes.index(rule.axis)
    shape = [
        n + (axis == rule.axis and not ring)
        for axis, n in zip(field.axes, field.shape, strict=True)
    ]
    require_memory(13 * math.prod(shape) * automaton.states, f"a search for `{rule.name}`")
    states = np.arange(first, first + math.prod(shape)).reshape(shape)
    domains = np.tile(_as_words(np.ones(automaton.states, bool)), (*shape, 1))
    if not ring:
        np.moveaxis(domains, along, 0)[0] = _as_words(automaton.start < np.inf)
        np.moveaxis(domains, along, 0)[-1] = _as_words(automaton.end < np.inf)
    sites = np.arange(field.shape[along])
    before, after = states.take(sites, along), states.take(sites + 1, along, mode="wrap")
    cells = [grid.fields[name].cells for name in rule.fields]
    digits = np.unravel_index(automaton.symbol, [grid.fields[name].symbols for name in rule.fields])
    tuples = np.column_stack([automaton.source, *digits, automaton.target])[automaton.cost < np.inf]
    return _Kind(rule.name, _stacked([before, *cells, after]), tuples), domains.reshape(
        states.size, -1
    )


def _joined(arrays: list[Array], dtype: type) -> Array:
    return np.concatenate([np.zeros(0, dtype), *(array.ravel().astype(dtype) for array in arrays)])


def _watchers(kinds: list[_Kind]) -> Array:
    """The constraints on each variable in turn."""
    # Place by place the variables come in long ascending runs, which a stable sort only merges.
    variables = _joined([kind.scopes.T for kind in kinds], np.int32)
    firsts = starts([len(kind.scopes) for kind in kinds])
    numbers = [
        np.tile(np.arange(first, stop, dtype=np.int32), kind.scopes.shape[1])
        for kind, (first, stop) in zip(kinds, pairwise(firsts), strict=True)
    ]
    return np.asarray(_joined(numbers, np.int32)[np.argsort(variables, kind="stable")])


def network_of(grid: Grid) -> tuple[ConstraintNetwork, Array, list[str]]:
    """The network, its domains before any propagation, and the name of each kind of constraint."""
    kinds = [_clause_kind(grid, clause) for clause in grid.clauses if clause.hard]
    domains = []
    for field in grid.fields.values():
        words = _as_words(np.moveaxis(field.costs < np.inf, 0, -1))
        domains.append(
            np.broadcast_to(words, (*field.shape, words.shape[-1])).reshape(field.size, -1)
        )
    for rule in grid.rules:
        if rule.hard:
            kind, states = _rule_kind(grid, rule, sum(map(len, domains)))
            kinds.append(kind)
            domains.append(states)

    masks = [np.ones(max((len(kind.tuples) for kind in kinds), default=0), bool)]
    first_mask = []
    for kind in kinds:
        first_mask.append(np.zeros(len(kind.scopes), np.int64))
        if kind.masks is not None:
            first_mask[-1] += sum(m.size for m in masks) + np.arange(len(kind.masks)) * len(
                kind.tuples
            )
            masks.append(kind.masks)
    counts = [len(kind.scopes) for kind in kinds]
    first_word = starts(np.repeat([d.shape[1] for d in domains], list(map(len, domains))))
    first_scope = starts(np.repeat([kind.scopes.shape[1] for kind in kinds], np.array(counts, int)))
    scopes = _joined([kind.scopes for kind in kinds], np.int32)
    first_watcher = starts(np.bincount(scopes, minlength=len(first_word) - 1))
    network = ConstraintNetwork(
        first_word=first_word,
        kind=np.repeat(np.arange(len(kinds), dtype=np.int32), np.array(counts, int)),
        first_scope=first_scope,
        first_mask=_joined(first_mask, np.int64),
        scopes=scopes,
        masks=_joined(masks, np.uint8),
        first_tuple=starts([kind.tuples.size for kind in kinds]),
        tuples=_joined([kind.tuples for kind in kinds], np.int32),
        first_watcher=first_watcher,
        watchers=_watchers(kinds),
    )
    return network, _joined(domains, np.uint64), [kind.name for kind in kinds]

"""Symbolic elimination: which tables meet in each variable's bucket, and what its message spans.

Potentials and an order go in. Out come the buckets, and a place in memory for each message.

Here a variable goes by its rank in the order, and so do its bucket and its message. A message is a
table over its scope, whose first variable is the slowest, and is the next to be eliminated.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.simd.pointers import Entries, as_entries
from gramc.exact.elimination.potentials import Potential

NONE = -1
SMALLEST_SEGMENT = 2**20  # entries of messages: 8 MB, which the last cache can hold


class Incidence(NamedTuple):
    """The variables of each use: a potential at one of its free points."""

    uses: int
    first: Entries  # of each use's, in `variables`
    variables: Entries  # by number, and negative where pinned


class Buckets(NamedTuple):
    """A bucket's inputs are a list of uses, and of messages, whose numbers follow the uses'."""

    rank: Entries  # of each variable, by its number
    domain: Entries
    head: Entries  # the first input
    following: Entries  # by input
    scope_first: Entries
    scope: Entries
    size: Entries  # of the message
    parent: Entries  # the bucket that the message goes to
    inputs: Entries  # how many
    transient: Entries  # the message's place, if each is dropped as soon as it has been read


def incidence_of(potentials: Sequence[Potential]) -> Incidence:
    shapes = np.array([each.variables.shape for each in potentials], np.int64).reshape(-1, 2)
    first = np.concatenate([[0], np.repeat(shapes[:, 1], shapes[:, 0]).cumsum()])
    variables = [np.zeros(0, np.int32), *(each.variables.ravel() for each in potentials)]
    return Incidence(len(first) - 1, first, np.concatenate(variables))


@inlined
def _bits_for(size: int) -> int:
    bits = 0
    while 1 << bits < size:
        bits += 1
    return bits


@Kernel
def _fill(
    given: tuple[Incidence, Buckets, Array, Array], count: int, largest: int, most_work: float
) -> float:
    """Returns the entries that all buckets span; or ∞, as soon as one limit is passed."""
    incidence, buckets, seen, spare = as_entries(given)
    for use in range(incidence.uses):
        earliest = count
        for member in range(incidence.first[use], incidence.first[use + 1]):
            if incidence.variables[member] >= 0:
                earliest = min(earliest, buckets.rank[incidence.variables[member]])
        buckets.following[use], buckets.head[earliest] = buckets.head[earliest], use
    work, top, stop = 0.0, 0, 0
    for bucket in range(count):
        first, size, seen[bucket], source = stop, 1, bucket, buckets.head[bucket]
        while source != NONE:
            child = source - incidence.uses
            firsts, at = (incidence.first, source) if child < 0 else (buckets.scope_first, child)
            for member in range(firsts[at], firsts[at + 1]):
                variable = incidence.variables[member] if child < 0 else buckets.scope[member]
                variable = buckets.rank[variable] if child < 0 <= variable else variable
                if variable < 0 or seen[variable] == bucket:
                    continue
                seen[variable], size = bucket, size * buckets.domain[variable]
                if size > largest:
                    return math.inf
                place, stop = stop, stop + 1
                while place > first and buckets.scope[place - 1] > variable:
                    buckets.scope[place], place = buckets.scope[place - 1], place - 1
                buckets.scope[place] = variable
            buckets.inputs[bucket] += 1
            source = buckets.following[source]
        buckets.scope_first[bucket + 1], buckets.size[bucket] = stop, size
        work += size * buckets.domain[bucket]
        if work > most_work:
            return math.inf
        if stop > first:
            parent = buckets.parent[bucket] = buckets.scope[first]
            buckets.following[incidence.uses + bucket] = buckets.head[parent]
            buckets.head[parent] = incidence.uses + bucket

        # Places are powers of two long. `spare` links those that are free, in a list for each.
        bits = _bits_for(size)
        dropped = spare[count + bits]
        if stop == first:
            buckets.transient[bucket] = 0
        elif dropped == NONE:
            buckets.transient[bucket], top = top + 1, top + (1 << bits)
        else:
            buckets.transient[bucket] = buckets.transient[dropped]
            spare[count + bits] = spare[dropped]
        source = buckets.head[bucket]
        while source >= incidence.uses:
            child, source = source - incidence.uses, buckets.following[source]
            bits = _bits_for(buckets.size[child])
            spare[child], spare[count + bits] = spare[count + bits], child
    return work


def buckets_of(
    incidence: Incidence, domains: Array, order: Array, largest: int, most_work: float
) -> tuple[Buckets, float]:
    """With their work, which is ∞ if it passes `most_work` or a message has over `largest`."""
    count, longest = len(order), largest.bit_length()

    def nothing(length: int) -> Array:
        return np.full(length, NONE, np.int32)

    buckets = Buckets(
        rank=np.empty(count, np.int32),
        domain=domains[order],
        head=nothing(count),
        following=np.empty(incidence.uses + count, np.int32),
        scope_first=np.zeros(count + 1, np.int64),
        scope=np.empty(count * longest, np.int32),  # only the part that is written takes memory
        size=np.empty(count, np.int64),
        parent=nothing(count),
        inputs=np.zeros(count, np.int32),
        transient=np.empty(count, np.int64),
    )
    buckets.rank[order] = np.arange(count)
    workspace = nothing(count), nothing(count + longest + 1)
    return buckets, _fill((incidence, buckets, *workspace), count, largest, float(most_work))


class Checkpoints(NamedTuple):
    """Segments of the order. Only the messages that leave their segment outlive it."""

    borders: list[int]
    in_segment: Array  # where each message would lie, were those of its segment end to end
    places: Array  # where it does lie


def checkpoints_of(buckets: Buckets, most_kept: int, keeping: bool) -> Checkpoints:
    """There is one segment if `most_kept` entries hold all messages. Otherwise the checkpoints take
    about as much memory as a segment. Only if `keeping` does a segment hold all of its messages."""
    size, parent = buckets.size, buckets.parent
    before, total = np.cumsum(size) - size, int(size.sum())
    balanced = max(math.isqrt(total * int(size.max(initial=1))), SMALLEST_SEGMENT)
    segment = before // (max(total, 1) if total <= most_kept else balanced)
    borders = np.append(np.flatnonzero(np.diff(segment, prepend=NONE)), len(size))
    in_segment = before - np.repeat(before[borders[:-1]], np.diff(borders))
    places = in_segment.copy() if keeping else buckets.transient.copy()
    leaving = np.flatnonzero((parent != NONE) & (segment[parent] != segment))
    places[leaving] = (places + size).max(initial=0) + np.cumsum(size[leaving]) - size[leaving]
    return Checkpoints(borders.tolist(), in_segment, places)

"""Finds, inside a kernel, the entries of a bucket's inputs that meet in each entry of its message.

A bucket's number goes in, and the cursor comes out ready to walk its message, a block at a time.

A block spans the last few variables of the scope. Within it each input is constant, contiguous or
scattered, and in the same way in every block.
"""

from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined, subroutine
from gramc.backend.memory import aligned
from gramc.backend.simd.memory import load
from gramc.backend.simd.pointers import Entries, Rows, as_entries, signed
from gramc.backend.simd.vector import LANES, Lanes, cast
from gramc.exact.elimination.buckets import NONE, Buckets, Incidence

CONSTANT, CONTIGUOUS, SCATTERED = range(3)
BLOCK = 128  # entries at least, where there are so many: enough to repay moving on to the next


class Addresses(NamedTuple):
    """Where the tables lie: the potentials' first, and then the messages."""

    offset: Entries  # of each use, at its pinned symbols
    stride: Entries  # of each of its variables
    message: Entries
    share: Entries  # where a message's marginals lie, among the shares


class Cursor(NamedTuple):
    """For each input of the open bucket."""

    longest: int  # scope, and so the row length of `strides`
    position: Entries  # of each variable in the scope
    digits: Entries  # the block's values of the scope's variables
    strides: Entries  # [input, position]
    own: Entries  # the stride of the bucket's own variable
    base: Entries  # where the block begins
    to_share: Entries  # from an entry to its marginal
    kind: Entries
    pattern: Entries  # [input, entry of the block], from its base, if it is scattered


class BucketTables(NamedTuple):
    incidence: Incidence
    buckets: Buckets
    addresses: Addresses
    cursor: Cursor


def cursor_for(buckets: Buckets) -> Cursor:
    longest = int(np.diff(buckets.scope_first).max(initial=0))
    inputs = int(buckets.inputs.max(initial=0)) + 1
    blocks = np.minimum(buckets.size, BLOCK * buckets.domain.max(initial=1)) + LANES
    return Cursor(
        longest,
        np.empty(len(buckets.size), np.int32),
        np.empty(longest, np.int64),
        np.empty(inputs * longest, np.int64),
        np.empty(inputs, np.int64),
        np.empty(inputs, np.int64),
        np.empty(inputs, np.int64),
        np.empty(inputs, np.int64),
        aligned((int((blocks * buckets.inputs).max(initial=0)) + LANES,), np.int64),
    )


@subroutine
def open_bucket(tables: BucketTables, bucket: int) -> int:
    """Finds the inputs' strides. Returns the length of the scope."""
    incidence, buckets, addresses, cursor = tables
    scope = buckets.scope + buckets.scope_first[bucket]
    length = buckets.scope_first[bucket + 1] - buckets.scope_first[bucket]
    for place in range(length):
        cursor.position[scope[place]], cursor.digits[place] = place, 0
    source, number = signed(buckets.head[bucket]), 0
    while source != NONE:
        strides, child, own = cursor.strides + number * cursor.longest, source - incidence.uses, 0
        for place in range(length):
            strides[place] = 0
        if child < 0:
            cursor.base[number], cursor.to_share[number] = addresses.offset[source], 0
            for member in range(incidence.first[source], incidence.first[source + 1]):
                if incidence.variables[member] < 0:
                    continue
                variable = buckets.rank[incidence.variables[member]]
                if variable == bucket:  # perhaps twice, on a short ring
                    own += addresses.stride[member]
                else:
                    strides[cursor.position[variable]] += addresses.stride[member]
        else:
            cursor.base[number], own = addresses.message[child], 1
            cursor.to_share[number] = addresses.share[child] - addresses.message[child]
            for member in range(buckets.scope_first[child + 1] - 1, buckets.scope_first[child], -1):
                strides[cursor.position[buckets.scope[member]]] = own
                own *= buckets.domain[buckets.scope[member]]
        cursor.own[number] = own
        source, number = signed(buckets.following[source]), number + 1
    return int(length)


@subroutine
def open_blocks(tables: BucketTables, bucket: int) -> tuple[int, int, int]:
    """Returns how many variables lie outside a block, its entries, and its vectors."""
    buckets, cursor = tables.buckets, tables.cursor
    scope, length = buckets.scope + buckets.scope_first[bucket], open_bucket(tables, bucket)
    outer, block = length, 1
    while outer > 0 and block < BLOCK:
        outer, block = outer - 1, block * buckets.domain[scope[outer - 1]]
    vectors = (block + LANES - 1) // LANES
    for number in range(buckets.inputs[bucket]):
        strides, constant, contiguous, span = cursor.strides + number * cursor.longest, 1, 1, 1
        for place in range(length - 1, outer - 1, -1):
            constant &= strides[place] == 0
            contiguous &= strides[place] == span
            span *= buckets.domain[scope[place]]
        cursor.kind[number] = CONSTANT if constant else CONTIGUOUS if contiguous else SCATTERED
        if constant or contiguous:
            continue
        pattern, span = cursor.pattern + number * vectors * LANES, 1
        pattern[0] = 0
        for place in range(length - 1, outer - 1, -1):
            stride = strides[place]
            for symbol in range(1, buckets.domain[scope[place]]):
                for entry in range(span):
                    pattern[symbol * span + entry] = pattern[entry] + symbol * stride
            span *= buckets.domain[scope[place]]
        for entry in range(block, vectors * LANES):
            pattern[entry] = 0
    return outer, block, vectors


@inlined
def next_block(tables: BucketTables, bucket: int, outer: int) -> None:
    buckets, cursor = tables.buckets, tables.cursor
    for place in range(outer - 1, -1, -1):
        last = buckets.domain[buckets.scope[buckets.scope_first[bucket] + place]] - 1
        step = 1 if cursor.digits[place] < last else -last
        cursor.digits[place] += step
        for number in range(buckets.inputs[bucket]):
            cursor.base[number] += step * cursor.strides[number * cursor.longest + place]
        if step == 1:
            break


@inlined
def fetch(
    cursor: Cursor, values: Array, number: int, symbol: int, vector: int, pattern: Rows
) -> Lanes:
    """One input's part in a vector of the block. `pattern` points to that of this vector."""
    base, kind = cursor.base[number] + symbol * cursor.own[number], cursor.kind[number]
    if kind == CONSTANT:
        return cast(as_entries(values)[base], np.float64)
    if kind == CONTIGUOUS:
        return load(values, base + vector * LANES)
    return (as_entries(values) + base)[pattern[0]]

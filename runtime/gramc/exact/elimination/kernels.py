"""The passes over the buckets: forward in any semiring, and back for marginals, draws or an argmin.

Bucket tables and a range of buckets go in. Messages, shares or symbols are written.

Each message is scaled so that its best entry is the semiring's one. So nothing overflows, and a
cost that all choices must pay swallows no difference between them.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.jit import inlined
from gramc.backend.kernels import Kernel
from gramc.backend.random import new_stream, start_stream, subkey, uniform
from gramc.backend.simd.functions import minimum, modulo
from gramc.backend.simd.memory import load, store
from gramc.backend.simd.pointers import Entries, Rows, as_entries, as_rows, signed
from gramc.backend.simd.vector import LANES, Lanes, bits_of, cast, lane, lane_numbers, total, where
from gramc.exact.elimination.addressing import (
    CONSTANT,
    CONTIGUOUS,
    SCATTERED,
    BucketTables,
    Cursor,
    fetch,
    next_block,
    open_blocks,
    open_bucket,
)
from gramc.exact.elimination.buckets import NONE
from gramc.exact.lines import semirings as ring
from gramc.exact.lines.semirings import MIN, SUM, sum_or_log

RESIDUES = MIN + 1  # one more semiring: whole numbers modulo a prime, whose products float64 holds
DONE, UNDERFLOW = -1, -2
LIGHTEST = 1e-280  # a product under SUM; this leaves room to scale it without a subnormal number


class BucketRange(NamedTuple):
    first: int
    stop: int
    semiring: int
    modulus: float
    removed: Entries  # found: the cost taken out of each message; under RESIDUES, its first entry
    in_segment: Entries  # where each bucket's choices lie


@cache
def forward_kernel(family: int) -> Kernel:
    """`family` is MIN, which also keeps its choices, RESIDUES, or SUM, which serves LOG too."""
    cheapest, counting = family == MIN, family == RESIDUES

    def forward(given: tuple[BucketTables, BucketRange], values: Array, choices: Array) -> int:
        """Returns DONE, UNDERFLOW, or the bucket in which no choice is left."""
        (tables, job), patterns = as_entries(given), as_rows(given[0].cursor.pattern, LANES)
        buckets, cursor = tables.buckets, tables.cursor
        semiring = signed(MIN if cheapest else SUM if counting else sum_or_log(job.semiring))
        nothing, one = cast(ring.nothing(semiring), np.float64), cast(semiring == SUM, np.float64)
        for bucket in range(job.first, job.stop):
            outer, block, vectors = open_blocks(tables, bucket)
            out, size = tables.addresses.message[bucket], buckets.size[bucket]
            symbols, inputs = buckets.domain[bucket], buckets.inputs[bucket]
            best, underflow = nothing, 0
            for begin in range(0, size, block):
                for vector in range(vectors):
                    inside = lane_numbers(np.int64) < block - vector * LANES
                    message, chosen = nothing, cast(0, np.int64)
                    for symbol in range(symbols):
                        product = lightest = one
                        for number in range(inputs):
                            pattern = patterns + (number * vectors + vector)
                            value = fetch(cursor, values, number, symbol, vector, pattern)
                            product = ring.times(semiring, product, value)
                            if counting:
                                product = modulo(product, job.modulus)
                            elif not cheapest:
                                lightest = minimum(lightest, value)
                        if cheapest:
                            chosen = where(product < message, symbol, chosen)
                        elif semiring == SUM and not counting:
                            underflow |= bits_of(inside & (lightest > 0) & (product < LIGHTEST))
                        message = ring.plus(semiring, message, product) if symbol else product
                    if counting:
                        message = modulo(message, job.modulus)
                    at = begin + vector * LANES
                    if cheapest:
                        store(choices, job.in_segment[bucket] + at, chosen)
                    best = ring.heavier_of(semiring, best, where(inside, message, nothing))
                    if block < (vector + 1) * LANES:
                        message = where(inside, message, load(values, out + at))
                    store(values, out + at, message)
                next_block(tables, bucket, outer)
            if counting:
                job.removed[bucket] = values[out]
                continue
            if underflow:
                return UNDERFLOW
            top = lane(best, 0)
            for number in range(1, min(block, LANES)):
                top = (
                    max(top, lane(best, number))
                    if semiring == SUM
                    else min(top, lane(best, number))
                )
            if top == ring.nothing(semiring):
                return bucket
            job.removed[bucket] = -math.log(top) if semiring == SUM else top
            scale = ring.inverse(semiring, top)
            for at in range(0, size if job.removed[bucket] else 0, LANES):
                message = load(values, out + at)
                scaled = ring.times(semiring, message, scale)
                store(values, out + at, where(lane_numbers(np.int64) < size - at, scaled, message))
        return DONE

    return Kernel(forward)


@inlined
def _conditional(
    semiring: int,
    tables: BucketTables,
    values: Array,
    at: tuple[int, int, int],
    patterns: Rows,
    chances: Rows,
) -> None:
    """The probability of each symbol of a bucket's variable, given the scope, for one vector."""
    bucket, vector, vectors = at
    symbols, whole = tables.buckets.domain[bucket], cast(ring.nothing(semiring), np.float64)
    for symbol in range(symbols):
        product = cast(semiring == SUM, np.float64)
        for number in range(tables.buckets.inputs[bucket]):
            pattern = patterns + (number * vectors + vector)
            value = fetch(tables.cursor, values, number, symbol, vector, pattern)
            product = ring.times(semiring, product, value)
        chances[symbol], whole = product, ring.heavier_of(semiring, whole, product)
    if semiring != SUM:  # from the least cost, since the log of their sum may not tell ties apart
        least = where(whole < math.inf, whole, 0)
        for symbol in range(symbols):
            chances[symbol] = ring.to_chance(semiring, chances[symbol] - least)
    whole = cast(0, np.float64)
    for symbol in range(symbols):
        whole += chances[symbol]
    scale = where(whole > 0, 1 / whole, 0)
    for symbol in range(symbols):
        chances[symbol] *= scale


@inlined
def _hand_back(
    cursor: Cursor, shares: Array, at: tuple[int, int, int], pattern: Rows, share: Lanes
) -> None:
    number, symbol, vector = at
    base = cursor.base[number] + cursor.to_share[number] + symbol * cursor.own[number]
    entries = as_entries(shares) + base
    if cursor.kind[number] == CONSTANT:
        entries[0] += total(share)
    elif cursor.kind[number] == CONTIGUOUS:
        store(shares, base + vector * LANES, load(shares, base + vector * LANES) + share)
    else:
        for each in range(LANES):
            entries[pattern[0, each]] += lane(share, each)


@Kernel
def backward(
    given: tuple[BucketTables, BucketRange, Array, Array],
    values: Array,
    shares: Array,
    workspace: Array,
) -> None:
    """Splits each message's marginals among its bucket's inputs. Those of the bucket's variable go
    to the last array given, at the place that the one before it names."""
    tables, job, belief_first, beliefs = as_entries(given)
    patterns, chances = as_rows((given[0].cursor.pattern, workspace), LANES)
    buckets, semiring = tables.buckets, sum_or_log(job.semiring)
    for bucket in range(job.stop - 1, job.first - 1, -1):
        outer, block, vectors = open_blocks(tables, bucket)
        own, symbols = tables.addresses.share[bucket], buckets.domain[bucket]
        if buckets.parent[bucket] == NONE:
            shares[own] = 1
        source = signed(buckets.head[bucket])
        while source >= tables.incidence.uses:
            child, source = source - tables.incidence.uses, signed(buckets.following[source])
            for entry in range(buckets.size[child]):
                (as_entries(shares) + tables.addresses.share[child])[entry] = 0
        sums = chances + symbols
        for symbol in range(symbols):
            sums[symbol] = 0
        for begin in range(0, buckets.size[bucket], block):
            for vector in range(vectors):
                inside = lane_numbers(np.int64) < block - vector * LANES
                marginal = load(shares, own + begin + vector * LANES)
                _conditional(semiring, tables, values, (bucket, vector, vectors), patterns, chances)
                for symbol in range(symbols):
                    share = where(inside, marginal * chances[symbol], 0)
                    sums[symbol] += share
                    for number in range(buckets.inputs[bucket]):
                        pattern = patterns + (number * vectors + vector)
                        _hand_back(tables.cursor, shares, (number, symbol, vector), pattern, share)
            next_block(tables, bucket, outer)
        for symbol in range(symbols):
            beliefs[belief_first[bucket] + symbol] = min(total(sums[symbol]), 1.0)


@Kernel
def draw(
    given: tuple[BucketTables, BucketRange],
    values: Array,
    drawn: Array,
    workspace: Array,
    key: np.uint64,
) -> None:
    """Fills `drawn` [variable, draw], with a draw in each lane."""
    tables, job = as_entries(given)
    patterns, chances, rows = as_rows((given[0].cursor.pattern, workspace, drawn), LANES)
    buckets, cursor, semiring = tables.buckets, tables.cursor, sum_or_log(job.semiring)
    stream, vectors = new_stream(), drawn.shape[1] // LANES
    for bucket in range(job.stop - 1, job.first - 1, -1):
        scope, length = buckets.scope + buckets.scope_first[bucket], open_bucket(tables, bucket)
        start_stream(stream, subkey(key, bucket))
        for vector in range(vectors):
            for number in range(buckets.inputs[bucket]):
                index = cast(0, np.int64)
                for place in range(length):
                    stride = cursor.strides[number * cursor.longest + place]
                    if stride:
                        index += cast(rows[scope[place] * vectors + vector], np.int64) * stride
                patterns[number], cursor.kind[number] = index, SCATTERED
            _conditional(
                semiring, tables, values, (bucket, signed(0), signed(1)), patterns, chances
            )
            # One uniform has 23 bits, too few for rare events.
            coarse, fine = cast(uniform(stream), np.float64), cast(uniform(stream), np.float64)
            left, chosen = coarse + (fine - 0.5) * 2.0**-23, cast(0, np.int64)
            for symbol in range(buckets.domain[bucket]):
                chosen = where((left > 0) & (chances[symbol] > 0), symbol, chosen)
                left -= chances[symbol]
            rows[bucket * vectors + vector] = chosen


@Kernel
def trace_back(given: tuple[BucketTables, BucketRange, Array, Array]) -> None:
    """Follows the choices of the forward pass under MIN, and writes each variable's symbol."""
    tables, job, choices, symbols = as_entries(given)
    buckets = tables.buckets
    for bucket in range(job.stop - 1, job.first - 1, -1):
        entry = 0
        for member in range(buckets.scope_first[bucket], buckets.scope_first[bucket + 1]):
            entry = entry * buckets.domain[buckets.scope[member]] + symbols[buckets.scope[member]]
        symbols[bucket] = choices[job.in_segment[bucket] + entry]

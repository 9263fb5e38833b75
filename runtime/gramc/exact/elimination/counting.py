"""Exact counts by elimination: a graph of hard rules goes in, and its number of legal fields out.

Each connected component is counted modulo enough primes to tell its count, whose size log Z gives.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from gramc.backend.arrays import Array
from gramc.exact.elimination.engine import Elimination
from gramc.exact.elimination.planning import MOST_WORK, elimination_plan
from gramc.exact.lines.counting import too_long
from gramc.graph.factor_graph import FactorGraph
from gramc.solving import Options

PRIME_BITS = 26  # float64 holds the product of two such numbers
WORK_A_BUCKET = 200  # nanoseconds, beside its entries


def _primes() -> Iterator[int]:
    """From the largest of `PRIME_BITS` down."""
    divisors = np.arange(3, 1 << PRIME_BITS // 2, 2)
    return (
        n for n in range((1 << PRIME_BITS) - 1, 1 << PRIME_BITS - 1, -2) if (n % divisors).all()
    )


def _roots(parent: Array) -> Array:
    """Of each bucket's tree, by pointer jumping."""
    roots = np.where(parent < 0, np.arange(len(parent)), parent)
    while not np.array_equal(further := roots[roots], roots):
        roots = further
    return roots


def count(graph: FactorGraph, options: Options) -> int:
    """The graph has no finite cost but 0, and some legal fields."""
    elimination = Elimination(plan := elimination_plan(graph), options)
    elimination.sum_out()
    nats = np.bincount(_roots(plan.buckets.parent), -elimination.removed, minlength=1).max()
    needed = 1 + int((nats / math.log(2) + 1) // (PRIME_BITS - 1))
    if needed * (plan.work + WORK_A_BUCKET * plan.variables.count) > MOST_WORK:
        raise too_long(nats / math.log(2))
    primes = list(itertools.islice(_primes(), needed))
    residues = np.array(list(elimination.residues(primes)))
    distinct, repeats = np.unique(residues, axis=1, return_counts=True)
    # The Chinese remainder theorem.
    modulus, counts = math.prod(primes), np.zeros(len(repeats), object)
    for prime, own in zip(primes, distinct, strict=True):
        others = modulus // prime
        counts += own.astype(object) * (others * pow(others, -1, prime))
    return math.prod(pow(each % modulus, int(n)) for each, n in zip(counts, repeats, strict=True))

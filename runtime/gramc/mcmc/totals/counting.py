"""Totals by counting bits: factors and a move's own storage in, their sums for each chain out.

Where a factor has few distinct tables, its sum is a few costs, each times the number of points at
which its sites spell one choice of symbols. Those points are counted 512 at a time.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from gramc.backend.arrays import Array
from gramc.backend.kernels import Kernel
from gramc.backend.simd.bits import WORD_BITS, load_bytes, popcount
from gramc.backend.simd.memory import load
from gramc.backend.simd.pointers import as_entries
from gramc.backend.simd.vector import WORDS, bits_of, total
from gramc.graph.evaluate import box_shape, window
from gramc.graph.factors import Factor
from gramc.mcmc.gibbs.steps import load_bits
from gramc.mcmc.states import States, Storage, by_distances
from gramc_compiler.errors import DataError

BLOCK = WORDS * WORD_BITS  # cells
MOST_CHOICES = 2**7  # past this, reading every choice's bits is slower than a look-up
MOST_TABLES = 4  # distinct ones of a factor, such as the two of a ±J glass

# A choice that is counted over some blocks: its bits, its cost, and the total that it adds to.
_WHOLE = "first", "last", "first_bit", "last_bit", "total"
COUNT = np.dtype([*((name, np.int64) for name in _WHOLE), ("cost", float)])


@Kernel
def _split_digits(rows: Array, digits: Array) -> None:
    """Bytes [row, cell] as bits [row, digit, word]."""
    for row in range(len(rows)):
        cells = rows[row]
        for digit in range(digits.shape[1]):
            words = as_entries(digits[row, digit])
            for word in range(len(cells) // WORD_BITS):
                words[word] = bits_of(load_bytes(cells, word * WORD_BITS) & (1 << digit) != 0)


@Kernel
def _count(
    rows: Array, counts: Array, blocks: Array, masks: Array, bits: Array, sums: Array
) -> None:
    """Adds to [row, total, seat]. A block is a seat and a word; a bit, a distance and a flip."""
    places, wanted = as_entries((blocks, bits))
    for row in range(len(rows)):
        words = rows[row]
        for number in range(len(counts)):
            count = counts[number]
            own = as_entries(sums[row, count.total])
            for block in range(count.first, count.last):
                found, word = load(masks, block * WORDS), places[2 * block + 1]
                for bit in range(count.first_bit, count.last_bit):
                    found &= load_bits(words, word, wanted[2 * bit]) ^ wanted[2 * bit + 1]
                own[places[2 * block]] += count.cost * total(popcount(found))


def few_tables(factor: Factor) -> list[tuple[Array, Array]] | None:
    """Each distinct table over choices, with flags of its points; or None if it is not so plain."""
    moving = {slot.axis for site in factor.sites for slot in site.slots if slot.anchor == "site"}
    mirrored = any(slot.steps for site in factor.sites for slot in site.slots)
    if factor.choices > MOST_CHOICES or mirrored or moving != set(factor.box):
        return None  # the last two may put several points on one bit
    with suppress(DataError):  # a measure need have no value for choices that never occur
        corner = factor.table({axis: at[:16] for axis, at in factor.distinct.items()})
        if not by_distances(corner.reshape(factor.choices, -1), MOST_TABLES):
            return None
        groups = by_distances(factor.classes.table(), MOST_TABLES)
        return [(np.take(own, factor.classes.of_choice), at) for own, at in groups or ()] or None
    return None


class BitCounts:
    """`tabled` has each factor's total, by number, and its finite tables with their points."""

    def __init__(
        self,
        storage: Storage,
        row: int,
        tabled: Sequence[tuple[int, Factor, list[tuple[Array, Array]]]],
        totals: int,
    ) -> None:
        """A row has so many cells or words."""
        self.storage, self.constants = storage, np.zeros(totals)
        self.digits = max(_digits(count) for _, factor, _ in tabled for count in factor.counts)
        self.words = row if storage.bits else row // WORD_BITS + 2 * WORDS  # of one digit
        counts: list[tuple[float, ...]] = []
        blocks, masks = [np.empty((0, 2), np.int64)], [np.empty(0, np.uint64)]
        bits: list[tuple[int, int]] = []
        self.possible, first = True, 0
        for number, factor, tables in tabled:
            for table, distances, cells in self._groups(factor, tables):
                values, often = np.unique(table, return_counts=True)
                usual = values[often.argmax()]
                self.constants[number] += usual * cells.shape[1] / storage.seats
                own_blocks, own_masks = _blocks(cells)
                for choice in np.flatnonzero(table != usual).tolist():
                    spelt = list(self._bits(factor, distances, choice))
                    spans = first, first + len(own_blocks), len(bits), len(bits) + len(spelt)
                    counts.append((*spans, number, table[choice] - usual))
                    bits += spelt
                blocks.append(own_blocks)
                masks.append(own_masks)
                first += len(own_blocks)
        self._tables = np.array(counts, COUNT), np.concatenate(blocks), np.concatenate(masks)
        self._wanted = np.array(bits, np.int64).reshape(-1, 2)

    def _groups(
        self, factor: Factor, tables: list[tuple[Array, Array]]
    ) -> Iterator[tuple[Array, Array, Array]]:
        """A table, how far each site is past the first in the row, and its seats and places."""
        seats, shape = self.storage.seats, box_shape(factor.box)
        cells = np.empty((len(factor.sites), seats, *shape), np.int64)
        for own, site in zip(cells, factor.sites, strict=True):
            own[...] = window(
                factor.problem, self.storage.places(site.field), site.slots, factor.box
            )
        cells = cells.reshape(len(cells), seats, math.prod(shape))
        for table, points in tables:
            own = cells if len(tables) == 1 else cells[..., points]
            lowest = own.min(axis=0).ravel()
            groups = by_distances(own.reshape(len(own), -1) - lowest)
            self.possible &= groups is not None
            if groups:
                seat = np.repeat(np.arange(seats), own.shape[2])
                yield from (
                    (table, np.array(d), np.array([seat[at], lowest[at]])) for d, at in groups
                )

    def _bits(self, factor: Factor, distances: Array, choice: int) -> Iterator[tuple[int, int]]:
        symbols = np.unravel_index(choice, factor.counts)
        for distance, symbol, count in zip(distances, symbols, factor.counts, strict=True):
            for digit in range(_digits(count)):
                yield distance + digit * self.words * WORD_BITS, (int(symbol) >> digit & 1) - 1

    def __call__(self, states: States) -> Array:
        """[total, look, chain]"""
        assert states.cells is not None
        rows = states.cells.reshape(-1, states.cells.shape[-1])
        if not self.storage.bits:
            digits = np.empty((len(rows), self.digits, self.words), np.uint64)
            _split_digits(rows, digits)
            rows = digits.reshape(len(rows), -1)
        sums = np.zeros((len(rows), len(self.constants), self.storage.seats))
        _count(rows, *self._tables, self._wanted, sums)
        found = sums.swapaxes(0, 1).reshape(len(self.constants), states.looks, -1)
        return found[..., states.seat_of] + self.constants[:, None, None]


def _digits(symbols: int) -> int:
    return (symbols - 1).bit_length()


def _blocks(cells: Array) -> tuple[Array, Array]:
    """From the seats and places of some cells: the seat and word of each block, and its mask."""
    seat, place = cells
    width = int(place.max()) // BLOCK + 1
    keys = seat * width + place // BLOCK
    used = np.bincount(keys) > 0
    flags = np.zeros((np.count_nonzero(used), BLOCK), bool)
    flags[used.cumsum()[keys] - 1, place % BLOCK] = True
    seats, numbers = np.divmod(np.flatnonzero(used), width)
    masks = np.packbits(flags, bitorder="little").view(np.uint64)
    return np.column_stack([seats, numbers * WORDS]), masks

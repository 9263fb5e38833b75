"""Enumerative coding: the words of one length, numbered from 0 in alphabetical order.

Words go in and their ranks come out, or the reverse.

Ranks are Python integers in arrays of objects, so each step handles many words in one call.
A step takes a *syllable* of several symbols, since its cost is that of one sum of long integers.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.automata.dfa import Dfa
from gramc_compiler.errors import DataError

Integers = NDArray[Any]

MOST_TABLE_BYTES = 2**31
BYTES_AN_INTEGER = 40  # with its pointer, before its digits
MOST_SYLLABLES = 2**10


class Ranking:
    def __init__(self, language: Dfa, length: int, capacity: float) -> None:
        whole = language.with_sink()
        entry_bytes = BYTES_AN_INTEGER + length * capacity / 15  # 30 bits in 4 bytes, half full
        if length * whole.states * entry_bytes > MOST_TABLE_BYTES:
            raise DataError(
                f"words of {length:,} symbols on {language.states:,} states pass the limit of "
                f"{MOST_TABLE_BYTES // 2**30} GiB for a code's tables; use shorter words"
            )
        self.table, self.length = whole.table, length
        # endings[k][state] is the number of ways to finish a word with k more symbols.
        self.endings = [whole.accepting.astype(int).astype(object)]
        for _ in range(length):
            self.endings.append(self.endings[-1][self.table].sum(axis=1))

    @property
    def count(self) -> int:
        return int(self.endings[-1][0])

    def words(self, ranks: Integers) -> Integers:
        """The words of these ranks, [word, place], as positions in the alphabet."""
        columns = np.empty((self.length, len(ranks)), np.uint16)
        state = np.zeros(len(ranks), np.int32)
        for places, syllables, table in self._strides(len(ranks)):
            earlier, row = self._earlier(table, state, places.stop)
            lists = np.fromiter(earlier[:, 1:].tolist(), object)
            syllable = np.fromiter(map(bisect_right, lists[row], ranks), np.intp, len(ranks))
            ranks, state = ranks - earlier[row, syllable], table[state, syllable]
            columns[places] = syllables.take(syllable, axis=1)
        return columns.T

    def ranks(self, words: Integers) -> Integers:
        """The rank of each word, which must be legal."""
        ranks = np.zeros(len(words), object)
        state = np.zeros(len(words), np.int32)
        for places, syllables, table in self._strides(len(words)):
            radices = (self.table.shape[1],) * len(syllables)
            syllable = np.ravel_multi_index(tuple(words.T[places]), radices)
            earlier, row = self._earlier(table, state, places.stop)
            ranks += earlier[row, syllable]
            state = table[state, syllable]
        return ranks

    def _strides(self, words: int) -> Iterator[tuple[slice, Integers, Integers]]:
        """A few places at a time: all syllables that fill them, and where each takes each state.

        The more words there are, the longer the syllables whose tables pay.
        """
        (states, symbols), tables = self.table.shape, [self.table]
        while 1 < tables[-1].shape[1] <= min(MOST_SYLLABLES, words // (4 * states)) // symbols:
            tables.append(self.table[tables[-1]].reshape(states, -1))
        for first in range(0, self.length, len(tables)):
            count = min(len(tables), self.length - first)
            syllables = np.indices((symbols,) * count, np.uint16).reshape(count, -1)
            yield slice(first, first + count), syllables, tables[count - 1]

    def _earlier(self, table: Integers, state: Integers, stop: int) -> tuple[Integers, Integers]:
        """For the states in use, how many endings begin below each syllable; and a word's row."""
        used = np.bincount(state) > 0
        endings = self.endings[self.length - stop][table[np.flatnonzero(used)]]
        earlier = np.zeros(endings.shape, object)
        earlier[:, 1:] = np.cumsum(endings[:, :-1], axis=1)
        return earlier, (np.cumsum(used) - 1)[state]

"""Enumerative coding: the words of one length, numbered from 0 in alphabetical order.

Ranks are Python integers in arrays of objects, so each step handles many words in one call.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramc_compiler.errors import DataError
from gramc_compiler.regular.dfa import Dfa

Integers = NDArray[Any]

MOST_TABLE_BYTES = 2**31
BYTES_AN_INTEGER = 40  # with its pointer, before its digits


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

    def words(self, ranks: Integers) -> NDArray[np.intp]:
        symbols = self.table.shape[1]
        words = np.empty((len(ranks), self.length), np.intp)
        state = np.zeros(len(ranks), np.int32)
        for place in range(self.length):
            earlier, row = self._earlier(state, place)
            symbol = np.zeros(len(ranks), np.intp)
            for bit in reversed(range(math.ceil(math.log2(symbols)))):
                trial = np.minimum(symbol + (1 << bit), symbols - 1)
                symbol = np.where(earlier[row, trial] <= ranks, trial, symbol)
            ranks = ranks - earlier[row, symbol]
            words[:, place] = symbol
            state = self.table[state, symbol]
        return words

    def ranks(self, words: NDArray[np.intp]) -> Integers:
        """The words must be legal."""
        ranks = np.zeros(len(words), object)
        state = np.zeros(len(words), np.int32)
        for place, symbol in enumerate(words.T):
            earlier, row = self._earlier(state, place)
            ranks += earlier[row, symbol]
            state = self.table[state, symbol]
        return ranks

    def _earlier(self, state: NDArray[np.int32], place: int) -> tuple[Integers, NDArray[np.intp]]:
        """For the states in use, how many endings begin below each symbol; and each word's row."""
        used = np.bincount(state) > 0
        endings = self.endings[self.length - place - 1][self.table[np.flatnonzero(used)]]
        earlier = np.zeros(endings.shape, object)
        earlier[:, 1:] = np.cumsum(endings[:, :-1], axis=1)
        return earlier, (np.cumsum(used) - 1)[state]

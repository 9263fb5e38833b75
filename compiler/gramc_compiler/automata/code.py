"""Bytes to legal words and back. Users store the words, so this format must never change.

The message is the data's length (LEB128), the data, and the CRC-32 of both (big-endian). Its bits,
highest first and padded with zeros, are cut into numbers of floor(log2(count(n))) bits, and each
number becomes the word of that rank.
"""

import operator
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gramc_compiler.automata.dfa import Dfa
from gramc_compiler.automata.ranks import Integers, Ranking
from gramc_compiler.automata.spelling import spell
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Symbol

CHECKSUM_BYTES = 4
LONGEST_HEADER = 9
CONTEXT = 12
FOREIGN = "they were changed, or not written by `encode` with this grammar"


class Code:
    def __init__(self, name: str, symbols: Sequence[Symbol], language: Dfa, capacity: float):
        self.name, self.symbols, self.language, self.capacity = name, symbols, language, capacity
        values = [at if isinstance(symbol, str) else symbol for at, symbol in enumerate(symbols)]
        self.values = np.array(values, np.int64)

    def encode(self, data: bytes, length: int) -> NDArray[np.int64]:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise DataError(f"`encode` takes bytes, not {type(data).__name__}")
        ranking, bits = self._ranking(word_length(length))
        positions = ranking.words(_cut(_framed(bytes(data)), bits))
        return np.asarray(self.values[np.ascontiguousarray(positions)])

    def decode(self, words: ArrayLike) -> bytes:
        positions = self._positions(words)
        self._check_legal(positions)
        ranking, bits = self._ranking(positions.shape[1])
        ranks = ranking.ranks(positions)
        unused = np.flatnonzero(ranks >= 1 << bits)
        if unused.size:
            raise DataError(f"word {unused[0]} is legal, but `encode` never writes it")
        return _unframed(_joined(ranks, bits), len(ranks), bits)

    def _ranking(self, length: int) -> tuple[Ranking, int]:
        """A numbering of the words, and the bits that a word carries."""
        ranking = Ranking(self.language, length, self.capacity)
        if ranking.count < 2:
            raise DataError(
                f"`{self.name}` has {'only one word' if ranking.count else 'no words'} "
                f"of length {length}, so that length can carry no data"
            )
        return ranking, ranking.count.bit_length() - 1

    def _positions(self, words: ArrayLike) -> Integers:
        try:
            array = np.asarray(words)
        except ValueError:
            raise DataError("the words must all have the same length") from None
        if not array.size:
            raise DataError("there are no words to decode")
        if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
            raise DataError(
                "`decode` takes a numeric array [words, n], "
                "with integer symbols as their values and named symbols as their positions"
            )
        array = np.atleast_2d(array)
        last = len(self.values) - 1
        if array.dtype.kind != "f" and self.values[0] + last == self.values[-1]:
            positions = np.subtract(array, self.values[0], dtype=np.int64, casting="unsafe")
        else:
            positions = np.searchsorted(self.values, array)
        positions = positions.clip(0, last, out=positions).astype(np.uint16)
        if (wrong := self.values[positions] != array).any():
            word, place = np.unravel_index(wrong.argmax(), wrong.shape)
            raise DataError(
                f"word {word} has {array[word, place]} at position {place} (counting from 0), "
                f"which stands for no symbol of `{self.name}`"
            )
        return np.asfortranarray(positions)  # they are read place by place

    def _check_legal(self, words: Integers) -> None:
        whole = self.language.with_sink()
        state = np.zeros(len(words), np.int32)
        survived = np.zeros(len(words), np.intp)
        for symbol in words.T:
            state = whole.table[state, symbol]
            survived += state != self.language.states
        illegal = np.flatnonzero(~whole.accepting[state])
        if not illegal.size:
            return
        word, place = illegal[0], int(survived[illegal[0]])
        shown = spell(words[word, max(0, place + 1 - CONTEXT) : place + 1].tolist(), self.symbols)
        shown = ("…" if place >= CONTEXT else "") + shown
        if place == words.shape[1]:
            fault = f"at position {place - 1} (counting from 0): no word may end after `{shown}`"
        else:
            fault = f"at position {place} (counting from 0), the last symbol of `{shown}`"
        others = f"; {len(illegal):,} words are illegal in all" if len(illegal) > 1 else ""
        raise DataError(f"word {word} breaks `{self.name}` {fault}{others}")


def word_length(length: int) -> int:
    try:
        whole = operator.index(length)
    except TypeError:
        whole = -1
    if whole < 0:
        raise DataError(f"a word's length must be a whole number, 0 or more, not {length!r}")
    return whole


def _framed(data: bytes) -> bytes:
    header, size = bytearray(), len(data)
    while size >= 0x80:
        header.append(0x80 | size & 0x7F)
        size >>= 7
    body = bytes([*header, size]) + data
    return body + zlib.crc32(body).to_bytes(CHECKSUM_BYTES, "big")


def _unframed(message: bytes, words: int, bits: int) -> bytes:
    size = header = 0
    for header, byte in enumerate(message[:LONGEST_HEADER], 1):
        size |= (byte & 0x7F) << 7 * (header - 1)
        if byte < 0x80:
            break
    total = header + size + CHECKSUM_BYTES
    expected = -(-8 * total // bits)
    if words != expected:
        cause = "some are missing" if words < expected else "there are too many"
        raise DataError(
            f"the message announces {size:,} bytes in {expected:,} words, but {words:,} were "
            f"given: {cause}, or {FOREIGN}"
        )
    data = message[header : header + size]
    if message[:total] != _framed(data) or any(message[total:]):
        raise DataError(f"the words are legal, but fail their checksum: {FOREIGN}")
    return data


def _cut(message: bytes, bits: int) -> Integers:
    stream = np.unpackbits(np.frombuffer(message, np.uint8))
    rows = np.packbits(np.pad(stream, (0, -len(stream) % bits)).reshape(-1, bits), axis=1)
    return np.array([int.from_bytes(row.tobytes(), "big") >> -bits % 8 for row in rows], object)


def _joined(ranks: Integers, bits: int) -> bytes:
    width = -(-bits // 8)
    rows = np.frombuffer(b"".join(rank.to_bytes(width, "big") for rank in ranks), np.uint8)
    return np.packbits(np.unpackbits(rows.reshape(-1, width), axis=1)[:, -bits:]).tobytes()

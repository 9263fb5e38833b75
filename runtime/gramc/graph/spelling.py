"""Reads symbols as people write them: text and an alphabet go in, and a code for each comes out."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc_compiler.ir.program import Symbol

UNKNOWN = "?"
AMBIGUOUS_BASES = "NRYSWKMBDHV"  # IUPAC's codes for more than one nucleotide
TOKEN = re.compile(r"[^\s,]+")
DECIMAL = re.compile(r"-?\d+\.\d+([eE][-+]?\d+)?")
# Text is read as codes. Those from FIRST_SYMBOL on are the positions in the alphabet.
LINE_END, FOREIGN, FREE, FIRST_SYMBOL = range(4)


def is_nucleotides(symbols: Sequence[Symbol]) -> bool:
    return {str(symbol).upper() for symbol in symbols} in (set("ACGT"), set("ACGU"))


def run_together(symbols: Sequence[Symbol]) -> bool:
    """Whether symbols need no space between them."""
    return all(len(str(symbol)) == 1 for symbol in symbols)


class Speller(dict[str, str]):
    """Each token's codes, as characters. A token is worked out when it is first met."""

    def __init__(self, symbols: Sequence[Symbol], gaps: bool) -> None:
        """With `gaps`, a site may be marked as unknown."""
        self._run_together = run_together(symbols)
        self._exact = {str(symbol): chr(code) for code, symbol in enumerate(symbols, FIRST_SYMBOL)}
        uses = Counter(name.lower() for name in self._exact)
        self._any_case = {n.lower(): code for n, code in self._exact.items() if uses[n.lower()] < 2}
        if gaps:
            unknown = UNKNOWN + AMBIGUOUS_BASES.lower() * is_nucleotides(symbols)
            self._any_case |= dict.fromkeys(unknown, chr(FREE))
        self[","] = chr(LINE_END)  # no token holds a comma, so one can stand for a line's end

    def __missing__(self, token: str) -> str:
        self[token] = codes = "".join(map(self._code, self._pieces(token)))
        return codes

    def _pieces(self, token: str) -> Sequence[str]:
        if DECIMAL.fullmatch(token) and float(token).is_integer():
            return [str(int(float(token)))]
        return token if self._run_together else [token]

    def _code(self, piece: str) -> str:
        return self._exact.get(piece) or self._any_case.get(piece.lower(), chr(FOREIGN))

    def codes(self, text: str) -> Array:
        if self._run_together and text.isascii() and "." not in text:
            table = [self[c] if TOKEN.match(c) else None for c in map(chr, range(128))]
            table[ord("\n")] = chr(LINE_END)
            coded = text.translate(table)
        else:
            coded = "".join(
                map(self.__getitem__, text.replace(",", " ").replace("\n", " , ").split())
            )
        if coded.isascii():
            return np.frombuffer(coded.encode(), np.uint8)
        return np.frombuffer(coded.encode("utf-16-le"), "<u2")

    def first_foreign(self, line: str) -> tuple[int, str]:
        """The column, from 0, and the text of the first token that is no symbol."""
        token = next(token for token in TOKEN.finditer(line) if chr(FOREIGN) in self[token[0]])
        at = self[token[0]].index(chr(FOREIGN))
        return token.start() + at, self._pieces(token[0])[at]

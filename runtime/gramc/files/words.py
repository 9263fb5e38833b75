"""Words over an alphabet, as plain text and FASTA."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramc.files.loaded import Array, Loaded, Request, read_text
from gramc_compiler.errors import DataError
from gramc_compiler.program import Symbol

FASTA_SUFFIXES = (".fasta", ".fa", ".fna")
FASTA_WIDTH = 80
FREE_SITE = "?"
SYMBOLS_SHOWN = 12
TOKEN = re.compile(r"[^\s,]+")
DECIMAL = re.compile(r"-?\d+\.\d+([eE][-+]?\d+)?")


class Word(NamedTuple):
    line: int
    values: list[float]


def held_values(symbols: Sequence[Symbol]) -> list[int]:
    """What arrays hold for each symbol: an integer's value, or a name's position."""
    return [k if isinstance(symbol, str) else symbol for k, symbol in enumerate(symbols)]


def positions_of(array: Array, symbols: Sequence[Symbol]) -> Array:
    return np.searchsorted(held_values(symbols), array)


def is_nucleotides(symbols: Sequence[Symbol]) -> bool:
    return {str(symbol).upper() for symbol in symbols} in (set("ACGT"), set("ACGU"))


def _one_character(symbols: Sequence[Symbol]) -> bool:
    return all(len(str(symbol)) == 1 for symbol in symbols)


def spelt(words: Array, symbols: Sequence[Symbol]) -> list[str]:
    """Each row as text, with spaces unless every symbol is one character."""
    names = np.array([str(symbol) for symbol in symbols], dtype=object)
    gap = "" if _one_character(symbols) else " "
    return [gap.join(names[positions_of(word, symbols)]) for word in np.atleast_2d(words)]


def as_text(words: Array, symbols: Sequence[Symbol]) -> str:
    return "".join(f"{word}\n" for word in spelt(words, symbols))


def as_fasta(words: Array, symbols: Sequence[Symbol], name: str) -> str:
    lines = []
    for number, word in enumerate(spelt(words, symbols)):
        width = FASTA_WIDTH if _one_character(symbols) else len(word)
        lines += [f">{name}_{number}", *(word[k : k + width] for k in range(0, len(word), width))]
    return "".join(f"{line}\n" for line in lines)


def parse_words(text: str, symbols: Sequence[Symbol], origin: str, gaps: bool = False) -> Array:
    """[words, n]: a word a line, or a word a FASTA record. With `gaps`, `?` is NaN."""
    speller = _Speller(symbols, origin, gaps)
    words: list[Word] = []
    in_record = False
    for number, line in enumerate(text.split("\n"), start=1):
        if line.lstrip().startswith(">"):
            words.append(Word(number, []))
            in_record = True
        elif line.strip() and not line.lstrip().startswith(("#", ";")):
            if not in_record:
                words.append(Word(number, []))
            words[-1].values.extend(speller.values(line, number))
    if not any(word.values for word in words):
        raise DataError(f"{origin}: there are no words here")
    for word in words:
        if len(word.values) != len(words[0].values):
            raise DataError(
                f"{origin}: the word at line {word.line} has {len(word.values):,} symbols, and "
                f"the one at line {words[0].line} has {len(words[0].values):,}"
            )
    array = np.array([word.values for word in words])
    return array if np.isnan(array).any() else array.astype(np.int64)


def read_field(request: Request) -> Loaded:
    if request.symbols is None:
        raise request.fault("this file holds symbols, which only a field can take")
    words = parse_words(read_text(request.path), request.symbols, str(request.path), gaps=True)
    if request.axes == 1 and 1 not in words.shape:
        raise request.fault(f"one word is needed, and this file has {len(words):,}")
    return Loaded(words, "words")


class _Speller:
    def __init__(self, symbols: Sequence[Symbol], origin: str, gaps: bool) -> None:
        self._symbols, self._origin = symbols, origin
        self._run_together = _one_character(symbols)
        exact = dict(zip(map(str, symbols), held_values(symbols), strict=True))
        uses = Counter(name.lower() for name in exact)
        self._exact: dict[str, float] = {**exact, **({FREE_SITE: math.nan} if gaps else {})}
        self._any_case = {n.lower(): value for n, value in exact.items() if uses[n.lower()] == 1}

    def values(self, line: str, number: int) -> list[float]:
        found: list[float] = []
        for match in TOKEN.finditer(line):
            token = match[0]
            if DECIMAL.fullmatch(token) and float(token).is_integer():
                pieces: Sequence[str] = [str(int(float(token)))]
            else:
                pieces = token if self._run_together else [token]
            for offset, piece in enumerate(pieces):
                value = self._exact.get(piece)
                if value is None and (value := self._any_case.get(piece.lower())) is None:
                    raise self._foreign(piece, number, match.start() + offset + 1)
                found.append(value)
        return found

    def _foreign(self, piece: str, line: int, column: int) -> DataError:
        shown = ", ".join(map(str, self._symbols[:SYMBOLS_SHOWN]))
        more = ", …" if len(self._symbols) > SYMBOLS_SHOWN else ""
        return DataError(
            f"{self._origin}: line {line}, column {column}: "
            f"`{piece[:40]}` is not a symbol of {{{shown}{more}}}"
        )

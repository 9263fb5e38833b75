"""Words over an alphabet, as plain text and FASTA.

Text gives an array of [word, site], and such an array gives text.
"""

import re
from collections.abc import Sequence

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.arrays import held_values, positions_of
from gramc.graph.spelling import (
    FIRST_SYMBOL,
    FOREIGN,
    FREE,
    LINE_END,
    UNKNOWN,
    Speller,
    run_together,
)
from gramc.io import records
from gramc.io.loaded import Loaded, Request
from gramc_compiler.automata.spelling import listing
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Symbol

NEEDS_SYMBOLS = "this file holds symbols, which only a field or an `observe … in` can take"
FASTA_WIDTH = 80
TITLE_OR_COMMENT = re.compile(r"\n[^\S\n]*([>#;]).*")


def as_text(words: Array, symbols: Sequence[Symbol], gap: str | None = None) -> bytes:
    """A word a line. The gap between symbols is a space, or none if each is one character."""
    gap = gap or ("" if run_together(symbols) else " ")
    return _joined(_spelt(words, symbols, gap, words.shape[-1]), gap)


def as_fasta(words: Array, symbols: Sequence[Symbol], name: str) -> bytes:
    gap, width = ("", FASTA_WIDTH) if run_together(symbols) else (" ", words.shape[-1])
    rows = _spelt(words, symbols, gap, width)
    titles = np.array([f">{name}_{number}\n".encode() for number in range(len(rows))])
    return _joined(np.hstack([titles[:, None].view(np.uint8), rows]), gap)


def as_records(words: Array, symbols: Sequence[Symbol], title: str) -> bytes:
    """FASTA in which each word has the same title, and one line."""
    lines = as_text(words, symbols).splitlines(keepends=True)
    return b"".join(f">{title}\n".encode() + line for line in lines)


def _spelt(words: Array, symbols: Sequence[Symbol], gap: str, width: int) -> Array:
    """[word, byte]: lines of `width` symbols, with zeros where they or a name fall short."""
    names = np.array([f"{symbol}{gap}".encode() for symbol in (*symbols, UNKNOWN)])
    raw = names.view(f"V{names.itemsize}")  # which numpy copies faster than text
    at = positions_of(words := np.atleast_2d(words), symbols)
    if words.dtype.kind == "f":
        at = np.where(np.isnan(words), len(symbols), at.astype(np.intp))
    cells = raw[at].view(names.dtype)
    count, length = cells.shape
    padded = np.zeros((count, -(-length // width), width + 1), names.dtype)
    whole = length // width * width
    padded[:, : length // width, :width] = cells[:, :whole].reshape(count, length // width, width)
    padded[:, -1:, : length - whole] = cells[:, None, whole:]
    padded[:, :, width] = b"\n"
    return padded.reshape(count, padded.shape[1] * (width + 1)).view(np.uint8)


def _joined(rows: Array, gap: str) -> bytes:
    text = rows.tobytes().translate(None, b"\0")
    return text.replace(f"{gap}\n".encode(), b"\n") if gap else text


def read_field(request: Request) -> Loaded:
    if request.symbols is None:
        raise request.fault(NEEDS_SYMBOLS)
    if records.is_fastq(path := request.path):
        # Four lines a record, so that an error has the file's own line.
        text = "".join(f">\n{each.sequence}\n\n\n" for each in records.read_records(path))
    else:
        text = records.text_of(path)
    words = parse_words(text, request.symbols, str(path), gaps=True)
    if request.axes == 1 and 1 not in words.shape:
        raise request.fault(f"one word is needed, and this file has {len(words):,}")
    return Loaded(words, "words")


def parse_words(text: str, symbols: Sequence[Symbol], origin: str, gaps: bool = False) -> Array:
    """[words, n]: a word a line, or a word a FASTA record. With `gaps`, `?` is NaN."""
    text, titles = _without_titles(text)
    speller = Speller(symbols, gaps)
    codes = speller.codes(f"{text}\n")
    ends = np.flatnonzero(codes == LINE_END)
    if (foreign := codes == FOREIGN).any():
        line = int(np.searchsorted(ends, foreign.argmax()))
        column, piece = speller.first_foreign(text.split("\n", line + 1)[line])
        raise DataError(
            f"{origin}: line {line + 1}, column {column + 1}: "
            f"`{piece[:40]}` is not a symbol of {{{listing(symbols)}}}"
        )
    count = _count_words(np.diff(ends, prepend=-1) - 1, titles, origin)
    codes = codes[codes != LINE_END].reshape(count, -1)
    values = np.pad(held_values(symbols), (FIRST_SYMBOL, 0))[codes]
    return np.where(free, np.nan, values) if (free := codes == FREE).any() else values


def _without_titles(text: str) -> tuple[str, Array]:
    """The text with FASTA's titles and any comments blanked; and the titles' lines, from 0."""
    if not any(mark in text for mark in ">#;"):
        return text, np.zeros(0, int)
    pieces = TITLE_OR_COMMENT.split(f"\n{text}")
    kept, marks = pieces[::2], np.array(pieces[1::2], str)
    lines = np.cumsum([piece.count("\n") + 1 for piece in kept])[:-1] - 1
    return "\n".join(kept)[1:], lines[marks == ">"]


def _count_words(lengths: Array, titles: Array, origin: str) -> int:
    """Counts words from the lines' lengths. Above the first title, each filled line is one."""
    if not lengths.any():
        raise DataError(f"{origin}: there are no words here")
    starts = np.append(np.flatnonzero(lengths[: titles[0] if titles.size else None]), titles)
    sizes = np.add.reduceat(lengths, starts)
    if odd := np.argmax(sizes != sizes[0]):
        raise DataError(
            f"{origin}: the word at line {starts[odd] + 1} has {sizes[odd]:,} symbols, and "
            f"the one at line {starts[0] + 1} has {sizes[0]:,}"
        )
    return len(starts)

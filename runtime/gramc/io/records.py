"""Reads FASTA and FASTQ, gzipped or not, through dnaio: a file in, its named sequences out."""

import gzip
import io
import itertools
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from gramc.io.loaded import read_text
from gramc_compiler.errors import DataError

FASTA_SUFFIXES, FASTQ_SUFFIXES = (".fasta", ".fa", ".fna", ".fas", ".faa"), (".fastq", ".fq")
SUFFIXES = tuple(end + gz for gz in ("", ".gz") for end in (*FASTA_SUFFIXES, *FASTQ_SUFFIXES))
TITLE = re.compile(r"\n[^\S\n]*>")
COMMENT = re.compile(r"\n[^\S\n]*;.*")


class SequenceRecord(NamedTuple):
    title: str
    sequence: str

    @property
    def identifier(self) -> str:
        return "".join(self.title.split()[:1])


def is_fastq(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(FASTQ_SUFFIXES)


def text_of(path: Path) -> str:
    if path.suffix.lower() != ".gz":
        return read_text(path)
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as stream:
            return stream.read()
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise DataError(f"{path}: this is not gzipped UTF-8 text: {error}") from None


def has_several(path: Path) -> bool:
    text = text_of(path)
    if is_fastq(path):
        return text.strip().count("\n") > 3
    return len(list(itertools.islice(TITLE.finditer(f"\n{text}"), 2))) > 1


def read_records(path: Path, spaced: bool = False) -> list[SequenceRecord]:
    """With `spaced`, the end of a line parts two symbols."""
    import dnaio

    if not (text := text_of(path).strip()):
        return []
    if is_fastq(path):
        text = "\n".join(map(str.rstrip, text.split("\n")))
    else:
        text = COMMENT.sub("\n", f"\n{text}")[1:]
        text = re.sub(r"(?m)^([^>#\n].*)", r"\1,", text) if spaced else text
    # dnaio reads ASCII alone, so other letters pass through it as escapes.
    stream = io.BytesIO(f"{text}\n".encode("ascii", "backslashreplace"))
    try:
        with (dnaio.FastqReader if is_fastq(path) else dnaio.FastaReader)(stream) as reader:
            found = [SequenceRecord(each.name, each.sequence) for each in reader]
    except dnaio.FileFormatError as error:
        raise DataError(f"{path}: {error}") from None
    if text.isascii():
        return found
    return [
        SequenceRecord(*(part.encode().decode("unicode_escape", "replace") for part in each))
        for each in found
    ]

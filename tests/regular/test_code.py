"""Bytes to words and back, and the stored format."""

import random
import re
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramc_compiler.errors import DataError
from regular.languages import BASES, BITS, CLEAN_DNA, HDLC, HDLC_SPELLINGS, all_words, grammar

DNA = grammar(CLEAN_DNA, BASES)
DNA_FAULTS = "AAAA|CCCC|GGGG|TTTT|GAATTC|GGATCC"


def spelt(words, letters):
    return ["".join(letters[at] for at in word) for word in words]


def by_the_manual(header, data, legal):
    """The documented format, on a sorted list of all the legal words."""
    message = header + data + zlib.crc32(header + data).to_bytes(4, "big")
    width = len(legal).bit_length() - 1
    bits = "".join(f"{byte:08b}" for byte in message)
    pieces = [bits[at : at + width].ljust(width, "0") for at in range(0, len(bits), width)]
    return [legal[int(piece, 2)] for piece in pieces]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    zeros=st.tuples(st.integers(0, 40), st.integers(0, 40)),
    middle=st.binary(max_size=150),
    length=st.integers(1, 60),
)
def test_round_trip(zeros, middle, length):
    data = bytes(zeros[0]) + middle + bytes(zeros[1])
    words = DNA.encode(data, length)
    assert words.shape[1] == length
    assert not any(re.search(DNA_FAULTS, word) for word in spelt(words, BASES))
    assert DNA.decode(words) == data


@pytest.mark.parametrize("text", [*HDLC_SPELLINGS, f"S -> 0 S @ 5 | 1 S\n{HDLC}"])
@pytest.mark.parametrize(("size", "header"), [(0, b"\x00"), (127, b"\x7f"), (300, b"\xac\x02")])
def test_the_format_is_as_documented_however_the_grammar_is_written(text, size, header):
    legal = [w for w in all_words("01", 11) if len(w) == 11 and not re.search("0000|1111", w)]
    data = random.Random(size).randbytes(size)
    assert spelt(grammar(text).encode(data, 11), "01") == by_the_manual(header, data, legal)


def test_stored_words_stay_readable():
    stored = [
        "AAGGGAGGCGTAATGGTGGAGAGCCAGGCTAAATCAGACA",
        "GCCACCTCGTGGGTCGTTCCAAGAAGCTTATCGGCAGGTA",
    ]
    assert spelt(DNA.encode(b"Hello, world", 40), BASES) == stored
    assert DNA.decode([[BASES.index(base) for base in word] for word in stored]) == b"Hello, world"


def test_dna_words_reach_99_percent_of_capacity():
    data = random.Random(0).randbytes(20_000)
    words = DNA.encode(data, 200)
    assert 0.99 * DNA.capacity <= 8 * len(data) / words.size <= DNA.capacity
    assert DNA.decode(words) == data


def test_many_words_are_coded_by_syllables_in_the_same_format():
    legal = [w for w in all_words("01", 11) if len(w) == 11 and not re.search("0000|1111", w)]
    data, code = random.Random(1).randbytes(2**14), grammar(HDLC)
    words = code.encode(data, 11)
    assert spelt(words, "01") == by_the_manual(b"\x80\x80\x01", data, legal)
    assert code.decode(words) == data


def test_integer_symbols_are_held_as_values():
    language = grammar("S -> 7 (-1 | 3 | 20 | 21 21)* 7", (-1, 3, 7, 20, 21))
    words = language.encode(bytes(range(256)), 12)
    assert set(words.flat) == {-1, 3, 7, 20, 21}
    assert np.all(words[:, [0, -1]] == 7)
    for same in (words.astype(">f4"), words.tolist(), np.asfortranarray(words)):
        assert language.decode(same) == bytes(range(256))


def test_one_word_may_come_as_a_flat_array():
    assert DNA.decode(DNA.encode(b"one", 200)[0]) == b"one"


def test_an_illegal_word_is_placed():
    words = DNA.encode(bytes(range(200)), 50)
    words[3, 19:26] = [BASES.index(base) for base in "CGAATTC"]
    with pytest.raises(DataError, match=r"word 3 breaks `G` at position 25 .*GAATTC`"):
        DNA.decode(words)


def test_a_word_that_may_not_end_is_placed():
    with pytest.raises(DataError, match=r"word 1 .* position 2 .* may end after `010`"):
        grammar("S -> .* 1").decode([[0, 1, 1], [0, 1, 0]])


def test_legal_words_that_are_not_the_message():
    words = DNA.encode(random.Random(2).randbytes(200), 50)
    with pytest.raises(DataError, match=r"announces 200 bytes in 17 words, but 16 .* missing"):
        DNA.decode(words[:-1])
    with pytest.raises(DataError, match="too many"):
        DNA.decode(np.vstack([words, words[-1:]]))
    with pytest.raises(DataError, match="checksum"):
        DNA.decode(words[[0, 2, 1, *range(3, len(words))]])
    with pytest.raises(DataError, match="not written by `encode` with this grammar"):
        grammar("", BASES).decode(words)
    with pytest.raises(DataError, match="word 0 is legal, but `encode` never writes it"):
        grammar(HDLC).decode([[1, 1, 1, 0]])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "no words"),
        ([[0, 1], [0]], "same length"),
        (["ACGT"], "numeric array"),
        (np.zeros((2, 2, 2)), "numeric array"),
        ([[0, 1], [2, 4]], "word 1 has 4 at position 1"),
        ([[0.5, 1]], "word 0 has 0.5 at position 0"),
        ([[0, np.nan]], "word 0 has nan at position 1"),
    ],
)
def test_what_is_not_words(words, said):
    with pytest.raises(DataError, match=said):
        DNA.decode(words)


@pytest.mark.parametrize(
    ("text", "data", "length", "said"),
    [
        ("S -> (0 0 | 1 1)*", b"x", 7, "no words of length 7"),
        ("forbid nothing", b"x", 7, "no words of length 7"),
        ("S -> 0*", b"x", 7, "only one word of length 7"),
        (HDLC, b"x", 0, "only one word of length 0"),
        (HDLC, b"x", -1, "whole number"),
        (HDLC, b"x", 2.5, "whole number"),
        (HDLC, b"x", 10**6, "limit of 2 GiB"),
        (HDLC, "text", 8, "takes bytes, not str"),
    ],
)
def test_what_cannot_be_encoded(text, data, length, said):
    with pytest.raises(DataError, match=said):
        grammar(text, BITS).encode(data, length)

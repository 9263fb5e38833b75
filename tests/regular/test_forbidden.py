"""Shortest forbidden words, rings and penalties, against searches of plain strings."""

import random

import pytest

from gramc_compiler.errors import SourceError
from regular.languages import (
    BASES,
    EVEN_SHIFT,
    HDLC,
    HDLC_SPELLINGS,
    USE,
    Paths,
    all_words,
    grammar,
    words_of,
)
from regular.random_grammars import LETTERS, forbidden_list, forbidding, pattern

DOMINO_ROW = "Cells -> (l r | t | b)*"


def endless(ring):
    return ring * 7


@pytest.mark.parametrize("seed", range(60))
def test_random_lists(seed):
    letters = "ab" if seed % 2 else "abc"
    banned = forbidden_list(random.Random(seed), letters)
    shortest = {word for word in banned if not any(b in word for b in set(banned) - {word})}
    language = grammar(forbidding(banned), letters)
    in_order = sorted(shortest, key=lambda word: (len(word), word))
    assert ["".join(word) for word in language.forbidden] == in_order
    positions = [tuple(map(letters.index, word)) for word in in_order]
    assert language.forbidden_positions(len(shortest)) == positions
    assert language.ring_forbidden_positions(len(shortest)) == positions
    assert language.forbidden_positions(len(shortest) - 1) is None

    ring = Paths(language.ring_automaton(USE), letters)
    soft_line = Paths(language.penalty_automaton(USE, ring=False), letters)
    soft_ring = Paths(language.penalty_automaton(USE, ring=True), letters)
    for word in filter(None, all_words(letters, 7 if seed % 2 else 5)):
        places = [(ban, at) for ban in shortest for at in range(len(word))]
        on_ring = sum(endless(word).startswith(*place) for place in places)
        assert soft_line.line_costs(word) == [sum(word.startswith(*place) for place in places)]
        assert soft_ring.ring_costs(word) == [on_ring]
        assert ring.ring_costs(word) == ([] if on_ring else [0])


@pytest.mark.parametrize("seed", range(80))
def test_random_patterns_have_a_list_just_when_one_defines_them(seed):
    rng = random.Random(seed)
    text = f"forbid {pattern(rng, 2).text}" if seed % 4 else f"S -> {pattern(rng, 2).text} S"
    language = grammar(text, LETTERS)
    legal = set(words_of(language, 6))
    shortest = [
        word
        for word in all_words(LETTERS, 6)
        if word not in legal and (not word or {word[1:], word[:-1]} <= legal)
    ]
    closed = all({word[1:], word[:-1]} <= legal for word in legal)
    if language.forbidden is not None:
        assert closed
        assert ["".join(word) for word in language.forbidden if len(word) <= 6] == shortest
    else:
        assert not closed or any(mark in text for mark in ("*", "+", ",}"))


@pytest.mark.parametrize("text", HDLC_SPELLINGS)
def test_the_list_is_found_however_the_grammar_is_written(text):
    assert grammar(text).forbidden == [(0, 0, 0, 0), (1, 1, 1, 1)]


@pytest.mark.parametrize("text", [EVEN_SHIFT, "forbid 1 0* 1", "S -> 0 1", "S -> 1 T\nT -> . T"])
def test_no_finite_list(text):
    language = grammar(text)
    assert language.forbidden is None
    assert language.forbidden_positions(1000) is None
    with pytest.raises(SourceError, match="`penalty` has nothing to count") as caught:
        language.penalty_automaton(USE, ring=False)
    assert caught.value.span == USE


def test_all_words_and_no_words():
    everything, none = grammar("S -> .*"), grammar("forbid nothing")
    assert (everything.forbidden, everything.forbidden_positions(0)) == ([], [])
    assert Paths(everything.penalty_automaton(USE, ring=True), "01").ring_costs("01") == [0]
    assert (none.forbidden, none.forbidden_positions(9)) == ([()], None)
    assert none.ring_automaton(USE).states == 0
    with pytest.raises(SourceError, match="has no words"):
        none.penalty_automaton(USE, ring=False)


def test_a_vast_list_is_used_without_being_written_out():
    language = grammar("forbid (A | C){60}", BASES)
    assert language.forbidden_positions(1000) is None
    soft = Paths(language.penalty_automaton(USE, ring=False), "ACGT")
    assert soft.line_costs("AC" * 31 + "G" + "A" * 60) == [4]
    with pytest.raises(SourceError, match="symbols in a list of forbidden words"):
        _ = language.forbidden


def test_a_site_across_the_join_of_a_ring():
    language = grammar('forbid "GAATTC"', BASES)
    assert Paths(language.automaton, "ACGT").line_costs("TTCAAAGAA") == [0]
    assert Paths(language.ring_automaton(USE), "ACGT").ring_costs("TTCAAAGAA") == []


def test_a_ring_obeys_the_stretches_of_words():
    language = grammar(DOMINO_ROW, "lrtb")
    banned = ["ll", "lt", "lb", "rr", "tr", "br"]
    assert language.forbidden is None
    assert language.ring_forbidden_positions(6) == [tuple(map("lrtb".index, b)) for b in banned]
    ring = Paths(language.ring_automaton(USE), "lrtb")
    for word in filter(None, all_words("lrtb", 5)):
        assert len(ring.ring_costs(word)) == all(ban not in endless(word) for ban in banned)


def test_a_ring_may_lie_in_any_part_of_a_reducible_grammar():
    ring = Paths(grammar("S -> 0+ 1+").ring_automaton(USE), "01")
    legal = [word for word in all_words("01", 3) if word and ring.ring_costs(word)]
    assert legal == ["0", "1", "00", "11", "000", "111"]


def test_what_a_ring_refuses():
    even = grammar(EVEN_SHIFT)
    assert even.ring_forbidden_positions(1000) is None
    with pytest.raises(SourceError, match="defines the stretches of `G`") as caught:
        even.ring_automaton(USE)
    assert caught.value.span == USE


def test_weights_are_refused_on_rings_and_under_penalties():
    language = grammar(f"S -> 0 S @ 2 | 1 S\n{HDLC}")
    assert language.forbidden == [(0, 0, 0, 0), (1, 1, 1, 1)]
    assert language.forbidden_positions(9) is language.ring_forbidden_positions(9) is None
    with pytest.raises(SourceError, match=r"has weights.*periodic axis"):
        language.ring_automaton(USE)
    with pytest.raises(SourceError, match=r"has weights.*penalty"):
        language.penalty_automaton(USE, ring=False)

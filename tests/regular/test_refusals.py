"""Each fault in a grammar block is named, at its place."""

import math

import pytest

from gramc_compiler.errors import SourceError
from regular.languages import BASES, BITS, grammar

PARAMS = {"minus": -1, "pair": [1, 2], "nan": math.nan, "inf": math.inf, "mixed": [1, -2]}


@pytest.mark.parametrize(
    ("text", "symbols", "place", "said"),
    [
        ("S -> 0 2", BITS, "2", "`2` is not a symbol of this grammar"),
        ("S -> 0 2", BITS, "2", "The alphabet is {0, 1}."),
        ("forbid 11", BITS, "11", 'quote it: "11"'),
        ("forbid GAATTC", BASES, "GAATTC", 'quote it: "GAATTC"'),
        ('forbid "GAUC"', BASES, '"GAUC"', "`U` is not a symbol"),
        ('forbid "ga"', BASES, '"ga"', "Did you mean `G`?"),
        ('forbid "up"', ("up", "down"), '"up"', "write up without quotes"),
        ("S -> up dwon", ("up", "down"), "dwon", "Did you mean `down`?"),
        ("Start -> 0 Strat | 1", BITS, "Strat", "Did you mean `Start`?"),
        ("S -> 0\nUnused -> 3", BITS, "3", "not a symbol"),
        ("S -> 0\nS -> 1", BITS, "S", "already defined, on line 2"),
        ("A -> C", BASES, "A", "has the name of a symbol"),
        ("S -> 0 S 1 | nothing", BITS, "S", "recursion S -> S is not in last position"),
        ("S -> U 0 | 1\nU -> 0 V\nV -> 1 S", BITS, "U", "recursion S -> U -> V -> S"),
        ("S -> (0 S)*", BITS, "S", "recursion S -> S"),
        ("S -> 0 S{2} | 1", BITS, "S", "recursion S -> S"),
        ("S -> 0 | U\nU -> 0 V\nV -> 1 V", BITS, "V", "`V` can never finish, though `S` can"),
        ("S -> . S\nforbid 1 S", BITS, "S", "nothing matches it"),
        ("S -> 0{3, 2}", BITS, "0{3, 2}", "at least 3 and at most 2"),
        ("S -> 0{1.5}", BITS, "1.5", "whole number, 0 or more, but this is 1.5"),
        ("S -> 0{minus}", BITS, "minus", "whole number, 0 or more, but this is -1"),
        ("S -> 0{pair}", BITS, "pair", "must be one number"),
        ("S -> 0{nan}", BITS, "nan", "NaN"),
        ("S -> 0{inf}", BITS, "inf", "limit of 100,000 repeats"),
        ("S -> 0{100001}", BITS, "100001", "limit of 100,000 repeats"),
        ("S -> 0 @ minus", BITS, "minus", "finite and not negative"),
        ("S -> 0 @ inf", BITS, "inf", "finite and not negative"),
        ("S -> 0 @ pair", BITS, "pair", "must be one number"),
        ("S -> 0{~mixed}", BITS, "mixed", "unlike -2"),
        ("S -> 0{~minus}", BITS, "minus", "must be a flat list"),
        ("forbid 0{~pair}", BITS, "0{~pair}", "no meaning in `forbid`"),
        ("forbid count(0 1, 3) > 1", BITS, "0 1", "takes single symbols"),
        ("forbid count(1, 0) > 1", BITS, "0", "whole number, 1 or more"),
        ("S -> 0 1 @ 2 | 0 (1 | 0)", BITS, "G", "derives `01` in more than one way"),
        ("S -> (0* @ 2)*", BITS, "G", "derives the empty word in more than one way"),
        ("S -> 0 1 S @ 2 | 0 0 S", BITS, "G", "may stop inside any alternative"),
        ("S -> .* 1 .{12} .? @ 2", BITS, "G", "in more than one way"),
    ],
)
def test_fault(text, symbols, place, said):
    with pytest.raises(SourceError) as caught:
        grammar(text, symbols, **PARAMS)
    assert said in str(caught.value)
    assert caught.value.span.text == place


def test_the_25th_symbol_from_the_end_passes_the_state_limit():
    with pytest.raises(SourceError, match="limit of 1,000,000 automaton states"):
        grammar("S -> .* 1 .{24}")


@pytest.mark.slow
def test_nested_repeats_pass_the_state_limit():
    with pytest.raises(SourceError, match="limit of 1,000,000 automaton states"):
        grammar("S -> (0{100000}){100000}")


def test_a_table_too_large_to_hold_is_refused():
    with pytest.raises(SourceError, match="automaton arcs"):
        grammar("S -> .{10000}", range(4096))

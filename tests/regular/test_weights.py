"""Weighted grammars against an enumeration of their derivations."""

import math
import random
import re

import numpy as np
import pytest

from gramc_compiler.automata import ambiguity
from gramc_compiler.errors import SourceError
from regular.languages import Paths, all_words, grammar, words_of
from regular.random_grammars import LETTERS, LONGEST, RUN_WEIGHTS, pattern


def weights_of(language, longest):
    letters = "".join(map(str, language.symbols))
    paths = Paths(language.automaton, letters)
    costs = {word: paths.line_costs(word) for word in all_words(letters, longest)}
    assert max(map(len, costs.values())) <= 1
    return {word: math.exp(-found[0]) for word, found in costs.items() if found}


@pytest.mark.parametrize("seed", range(200))
def test_random_weighted_patterns(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(ambiguity, "EFFORT_ON_SETS", 0)
    rule = pattern(random.Random(seed), 3, weighted=True)
    banned = "ab" if seed % 3 == 0 else "none"
    text = f"S -> {rule.text} @ 2" + '\nforbid "ab"' * (banned == "ab")
    derived = {word: found for word, found in rule.words.items() if banned not in word}
    try:
        language, refusal = grammar(text, LETTERS, **RUN_WEIGHTS), None
    except SourceError as error:
        language, refusal = None, error.message
    if refusal:
        word = re.search("derives (?:`(.*)`|the empty word)", refusal)[1] or ""
        assert derived[word][0] == 2 if len(word) <= LONGEST else rule.matches(word)
        return
    assert all(ways == 1 for ways, _ in derived.values())
    expected = {word: 2 * weight for word, (_, weight) in derived.items()}
    assert weights_of(language, LONGEST) == pytest.approx(expected)
    assert language.count(4) == sum(len(word) == 4 for word in expected)
    assert language.complement.count(4) == 3**4 - language.count(4)
    arcs = language.automaton
    assert np.all(np.diff(arcs.source * 3 + arcs.symbol) >= 0)


def test_a_grammar_with_no_deterministic_automaton():
    language = grammar("S -> (a @ 2)* b | (a @ 3)* c", "abc")
    expected = {"a" * k + last: base**k for k in range(5) for last, base in [("b", 2), ("c", 3)]}
    assert weights_of(language, 5) == pytest.approx(expected)


def test_weights_spare_the_subset_construction():
    language = grammar("S -> .* 1 .{24} @ 2")
    assert language.automaton.states < 30
    assert (language.count(30), language.capacity) == (2**29, pytest.approx(1))


def test_a_source_pays_for_an_alternative_on_entering_it():
    language = grammar("S -> 0 0 S @ 2 | 1 S @ 3")
    expected = {"": 1, "0": 2, "1": 3, "00": 2, "10": 6, "11": 9}
    assert weights_of(language, 2) == pytest.approx(expected)


def test_a_run_that_a_source_cuts_short_weighs_as_all_its_completions():
    weights = weights_of(grammar("S -> 0{~w} 1 S", w=[0, 0, 2, 5]), 4)
    expected = {"": 1, "0": 7, "00": 7, "000": 5, "001": 2, "0001": 5, "0010": 14}
    assert weights == pytest.approx(expected)


def test_states_with_the_same_weighted_future_are_one():
    assert grammar("S -> 0 S @ 2 | 1 S @ 3").automaton.states == 1


def test_a_weight_in_an_unused_rule_changes_nothing():
    language = grammar("S -> 0 | 0\nUnused -> 1 @ 2")
    assert not language.weighted
    assert words_of(language, 2) == ["0"]

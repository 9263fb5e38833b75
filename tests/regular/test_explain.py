"""The text that `gramc inspect` shows for a grammar."""

import pytest

from gramc_compiler.regular.explain import automaton_text, chain_text, matrix_text
from regular.languages import BASES, EVEN_SHIFT, HDLC_RULES, grammar


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_papers_productions_and_complement():
    shown = lines(automaton_text(grammar(HDLC_RULES)))
    assert {"[ε] -> 0 [0] | 1 [1]", "[11] -> 0 [0] | 1 [111]", "[000] -> 1 [1]"} <= set(shown)
    assert {"[000] -> 0 φ", "[111] -> 1 φ", "φ -> . φ"} <= set(shown)
    assert shown[-3:] == ["Shortest forbidden words (2):", "0000", "1111"]


def test_the_papers_matrix():
    shown = lines(matrix_text(grammar(HDLC_RULES)))
    assert {"[0] [1] [00] [11] [000] [111]", "[00] 0 1 0 0 1 0", "λ = 1.839287"} <= set(shown)
    assert "capacity = log₂ λ = 0.879146 bits a symbol" in shown
    assert shown[-1].startswith("words of length 1 to 12: 2, 4, 8, 14, 26, 48, 88, 162,")


def test_the_papers_chain():
    shown = lines(chain_text(grammar(HDLC_RULES)))
    assert {"[00] 0 0.6478 0 0 0.3522 0", "[000] 0.0497"} <= set(shown)
    assert shown[-1] == "entropy H = 0.879146 bits a symbol"


def test_weights_and_endings_are_shown():
    shown = lines(automaton_text(grammar("S -> (up @ 2 | down @ 2)* flat", ("up", "down", "flat"))))
    assert {"[ε] -> (up | down) [ε] @ 2 | flat [flat]", "[flat] -> nothing"} <= set(shown)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (EVEN_SHIFT, "No finite list of forbidden words"),
        ("S -> .*", "No word is forbidden."),
        ("S -> .* 1", "stopping just where this one may not"),
        ("S -> 0 1", "The language is finite"),
        ("forbid nothing", "The language is empty"),
    ],
)
def test_special_languages(text, said):
    language = grammar(text)
    assert said in automaton_text(language) + matrix_text(language) + chain_text(language)


def test_a_large_automaton_is_summarised():
    language = grammar("forbid (A | C){60}, count(G, 8) > 5", BASES)
    for text in (automaton_text(language), matrix_text(language), chain_text(language)):
        assert "more states" in text
        assert len(text.splitlines()) < 150

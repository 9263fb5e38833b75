"""What `gramc inspect` shows for a grammar."""

from itertools import combinations

import numpy as np
import pytest

from gramc_compiler.explain.automaton import automaton_blocks, compact
from gramc_compiler.explain.document.as_text import as_text
from gramc_compiler.explain.document.blocks import Document, Section, StateDiagram
from gramc_compiler.explain.document.drawing import draw
from gramc_compiler.explain.matrices import chain_blocks, matrix_blocks
from regular.languages import BASES, BITS, CLEAN_DNA, EVEN_SHIFT, HDLC_RULES, grammar

VIEWS = (automaton_blocks, matrix_blocks, chain_blocks)


def lines(view, language):
    text = as_text(Document("", (Section("", "", tuple(view(language))),)))
    return [" ".join(line.split()) for line in text.splitlines()]


def graph_of(language):
    return next(block for block in automaton_blocks(language) if isinstance(block, StateDiagram))


def test_the_papers_productions_and_complement():
    shown = lines(automaton_blocks, grammar(HDLC_RULES))
    assert {"[ε] → 0 [0] | 1 [1]", "[11] → 0 [0] | 1 [111]", "[000] → 1 [1]"} <= set(shown)
    assert {"[000] → 0 φ", "[111] → 1 φ", "φ → . φ"} <= set(shown)
    assert shown[-1] == "Shortest forbidden words (2): `0000`, `1111`"


def test_the_papers_matrix():
    shown = lines(matrix_blocks, grammar(HDLC_RULES))
    assert {"[0] [1] [00] [11] [000] [111]", "[00] 0 1 0 0 1 0"} <= set(shown)
    assert "λ = 1.839287 # the largest eigenvalue" in shown
    assert "capacity = log_2 λ = 0.879146 bits a symbol" in shown
    assert shown[-1].startswith("Words of length 1 to 12: 2, 4, 8, 14, 26, 48, 88, 162,")


def test_the_papers_chain():
    shown = lines(chain_blocks, grammar(HDLC_RULES))
    assert {"[00] 0 0.6478 0 0 0.3522 0", "[000] 0.0497"} <= set(shown)
    assert shown[-1] == "H = 0.879146 bits a symbol"


def test_weights_and_endings_are_shown():
    language = grammar("S -> (up @ 2 | down @ 2)* flat", ("up", "down", "flat"))
    expected = {"[ε] → (up | down) [ε] @ 2 | flat [flat]", "[flat] → nothing"}
    assert expected <= set(lines(automaton_blocks, language))
    graph = graph_of(language)
    assert [(state.initial, state.final) for state in graph.states] == [(1, 0), (0, 1)]
    assert [arc.label for arc in graph.arcs] == ["up @ 2, down @ 2", "flat"]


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
    assert said in " ".join(line for view in VIEWS for line in lines(view, grammar(text)))


def test_a_large_automaton_is_summarised():
    language = grammar("forbid (A | C){60}, count(G, 8) > 5", BASES)
    for view in VIEWS:
        shown = lines(view, language)
        assert any("more states" in line for line in shown)
        assert len(shown) < 150
    assert f"of {language.automaton.states} states" in graph_of(language).caption


@pytest.mark.parametrize(
    ("label", "short"),
    [
        ("00000", "00000"),
        ("10000000#1111111", "10{7}#1111111"),
        ("a ab ab ab b", "a ab{3} b"),
        ("ab b bc", "ab b bc"),
    ],
)
def test_long_runs_in_names_are_counted(label, short):
    assert compact(label) == short


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        (HDLC_RULES, BITS),
        ("S -> (0{2, 12} 1)*", BITS),
        (CLEAN_DNA, BASES),
        ("S -> above+ thin{3, 12} below+", ("above", "thin", "below")),
    ],
)
def test_a_drawing_keeps_states_apart_and_arcs_out_of_them(text, symbols):
    graph = graph_of(grammar(text, symbols))
    drawing, t = draw(graph), np.linspace(0.02, 1, 50)
    for one, other in combinations(drawing.ovals, 2):
        assert abs(one.centre - other.centre) > one.half_width + other.half_width or (
            one.centre.real == other.centre.real
        )
    joined = set()
    for curve in drawing.curves:
        a, b, c, d = curve.points
        path = (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d
        distances = np.array([oval.distance(path, 0) for oval in drawing.ovals])
        assert distances.min() >= 1
        joined.add((distances[:, 0].argmin(), distances[:, -1].argmin(), curve.label))
    assert joined == {(arc.source, arc.target, arc.label) for arc in graph.arcs}

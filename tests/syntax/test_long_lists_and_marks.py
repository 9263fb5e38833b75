"""Long lists of numbers, and what people bring from regular expressions."""

import numpy as np
import pytest

import gramc
from gramc_compiler.errors import Source, SourceError
from gramc_compiler.syntax import tree
from gramc_compiler.syntax.parse import parse


def model(text):
    return gramc.Model(Source("test.gram", text))


@pytest.mark.parametrize("last", ["2", "2,", "1 + 1", "2  # two\n", "+2"])
def test_a_long_list_means_the_same_however_it_ends(last):
    values = np.random.default_rng(0).normal(size=40) * 10.0 ** np.arange(-20, 20)
    text = f"param w = [{', '.join(map(repr, values.tolist()))},\n {last}]"
    assert isinstance(parse(Source("test.gram", text))[0].value, tree.LongList) == (last == "2")
    found = model(text)._declarations.constants().params["w"]
    assert found.tolist() == [*values, 2]


@pytest.mark.parametrize(
    ("entry", "fault"), [("007", "zeros"), ("1e999", "large"), (".5", "point")]
)
def test_a_fault_in_a_long_list_is_placed(entry, fault):
    with pytest.raises(SourceError, match=fault) as caught:
        model(f"param w = [{'1, ' * 30}{entry}]")
    assert caught.value.span.column == 102


@pytest.mark.parametrize(
    ("alphabet", "pattern", "hint"),
    [
        ("a, b", "[^a]", "list the other symbols"),
        ("a, b", "^a", "whole words"),
        ("a, b", '"-"', "`gap`"),
        ("a, b", "a - b", "`gap`"),
        ('a, "-"', "a", "`gap`"),
        ("a, -", "a", "`gap`"),
    ],
)
def test_marks_in_a_grammar_get_a_hint(alphabet, pattern, hint):
    with pytest.raises(SourceError) as caught:
        model(f"grammar G over {{{alphabet}}} {{\n forbid {pattern}\n}}")
    assert hint in caught.value.hint

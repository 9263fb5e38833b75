"""Tables and words as people type them and spreadsheets save them."""

import numpy as np
import pytest

from gramc.graph.arrays import held_values
from gramc.io import words
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc_compiler.errors import DataError

TABLE = [[1.5, -2], [3, np.nan], [0.25, 1000]]
BASES = tuple("ACGT")


@pytest.fixture
def values(tmp_path):
    def read_back(text, name="data.csv", part=None, axes=2, symbols=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(Request(tmp_path / name, part, axes, symbols)).array

    return read_back


@pytest.mark.parametrize("part", [None, "x,y"])
@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,-2\n3,\n0.25,1e3\n",
        '\ufeff"X", "Y"\r\n1.5, -2\r\n3, NaN\r\n.25, 1000',
        "sep=;\nx;y\n1,5;−2\n3;#N/A\n0,25;1000\n",
        "Second run, by the window\n\nx\ty\n1.5\t-2\n\n3\tNA\n0.25\t1000\n\t\n",
        "# made by hand\n  x    y\n  1.5  -2\n  3    nan\n  0.25 1000  \n",
        ',,,\n,x,y,\n,"1,5",-2,\n,3,,\n,"0,25",1000,\n',
    ],
)
def test_one_table_saved_in_many_ways(values, text, part):
    np.testing.assert_array_equal(values(text, part=part), TABLE)


def test_columns_are_picked_in_the_order_given(values):
    text = 'name,x,y\n"a, b",1,2\nc,3,4\n'
    assert values(text, part="y,x").tolist() == [[2, 1], [4, 3]]
    assert values(text, part="x", axes=1).tolist() == [1, 3]


@pytest.mark.parametrize("part", [None, "y"])
def test_a_quoted_gap_in_one_column_is_missing(values, part):
    read_back = values('y\n""\n1\n""\n', part=part, axes=1)
    np.testing.assert_array_equal(read_back, [np.nan, 1, np.nan])


@pytest.mark.parametrize("text", ["1 2 3", "1\n2\n3\n\n", "signal\n1\n2\n3", "1,2,3\n"])
def test_a_line_may_be_a_row_or_a_column(values, text):
    assert values(text, "y.txt", axes=1).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1,2\n3\n4,5", {}, "line 2 has 1 values, and line 1 has 2"),
        ("1,2\n3,four", {}, "line 2: `four` is not a number"),
        ("l,2\n3,4", {}, "line 1: `l` is not a number"),
        ("#DIV/0!\n3", {"axes": 1}, "line 1: `#DIV/0!` is not a number"),
        ("1,234;5\n6;7", {}, "could group thousands"),
        ("1\n\n2\n", {"axes": 1}, "line 2 is blank"),
        ("y\n1\n\n2\n", {"part": "y"}, "line 3 is blank"),
        ("0,5\n1,5\n", {"axes": 1}, "commas are decimal"),
        ("y\n0,5\n1,5\n", {"axes": 1, "part": "y"}, "line 2 has 2 values"),
        ("time,y\n1,2", {"part": "tim"}, "Did you mean `time`?"),
        ("1,2\n3,4", {"part": "x"}, "no header"),
        ("x,x\n3,4", {"part": "x"}, "2 columns named"),
        ("id,x\na,1\nb,2\nTotal,3", {"part": "x"}, "line 4, `Total`, looks like a summary"),
        ("x,y\n", {}, "no numbers"),
        ("01" * 20, {}, "put spaces between"),
        ("1,2".encode("utf-16"), {}, "Save it as UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(values, text, options, message):
    with pytest.raises(DataError, match=message.replace("?", r"\?")):
        values(text, **options)


@pytest.mark.parametrize(
    "text", ["GATTACA\n", "G A T T A C A", ">one\r\ngatt\r\naca\r\n\r\n", "G\nA\nT\nT\nA\nC\nA\n"]
)
def test_one_word_saved_in_many_ways(values, text):
    assert values(text, "x.txt", axes=1, symbols=BASES).tolist() == [2, 0, 3, 3, 0, 1, 0]


def test_a_field_may_have_free_sites_and_decimal_points(values):
    read_back = values("-1 ? 1.000e+00\n", "s.txt", axes=1, symbols=(-1, 1))
    np.testing.assert_array_equal(read_back, [-1, np.nan, 1])


def test_several_words_are_not_joined_into_one(values):
    with pytest.raises(DataError, match="one word is needed, and this file has 2"):
        values("AC\nGT\n", "x.txt", axes=1, symbols=BASES)


@pytest.mark.parametrize("symbols", [BASES, (0, 1), (-1, 0, 12), ("left", "right"), ("a", "A")])
def test_words_come_back_from_text_and_fasta(symbols):
    array = np.random.default_rng(0).choice(held_values(symbols), (3, 200))
    for text in (words.as_text(array, symbols), words.as_fasta(array, symbols, "x")):
        assert np.array_equal(words.parse_words(text.decode(), symbols, "test"), array)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">a\nACGT\nACNT\n", "line 3, column 3: `N` is not a symbol"),
        ("ACGT\n\nACG\n", "the word at line 3 has 3 symbols"),
        ("AC?T", "column 3"),
        (">empty\n", "no words"),
    ],
)
def test_a_faulty_word_names_its_place(text, message):
    with pytest.raises(DataError, match=message):
        words.parse_words(text, BASES, "test")

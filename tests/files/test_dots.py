"""Tables and STAR files as dots, and the same rows given back with their curves."""

import csv

import numpy as np
import pytest

from gramc.io import curves
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc_compiler.errors import DataError

DOTS = [[0, 0.5], [9, 9], [3, 4.5]]
CURVE, ORDER = np.array([0, -1, 0]), np.array([1, -1, 0])
STAR = """# version 30001

data_optics
loop_
_rlnOpticsGroup #1
1

data_particles

loop_
_rlnMicrographName #1
_rlnCoordinateX #2
_rlnCoordinateY #3
_rlnLCCmax #4
'a #1.mrc'   0 0.50 1.234567891e-07
007 9.000 9 2  # doubtful
o'clock 3 4.5 3

data_after
_rlnNote kept
"""


@pytest.fixture
def round_trip(tmp_path):
    def grouped(text, name="dots.csv", part=None):
        (tmp_path / name).write_text(text, "utf-8")
        loaded = read(Request(tmp_path / name, part, axes=2, dots=True))
        assert loaded.array.tolist() == DOTS
        return curves.table_of_curves(loaded.sheet, loaded.array, CURVE, ORDER)

    return grouped


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            'id,Y,X,note\n007,.50,0,"a, b"\n2,9,9e0\n\n3,4.5,3,"two\nlines"\n',
            'id,Y,X,note,curve,order\n007,.50,0,"a, b",0,1\n'
            '2,9,9e0,,-1,-1\n3,4.5,3,"two\nlines",0,0\n',
        ),
        (
            "Run 2\nx;y;Curve\n0;0,5;α\n9;9;-\n3;4,5;-1,5\n",
            "Run 2\nx;y;Curve;found_curve;found_order\n0;0,5;α;0;1\n9;9;-;-1;-1\n3;4,5;-1,5;0;0\n",
        ),
        ("0  0.5\n9  9\n3  4.5", "0  0.5 0 1\n9  9 -1 -1\n3  4.5 0 0\n"),
        (
            "# x y t\n0 0.5 7\n9 9 8\n3 4.5 9\n",
            "# x y t curve order\n0 0.5 7 0 1\n9 9 8 -1 -1\n3 4.5 9 0 0\n",
        ),
        (
            "u\tv\n0\t0.5\n9\t9\n3\t4.5\n",
            "u\tv\tcurve\torder\n0\t0.5\t0\t1\n9\t9\t-1\t-1\n3\t4.5\t0\t0\n",
        ),
    ],
)
def test_rows_come_back_as_they_were_written(round_trip, given, expected):
    assert round_trip(given) == expected


def test_no_text_becomes_a_formula(round_trip):
    written = round_trip('x,y,@a,b\n0,0.5,"=SUM(1,2)",-3\n9,9,+A1,-1e-3\n3,4.5,-2+3,+\n')
    cells = [row[2:4] for row in csv.reader(written.splitlines())]
    assert cells == [["'@a", "b"], ["'=SUM(1,2)", "-3"], ["'+A1", "-1e-3"], ["'-2+3", "+"]]


def test_star_gains_tubes_and_lengths_and_loses_nothing(round_trip):
    expected = (
        STAR.replace("#4\n", "#4\n_rlnHelicalTubeID #5\n_rlnHelicalTrackLength #6\n")
        .replace("e-07", "e-07 1 5.000000")
        .replace("9 2 ", "9 2 0 0.000000 ")
        .replace("4.5 3", "4.5 3 1 0.000000")
    )
    assert round_trip(STAR, "picks.star") == expected
    assert round_trip(expected.replace(" 1 5.0", " 42 7.0"), "picks.star") == expected


def test_a_star_row_may_begin_as_a_block_does(round_trip):
    assert "data_2.mrc 9.000 9 2 0 0.0" in round_trip(STAR.replace("007", "data_2.mrc"), "a.star")


def test_starfile_reads_what_is_written(round_trip, tmp_path):
    starfile = pytest.importorskip("starfile")
    centred = {
        "rlnCenteredCoordinateXAngst": [0, 9, 3],
        "rlnCenteredCoordinateYAngst": [0.5, 9, 4.5],
    }
    table = pytest.importorskip("pandas").DataFrame({**centred, "rlnTomoName": ["a b"] * 3})
    (path := tmp_path / "out.star").write_text(round_trip(starfile.to_string(table), "in.star"))
    found = starfile.read(path)
    assert found[list(table)].equals(table)
    assert found["rlnHelicalTubeID"].tolist() == [1, 0, 1]
    assert found["rlnHelicalTrackLengthAngst"].tolist() == [5, 0, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "a,b,c,d\n1,2,3,4\n", "pick them with `a.csv:NAME,NAME`"),
        ("a.star", STAR.replace("4.5 3", "4.5"), "line 17 has 3 values, and its loop has 4"),
        ("a.star", STAR.replace("4.5", "high"), "line 17: `high` is not a number"),
        ("a.star", STAR.replace("Coordinate", "Origin"), "no column `rlnCoordinateX`"),
        ("a.star", STAR + STAR, "2 loops have"),
        ("a.star", "1 2\n", "no `loop_`"),
    ],
)
def test_doubtful_dots_are_refused_with_their_cause(round_trip, name, text, message):
    with pytest.raises(DataError, match=message):
        round_trip(text, name)


def test_scenes_are_joined_with_curves_of_their_own():
    scenes = [(np.array([0, 2, 4]), CURVE, ORDER), (np.array([1, 5, 6]), CURVE, ORDER)]
    curve, order = curves.joined(7, scenes)
    assert curve.tolist() == [0, 1, -1, curves.NOT_GROUPED, 0, -1, 1]
    assert curves.table_of_curves(None, np.ones((7, 2)), curve, order).splitlines()[3:6] == [
        "1.0,1.0,-1,-1",
        "1.0,1.0,NA,NA",
        "1.0,1.0,0,0",
    ]

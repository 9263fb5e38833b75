"""Tables as dots, and the same rows given back with their curves."""

import csv

import numpy as np
import pytest

from gramc.io import curves
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc_compiler.errors import DataError

DOTS = [[0, 0.5], [9, 9], [3, 4.5]]
CURVE, ORDER = np.array([0, -1, 0]), np.array([1, -1, 0])


@pytest.fixture
def round_trip(tmp_path):
    def grouped(text, name="dots.csv", part=None):
        (tmp_path / name).write_text(text, "utf-8")
        loaded = read(Request(tmp_path / name, part, axes=2, dots=True))
        assert loaded.array.tolist() == DOTS
        (text,) = curves.tables_of_curves(loaded.sheet, loaded.array, CURVE, ORDER).values()
        return text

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


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("index,axis-0,axis-1", "{n},{x},{y}"),
        ('"frame","y [nm]","x [nm]"', "{n},{y},{x}"),
        (" ,Area,XM,YM", "{n},7,{x},{y}"),
        ("label,centroid-0,centroid-1", "{n},{x},{y}"),
        ("Image,Centroid X µm,Centroid Y µm", "a.svs,{x},{y}"),
        ("ObjectNumber,Location_Center_X,Location_Center_Y,Location_Center_Z", "{n},{x},{y},0"),
        ("frame,xnm,ynm", "{n},{x},{y}"),
        ("row,col,intensity", "{x},{y},{n}"),
        (
            "LABEL,ID,POSITION_X,POSITION_Y,POSITION_Z,FRAME\nLabel,Spot ID,X,Y,Z,Frame\n"
            "Label,Spot ID,X,Y,Z,Frame\n,,(micron),(micron),(micron),",
            "ID{n},{n},{x},{y},0.0,{n}",
        ),
    ],
)
@pytest.mark.parametrize("copies", [1, 1000])
def test_the_usual_exports(tmp_path, header, row, copies):
    rows = [row.format(n=n, x=x, y=y) for n, (x, y) in enumerate(DOTS * copies)]
    (path := tmp_path / "export.csv").write_text("\n".join([header, *rows]), "utf-8")
    loaded = read(Request(path, axes=2, dots=True))
    assert loaded.array.tolist() == DOTS * copies
    assert (loaded.sheet.frame_column is not None) == ("frame" in header.lower())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c,d\n1,2,3,4\n", "a, b, c, d. Name them x, y and z, or pick them with `dots.csv:"),
        ("spot,u,v\n1,2,3\n", "coordinates: spot, u, v"),
        ("time (s),u\n1,2\n", "not clear which columns"),
        ("1,2,3,4\n", "here are 4 columns"),
        ("index,axis-0,axis-1,axis-2,axis-3\n0,1,2,3,4\n", "4 columns: axis-0, axis-1"),
        ("x [nm],y [nm],z [um]\n1,2,3\n", "differ in their units"),
    ],
)
def test_no_column_is_guessed_to_be_a_coordinate(round_trip, text, message):
    with pytest.raises(DataError, match=message):
        round_trip(text)


def test_scenes_are_joined_with_curves_of_their_own():
    scenes = [(np.array([0, 2, 4]), CURVE, ORDER), (np.array([1, 5, 6]), CURVE, ORDER)]
    curve, order = curves.joined(7, scenes)
    assert curve.tolist() == [0, 1, -1, curves.NOT_GROUPED, 0, -1, 1]
    assert curves.tables_of_curves(None, np.ones((7, 2)), curve, order)[".csv"].splitlines()[
        3:6
    ] == [
        "1.0,1.0,-1,-1",
        "1.0,1.0,NA,NA",
        "1.0,1.0,0,0",
    ]

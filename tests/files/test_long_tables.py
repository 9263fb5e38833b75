"""A long table is read in bulk where it can be, and gives what reading each cell gives."""

import numpy as np
import pytest

from gramc.io import curves, tables
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc_compiler.errors import DataError

ROWS = 40
LAYOUTS = {  # the heading, a row, and the columns to pick
    "bare": ("", "{0},{1}\n", None),
    "counts": ("", "{1},{1}\n", None),
    "one column": ("y\n", "{0}\n", None),
    "one row": ("", "{0} {1} ", None),
    "titled": ("Run 2\n\nid;x;y\n", "p{0};{0};{1}\r\n", "y,x"),
    "quoted": ('"","x","y"\n', '"a, {0}",{0},{1}\n', "x,y"),
    "numpy": ("# x y\n", "  {0}   {1}\n", "x,y"),
}
ODD_ROWS = [
    *["\n", " \n", ",\n", ";;\n", '""\n', '"" ""\n', "#1,1,2\n", "#1;1;2\n", "Total;1;2\n"],
    *["1,\n", "NA\n", "1 NA\n", "a;;2\n", "a;1,5;2\n", "a;1,234;2\n", "1,2,3,4\n", "a;1\n"],
    *['"two\nlines",1,2\n', '"-1,A1",1,2\n', "=A1;1;2\n", "a;1;2;\n", "−1,2\n", "1,x\n"],
    *["0.5,1\n", "1e-3,1\n", "inf,1\n"],
]


@pytest.fixture
def outcome(tmp_path, monkeypatch):
    def read_with(opening, text, part):
        monkeypatch.setattr(tables, "OPENING", opening)
        (path := tmp_path / "data.csv").write_bytes(text.encode())
        try:
            loaded = read(Request(path, part, axes=2, with_sheet=True))
        except DataError as error:
            return str(error)
        numbers = np.arange(len(loaded.array))
        written = curves.tables_of_curves(loaded.sheet, loaded.array, numbers, numbers)
        return str(loaded.array.tolist()), written

    return read_with


def rows_of(row):
    return [row.format(k / 4, -k) for k in range(ROWS)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_regular_table_is_read_in_bulk(outcome, monkeypatch, layout):
    heading, row, part = LAYOUTS[layout]
    text = heading + "".join(rows_of(row))
    expected, split_rows, lengths = outcome(len(text), text, part), tables.split_rows, []
    monkeypatch.setattr(tables, "split_rows", lambda t: lengths.append(len(t)) or split_rows(t))
    assert outcome(100, text, part) == expected
    assert max(lengths) <= 100


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("place", [ROWS - 10, ROWS])
def test_an_odd_row_late_in_a_table_is_treated_as_an_early_one(outcome, layout, place):
    heading, row, part = LAYOUTS[layout]
    rows = rows_of(row)
    for odd in ODD_ROWS:
        text = "".join([heading, *rows[:place], odd, *rows[place:]])
        assert outcome(100, text, part) == outcome(len(text), text, part), odd


@pytest.mark.parametrize(
    "row", [[0, 1, 1], [-1, 12, 3], [7, 70_000, 0], [0.1 + 0.2, np.nan, -1e30]]
)
@pytest.mark.parametrize("shape", [(6,), (2, 3)])
def test_a_written_table_reads_back_exactly(tmp_path, row, shape):
    array = np.reshape(row * 2, shape)
    with (path := tmp_path / "data.csv").open("wb") as stream:
        tables.write_table(stream, array)
    np.testing.assert_array_equal(np.loadtxt(path, delimiter=","), array)

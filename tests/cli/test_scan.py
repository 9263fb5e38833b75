import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

CHAIN = """
param beta = 1
axis t = 10
field s[t] in {-1, 1}
energy -beta * s[t] * s[t+1]
measure ends = s[0] * s[-1]
run mean
"""


@pytest.fixture
def scan(gramc):
    Path("chain.gram").write_text(CHAIN)
    return lambda arguments, status=0: gramc(f"run chain.gram --seed 1 {arguments}", status)


def test_the_table_holds_each_combination(scan):
    printed = scan("--scan beta=0.5,1.5 --scan t=3,6 -o out").stdout
    with Path("out/scan.csv").open() as stream:
        rows = [{name: float(each) for name, each in row.items()} for row in csv.DictReader(stream)]
    assert [(row["beta"], row["t"]) for row in rows] == [(0.5, 3), (1.5, 3), (0.5, 6), (1.5, 6)]
    for row in rows:
        bond, bonds = np.tanh(row["beta"]), row["t"] - 1
        assert row["energy"] == pytest.approx(-row["beta"] * bond * bonds, rel=1e-5)
        assert abs(row["ends"] - bond**bonds) < 4 * row["ends.error"] < 0.05
    assert printed.split()[:4] == ["beta", "t", "energy", "ends"]
    assert np.asarray(Image.open("out/scan.png")).std() > 5


def test_a_rerun_works_out_only_new_values(scan):
    scan("--scan beta=0.5,1 -o out")
    assert "1 done, 2 unchanged" in scan("--scan beta=0.5,1,2 -o out").output
    assert len(Path("out/scan.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--scan beta=a,b", "list of numbers"),
        ("beta=1 --scan beta=1,2", "twice"),
        ("--scan betta=1,2", "beta"),
    ],
)
def test_faults(scan, arguments, cause):
    assert cause in scan(arguments, 2).output

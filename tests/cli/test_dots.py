"""Tables of dots to tables of curves, and the demos of visual grammars."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gramc.links.scenes import link_f1, three_curves

DOTS, TRUE = three_curves()


def successors(curve, order):
    """`next`, from the columns that a user gets."""
    rows = {place: row for row, place in enumerate(zip(curve, order, strict=True))}
    return np.array([rows.get((c, k + 1), -1) for c, k in zip(curve, order, strict=True)])


def test_each_scene_is_grouped_and_the_table_comes_back_whole(gramc):
    scenes = {"left": DOTS, "right": DOTS * [-1, 1]}
    lines = [
        f"{scene},{dots[n, 0]:.4f},{dots[n, 1]:.4f},{n:04}"
        for n in range(len(DOTS))
        for scene, dots in scenes.items()
    ] + ["lost,NaN,1,0000"]
    Path("seen.csv").write_text("\n".join(["scene,X,Y,id", *lines]))
    outcome = gramc("run curves dots=seen.csv --by scene --seed 0 -o out", status=2)
    assert "error: lost: `dots` holds nan" in outcome.stderr
    written = Path("out/dots.csv").read_text().splitlines()
    assert [line.rsplit(",", 2)[0] for line in written[1:]] == lines
    *rows, lost = csv.DictReader(written)
    assert (lost["curve"], len({row["curve"] for row in rows})) == ("NA", 6)
    for scene in scenes:
        own = [(int(row["curve"]), int(row["order"])) for row in rows if row["scene"] == scene]
        assert link_f1(successors(*zip(*own, strict=True)), TRUE) == 1
        assert len(Path(f"out/{scene}/dots.csv").read_text().splitlines()) == 1 + len(DOTS)


def test_star_picks_gain_their_tubes(gramc):
    starfile = pytest.importorskip("starfile")
    head = "data_\nloop_\n_rlnCoordinateX\n_rlnCoordinateY\n_rlnMicrographName\n"
    rows = [f"{x:.4f} {y:.4f} {n % 2}.mrc\n" for n, (x, y) in enumerate(DOTS)]
    Path("picks.star").write_text(head + "".join(rows))
    outcome = gramc("run curves dots=picks.star --seed 0 -o out")
    assert f"{len(DOTS)} dots: 3 curves" in outcome.stdout
    assert "--by rlnMicrographName" in outcome.stderr
    table = starfile.read("out/dots.star")
    order = table.groupby("rlnHelicalTubeID")["rlnHelicalTrackLength"].rank()
    assert link_f1(successors(table["rlnHelicalTubeID"], order), TRUE) == 1


def test_simulated_dots_can_be_read_back_and_scored(gramc):
    drawn = gramc("run curves n=30 --task simulate --seed 2 -o made --json")
    scored = gramc("run curves dots=made/dots.csv next=made/result.npz:next --task score --json")
    energies = [json.loads(outcome.stdout)["energy"] for outcome in (drawn, scored)]
    assert energies[0] == pytest.approx(energies[1])


def test_the_papers_figure_is_redrawn(gramc):
    lines = gramc("demo figure-curves").stdout.splitlines()[:-1]
    measured = {what.strip(): float(value) for what, value in (s.rsplit(" ", 1) for s in lines)}
    assert measured["link F1 of the default solver"] == 1
    assert measured["pieces from the default solver"] == 3
    assert measured["link F1 of the paper's network"] > 0.7
    with Image.open("figure-curves.png") as picture:
        assert picture.width > 3 * picture.height

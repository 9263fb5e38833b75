"""Dots that lie on a file's own arrays, against the same dots given by hand and drawn truths."""

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

import gramc
from gramc.cli import main
from gramc.demos.shapes import nearest_strands, right_kinds, squares_and_discs, strands
from gramc_compiler.errors import DataError, SourceError

WALKS = """visual grammar Walks {
  p, q: point
  root -> root walk(p) @ 0.5 | root dot(p) @ 0.01 | nothing
  walk(p) -> dot(p) walk(q) @ 0.9 energy norm(q - p)^2 / 8 | dot(p)
}
observe dots[n, dim] ~ scramble(dot%s)"""
FIELD = "field C[i, j] in {0, 1}\nobserve N[i, j] ~ Poisson(1 + 99 * C[i, j])\n"


def test_the_two_stages_are_the_two_models_in_turn():
    counts = np.ones((12, 30))
    counts[[2, 3, 5, 9, 9], [4, 5, 6, 25, 27]] = 100
    found = gramc.compile(FIELD + WALKS % ", on=C[i, j + 0.5]").map({"N": counts})
    dots = np.argwhere(counts > 1) + np.array([0, 0.5])
    first, then = gramc.compile(FIELD).map({"N": counts}), gramc.compile(WALKS % "")
    assert (found["dots"] == dots).all()
    assert found["curve"].tolist() == [0, 0, 0, 1, 1]
    assert found.energy == pytest.approx(first.energy + then.map({"dots": dots}).energy)


@pytest.mark.slow
def test_objects_of_a_film_are_tracked_by_their_centres():
    film = np.zeros((5, 40, 40))
    for t in range(5):
        film[t, 5 + t : 8 + t, 5:8] = film[t, 30:33, 30 - t : 33 - t] = 1
    text = "input N[t, i, j]\nlet spots[t, i, j] = components(N)\n"
    found = gramc.compile(text + WALKS % ", on=spots[t, i, j]" + " at frame[n]").map({"N": film})
    assert found["curve"].max() == 1
    assert found["dots"][found["curve"] == 0].tolist() == [[6 + t, 6] for t in range(5)]
    assert found["frame"][found["curve"] == 1].tolist() == list(range(5))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (", on=C[j, i]", "write `i` here"),
        (", on=C[i, j] + 1", "must be an array"),
        (", on=D[i, j]", "`D`"),
        (", on=C[i, j], way=C[i, j]", "cannot take `way`"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(SourceError, match=message):
        gramc.compile(FIELD + WALKS % settings)


def test_draws_come_one_at_a_time():
    with pytest.raises(DataError, match="one draw at a time"):
        gramc.compile(FIELD + WALKS % ", on=C[i, j]").sample({"N": np.ones((3, 3))}, draws=2)


def test_outlines_tell_squares_from_discs_in_the_table_too(tmp_path):
    counts, kinds = squares_and_discs(2, 17, np.random.default_rng(5))
    counts = counts[:, :-4]
    tifffile.imwrite(tmp_path / "N.tif", counts.astype(np.uint16))
    ran = CliRunner().invoke(main, ["run", "outlines", f"N={tmp_path}/N.tif", "-o", tmp_path / "o"])
    assert ran.exit_code == 0, ran.output
    table = np.genfromtxt(tmp_path / "o" / "dots.csv", delimiter=",", names=True)
    assert table["curve"].max() == 3
    assert np.mean(table["kind"] == kinds[table["y"].astype(int), table["x"].astype(int)]) > 0.95
    turned = gramc.load("outlines").map({"N": counts.T})
    assert right_kinds(turned, kinds.T) > 0.95
    assert (turned["next"][turned["curve"] >= 0] >= 0).all()


def test_ridges_follow_filaments_through_a_crossing_in_any_units():
    counts, axes = strands(96, 2, np.random.default_rng(1))
    found = gramc.load("ridges").map({"N": counts})
    pairs, sizes = np.unique(
        np.c_[nearest_strands(found, axes), found["curve"]], axis=0, return_counts=True
    )
    largest = np.argsort(sizes)[-2:]
    assert sizes[largest].sum() > 0.9 * sizes.sum()
    assert np.sort(pairs[largest], axis=0).tolist() == [[0, 0], [1, 1]]
    scaled = gramc.load("ridges").map({"N": counts / 256 + 3})
    assert (scaled["dots"] == found["dots"]).all()


def test_an_energy_of_directions_may_have_a_kink():
    text = (WALKS % "").replace("walk(p)", "walk(p, a)").replace("walk(q)", "walk(q, b)")
    text = text.replace("point", "point\n  a, b: direction").replace(
        "/ 8", "+ abs(angle(a, b) - 1)"
    )
    assert gramc.compile(text).explain()

"""From a microscope's file to its tables: objects, thicknesses, scribbles and `--truth`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from gramc import compile as compile_model
from gramc.cli.bindings import Bindings, bind
from gramc.cli.truth import matching, numbered
from gramc.io.objects import object_sums

BRIGHT = """
field C[{0}] in {{ground, cell}}
input N[{0}]
energy (0.5 - N[{0}] / 100) * (C[{0}] == cell)
let inside[{0}] = C[{0}] == cell
let objects[{0}] = components(inside)
run map
"""
LAYERS = """
alphabet Layer = {above, film, below}
grammar Stack over Layer { Column -> above+ film+ below+ }
field C[i, j] in Layer
C follows Stack along i
param level = [0, 1, 2]
observe N[i, j] ~ Normal(level[C[i, j]], 0.1)
run map
"""


def table(path):
    with open(path) as stream:
        header, *rows = csv.reader(stream)
    return dict(zip(header, np.array(rows, float).reshape(-1, len(header)).T, strict=True))


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def save(name, array):
    Image.fromarray(array.astype(np.uint8)).save(name)


@pytest.fixture
def cells(gramc):
    """`bright.gram`, and `cells.png` with three cells. Gives their numbers."""
    Path("bright.gram").write_text(BRIGHT.format("i, j"))
    numbers = np.zeros((20, 30), int)
    numbers[1:5, 2:8], numbers[8:14, 10:14], numbers[15:, 20:] = 1, 2, 3
    save("cells.png", 10 + 90 * (numbers > 0))
    return numbers


def test_objects_are_measured_in_the_units_of_the_file(gramc):
    Path("bright.gram").write_text(BRIGHT.format("k, i, j"))
    image = (np.random.default_rng(0).random((5, 12, 9)) ** 6 * 250).astype(np.uint16) | 1
    calibration = {"axes": "ZYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("stack.tif", image, imagej=True, resolution=(4, 2), metadata=calibration)
    labels, count = ndimage.label(image > 50)
    assert f"numbered objects: {count}\n" in gramc("run bright.gram N=stack.tif -o out").stdout
    assert np.array_equal(tifffile.imread("out/objects.tif"), labels)
    found, numbers = table("out/objects.csv"), np.arange(1, count + 1)
    assert found["size (um^3)"] == pytest.approx(np.bincount(labels.ravel())[1:] * 2 * 0.5 * 0.25)
    centres = np.multiply(ndimage.center_of_mass(labels > 0, labels, numbers), [2, 0.5, 0.25])
    assert np.transpose([found[f"centre {axis} (um)"] for axis in "zyx"]) == pytest.approx(centres)
    assert found["mean intensity of N"] == pytest.approx(ndimage.mean(image, labels, numbers))


def test_an_empty_field_gives_a_table_with_no_rows(gramc, cells):
    save("empty.png", 0 * cells)
    gramc("run bright.gram N=empty.png -o out")
    assert table("out/objects.csv")["size (px^2)"].size == 0


def test_sums_over_parts_are_those_of_the_whole():
    random = np.random.default_rng(0)
    labels, image = random.integers(6, size=(9, 8)), random.choice([1, 5, np.nan], (9, 8, 3))
    top, rest = (object_sums(labels[a:b], {"N": image[a:b]}, (a, 0)) for a, b in ((0, 1), (1, 9)))
    assert np.array_equal((top + rest).totals, object_sums(labels, {"N": image}).totals)


def test_layers_get_their_thicknesses(gramc):
    Path("layers.gram").write_text(LAYERS)
    film, rows = np.array([1, 4, 2, 6]), np.arange(10)[:, None]
    image = ((rows >= 2) * 1 + (rows >= 2 + film)).astype(np.uint8)
    tifffile.imwrite("scan.tif", image, imagej=True, resolution=(0.1, 2), metadata={"unit": "mm"})
    gramc("run layers.gram N=scan.tif -o out")
    found = table("out/thickness.csv")
    assert found["x (mm)"].tolist() == [0, 10, 20, 30]
    assert found["thickness of film (mm)"] == pytest.approx(film / 2)


def test_a_reused_folder_loses_only_what_gramc_wrote(gramc, cells):
    gramc("run bright.gram N=cells.png -o out")
    for name in ("notes.txt", "objects.csv"):
        Path("out", name).write_text("mine")
    Path("plain.gram").write_text(BRIGHT.format("i, j").replace("let", "#").replace("C", "D"))
    gramc("run plain.gram N=out/C.png -o out")
    kept = ["C.png", "D.png", "notes.txt", "objects.csv", "result.json", "result.npz", "result.png"]
    assert names_in("out") == kept
    assert Path("out/objects.csv").read_text() == "mine"


def test_a_report_cannot_list_files_outside_its_folder(gramc, cells):
    gramc("run bright.gram N=cells.png -o out")
    Path("C.png").write_bytes(Path("out/C.png").read_bytes())
    report = Path("out/result.json")
    report.write_text(report.read_text().replace('"C.png"', '"../C.png"'))
    gramc("run bright.gram N=cells.png -o out")
    assert Path("C.png").exists()


@pytest.mark.parametrize(
    ("levels", "paint"),
    [
        ("?,1,2", [0, 1, 2]),
        ("?,0,128", [255, 0, 128]),
        ("?,blue,red", [(90, 90, 90), (63, 72, 204), (237, 28, 36)]),
        ("?,0,255", [(0, 0), (0, 255), (255, 255)]),  # on a transparent layer
    ],
)
def test_scribbles_hold_where_they_are_drawn(gramc, cells, levels, paint):
    strokes = np.zeros_like(cells)
    strokes[2], strokes[6] = 1, 2
    save("scribbles.png", np.array(paint)[strokes])
    gramc(f"run bright.gram N=cells.png C=scribbles.png:{levels} -o out")
    assert np.array_equal(np.load("out/result.npz")["C"], np.where(strokes, strokes - 1, cells > 0))


def test_scribbles_with_no_levels_are_told_what_to_write(gramc, cells):
    save("scribbles.png", cells % 3)
    assert ":?,1,2`" in gramc("run bright.gram N=cells.png C=scribbles.png", 2).stderr
    assert "holds 0, 1" in gramc("run bright.gram N=cells.png C=scribbles.png:?,5,6", 2).stderr


@pytest.mark.parametrize("values", [[0, 255, 255, 255], [0, 9, 4, 200]])
def test_truth_gives_dice_and_f1(gramc, cells, values):
    cells[8:14, 10:13] = 0  # which leaves a quarter of the second
    save("truth.png", np.take(values, cells))
    report = json.loads(gramc("run bright.gram N=cells.png --truth truth.png --json").stdout)
    assert report["truth"]["dice"] == pytest.approx(2 * 80 / (80 + 98))
    assert report["truth"]["f1"] == pytest.approx(2 / 3)


def test_truths_pair_with_a_batch_and_must_fit(gramc, cells):
    for number in (1, 2):
        save(f"image{number}.png", 100 * (cells == number))
        save(f"truth{number}.png", cells == 1)
    lines = gramc("run bright.gram N=image*.png --truth truth*.png").stdout.splitlines()
    assert "Dice 1.000, F1 1.000" in lines[0]
    assert "Dice 0.000, F1 0.000" in lines[1]
    save("turned.png", cells.T)
    assert "shape (30, 20)" in gramc("run bright.gram N=cells.png --truth turned.png", 2).stderr


def test_objects_are_matched_as_well_as_any_assignment():
    random = np.random.default_rng(0)
    for _ in range(200):
        found, true = (
            numbered(random.permutation([1, 2, *random.integers(4, size=4)])) for _ in "ab"
        )
        a, b = (each == np.arange(1, each.max() + 1)[:, None] for each in (found, true))
        near = 2 * (a[:, None] & b).sum(-1) >= (a[:, None] | b).sum(-1)
        assert matching(found, true)["matched"] == near[linear_sum_assignment(~near)].sum()


def test_a_folder_reused_by_a_batch_or_after_a_scan_has_nothing_stale(gramc, cells):
    gramc("run bright.gram N=cells.png -o out")
    gramc("run ising i=3 j=3 --task mean --scan beta=0.1,0.2 -o out")
    assert {"scan.csv", "objects.csv", "result.png"} & {*names_in("out")} == {"scan.csv"}
    gramc("run bright.gram N=cells.png -o out")
    assert not [*Path("out").glob("scan.*")]


@pytest.mark.parametrize(
    ("given", "voxel"), [([], [8, 1, 2]), (["voxel=3,1,1"], [3, 1, 1])], ids=["file", "given"]
)
def test_features_take_their_voxel_from_the_file(gramc, given, voxel):
    model = compile_model("""
        param voxel = [1, 1, 1]
        input N[z, y, x]
        let f[z, y, x, k] = features(N, voxel=voxel)
    """)
    sizes = {"PhysicalSizeZ": 2, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm"}
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.5, **sizes}
    tifffile.imwrite("stack.ome.tif", np.ones((5, 6, 7), np.uint8), metadata=metadata)
    saved = Bindings({"voxel": np.array([9, 9, 1])})
    found = bind(model, ["N=stack.ome.tif"], bind(model, given, saved))
    assert found.data["voxel"] == pytest.approx(voxel)

"""`--tile` from the command line: the files that it reads and writes, and runs cut short."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from gramc.io.lazy import computed, is_lazy
from gramc.io.loaded import Request
from gramc.io.read import read

zarr = pytest.importorskip("zarr")
pytest.importorskip("dask")

RUN = "run stripes.gram mu=4,30 --tile 24 --overlap 4"
TRUTH = np.repeat(np.random.default_rng(0).integers(2, size=(48, 6)), 8, axis=1)
COUNTS = (4 + 26 * TRUTH + np.arange(48) % 3).astype(np.uint16)
STACK = np.stack([COUNTS, COUNTS[::-1], COUNTS.T])


def ome_zarr(path, version="0.5"):
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    changes = [{"type": "scale", "scale": [1, 0.5, 0.25]}]
    changes += [{"type": "translation", "translation": [0, 7, 9]}]
    pyramid = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": changes}]}
    described = {"multiscales": [pyramid]}
    described = {"ome": described} if version == "0.5" else described
    group = zarr.create_group(path, attributes=described, zarr_format=2 + (version == "0.5"))
    group.create_array("s0", data=STACK, chunks=(1, 16, 16))


def tiff(array=COUNTS, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


GREYS = np.tile(np.arange(256, dtype="u2")[::-1] * 257, (3, 1))
FILES = {
    "plain.tif": tiff(byteorder=">"),
    "strips.tif": tiff(compression="lzw", rowsperstrip=5),
    "tiled.ome.tif": tiff(STACK, tile=(16, 16), compression="zlib", metadata={"axes": "ZYX"}),
    "pages.tif": tiff(
        STACK, imagej=True, resolution=(2, 4), metadata={"axes": "ZYX", "unit": "um"}
    ),
    "turned.tif": tiff(extratags=[(274, "H", 1, 6)], compression="zlib"),
    "white.tif": tiff(photometric="miniswhite"),
    "grey.tif": tiff(np.dstack([COUNTS] * 3), photometric="rgb", compression="zlib"),
    "palette.tif": tiff(COUNTS.astype("u1"), colormap=GREYS),
    "scaled.tif": tiff(imagej=True, metadata={"cf": 0, "c0": 1.5, "c1": 2}),
    "gaps.tif": tiff(extratags=[(42113, "s", 0, "4")]),
    "columns.npy": lambda path: np.save(path, np.asfortranarray(COUNTS.astype(">f4"))),
    "array.zarr": lambda path: zarr.create_array(path, data=COUNTS, chunks=(7, 9)),
    "image.ome.zarr:c1": ome_zarr,
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_read_lazily_is_the_file_read_whole(tmp_path, name):
    path, _, part = name.partition(":")
    FILES[name](path := tmp_path / path)
    whole, lazy = (read(Request(path, part or None, lazy=flag)) for flag in (False, True))
    assert is_lazy(lazy.array)
    assert (lazy.calibration, lazy.array.dtype) == (whole.calibration, whole.array.dtype)
    np.testing.assert_array_equal(computed(lazy.array[..., 5:31, 3:]), whole.array[..., 5:31, 3:])


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_reads_as_any_file_does(tmp_path, version):
    ome_zarr(tmp_path / "a.zarr", version)
    loaded = read(Request(tmp_path / "a.zarr", "c2", axes=2))
    assert np.array_equal(loaded.array, COUNTS.T)
    assert loaded.calibration.steps == {"Y": (0.5, "µm"), "X": (0.25, "µm")}


@pytest.fixture
def image(scans):
    np.save("a.npy", COUNTS)


@pytest.mark.usefixtures("image")
def test_results_keep_the_calibration_and_can_be_given_back(gramc):
    ome_zarr("a.zarr")
    tifffile.imwrite("a.tif", COUNTS, imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    for name in ("a.zarr:c0", "a.tif"):
        report = json.loads(gramc(f"{RUN} N={name} -o out --json").stdout)
        loaded = read(Request(Path("out/C.zarr")))
        assert np.array_equal(loaded.array, TRUTH)
        assert loaded.calibration.steps == {"Y": (0.5, "µm"), "X": (0.25, "µm")}
        assert loaded.geometry == ({"Y": 7, "X": 9} if "zarr" in name else None)
    again = gramc("run stripes.gram mu=4,30 N=a.zarr:c0 C=out/C.zarr --task score --json").stdout
    assert json.loads(again)["energy"] == pytest.approx(report["energy"])
    assert {path.name for path in Path("out").iterdir()} == {"C.zarr", "result.json", ".finished"}
    assert "is an input" in gramc(f"{RUN} N=a.tif C=out/C.zarr -o out", status=2).stderr


TABLES = """
input N[i, j]
field C[i, j] in {ground, cell}
grammar Late over {ground, cell} { forbid cell ground }
field L[i, j] in {ground, cell}
L follows Late along j
energy (i / 2 - j + 0.2) * (L[i, j] == cell)
energy (15 - N[i, j]) * (C[i, j] == cell)
let inside[i, j] = C[i, j] == cell
let objects[i, j] = components(inside)
run map
"""


@pytest.mark.usefixtures("image")
def test_tables_are_those_of_the_whole_image(gramc):
    Path("tables.gram").write_text(TABLES)
    tifffile.imwrite("a.tif", COUNTS, imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    whole = gramc("run tables.gram N=a.tif -o out").stdout
    tables = {path: path.read_text() for path in Path("out").glob("*.csv")}
    numbers = np.load("out/result.npz")["objects"]
    tiled = gramc("run tables.gram N=a.tif -o out --tile 14 --overlap 0").stdout
    assert {path: path.read_text() for path in Path("out").glob("*.csv")} == tables
    assert (len(tables), numbers.max() > 9) == (2, True)
    assert np.array_equal(zarr.open_array("out/objects.zarr")[...], numbers)
    assert tiled.splitlines()[1:4] == whole.splitlines()[1:4]
    assert not Path("out/result.npz").exists()


@pytest.mark.parametrize("name", ["colour.tif", "colour.png", "a.zarr:c1"])
def test_features_of_a_file_in_tiles_are_those_of_a_whole_run(gramc, name):
    model = "input N[i, j]\nlet F[i, j, k] = features(N)\nfield C[i, j] in {0, 1}\n"
    model += "energy (0.1 - F[i, j, 0]) * C[i, j]\nlet objects[i, j] = components(C)\nrun map"
    Path("a.gram").write_text(model)
    Image.fromarray(colour := np.dstack(STACK).astype(np.uint8)).save("colour.png")
    tifffile.imwrite("colour.tif", colour, compression="zlib")
    ome_zarr("a.zarr")
    gramc(f"run a.gram N={name} -o whole")
    gramc(f"run a.gram N={name} -o out --tile 24 --overlap 0")
    assert np.array_equal(
        zarr.open_array("out/C.zarr" + "/0" * ("zarr" in name))[...],
        np.load("whole/result.npz")["C"],
    )
    assert Path("out/objects.csv").read_text() == Path("whole/objects.csv").read_text()


@pytest.mark.usefixtures("image")
def test_scribbles_and_masks_are_relabelled_as_they_are_read(gramc):
    marks = np.zeros(TRUTH.shape, np.uint8)
    marks[5, :9], marks[40, 30:] = 7, 200
    tifffile.imwrite("marks.tif", marks)
    gramc(f"{RUN} N=a.npy C=marks.tif:?,7,200 -o out")
    expected = np.select([marks == 7, marks == 200], [0, 1], TRUTH)
    assert np.array_equal(zarr.open_array("out/C.zarr")[...], expected)
    assert "holds 0, 7, 200" in gramc(f"{RUN} N=a.npy C=marks.tif -o out", status=2).stderr


@pytest.mark.usefixtures("image")
def test_a_picture_is_tiled_too_and_bad_data_are_placed(gramc):
    Image.fromarray(COUNTS).save("a.png")
    gramc(f"{RUN} N=a.png -o out")
    assert np.array_equal(zarr.open_array("out/C.zarr")[...], TRUTH)
    np.save("a.npy", np.where(np.arange(48 * 48).reshape(48, 48) == 40 * 48 + 45, -1.0, COUNTS))
    said = gramc(f"{RUN} N=a.npy -o out", status=2).stderr
    assert "count from i = 20, j = 19: `N` holds -1 at [20, 26]" in said
    assert "needs `-o DIR`" in gramc(f"{RUN} N=a.npy", status=2).stderr


@pytest.mark.usefixtures("image")
def test_a_run_resumes_with_its_own_tiles_and_no_others(gramc, monkeypatch):
    from gramc.tiles import solve

    calls, most = [], [2]

    def solved(*arguments, solved=solve.solved):
        if len(calls) == most[0]:
            raise KeyboardInterrupt
        calls.append(arguments[-1].seed)
        return solved(*arguments)

    def tiles_solved_by(command):
        calls.clear()
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("killed", "out")
        gramc(command)
        return len(calls)

    monkeypatch.setattr(solve, "solved", solved)
    gramc(f"{RUN} N=a.npy -o killed", status=130)
    assert not Path("killed/C.zarr").exists()
    most[0] = None
    assert tiles_solved_by(f"{RUN} N=a.npy -o out") == 2
    assert np.array_equal(zarr.open_array("out/C.zarr")[...], TRUTH)
    assert "(unchanged)" in gramc(f"{RUN} N=a.npy -o out").stdout
    assert tiles_solved_by(f"{RUN} N=a.npy smooth=2 -o out") == 4
    np.save("a.npy", COUNTS[::-1])
    assert tiles_solved_by(f"{RUN} N=a.npy -o out") == 4
    assert np.array_equal(zarr.open_array("out/C.zarr")[...], TRUTH[::-1])
    np.save("a.npy", COUNTS)
    Path("stripes.gram").write_text(Path("stripes.gram").read_text() + "# edited\n")
    assert tiles_solved_by(f"{RUN} N=a.npy -o out") == 4

"""What `-o` leaves in its folder."""

import json
import math

import numpy as np
import pytest
import tifffile
from PIL import Image

from gramc.io import atomic, interfile
from gramc.io.loaded import Calibration, Request
from gramc.io.read import read
from gramc.io.report import read_params, report
from gramc.io.write import OutputFolder
from gramc.pictures import panels
from gramc.result import Result
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Field

COUNTS = np.arange(120, dtype=np.uint16).reshape(4, 5, 6) * 9
LABELS = (COUNTS % 2).astype(np.int64)
OME_PIXEL = {
    "PhysicalSizeX": 250,
    "PhysicalSizeXUnit": "nm",
    "PhysicalSizeY": 125,
    "PhysicalSizeYUnit": "nm",
}


def result_of(array, axes, symbols=(0, 1), name="C", **more):
    return Result("map", "exact", {name: array}, {name: Field(name, tuple(axes), symbols)}, **more)


def write(folder, result, source=None):
    """Writes a result of one field, as if its data `N` had come from `source`."""
    ((name, field),) = result.fields.items()
    sources = {"N": read(Request(source, axes=len(field.axes)))} if source else {}
    output = OutputFolder(folder / "out", {name: field.axes, "N": field.axes}, (name,))
    written = output.write(
        result, {name: loaded.array for name, loaded in sources.items()}, sources
    )
    assert set(written) == set(output.folder.iterdir()) <= set(output.possible_paths())
    return {path.name: path for path in written}


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".png", lambda path, array: Image.fromarray(array).save(path)),
        (".tif", tifffile.imwrite),
        (".npy", np.save),
        (".csv", lambda path, array: np.savetxt(path, array, delimiter=",")),
    ],
)
def test_a_field_is_written_as_its_data_were(tmp_path, suffix, save):
    save(source := tmp_path / f"N{suffix}", COUNTS[0])
    files = write(tmp_path, result_of(LABELS[0], "ij"), source)
    assert set(files) == {"result.npz", "result.json", "result.png", f"C{suffix}"}
    assert np.array_equal(read(Request(files[f"C{suffix}"], axes=2)).array, LABELS[0])


@pytest.mark.parametrize(("axes", "described"), [("kij", "ZYX"), ("ij", "TYX")])
def test_stacks_and_draws_are_imagej_hyperstacks(tmp_path, axes, described):
    files = write(tmp_path, result_of(2 * LABELS - 1, axes, (-1, 1)))
    with tifffile.TiffFile(files["C.tif"]) as tiff:
        assert (tiff.is_imagej, tiff.series[0].axes) == (True, described)
        assert np.array_equal(tiff.asarray(), 2 * LABELS - 1)


def test_tiff_keeps_its_calibration(tmp_path):
    source, calibration = tmp_path / "N.tif", {"spacing": 2.5, "unit": "um", "axes": "ZYX"}
    tifffile.imwrite(source, COUNTS, imagej=True, resolution=(4, 5), metadata=calibration)
    with tifffile.TiffFile(write(tmp_path, result_of(LABELS, "kij"), source)["C.tif"]) as tiff:
        assert tiff.pages.first.resolution == (4, 5)
        assert (tiff.imagej_metadata["spacing"], tiff.imagej_metadata["unit"]) == (2.5, "um")


@pytest.mark.parametrize(
    ("stored", "labels", "axes", "expected"),
    [
        (COUNTS, LABELS, "ijk", LABELS),
        (COUNTS[:, :1], LABELS[:, 0], "ik", LABELS[:, :1]),
        (COUNTS[0], LABELS, "ij", np.moveaxis(LABELS, 0, -1)[:, :, None]),
    ],
    ids=["volume", "coronal slice", "draws"],
)
def test_nifti_keeps_its_geometry(tmp_path, stored, labels, axes, expected):
    nibabel = pytest.importorskip("nibabel")
    affine = np.array([[0, -2, 0, 10], [1.5, 0, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(stored, affine)
    image.header.set_slope_inter(0.5, 1)
    image.to_filename(source := tmp_path / "N.nii.gz")
    assert np.array_equal(read(Request(source)).array, stored * 0.5 + 1)
    saved = nibabel.load(write(tmp_path, result_of(labels, axes), source)["C.nii.gz"])
    assert np.array_equal(saved.affine, affine)
    assert np.array_equal(saved.dataobj, expected)
    assert saved.get_data_dtype() == np.uint8


def test_fits_keeps_its_coordinates(tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    header = fits.Header({"CTYPE1": "RA---TAN", "CRVAL1": 83.6, "BUNIT": "count"})
    units = [fits.PrimaryHDU(), fits.ImageHDU(COUNTS[0], header, name="SCI")]
    fits.HDUList(units).writeto(source := tmp_path / "N.fits")
    assert np.array_equal(read(Request(source, "sci")).array, COUNTS[0])
    labels, saved = fits.getdata(
        write(tmp_path, result_of(LABELS[0], "ij"), source)["C.fits"], header=True
    )
    assert np.array_equal(labels, LABELS[0])
    assert (saved["CRVAL1"], "BUNIT" in saved) == (83.6, False)


def test_words_are_text_and_dna_is_fasta_too(tmp_path):
    files = write(tmp_path, result_of(np.array([[0, 1, 2], [3, 3, 0]]), "t", tuple("ACGT")))
    assert files["C.txt"].read_text() == "ACG\nTTA\n"
    assert files["C.fasta"].read_text() == ">C_0\nACG\n>C_1\nTTA\n"


@pytest.mark.parametrize("name", ["file", "allow_pickle", "Result", "größe"])
def test_any_name_can_be_saved(tmp_path, name):
    Image.fromarray(COUNTS[0]).save(source := tmp_path / "N.png")
    shares = np.stack([1 - LABELS[0], LABELS[0]], -1) * 1.0
    result = result_of(LABELS[0], "ij", name=name, probabilities={name: shares})
    files = write(tmp_path, result, source)
    assert len({file.casefold() for file in files}) == 4
    with np.load(files["result.npz"]) as archive:
        assert np.array_equal(archive[name], LABELS[0])
        assert np.array_equal(archive[f"{name}.probabilities"], shares)


def test_the_report_is_strict_json_and_gives_its_params_back(tmp_path):
    params = {"mu": np.array([0.1 + 0.2, math.inf]), "n": 3}
    text = report(result_of(LABELS, "kij", energy=math.inf, bound=math.nan, params=params))
    contents = json.loads(text, parse_constant=pytest.fail)
    assert (contents["format"], contents["energy"], contents["bound"]) == (1, "Infinity", None)
    (path := tmp_path / "result.json").write_text(text)
    assert read_params(path)[0] == {"mu": [0.1 + 0.2, math.inf], "n": 3}


@pytest.mark.parametrize(
    "text",
    ["{", "[]", '{"params": {"a": "b"}}', '{"params": {"a": null}}', '{"format": 2, "params": {}}'],
)
def test_other_json_gives_no_params(tmp_path, text):
    (path := tmp_path / "other.json").write_text(text)
    with pytest.raises(DataError, match=r"other\.json"):
        read_params(path)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def write_half():
        with atomic.writing(path) as stream:
            stream.write(b"ne")
            raise KeyboardInterrupt

    (path := tmp_path / "result.json").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_an_input_is_not_written_over_by_another_name(tmp_path):
    (source := tmp_path / "data.npy").touch()
    (link := tmp_path / "C.npy").symlink_to(source)
    with pytest.raises(DataError, match="is an input"):
        atomic.check_writable([link], [source])
    with pytest.raises(DataError, match="not a folder"):
        atomic.check_writable([source / "out" / "result.json"], [])


def test_the_picture_shows_each_symbol_in_its_share(tmp_path):
    labels = np.zeros((10, 10), int)
    labels[:, :3] = 5
    with Image.open(write(tmp_path, result_of(labels, "ij", (0, 5)))["result.png"]) as image:
        pixels = np.asarray(image)
    areas = [(pixels == colour).all(-1).sum() / panels.SIDE**2 for colour in panels.colours(2)]
    assert areas == pytest.approx([0.7, 0.3], abs=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [0, np.nan, np.inf])
@pytest.mark.parametrize("shape", [(1,), (3000,), (1, 1), (1, 3000), (2, 1, 3)])
def test_any_data_can_be_pictured(tmp_path, shape, fill):
    np.save(source := tmp_path / "N.npy", np.full(shape, fill))
    shares = {"C": np.full((*shape, 20), 0.05)}
    result = result_of(
        np.zeros(shape, int), "kij"[: len(shape)], (*range(20),), probabilities=shares
    )
    with Image.open(write(tmp_path, result, source)["result.png"]) as image:
        assert max(image.size) < 1500


@pytest.mark.parametrize(("part", "axes"), [(None, "zyx"), ("2", "yx")])
def test_an_interfile_image_stays_in_its_place(tmp_path, part, axes):
    nibabel = pytest.importorskip("nibabel")
    place = interfile.Placement((6, 2, 4), (1, -5, -9), ("head_in", "supine"))
    (tmp_path / "in.hv").write_text(interfile.header_text("in.v", COUNTS.shape, place))
    COUNTS.astype("<f4").tofile(tmp_path / "in.v")
    source = read(Request(tmp_path / "in.hv", part))
    output = OutputFolder(tmp_path, {"f": tuple(axes), "g": tuple(axes)}, ("f",))
    output.write(result_of(source.array / 7, axes, (), "f"), {"g": source.array}, {"g": source})
    assert read(Request(tmp_path / "f.tif")).calibration == source.calibration
    assert read(Request(tmp_path / "f.hv")).geometry == source.geometry
    saved = nibabel.load(tmp_path / "f.nii.gz")
    assert saved.get_fdata() == pytest.approx(source.array / 7)
    assert saved.affine[:3, 3].tolist() == [9, 5, -1 if part is None else -13]
    assert nibabel.aff2axcodes(saved.affine)[: len(axes)][-2:] == ("P", "L")


@pytest.mark.parametrize("labels", [LABELS, LABELS * 10**6])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 0.5, **OME_PIXEL}},
            Calibration((0.5, 125, 250), ("µm", "nm", "nm"), "ZYX"),
        ),
        (
            {
                "imagej": True,
                "resolution": (4, 8),
                "metadata": {"axes": "TYX", "finterval": 2.5, "unit": "\\u00B5m"},
            },
            Calibration((2.5, 0.125, 0.25), ("s", "µm", "µm"), "TYX"),
        ),
    ],
)
def test_a_tiff_keeps_its_axes_and_their_steps(tmp_path, options, expected, labels):
    tifffile.imwrite(source := tmp_path / "N.tif", COUNTS, photometric="minisblack", **options)
    files = write(tmp_path, result_of(labels, "kij", ()), source)
    assert read(Request(source)).calibration == expected
    found = read(Request(files["C.tif"]))
    assert found.calibration == expected
    assert np.array_equal(found.array, labels)


def test_time_stays_the_fourth_axis_of_nifti(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    image = nibabel.Nifti1Image(COUNTS[:, :, None], np.diag([2, 3, 4, 1]))
    image.header.set_zooms((2, 3, 4, 7))
    image.to_filename(source := tmp_path / "N.nii")
    saved = nibabel.load(write(tmp_path, result_of(LABELS, "xyt"), source)["C.nii.gz"])
    assert (saved.shape, saved.header.get_zooms()) == ((4, 5, 1, 6), (2, 3, 4, 7))


def test_mrc_keeps_its_voxels_and_origin(tmp_path):
    mrcfile = pytest.importorskip("mrcfile")
    with mrcfile.new(source := tmp_path / "N.mrc", COUNTS) as file:
        file.voxel_size, file.header.origin = (1.5, 2, 4), (7, 8, 9)
    with mrcfile.open(write(tmp_path, result_of(LABELS, "zyx"), source)["C.mrc"]) as file:
        assert np.array_equal(file.data, LABELS)
        assert (file.voxel_size.tolist(), file.header.origin.tolist()) == ((1.5, 2, 4), (7, 8, 9))

"""Interfile images and sinograms, and sparse matrices."""

import numpy as np
import pytest
from scipy import sparse

from gramc.io.loaded import Request
from gramc.io.read import read
from gramc_compiler.errors import DataError

VOLUME = np.arange(24).reshape(2, 3, 4)
IMAGE = """!INTERFILE :=
name of data file := raw.v
imagedata byte order := LITTLEENDIAN
!number format := float
!number of bytes per pixel := 4
number of dimensions := 3
!matrix size [1] := 4
!matrix size [2] := 3
!matrix size [3] := 2
scaling factor (mm/pixel) [1] := 1.5
scaling factor (mm/pixel) [3] := 6
"""


@pytest.fixture
def saved(tmp_path):
    def read_back(header, values, part=None, **request):
        (tmp_path / "raw.v").write_bytes(values if isinstance(values, bytes) else values.tobytes())
        (tmp_path / "scan.hv").write_text(header)
        return read(Request(tmp_path / "scan.hv", part, **request))

    return read_back


def sinogram_header(*axes):
    """From each axis's label and size, the fastest first."""
    lines = [
        f"matrix axis label [{k}] := {label}\n!matrix size [{k}] := {size}\n"
        for k, (label, size) in enumerate(axes, 1)
    ]
    return (
        IMAGE.partition("number of dim")[0]
        + f"number of dimensions := {len(axes)}\n"
        + "".join(lines)
    )


@pytest.mark.parametrize(
    ("header", "values"),
    [
        (IMAGE, VOLUME.astype("<f4")),
        (
            IMAGE.upper().replace("RAW.V", "raw.v ; a comment").replace("\n", "\r\n"),
            VOLUME.astype("<f4"),
        ),
        (IMAGE.replace("LITTLE", "BIG").replace("float", "signed integer"), VOLUME.astype(">i4")),
        (IMAGE + "image scaling factor[1] := {0.5, 2}", (VOLUME / [[[0.5]], [[2]]]).astype("<f4")),
        (IMAGE + "quantification units := 0.5", (2 * VOLUME).astype("<f4")),
        (IMAGE + "quantification units := Bq/ml", VOLUME.astype("<f4")),
        (IMAGE + "NUD/rescale intercept := -1\n", (VOLUME + 1).astype("<f4")),
        (IMAGE + "data starting block := 1", bytes(2048) + VOLUME.astype("<f4").tobytes()),
        (
            IMAGE.replace("number of dimensions := 3", "number of slices := 2").replace(
                "scaling factor (mm/pixel) [3] := 6", "center-center slice separation (pixels) := 4"
            ),
            VOLUME.astype("<f4"),
        ),
        (
            IMAGE.replace("[1]", "[_]").replace("[3]", "[1]").replace("[_]", "[3]")
            + "matrix axis label [1] := z\nmatrix axis label [3] := x",
            VOLUME.T.astype("<f4"),
        ),
        (IMAGE + "data offset in bytes[1] := 3", b"abc" + VOLUME.astype("<f4").tobytes()),
        (
            IMAGE.replace("number of dimensions := 3", "total number of images := 2"),
            VOLUME.astype("<f4"),
        ),
    ],
)
def test_one_image_saved_in_many_ways(saved, header, values):
    loaded = saved(header, values)
    assert np.array_equal(loaded.array, VOLUME)
    assert loaded.calibration.spacing == (6, 1, 1.5)
    assert np.array_equal(saved(header, values, "1").array, VOLUME[1])


def test_frames_come_first(saved):
    frames = np.stack([VOLUME, -VOLUME]).astype("<f4")
    assert np.array_equal(saved(IMAGE + "number of time frames := 2", frames).array, frames)


@pytest.mark.parametrize("by_view", [False, True])
def test_a_sinogram_is_plane_view_bin_however_it_is_stored(saved, by_view):
    planes = np.arange(4 * 3 * 2 * 5, dtype="<f4").reshape(4, 3, 2, 5)  # the last axis is time
    middle = [("view", 3), ("axial coordinate", "{1, 2, 1}")][:: -1 if by_view else 1]
    axes = [("tangential coordinate", 2), *middle, ("segment", 3)]
    stored = [
        (segment[..., time].swapaxes(0, 1) if by_view else segment[..., time]).tobytes()
        for time in range(5)
        for segment in np.split(planes, [1, 3])
    ]
    timed = saved(sinogram_header(*axes, ("timing positions", 5)), b"".join(stored))
    assert np.array_equal(timed.array, planes)
    plain = sinogram_header(*axes), b"".join(stored[:3])
    assert np.array_equal(saved(*plain).array, planes[..., 0])
    views_first = saved(*plain, axis_names=("view", "z", "bin")).array
    assert np.array_equal(views_first, planes[..., 0].swapaxes(0, 1))


def test_time_of_flight_bins_are_put_in_order(saved):
    axes = [("tangential coordinate", 1), ("axial coordinate", 1), ("view", 1), ("segment", 1)]
    header, values = sinogram_header(*axes, ("timing positions", 3)), np.float32([100, 1, 3])
    assert saved(header + "TOF bin order := {0, -1, 1}", values).array.ravel().tolist() == [
        1,
        100,
        3,
    ]
    with pytest.raises(DataError, match="TOF bin order"):
        saved(header + "TOF bin order := {0, 1, 1}", values)


@pytest.mark.parametrize("more", ["", "total number of images := 2\nprocess status := Acquired"])
def test_spect_projections_are_plane_view_bin(saved, more):
    header = IMAGE.replace("number of dimensions := 3", "number of projections := 2") + more
    found = saved(header, VOLUME.astype("<f4"))
    assert np.array_equal(found.array, VOLUME.swapaxes(0, 1))
    with pytest.raises(DataError, match="number of energy windows"):
        saved(header + "\nnumber of energy windows := 2", VOLUME.astype("<f4"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("raw.v", "gone.v", "gone.v, is missing"),
        ("[3] := 2", "[3] := 2000000000000", "raw.v holds 96"),
        ("[3] := 2", "[3] := 1", "describes 48 bytes"),
        ("[3] := 2", "[3] := -2", "whole number from 1"),
        ("!matrix size [2] := 3", "", r"gives no `matrix size \[2\]`"),
        ("1.5", "1,5", "1,5` is not a number"),
        ("float", "ASCII", "ASCII` is not supported"),
        ("LITTLEENDIAN", "LITTLEENDIAN\ndata compression := huffman", "compression := huffman"),
        ("LITTLEENDIAN", "LITTLEENDIAN\nslice orientation := Coronal", "slice orientation"),
        ("LITTLEENDIAN", "LITTLEENDIAN\nmatrix axis label [1] := bin", "matrix axis label"),
        ("!INTERFILE :=", "", "not an Interfile header"),
    ],
)
def test_a_faulty_header_is_refused_with_its_cause(saved, old, new, message):
    with pytest.raises(DataError, match=message):
        saved(IMAGE.replace(old, new), VOLUME.astype("<f4"))


def test_files_that_stir_wrote(shared):
    folder = shared / "data" / "pet"
    sinogram = read(Request(folder / "smalllong.hs")).array
    assert sinogram.shape == (27, 64, 75)
    # Every view of a plane sees the same activity, and the planes differ.
    totals = sinogram.sum(axis=2)
    assert totals.std(axis=1).mean() < totals.std(axis=0).mean() / 3
    image = read(Request(folder / "FDG_g1.hv"))
    assert (image.array.shape, image.geometry.spacing) == ((15, 155, 155), (6.75, 3.129, 3.129))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_matrix_stays_sparse(tmp_path, form):
    sparse.save_npz(tmp_path / "A.npz", sparse.coo_array(VOLUME[0] % 2).asformat(form))
    assert np.array_equal(read(Request(tmp_path / "A.npz")).array.toarray(), VOLUME[0] % 2)
    with pytest.raises(DataError, match="sparse matrix"):
        read(Request(tmp_path / "A.npz", axes=2))


def test_a_sparse_matrix_that_points_outside_itself_is_refused(tmp_path):
    parts = {"data": [1.0], "indices": [10**8], "indptr": [0, 1]}
    np.savez(tmp_path / "A.npz", format=b"csr", shape=[1, 2], **parts)
    with pytest.raises(DataError, match="cannot be read"):
        read(Request(tmp_path / "A.npz"))

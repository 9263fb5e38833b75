"""RELION's STAR files as dots, and what its helical jobs read from the result."""

import numpy as np
import pytest

from gramc.io import curves
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc_compiler.errors import DataError

starfile = pytest.importorskip("starfile")
pandas = pytest.importorskip("pandas")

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

PICKS = {"rlnCoordinateX": [0, 9, 3], "rlnCoordinateY": [0.5, 9, 4.5]}


@pytest.fixture
def loaded(tmp_path):
    def load(contents, part=None):
        if not isinstance(contents, str):
            blocks = {name: pandas.DataFrame(table) for name, table in contents.items()}
            contents = starfile.to_string(blocks)
        (path := tmp_path / "in.star").write_text(contents, "utf-8")
        return read(Request(path, part, axes=2, dots=True))

    return load


def written(found):
    return curves.tables_of_curves(found.sheet, found.array, CURVE, ORDER)


def tubes(found, tmp_path):
    (path := tmp_path / "out.star").write_text(written(found)[".star"])
    return starfile.read(path, always_dict=True)["particles"]


def euler_matrix(rot, tilt, psi):
    """RELION's, which turns the frame about z, then y, then z."""

    def about_z(angle):
        c, s = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        return np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])

    return about_z(psi) @ about_z(tilt)[np.ix_([1, 2, 0], [1, 2, 0])] @ about_z(rot)


def test_every_row_and_block_is_kept_as_it_was_written(loaded):
    found = loaded(STAR.replace("007", "data_2.mrc"))
    assert found.array.tolist() == [[0, 0.5], [9, 9], [3, 4.5]]
    texts = written(found)
    assert "'a #1.mrc'   0 0.50 1.234567891e-07 1 90.0" in texts[".star"]
    assert texts[".star"].endswith("data_after\n_rlnNote kept\n")
    assert "9.000" not in texts[".star"]
    assert "_rlnLCCmax #4\ndata_2.mrc 9.000 9 2  # doubtful\n\ndata_after" in texts[curves.CLUTTER]


def test_tubes_have_lengths_in_angstroms_and_priors(loaded, tmp_path):
    optics = {"rlnOpticsGroup": [1, 2], "rlnMicrographPixelSize": [9, 1.5]}
    stale = {"rlnHelicalTrackLength": [7] * 3, "rlnAnglePsiPrior": [7] * 3}
    particles = {**stale, **PICKS, "rlnOpticsGroup": [2, 1, 2]}
    found = tubes(loaded({"optics": optics, "particles": particles}), tmp_path)
    assert "rlnHelicalTrackLength" not in found
    assert found["rlnHelicalTubeID"].tolist() == [1, 1]
    assert found["rlnHelicalTrackLengthAngst"].tolist() == [7.5, 0]
    assert found["rlnAngleTiltPrior"].tolist() == [90, 90]
    assert found["rlnAnglePsiFlipRatio"].tolist() == [0.5, 0.5]
    assert np.allclose(found["rlnAnglePsiPrior"], -np.degrees(np.arctan2(-4, -3)))


def test_without_a_pixel_size_no_stale_length_is_kept(loaded, tmp_path):
    contents = {"particles": {"rlnHelicalTrackLengthAngst": [7] * 3, **PICKS}}
    found = tubes(unsized := loaded(contents), tmp_path)
    assert "rlnHelicalTrackLengthAngst" not in found
    assert found["rlnHelicalTrackLength"].tolist() == [5, 0]
    assert "`in.star:1.35`" in unsized.notes[0]
    assert tubes(loaded(contents, "2.5"), tmp_path)["rlnHelicalTrackLengthAngst"][0] == 12.5


@pytest.mark.parametrize("frame", [(0, 0, 0), (20, 70, -130)])
def test_in_a_tomogram_the_priors_turn_z_along_the_tube(loaded, tmp_path, frame):
    places = np.array([[1.0, 2, 3], [9, 9, 9], [4, -2, 15]])
    shift = np.array([0.5, -1, 2])
    stored = places + euler_matrix(*frame) @ shift
    particles = {f"rlnCenteredCoordinate{a}Angst": stored[:, k] for k, a in enumerate("XYZ")}
    particles |= {f"rlnOrigin{a}Angst": [shift[k]] * 3 for k, a in enumerate("XYZ")}
    for name, angle in zip(("Rot", "Tilt", "Psi"), frame, strict=True):
        particles[f"rlnTomoSubtomogram{name}"] = [angle] * 3
    picks = loaded({"particles": particles})
    assert np.allclose(picks.array, places, atol=1e-5)
    first = tubes(picks, tmp_path).iloc[0]
    priors = euler_matrix(0, first["rlnAngleTiltPrior"], first["rlnAnglePsiPrior"])
    assert np.allclose((euler_matrix(*frame) @ priors)[:, 2] * 13, places[0] - places[2], atol=1e-4)


def test_origin_shifts_are_applied(loaded):
    shifted = {**PICKS, "rlnOriginXAngst": [4, 0, -2]}
    assert loaded({"a": shifted}, "2").array[:, 0].tolist() == [-2, 9, 4]
    assert loaded({"a": {**PICKS, "rlnOriginY": [0.5] * 3}}).array[:, 1].tolist() == [0, 8.5, 4]
    with pytest.raises(DataError, match="origin shifts in ångströms, and gives no pixel size"):
        loaded({"a": shifted})


@pytest.mark.parametrize("text", ["", "\n# version 30001\n\ndata_\n", STAR.partition("'a #1")[0]])
def test_no_picks_are_no_dots(loaded, text):
    found = loaded(text)
    assert found.array.shape == (0, 2)
    none = np.zeros(0, int)
    assert (
        "_rlnHelicalTubeID"
        in curves.tables_of_curves(found.sheet, found.array, none, none)[".star"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STAR.replace("4.5 3", "4.5"), "line 17 has 3 values, and its loop has 4"),
        (STAR.replace("4.5", "high"), "line 17: `high` is not a number"),
        (STAR.replace("Coordinate", "Origin"), "no column `rlnCoordinateX`"),
        (STAR + STAR, "2 loops have"),
        ("1 2\n", "no `loop_`"),
    ],
)
def test_doubtful_picks_are_refused_with_their_cause(loaded, text, message):
    with pytest.raises(DataError, match=message):
        loaded(text)

"""A sinogram's header puts a reconstruction where STIR has it."""

import shutil
import subprocess

import numpy as np
import pytest

from gramc.cli.bindings import Bindings, bind
from gramc.io import interfile
from gramc.io.loaded import Request
from gramc.io.read import read
from gramc.model import compile as compiled
from gramc.model import load
from gramc_compiler.errors import DataError

RINGS, DETECTORS, RADIUS, VIEWS, BINS, TILT = 4, 192, 150, 24, 40, -7
POINT = np.array([9.0, 21, -12])  # z, y and x in millimetres
HEADER = f"""!INTERFILE :=
!imaging modality := PT
name of data file := scan.s
!type of data := PET
imagedata byte order := LITTLEENDIAN
!PET data type := Emission
applied corrections := {{None}}
!number format := float
!number of bytes per pixel := 4
number of dimensions := 5
matrix axis label [5] := timing positions
!matrix size [5] := 5
matrix axis label [4] := segment
!matrix size [4] := 3
matrix axis label [3] := axial coordinate
!matrix size [3] := {{3, 7, 3}}
matrix axis label [2] := view
!matrix size [2] := {VIEWS}
matrix axis label [1] := tangential coordinate
!matrix size [1] := {BINS}
TOF mashing factor := 3
minimum ring difference per segment := {{-3, -1, 2}}
maximum ring difference per segment := {{-2, 1, 3}}
Scanner parameters :=
Number of rings := {RINGS}
Number of detectors per ring := {DETECTORS}
Inner ring diameter (cm) := {RADIUS / 5 - 1}
Average depth of interaction (cm) := 0.5
Distance between rings (cm) := 0.6
Default bin size (cm) := 0.25
View offset (degrees) := {TILT}
Maximum number of non-arc-corrected bins := 64
Default number of arc-corrected bins := 64
Maximum number of (unmashed) TOF time bins := 15
Size of unmashed TOF time bins (ps) := 60
TOF timing resolution (ps) := 200
End scanner parameters :=
!END OF INTERFILE :=
"""
PLANE = """axis y = 31, x = 31
field f[y, x] in nonnegative
let lines[view, bin, tof] = tof_radon(f, pixel=7, tof_width=1, tof_fwhm=1)
observe M[view, bin, tof] ~ Poisson(lines[view, bin, tof] + 1e-9)
"""


def drawn_by_formula(folder):
    """A blob at POINT, by the equations of a line in STIR's manual."""
    phi = np.radians(TILT) + (4 * np.arange(VIEWS)[:, None] + 1.5) * 2 * np.pi / DETECTORS
    s = RADIUS * np.sin((np.arange(BINS) - BINS // 2) * np.pi / DETECTORS)
    heights = np.r_[6, 9, 12, 3 * np.arange(7), 6, 9, 12][:, None, None]
    slopes = np.repeat([-15, 0, 15], [3, 7, 3])[:, None, None] / 2 / np.sqrt(RADIUS**2 - s**2)
    z, y, x = POINT
    along = x * np.sin(phi) - y * np.cos(phi)
    across = (x * np.cos(phi) + y * np.sin(phi) - s) ** 2 + (heights - along * slopes - z) ** 2
    times = 0.15 * 180 * np.arange(-2, 3)[:, None, None, None]
    counts = 100 * np.exp(-across / 18 - (along - times) ** 2 / (2 * 15**2))
    counts.astype("<f4").tofile(folder / "scan.s")
    (folder / "scan.hs").write_text(HEADER)


def drawn_by_stir(folder):
    if not shutil.which("forward_project"):
        pytest.skip("STIR is not on the PATH")
    drawn_by_formula(folder)
    for end in ("hs", "s"):
        (folder / f"scan.{end}").rename(folder / f"template.{end}")
    (folder / "template.hs").write_text(HEADER.replace("scan.s", "template.s"))
    place = interfile.Placement((3, 2, 2), (0, -40, -40), ("head_in", "supine"))
    away = np.moveaxis(np.indices((7, 41, 41)), 0, -1) * place.spacing + place.first - POINT
    np.exp(-(away**2).sum(-1) / 18).astype("<f4").tofile(folder / "blob.v")
    (folder / "blob.hv").write_text(interfile.header_text("blob.v", (7, 41, 41), place))
    (folder / "rays.par").write_text(
        "Forward Projector parameters :=\ntype := Matrix\n"
        "Forward Projector Using Matrix Parameters :=\nMatrix type := Ray Tracing\n"
        "Ray tracing matrix parameters :=\nEnd Ray tracing matrix parameters :=\n"
        "End Forward Projector Using Matrix Parameters :=\nEnd :=\n"
    )
    command = ["forward_project", "scan.hs", "blob.hv", "template.hs", "rays.par"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def centre(image, place):
    bright = np.where(image > image.max() / 10, image, 0).reshape(-1, *image.shape[-2:])
    indices = np.tensordot(np.indices(bright.shape), bright, 3) / bright.sum()
    return indices * place.spacing + place.first


@pytest.mark.parametrize("draw", [drawn_by_formula, drawn_by_stir])
def test_a_plane_reconstructs_in_place_whatever_the_model_says_of_lengths(tmp_path, draw):
    draw(tmp_path)
    bound = bind(model := compiled(PLANE), [f"M={tmp_path}/scan.hs:6"], Bindings())
    image = model.map(bound.data, method="em", sweeps=20)["f"]
    assert centre(image, bound.sources["f"].geometry) == pytest.approx(POINT, abs=0.25)


@pytest.mark.parametrize("draw", [drawn_by_formula, drawn_by_stir])
def test_a_volume_reconstructs_in_place_from_its_header_alone(tmp_path, draw):
    draw(tmp_path)
    bound = bind(model := load("pet_stir"), [f"M={tmp_path}/scan.hs", "weight=0"], Bindings())
    image = model.map(bound.data, method="em", sweeps=20)["activity"]
    place = bound.sources["activity"].geometry
    assert centre(image, place) == pytest.approx(POINT, abs=0.25)
    if draw is drawn_by_stir:  # whose unit of length is its voxel's side, which was 2 mm
        total = image.sum() * np.prod(place.spacing) * 2 / place.spacing[2]
        assert total == pytest.approx((18 * np.pi) ** 1.5, rel=0.05)


def test_angles_that_a_model_states_are_kept(tmp_path):
    drawn_by_formula(tmp_path)
    model = compiled("input theta[view] = 0\n" + PLANE.replace("pixel=7", "angles=theta"))
    given = Bindings({"theta": np.zeros(VIEWS)})
    assert set(bind(model, [f"M={tmp_path}/scan.hs:6"], given).data) == {"M", "theta"}


def test_a_scanner_of_blocks_is_refused_by_its_key(tmp_path):
    drawn_by_formula(tmp_path)
    shape = "Scanner geometry (BlocksOnCylindrical/Cylindrical/Generic) := BlocksOnCylindrical"
    (tmp_path / "scan.hs").write_text(HEADER + shape)
    assert read(Request(tmp_path / "scan.hs")).array.shape == (13, VIEWS, BINS, 5)
    with pytest.raises(DataError, match="`Scanner geometry` is BlocksOnCylindrical"):
        bind(compiled(PLANE), [f"M={tmp_path}/scan.hs:6"], Bindings())

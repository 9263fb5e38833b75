"""What RELION's columns mean: pixel sizes, origin shifts, and the priors of helical tubes.

A loop gives its picks' refined places. Places and their curves give the columns that helical
jobs read.
"""

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.sheets import Sheet

# Each may be the size of the pixels that coordinates count, the likeliest first.
PIXEL_SIZES = (
    "rlnMicrographPixelSize",
    "rlnTomoTiltSeriesPixelSize",
    "rlnMicrographOriginalPixelSize",
    "rlnImagePixelSize",
    "rlnPixelSize",
    "rlnDetectorPixelSize",
)
GROUP, LENGTH = "rlnOpticsGroup", "rlnHelicalTrackLength"
EITHER_WAY = 0.5  # the chance that a tube points against its psi prior
ANGSTROMS_A_MICRON = 1e4


def pixel_sizes(picks: Sheet, optics: Sheet | None) -> Array | None:
    """For each row, the ångströms in one unit of its coordinates."""
    if picks.picked[0].casefold().endswith("angst"):
        return np.ones(len(picks.rows))
    for name in PIXEL_SIZES:
        if picks.has(name):
            sizes = picks.numbers(name)
            if name == "rlnDetectorPixelSize" and picks.has("rlnMagnification"):
                return np.asarray(sizes * ANGSTROMS_A_MICRON / picks.numbers("rlnMagnification"))
            return sizes
        if optics and optics.has(name) and len(optics.rows) == 1:
            return np.repeat(optics.numbers(name), len(picks.rows))
        if optics and optics.has(name) and picks.has(GROUP):
            by_group = dict(zip(optics.numbers(GROUP), optics.numbers(name), strict=True))
            return np.array([by_group.get(group, np.nan) for group in picks.numbers(GROUP)])
    return None


def shifts(picks: Sheet, sizes: Array | None, dimensions: int) -> Array | None:
    """What refinement subtracts from each pick, in its coordinates' units. None if unknown."""
    for unit, size in (("Angst", sizes), ("", np.ones(1))):
        names = [f"rlnOrigin{axis}{unit}" for axis in "XYZ"]
        found = np.column_stack([picks.numbers(name, absent=0) for name in names])
        if found.any():
            turned = np.einsum("nij,nj->ni", _frames(picks), found)
            return None if size is None else turned[:, :dimensions] / size[:, None]
    return np.zeros((1, dimensions))


def _frames(picks: Sheet) -> Array:
    """[row, 3, 3]: from a subtomogram, in which shifts and angles are given, to the tomogram."""
    names = [f"rlnTomoSubtomogram{angle}" for angle in ("Rot", "Tilt", "Psi")]
    angles = np.column_stack([picks.numbers(name, absent=0) for name in names])
    if not angles.any():
        return np.broadcast_to(np.eye(3), (len(angles), 3, 3))
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler("ZYZ", angles, degrees=True).inv().as_matrix()


def helical_columns(
    picks: Sheet, sizes: Array | None, tubes: Array, lengths: Array, tangents: Array
) -> dict[str, list[str]]:
    """Where the pixels' size is unknown, the length is in pixels, under RELION's older name."""
    if tangents.shape[1] == 2:
        tilt, psi = np.full(len(tubes), np.pi / 2), -np.arctan2(tangents[:, 1], tangents[:, 0])
    else:
        x, y, z = np.einsum("nji,nj->in", _frames(picks), tangents)
        tilt, psi = np.arctan2(np.hypot(x, y), z), np.arctan2(y, -x)
    columns = {
        "rlnAngleTiltPrior": np.degrees(tilt),
        "rlnAnglePsiPrior": np.degrees(psi) + 0.0,  # which is never -0
        "rlnAnglePsiFlipRatio": np.full(len(tubes), EITHER_WAY),
    }
    if sizes is None:
        columns[LENGTH] = lengths
    else:
        columns[f"{LENGTH}Angst"] = lengths * sizes
    texts = {name: [f"{value:.6f}" for value in each.tolist()] for name, each in columns.items()}
    return {"rlnHelicalTubeID": [str(tube + 1) for tube in tubes.tolist()], **texts}

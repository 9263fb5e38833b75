"""The sides of a file's voxels: a calibration goes in, and comes out in one unit of length."""

from dataclasses import replace

from gramc.io.loaded import Calibration

NANOMETRES = {"pm": 1e-3, "Å": 0.1, "nm": 1, "µm": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}


def in_one_unit(calibration: Calibration) -> Calibration:
    """That of its last length. OME gives each axis a unit of its own."""
    units = calibration.units
    last = next((unit for unit in reversed(units) if unit in NANOMETRES), "m")
    factors = (NANOMETRES.get(unit, NANOMETRES[last]) / NANOMETRES[last] for unit in units)
    return replace(
        calibration,
        spacing=tuple(s * factor for s, factor in zip(calibration.spacing, factors, strict=True)),
        units=tuple(last if unit in NANOMETRES else unit for unit in units),
    )


def sides(calibration: Calibration | None, axes: tuple[str, ...]) -> dict[str, float]:
    """Along those of an array's first axes that have a length."""
    own = in_one_unit(calibration or Calibration.of(""))
    steps = zip(axes, own.spacing, own.units, own.axes, strict=False)
    return {axis: step for axis, step, unit, kind in steps if unit and kind in "XYZ"}

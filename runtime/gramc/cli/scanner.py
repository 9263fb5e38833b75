"""Gives a model's projection the geometry in a sinogram's header.

In come a model and what a command has bound. The header then supplies the operator's arguments,
the sizes of axes that have none, and the place of the image in the scanner.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gramc.backend import compiled
from gramc.graph.bind import bind_params
from gramc.graph.evaluate import constant
from gramc.graph.problem import Problem
from gramc.io.interfile import Placement
from gramc.io.loaded import Calibration, Loaded
from gramc.io.sinograms import SinogramGeometry
from gramc_compiler.check.declarations import Declarations
from gramc_compiler.errors import DataError
from gramc_compiler.ir.program import Operation
from gramc_compiler.syntax import tree

MM_A_CM = 10


@dataclass(frozen=True)
class _Projection:
    """One projection of a model, beside the sinogram that it is compared with."""

    declarations: Declarations
    params: Problem
    operation: Operation
    name: str  # of the observation
    geometry: SinogramGeometry
    data: Mapping[str, Any]

    def is_open(self, argument: str) -> bool:
        """Whether an array is left out of the call, or is an input that nothing gives."""
        source = self.operation.arrays.get(argument)
        if source is None:
            return argument not in self.operation.constants
        return self.declarations.kinds[source] == "input" and source not in self.data

    def number(self, argument: str, default: float) -> float:
        formula = self.operation.numbers.get(argument)
        return default if formula is None else constant(self.params, formula)

    def key(self, argument: str) -> str:
        """The name under which a run gives an argument: the input or param that it is, if any."""
        formula = self.operation.numbers.get(argument)
        if formula is not None and formula.op == "read" and not formula.value.slots:
            return str(formula.value.name)
        return self.operation.arrays.get(argument, f"{self.operation.name}.{argument}")

    def needs(self, value: Any, keys: str) -> Any:
        if value is None:
            raise DataError(f"`{self.operation.name}` needs {keys} in the header of `{self.name}`")
        return value


def apply_headers(
    declarations: Declarations, data: dict[str, Any], sources: dict[str, Loaded]
) -> None:
    """Adds to `data`, and gives `sources` the place of each field that is projected."""
    constants, origin = bind_params(declarations, data)
    program = compiled.program(origin)
    params = Problem(program, {}, dict(constants.params), {}, {}, origin)
    scans = {n: s.geometry for n, s in sources.items() if isinstance(s.geometry, SinogramGeometry)}
    for name in (name for name in declarations.names("observation") if name in scans):
        for operation in program.operations.values():
            supply = SUPPLIERS.get(operation.operator)
            if not supply or not set(declarations.axes_of(name)) & set(operation.axes[-1:]):
                continue
            scan = _Projection(declarations, params, operation, name, scans[name], data)
            if operation.operator == "rays":
                _as_lines(declarations, data, name, scans)
            if not scan.is_open("start" if operation.operator == "rays" else "angles"):
                continue
            if scan.geometry.unusable:
                raise DataError(f"the geometry of `{name}` is not known: {scan.geometry.unusable}")
            found, voxel = supply(scan)
            data |= found | data
            if voxel:
                _place(scan, voxel, data, sources)


def _for_radon(scan: _Projection) -> tuple[dict[str, Any], tuple[float, ...] | None]:
    """Lengths follow the model's: its bins' `width` stands for the header's central bin. Offsets
    that it takes as an input are in centimetres."""
    geometry, pixel = scan.geometry, scan.number("pixel", 1)
    found: dict[str, Any] = {scan.key("angles"): geometry.angles}
    width = scan.number("width", pixel)
    if not scan.is_open("offsets"):
        return found, None
    if "offsets" in scan.operation.arrays:
        width = scan.needs(geometry.bin_width, "the size of a bin") / MM_A_CM
    found[scan.key("offsets")] = geometry.offsets * width
    if not geometry.bin_width:
        return found, None
    mm = geometry.bin_width / width
    for argument in ("tof_width", "tof_fwhm"):
        if argument in scan.operation.numbers and (length := getattr(geometry, argument)):
            found[scan.key(argument)] = length / mm
    heights = np.zeros(1) if geometry.heights is None else geometry.heights
    gaps = np.unique(np.diff(heights).round(4))
    if len(gaps) > 1 or (len(gaps) and np.any(geometry.rises)):
        return found, None  # planes of several segments are no volume
    return found, (float(gaps[0]) if len(gaps) else geometry.slice_spacing or 1, *[pixel * mm] * 2)


def _for_rays(scan: _Projection) -> tuple[dict[str, Any], tuple[float, ...] | None]:
    """Lengths are in millimetres, and voxels are STIR's unless the run gives them."""
    geometry = scan.geometry
    width = scan.needs(geometry.bin_width, "the size of a bin")
    scan.needs(geometry.heights, "the rings, their distance and each segment's ring differences")
    voxel = scan.data.get(scan.key("voxel"), (geometry.slice_spacing, width, width))
    timings = geometry.timings
    if np.size(scan.data[scan.name]) != geometry.lines * timings:
        raise DataError(f"`{scan.name}` has several time frames, and `rays` takes one")
    start, end = (np.repeat(each, timings, axis=0) for each in geometry.ends())
    found: dict[str, Any] = {
        "start": start,
        "end": end,
        "voxel": np.asarray(voxel),
        "tof": 0,
        "tof_fwhm": 0,
    }
    if timings > 1:
        found["tof_width"] = scan.needs(geometry.tof_width, "the size of a time-of-flight bin")
        found["tof_fwhm"] = scan.needs(geometry.tof_fwhm, "the timing resolution")
        centres = (np.arange(timings, dtype=np.float32) - timings // 2) * found["tof_width"]
        found["tof"] = np.tile(centres, geometry.lines)
    return {scan.key(argument): value for argument, value in found.items()}, tuple(voxel)


SUPPLIERS = {"radon": _for_radon, "tof_radon": _for_radon, "rays": _for_rays}


def _as_lines(
    declarations: Declarations,
    data: dict[str, Any],
    observed: str,
    scans: Mapping[str, SinogramGeometry],
) -> None:
    """Sinograms on the observation's one axis. One without time of flight serves every timing."""
    for name, geometry in scans.items():
        if declarations.axes_of(name) == declarations.axes_of(observed) and data[name].ndim > 1:
            data[name] = np.repeat(data[name], scans[observed].timings // geometry.timings)


def _place(
    scan: _Projection, voxel: tuple[float, ...], data: dict[str, Any], sources: dict[str, Loaded]
) -> None:
    """An axis with no size spans all that the scanner sees."""
    geometry, declarations, axes = scan.geometry, scan.declarations, scan.operation.operand_axes
    if len(axes) > len(voxel):
        return
    heights = np.zeros(1) if geometry.heights is None else geometry.heights
    across = 2 * np.abs(geometry.offsets).max() * (geometry.bin_width or 1) / np.array(voxel[1:])
    sizes = dict(
        zip(axes[::-1], [*across[::-1] // 2 * 2 + 1, np.ptp(heights) / voxel[0] + 1], strict=False)
    )
    constants = bind_params(declarations, data)[0]
    known = {
        each.name.text: constants(each.size) for each in declarations.all(tree.Axis) if each.size
    }
    for name in (name for name in declarations.kinds if name in data):
        known |= dict(zip(declarations.axes_of(name), np.shape(data[name]), strict=False))
    known |= {axis: data[axis] for axis in axes if axis in data}
    data |= {axis: round(sizes[axis]) for axis in axes if axis not in known}
    shape = np.array([1, *(int((known | data)[axis]) for axis in axes)][-3:])
    first = np.array([(heights.min() + heights.max()) / 2, 0, 0]) - (shape - 1) / 2 * voxel
    place = Placement(voxel, tuple(first.tolist()), geometry.patient)
    steps = {axis: (step, "mm") for axis, step in zip("ZYX", voxel, strict=True)}
    calibration = Calibration.of("ZYX"[-len(axes) :], steps)
    for field in declarations.names("field"):
        if declarations.axes_of(field) == axes and field not in sources:
            sources[field] = replace(sources[scan.name], geometry=place, calibration=calibration)

"""NIfTI and FITS, whose headers place an array in space. Both need an extra.

A `Request` gives an array and its header. An array and such a header give a file's bytes.
"""

import gzip
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Calibration, Loaded, Request

NIFTI_AXES = "XYZTCQQ"
NIFTI_UNITS = {"unknown": "", "meter": "m", "micron": "µm", "sec": "s", "msec": "ms", "usec": "µs"}
# These cards describe the input's values, and would misdescribe a result's.
FITS_VALUE_CARDS = "BSCALE BZERO BLANK BUNIT DATAMIN DATAMAX CHECKSUM DATASUM EXTNAME"


def read_nifti(request: Request) -> Loaded:
    image = request.library("nibabel").load(request.path, mmap=False)
    length, time = (NIFTI_UNITS.get(unit, unit) for unit in image.header.get_xyzt_units())
    units = (length, length, length, time)
    steps = dict(zip(NIFTI_AXES, zip(image.header.get_zooms(), units, strict=False), strict=False))
    calibration = Calibration.of(NIFTI_AXES[: image.ndim], steps)
    return Loaded(np.asarray(image.dataobj), "nifti", image, calibration=calibration)


def centred_affine(shape: Sequence[int]) -> Array:
    """For [z,] y, x as the operators lay them out: y falls with the row.

    It turns the axes, and not the array, so that the file reads back as it was written.
    """
    affine = np.eye(4)
    affine[:3, :3] = np.roll([[0, 0, 1], [0, -1, 0], [1, 0, 0]], len(shape), axis=0).T
    affine[:3, 3] = -affine[:3, : len(shape)] @ (np.array(shape) - 1) / 2
    return affine


def new_nifti(shape: Sequence[int], affine: Array, unit: str) -> Any:
    """A geometry for `write_nifti`, where no input has one."""
    import nibabel

    image = nibabel.Nifti1Image(np.broadcast_to(np.uint8(0), shape), affine)
    image.header.set_xyzt_units(unit)
    return image


def write_nifti(stream: IO[bytes], array: Array, draws: bool, geometry: Any, axes: str) -> None:
    """Writes gzipped NIfTI, with each of the field's axes where its letter in `axes` belongs.

    Any draws lie on the fourth axis, or after the field's own last.
    """
    shape = array.shape[draws:]
    places = [NIFTI_AXES.index(axis) for axis in axes[: len(shape)]]
    if len(set(places)) < len(shape):
        places = list(range(len(shape)))
    space = np.ones(max(3 if draws else min(3, geometry.ndim), places[-1] + 1), int)
    space[places] = shape
    array = np.moveaxis(array, 0, -1).reshape(*space, -1) if draws else array.reshape(space)
    image = type(geometry)(array, geometry.affine, geometry.header, dtype=array.dtype)
    image.header["cal_min"] = image.header["cal_max"] = 0
    image.header.set_intent("none" if array.dtype.kind == "f" else "label")
    stream.write(gzip.compress(image.to_bytes(), compresslevel=3, mtime=0))


def read_fits(request: Request) -> Loaded:
    with request.library("astropy.io.fits").open(request.path, memmap=False) as units:
        images = {k: unit for k, unit in enumerate(units) if unit.is_image and unit.shape}
        for number, unit in images.items():
            if request.part is None or request.part.upper() in (str(number), unit.name.upper()):
                return Loaded(np.asarray(unit.data), "fits", unit.header.copy())
        held = ", ".join(unit.name or str(number) for number, unit in images.items())
    if not held:
        raise request.fault("this FITS file holds no image")
    raise request.fault(f"there is no image `{request.part}`. It holds {held}.")


def write_fits(stream: IO[bytes], array: Array, geometry: Any) -> None:
    from astropy.io import fits

    header = geometry.copy(strip=True)
    for card in FITS_VALUE_CARDS.split():
        header.remove(card, ignore_missing=True, remove_all=True)
    shape = tuple(geometry[f"NAXIS{k}"] for k in range(geometry["NAXIS"], 0, -1))
    if array.size == np.prod(shape):
        array = array.reshape(shape)
    fits.PrimaryHDU(array, header).writeto(stream, output_verify="silentfix+ignore")

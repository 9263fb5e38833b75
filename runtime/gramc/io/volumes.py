"""NIfTI and FITS, whose headers place an array in space. Both need an extra.

A `Request` gives an array and its header. An array and such a header give a file's bytes.
"""

import gzip
import importlib
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Loaded, Request

# These cards describe the input's values, and would misdescribe a result's.
FITS_VALUE_CARDS = "BSCALE BZERO BLANK BUNIT DATAMIN DATAMAX CHECKSUM DATASUM EXTNAME"


def _library(module: str, request: Request) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise request.fault(f"reading this needs {package}. Run `pip install {package}`.") from None


def read_nifti(request: Request) -> Loaded:
    image = _library("nibabel", request).load(request.path, mmap=False)
    return Loaded(np.asarray(image.dataobj), "nifti", image)


def centred_grid(shape: Sequence[int], spacing: Sequence[float] | None) -> Any:
    """A geometry for [z,] y, x, as the operators lay them out: y falls with the row.

    The affine turns the axes, and not the array, so that the file reads back as it was written.
    """
    import nibabel

    depth, height, width = spacing or (1, 1, 1)
    steps = np.array([[0, 0, depth], [0, -height, 0], [width, 0, 0]])
    affine = np.eye(4)
    affine[:3, :3] = np.roll(steps, len(shape), axis=0).T
    affine[:3, 3] = -affine[:3, : len(shape)] @ (np.array(shape) - 1) / 2
    image = nibabel.Nifti1Image(np.broadcast_to(np.uint8(0), shape), affine)
    image.header.set_xyzt_units("mm" if spacing else "unknown")
    return image


def write_nifti(stream: IO[bytes], array: Array, draws: bool, geometry: Any) -> None:
    """Writes gzipped NIfTI. Any draws lie on the fourth axis, or after the field's own fourth."""
    shape = array.shape[draws:]
    count = max(3, len(shape))
    space = (*geometry.shape, 1, 1)[:count]
    if np.prod(shape) != np.prod(space):
        space = (*shape, 1, 1)[:count]
    if len(shape) == 4 and np.prod(shape) == np.prod(geometry.shape):
        space = geometry.shape  # a file of vectors has a fourth axis of length 1, and a fifth
    if draws:
        array = np.moveaxis(array, 0, -1).reshape(*space, -1)
    else:
        array = array.reshape(space[: len(geometry.shape)])
    image = type(geometry)(array, geometry.affine, geometry.header, dtype=array.dtype)
    image.header["cal_min"] = image.header["cal_max"] = 0
    image.header.set_intent("none" if array.dtype.kind == "f" else "label")
    stream.write(gzip.compress(image.to_bytes(), compresslevel=3, mtime=0))


def read_fits(request: Request) -> Loaded:
    with _library("astropy.io.fits", request).open(request.path, memmap=False) as units:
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

"""MRC maps, tomograms and stacks, through the extra mrcfile.

A `Request` gives [z, y, x] and the header. An array and such a header give a file's bytes.
"""

import shutil
import struct
import tempfile
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Calibration, Loaded, Request

SUFFIXES = (".mrc", ".mrcs", ".map", ".rec", ".st", ".ali", ".mrc.gz", ".map.gz")
IMOD_STAMP, IMOD_STAMP_AT = 1146047817, 152  # its flags follow; the lowest says bytes are signed


def read_mrc(request: Request) -> Loaded:
    # Programs older than the standard leave out its marks, which only `permissive` overlooks.
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        with request.library("mrcfile").open(request.path, permissive=True) as file:
            array, header, voxel = file.data, file.header.copy(), file.voxel_size
            is_stack = file.is_image_stack()
    if array is None:
        raise request.fault(f"this file cannot be read: {complaints[-1].message}")
    stamp, flags = struct.unpack_from("<ii", header.tobytes(), IMOD_STAMP_AT)
    if array.dtype == np.int8 and stamp == IMOD_STAMP and not flags & 1:
        array = array.view(np.uint8)
    if not np.allclose(header.cellb.tolist(), 90) and any(header.cellb.tolist()):
        raise request.fault(f"its cell is oblique: CELLB is {header.cellb}")
    stored = "".join("XYZ"[int(axis) - 1] for axis in (header.maps, header.mapr, header.mapc))
    if sorted(stored) == list("XYZ") and stored != "ZYX":
        array = array.reshape(-1, *array.shape[-2:]) if array.ndim == 2 else array
        array = np.moveaxis(array, [stored.index(axis) - 3 for axis in "ZYX"], [-3, -2, -1])
        starts = dict(zip(stored, (header.nzstart, header.nystart, header.nxstart), strict=True))
        header.nzstart, header.nystart, header.nxstart = [int(starts[axis]) for axis in "ZYX"]
    steps = {axis: (float(voxel[axis.lower()]), "Å") for axis in "XYZ"}
    axes = "QYX" if is_stack else "QZYX"[-array.ndim :]
    return Loaded(np.array(array), "mrc", header, calibration=Calibration.of(axes, steps))


def write_mrc(stream: IO[bytes], array: Array, draws: bool, source: Loaded) -> None:
    """Draws are a stack, of images or of volumes."""
    import mrcfile

    assert source.calibration is not None
    steps, header = source.calibration.steps, source.geometry
    kind: Any = array.dtype if array.dtype.itemsize <= 2 else np.float32
    with tempfile.TemporaryDirectory() as folder:  # mrcfile writes only to a path
        with mrcfile.new(path := Path(folder, "field.mrc"), array.astype(kind, copy=False)) as file:
            if array.ndim == 3 and (draws or "Z" not in steps):
                file.set_image_stack()
            known = {axis: length * bool(unit) for axis, (length, unit) in steps.items()}
            file.voxel_size = tuple(known.get(axis, known["X"]) for axis in "XYZ")
            for key in ("nxstart", "nystart", "nzstart", "origin"):
                file.header[key] = header[key]
        with path.open("rb") as written:
            shutil.copyfileobj(written, stream)

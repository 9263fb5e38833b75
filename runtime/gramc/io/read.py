"""Picks a reader by a file's name, and turns whatever goes wrong into a DataError.

In comes a `Request`. Out comes a `Loaded` array of real numbers.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import archives, images, interfile, records, star, tables, volumes, words
from gramc.io.loaded import Loaded, Request
from gramc_compiler.errors import GramError

Reader = Callable[[Request], Loaded]


def _read_plain_text(request: Request) -> Loaded:
    holds_words = request.symbols is not None and request.part is None
    return words.read_field(request) if holds_words else tables.read_table(request)


READERS: dict[tuple[str, ...], Reader] = {
    (".npy",): archives.read_npy,
    (".npz",): archives.read_npz,
    (".png", ".jpg", ".jpeg", ".bmp"): images.read_picture,
    (".tif", ".tiff"): images.read_tiff,
    (".nii", ".nii.gz"): volumes.read_nifti,
    (".fits", ".fit", ".fts", ".fits.gz"): volumes.read_fits,
    interfile.SUFFIXES: interfile.read_interfile,
    (star.SUFFIX,): star.read_star,
    (".csv", ".tsv"): tables.read_table,
    (".txt", ".dat"): _read_plain_text,
    records.SUFFIXES: words.read_field,
}
WITHOUT_PARTS = (
    archives.read_npy,
    images.read_picture,
    images.read_tiff,
    volumes.read_nifti,
    words.read_field,
)


def read(request: Request) -> Loaded:
    """A numeric array in native byte order, with the values that the file holds."""
    reader = _reader_for(request)
    try:
        loaded = reader(request)
    except (GramError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise request.fault(f"this file cannot be read: {cause}") from error
    array = loaded.array
    if array.dtype.kind not in "biuf":
        raise request.fault(f"this file holds {array.dtype} values, and real numbers are needed")
    if loaded.format == "sparse":
        return loaded
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return replace(loaded, array=_without_spare_axes(array, request.axes))


def _reader_for(request: Request) -> Reader:
    if not request.path.is_file():
        raise request.fault(
            "this is a folder" if request.path.is_dir() else "there is no such file"
        )
    for suffixes, reader in READERS.items():
        if request.path.name.lower().endswith(suffixes):
            if request.part is not None and reader in WITHOUT_PARTS:
                raise request.fault(
                    f"this kind of file has no parts to pick with `:{request.part}`"
                )
            return reader
    if request.path.suffix.lower() in (".v", ".s", ".i33"):
        raise request.fault(
            f"give its Interfile header, which ends in {' or '.join(interfile.SUFFIXES)}"
        )
    known = ", ".join(suffixes[0] for suffixes in READERS)
    raise request.fault(f"this kind of file is not supported. These are: {known}")


def _without_spare_axes(array: Array, axes: int | None) -> Array:
    """Drops surplus axes of length 1, as when NIfTI stores a slice as a volume."""
    spare = 0 if axes is None else array.ndim - axes
    single = [axis for axis, size in enumerate(array.shape) if size == 1]
    return np.squeeze(array, tuple(single[-spare:])) if 0 < spare <= len(single) else array

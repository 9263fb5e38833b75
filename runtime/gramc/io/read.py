"""Picks a reader by a file's name, and turns whatever goes wrong into a DataError.

In comes a `Request`. Out comes a `Loaded` array of real numbers.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

from gramc.io import (
    archives,
    coincidences,
    images,
    interfile,
    lazy,
    mrc,
    records,
    star,
    tables,
    tiff,
    volumes,
    words,
    zarrs,
)
from gramc.io.loaded import Loaded, Request

Reader = Callable[[Request], Loaded]


def _read_plain_text(request: Request) -> Loaded:
    holds_words = request.symbols is not None and request.part is None
    return words.read_field(request) if holds_words else tables.read_table(request)


READERS: dict[tuple[str, ...], Reader] = {
    (".npy",): archives.read_npy,
    (".npz",): archives.read_npz,
    (".png", ".jpg", ".jpeg", ".bmp"): images.read_picture,
    (".tif", ".tiff", ".btf", ".lsm", ".svs"): tiff.read_tiff,
    (zarrs.SUFFIX,): zarrs.read_zarr,
    (".nii", ".nii.gz"): volumes.read_nifti,
    (".fits", ".fit", ".fts", ".fits.gz"): volumes.read_fits,
    mrc.SUFFIXES: mrc.read_mrc,
    interfile.SUFFIXES: interfile.read_interfile,
    (star.SUFFIX,): star.read_star,
    (coincidences.SUFFIX,): coincidences.read_petsird,
    (".csv", ".tsv"): tables.read_table,
    (".txt", ".dat"): _read_plain_text,
    records.SUFFIXES: words.read_field,
}
WITHOUT_PARTS = (archives.read_npy, mrc.read_mrc, words.read_field)
WITH_PICKS = (images.read_picture, tiff.read_tiff, zarrs.read_zarr, volumes.read_nifti)


def read(request: Request) -> Loaded:
    """A numeric array in native byte order, with the values that the file holds."""
    reader = _reader_for(request)
    with request.reading():
        loaded = reader(request)
    array = loaded.array
    if array.dtype.kind not in "biuf":
        raise request.fault(f"this file holds {array.dtype} values, and real numbers are needed")
    if loaded.format == "sparse":
        return loaded
    loaded = replace(loaded, array=array.astype(array.dtype.newbyteorder("="), copy=False))
    if reader in WITH_PICKS:
        loaded = _picked(loaded, request)
    if not request.lazy:
        loaded = replace(loaded, array=lazy.computed(loaded.array))
    return _without_spare_axes(loaded, request.axes)


def _reader_for(request: Request) -> Reader:
    if zarrs.is_zarr(request.path):
        return zarrs.read_zarr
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


def _picked(loaded: Loaded, request: Request) -> Loaded:
    """The channel or frame that the request's part names."""
    assert loaded.calibration is not None
    axes, indices = loaded.calibration.axes, {}
    for axis, index in request.picks.items():
        if axis == "I" and loaded.format in ("tiff", "zarr"):
            continue
        count = loaded.array.shape[axes.index(axis)] if axis in axes else 1
        if index >= count:
            raise request.fault(
                f"there is no `:{axis.lower()}{index}`. Its axes are {axes}, "
                f"of shape {loaded.array.shape}, and each counts from 0."
            )
        if axis in axes:
            indices[axes.index(axis)] = index
    return _indexed(loaded, indices)


def _without_spare_axes(loaded: Loaded, axes: int | None) -> Loaded:
    """Drops surplus axes of length 1, as when NIfTI stores a slice as a volume."""
    spare = 0 if axes is None else loaded.array.ndim - axes
    single = [axis for axis, size in enumerate(loaded.array.shape) if size == 1]
    return _indexed(loaded, dict.fromkeys(single[-spare:] if 0 < spare <= len(single) else (), 0))


def _indexed(loaded: Loaded, indices: Mapping[int, int]) -> Loaded:
    if not indices:
        return loaded
    every = range(loaded.array.ndim)
    array = loaded.array[(*(indices.get(axis, slice(None)) for axis in every), ...)]
    kept = [axis for axis in every if axis not in indices]
    return replace(
        loaded, array=array, calibration=loaded.calibration and loaded.calibration.of_axes(kept)
    )

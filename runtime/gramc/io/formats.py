"""Chooses the formats for one array of a result, after the file that its data came from.

In come the array and that source. Out come the paths that were written.
"""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import numpy as np

from gramc.backend.arrays import Array
from gramc.graph.spelling import is_nucleotides
from gramc.io import archives, images, interfile, mrc, tables, tiff, volumes, words
from gramc.io.atomic import writing
from gramc.io.loaded import Loaded
from gramc_compiler.ir.program import Symbol

SUFFIXES = (
    ".txt",
    ".fasta",
    ".csv",
    ".npy",
    ".png",
    ".tif",
    ".nii.gz",
    ".fits",
    ".mrc",
    ".hv",
    ".v",
)
Writer = Callable[[IO[bytes]], object]


def write_array(
    stem: Path, array: Array, rank: int, symbols: Sequence[Symbol], source: Loaded | None
) -> Iterator[Path]:
    """Writes an array, and yields its paths. An axis beyond `rank` holds draws."""
    array = _compact(array[0] if array.ndim > rank and len(array) == 1 else array)
    from_words = source is not None and source.format == "words" and array.ndim == 2
    if symbols and (rank == 1 or from_words):
        writers = _word_writers(array, symbols, stem.name)
    else:
        writers = _number_writers(array, rank, source, stem.name)
    for suffix, write in writers.items():
        with writing(path := Path(f"{stem}{suffix}")) as stream:
            write(stream)
        yield path


def _word_writers(array: Array, symbols: Sequence[Symbol], name: str) -> dict[str, Writer]:
    writers: dict[str, Writer] = {".txt": lambda s: s.write(words.as_text(array, symbols))}
    if is_nucleotides(symbols):
        writers[".fasta"] = lambda s: s.write(words.as_fasta(array, symbols, name))
    return writers


def _number_writers(array: Array, rank: int, source: Loaded | None, name: str) -> dict[str, Writer]:
    kind, geometry = (source.format, source.geometry) if source else (None, None)
    calibration = source.calibration if source else None
    draws, is_real = array.ndim > rank, array.dtype.kind == "f"
    if kind == "nifti" and calibration and rank <= 4:
        axes = calibration.axes
        return {".nii.gz": lambda s: volumes.write_nifti(s, array, draws, geometry, axes)}
    if kind == "fits":
        return {".fits": lambda s: volumes.write_fits(s, array, geometry)}
    if source and kind == "mrc" and rank > 1 and array.ndim <= 4:
        return {".mrc": lambda s: mrc.write_mrc(s, array, draws, source)}
    place = geometry if isinstance(geometry, interfile.Placement) else None
    if kind == "numpy" or (rank > 3 and not (rank == 4 and (kind == "tiff" or place))):
        return {".npy": lambda s: archives.write_npy(s, array)}
    if rank == 1 or (kind == "table" and array.ndim == 2):
        return {".csv": lambda s: tables.write_table(s, array)}
    if kind == "png" and array.ndim == 2 and array.dtype.kind == "u":
        return {".png": lambda s: images.write_png(s, array)}
    array = array.astype(np.float32) if is_real else array  # viewers open no wider type
    origin = geometry if kind == "tiff" else None
    writers: dict[str, Writer] = {
        ".tif": lambda s: tiff.write_tiff(s, array, draws, calibration, origin)
    }
    shape = array.shape[draws:]
    if place and rank <= 3 and not draws:
        text = interfile.header_text(f"{name}.v", (1, *shape)[-3:], place)
        writers[".v"] = lambda s: s.write(array.astype("<f4").tobytes())
        writers[".hv"] = lambda s: s.write(text.encode())
    if (is_real or place) and kind not in ("png", "tiff") and rank <= 3 and find_spec("nibabel"):
        affine = volumes.centred_affine(shape)
        if place:
            affine = place.affine[:, [0, 1, 2, 3] if rank == 3 else [1, 2, 0, 3]]
        grid = volumes.new_nifti(shape, affine, "mm" if place else "unknown")
        writers[".nii.gz"] = lambda s: volumes.write_nifti(s, array, draws, grid, "XYZ")
    return writers


def _compact(array: Array) -> Array:
    """Integers in the smallest type that holds them and that image viewers open."""
    if array.dtype.kind == "f":
        return array
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    for kind in (np.uint8, np.uint16, np.int16, np.int32):
        if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
            return array.astype(kind, copy=False)
    return array

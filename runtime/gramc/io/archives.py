"""Reads and writes NumPy's .npy and .npz: files to arrays, and back. Nothing is ever unpickled."""

import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io import lazy
from gramc.io.loaded import Loaded, Request
from gramc_compiler.errors import did_you_mean

SPARSE_KEYS = {"format", "shape", "data"}


def read_npy(request: Request) -> Loaded:
    if request.lazy:
        return Loaded(lazy.mapped_npy(request), "numpy")
    with request.path.open("rb") as stream:
        return Loaded(np.lib.format.read_array(stream, allow_pickle=False), "numpy")


def read_npz(request: Request) -> Loaded:
    with zipfile.ZipFile(request.path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if request.part is None and set(keys) > SPARSE_KEYS:
            return _read_sparse(request)
        key = keys[0] if request.part is None and len(keys) == 1 else request.part
        held = ", ".join(keys) or "no arrays"
        if key is None:
            raise request.fault(f"pick an array with `{request.path.name}:KEY`. It holds {held}.")
        if key not in keys:
            hint = did_you_mean(key, keys) or ""
            raise request.fault(f"there is no array `{key}`. It holds {held}. {hint}".strip())
        with archive.open(f"{key}.npy") as stream:
            return Loaded(np.lib.format.read_array(stream, allow_pickle=False), "numpy")


def _read_sparse(request: Request) -> Loaded:
    """What `scipy.sparse.save_npz` wrote."""
    from scipy import sparse

    if request.axes:
        raise request.fault("this is a sparse matrix, which only the matrix of `linear` can be")
    matrix: Any = sparse.load_npz(request.path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # scipy's products trust the indices
    return Loaded(matrix, "sparse")


def write_npy(stream: IO[bytes], array: Array) -> None:
    np.lib.format.write_array(stream, np.asarray(array), allow_pickle=False)


def write_npz(stream: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """Writes a .npz. Unlike `np.savez`, this takes any name, `file` included."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, array)

"""Arrays that stay on the disk until a part of them is asked for.

In comes a way to open a file's array. Out comes a dask array, which can be sent to other processes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np

from gramc.backend.arrays import Array
from gramc.io.loaded import Request
from gramc_compiler.errors import DataError

BLOCK_BYTES = 4_000_000  # read at a time, where the file's own chunks are smaller


@dataclass(frozen=True)
class Reopened:
    """A file's array, opened for each read. An open file could not be sent to a worker, and a
    memory map that stayed open would come to hold the whole image."""

    window: Callable[[Any], Array]
    request: Request
    shape: tuple[int, ...]
    dtype: Any
    chunks: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> Array:
        with self.request.reading():
            return np.array(self.window(index), self.dtype)


def require_libraries() -> None:
    if missing := [name for name in ("dask", "zarr") if not find_spec(name)]:
        raise DataError(f'this needs {missing[0]}. Run `pip install "dask[distributed]" zarr`.')


def deferred(request: Request, window: Callable[[Any], Array], like: Any) -> Any:
    """`window` reads at an index. `like` has the array's shape and type, and perhaps its chunks."""
    require_libraries()
    dask, dtype = import_module("dask.array"), like.dtype.newbyteorder("=")
    stored = getattr(like, "chunks", None) or (1,) * len(like.shape)
    chunks = dask.core.normalize_chunks("auto", like.shape, BLOCK_BYTES, dtype, stored)
    source = Reopened(window, request, like.shape, dtype, stored)
    return dask.from_array(source, chunks, name=False, fancy=False, meta=np.empty(0, dtype))


def is_lazy(array: Any) -> bool:
    return hasattr(array, "dask")


def computed(array: Any) -> Array:
    return np.asarray(array.compute(scheduler="synchronous") if is_lazy(array) else array)


def compact(array: Any) -> Array:
    return array if is_lazy(array) else np.ascontiguousarray(array)


def by_blocks(change: Callable[[Array], Any], array: Any, dtype: Any, pooled: int = 0) -> Array:
    """Changes each value on its own: at once, or in a lazy array as it is read. `change` may also
    make one value of the `pooled` last axes."""
    if not is_lazy(array):
        return np.asarray(change(array))
    rank = array.ndim - pooled
    last, meta = list(range(rank, array.ndim)), np.empty((0,) * rank, dtype)
    changed: Array = array.map_blocks(
        change, dtype=dtype, meta=meta, drop_axis=last, name="gramc-" + token_hex(8)
    )
    return changed


def mapped_npy(request: Request) -> Any:
    return _mapped(request, partial(np.load, request.path.absolute(), "r"))


def _mapped(request: Request, memory_map: Callable[[], Array]) -> Any:
    return deferred(request, partial(_mapped_window, memory_map), memory_map())


def _mapped_window(memory_map: Callable[[], Array], index: Any) -> Array:
    return np.asarray(memory_map()[index])


def tiff_series(request: Request, file: Any, series: Any) -> Any:
    """The stored values of one series of an open `TiffFile`."""
    path, holder = request.path.absolute(), series.keyframe.parent
    if series.dataoffset is None:
        require_libraries()
        window = partial(_tiff_window, path, path.stat().st_ctime_ns, file.series.index(series))
        return deferred(request, window, _as_zarr(series))
    # Pixels that lie together uncompressed may all be one strip, which zarr would read whole.
    kind, path = series.dtype.newbyteorder(holder.byteorder), Path(holder.filehandle.path)
    return _mapped(request, partial(np.memmap, path, kind, "r", series.dataoffset, series.shape))


def _tiff_window(path: Path, changed: int, number: int, index: Any) -> Array:
    return np.asarray(_opened_tiff(path, changed, number)[index])


@lru_cache(maxsize=8)
def _opened_tiff(path: Path, changed: int, number: int) -> Any:
    """It is kept, since finding the pages of a long stack takes longer than reading a tile."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        return _as_zarr(file.series[number])  # which opens the file again for each read


def _as_zarr(series: Any) -> Any:
    import zarr

    return zarr.open_array(series.aszarr(level=0), mode="r")

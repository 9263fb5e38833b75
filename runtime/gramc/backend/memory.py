"""Aligned arrays for kernels, and the check that refuses a run too large for the memory.

In comes a shape or a number of bytes. Out come zeros on a cache line, or a `DataError`.
"""

import contextlib
import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gramc.backend.address_space import address_limit
from gramc.backend.cgroups import memory_quota
from gramc_compiler.errors import DataError

CACHE_LINE = 64


def memory_limit() -> float:
    """The least of the machine's memory, its container's and the process's address space."""
    limits = [memory_quota(), address_limit()]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, what: str) -> None:
    if needed > 2**26 and needed > (limit := memory_limit()):
        raise DataError(
            f"{what} would need {needed / 2**30:,.1f} GiB, "
            f"past the memory limit here of {limit / 2**30:,.1f} GiB"
        )


def aligned(shape: tuple[int, ...], dtype: Any, make: Any = np.zeros) -> NDArray[Any]:
    """Zeros that begin on a cache line, since a vector that straddles two costs two accesses.

    With `np.empty` as `make`, they are not cleared.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    require_memory(size, "a kernel's workspace")
    buffer = make(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, offset=-buffer.ctypes.data % CACHE_LINE)

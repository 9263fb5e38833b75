"""The limit that `ulimit -v` sets, and how near this process has come to it.

It imports no library, since it is asked whether there is room to load them.
"""

import math
import mmap
import os
from contextlib import suppress

from gramc_compiler.errors import DataError

# What numpy, scipy and LLVM map to load and to compile. With less, they end the process themselves.
BYTES_TO_START = 800e6
BYTES_OF_A_LIBRARY = 200e6  # more than the largest that is mapped at once, which is LLVM


def address_limit() -> float:
    with suppress(ImportError):
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            return limit
    return math.inf


def is_exhausted() -> bool:
    """Whether too little is left for a library or a thread, whose errors do not say so."""
    try:
        mmap.mmap(-1, int(BYTES_OF_A_LIBRARY)).close()
    except OSError:
        return True
    return False


def check_room_to_start() -> None:
    if (limit := address_limit()) < BYTES_TO_START:
        raise DataError(
            f"there is not enough memory. gramc needs {BYTES_TO_START / 1e6:.0f} MB of address "
            f"space to start, and `ulimit -v` allows {limit / 1e6:.0f} MB."
        )
    if limit < math.inf:  # each of their threads would take a buffer and a heap of its own
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

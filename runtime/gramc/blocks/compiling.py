"""Kernels of this package, which are built from parts of `gramc.lines`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gramc.cache import code_digest
from gramc.kernels import Kernel
from gramc.lines import recursion


def kernel_on_lines(function: Callable[..., Any]) -> Kernel:
    """The cache's key covers a kernel's own folder and its name, so the name covers that one."""
    function.__qualname__ += code_digest(Path(recursion.__file__).parent)
    return Kernel(function)

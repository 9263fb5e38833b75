"""Kernels, written by hand or emitted: compiled at their first call, and kept in the cache."""

import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np

from gramc.cache import code_digest, digest, with_entry
from gramc.simd import vector

_compiling = threading.RLock()


def _kind(argument: Any) -> Any:
    """What numba's type of an argument depends on, found far more quickly than the type."""
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.c_contiguous, argument.flags.writeable
    return (
        (type(argument), *map(_kind, argument)) if isinstance(argument, tuple) else type(argument)
    )


@cache
def _toolchain() -> str:
    processor = llvmlite.binding.get_host_cpu_features().flatten()
    chosen = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.BOUNDSCHECK
    versions = numba.__version__, llvmlite.__version__, np.__version__
    name = llvmlite.binding.get_host_cpu_name()
    return digest(versions, name, processor, chosen, code_digest(Path(vector.__file__).parent))


class Kernel:
    """Decorates a kernel. It releases the interpreter's lock, and may not allocate arrays.

    Its jitted helpers must lie in its own folder or in `gramc.simd`, and it may close over plain
    constants: those are what the cache's key covers.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._compiled: dict[Any, Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled_for(*arguments)(*arguments)

    def compiled_for(self, *arguments: Any) -> Any:
        kinds = _kind(arguments)
        if kinds not in self._compiled:
            with _compiling:
                if kinds not in self._compiled:
                    self._compiled[kinds] = self._compile(tuple(map(numba.typeof, arguments)))
        return self._compiled[kinds]

    def assembly(self, *arguments: Any) -> str:
        """Compiled afresh, since numba keeps no assembly for what it loads."""
        signature = tuple(map(numba.typeof, arguments))
        return str(
            numba.njit(signature, **vector.JIT_OPTIONS)(self.function).inspect_asm(signature)
        )

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        function = self.function
        module = sys.modules[function.__module__]
        emitted = getattr(module, "SOURCE", None)
        code = emitted or code_digest(Path(function.__code__.co_filename).parent)
        constants = [cell.cell_contents for cell in function.__closure__ or ()]

        def use(entry: Path) -> Any:
            # numba stores a function's code beside its source file, so give it one in the entry.
            path = entry / "kernel.py"
            if not path.exists():
                path.write_bytes(
                    emitted.encode() if emitted else Path(str(module.__file__)).read_bytes()
                )
            moved = FunctionType(
                function.__code__.replace(co_filename=str(path)),
                function.__globals__,
                closure=function.__closure__,
            )
            return numba.njit(signature, cache=True, nogil=True, **vector.JIT_OPTIONS)(moved)

        key = digest(_toolchain(), code, function.__qualname__, constants, str(signature))
        return with_entry(f"kernel-{key}", use)


@cache
def emitted_module(source: str) -> ModuleType:
    """Runs source that the compiler emitted. It holds numbers and the compiler's names alone."""
    module = ModuleType(f"gramc_emitted_{digest(source)}")
    module.__dict__["SOURCE"] = source
    # numba looks the module up by name when it loads a cached kernel.
    sys.modules[module.__name__] = module
    exec(compile(source, module.__name__, "exec"), module.__dict__)
    return module

"""Kernels, written by hand or emitted: compiled at their first call, and kept in the cache.

In comes a Python function, or emitted source. Out comes a `Kernel`, which is called like one.
"""

import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np

from gramc.backend.cache import digest, remembered
from gramc.backend.numba_internals import MachineCode, compiler_lock, fingerprint


@cache
def _toolchain() -> str:
    """All that machine code depends on, beside gramc's source."""
    processor = llvmlite.binding.get_host_cpu_features().flatten()
    chosen = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.BOUNDSCHECK
    versions = numba.__version__, llvmlite.__version__, np.__version__
    name = llvmlite.binding.get_host_cpu_name()
    return digest(versions, name, processor, chosen)


class Kernel:
    """Decorates a kernel. It releases the interpreter's lock, and may not allocate arrays.

    It may close over plain constants, which the cache's key covers.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._compiled: dict[bytes, MachineCode] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled_for(arguments).run(*arguments)

    def address(self, *arguments: Any) -> int:
        """Where the code for arguments like these begins, so that another kernel can call it."""
        return self._compiled_for(arguments).address()

    def assembly(self, *arguments: Any) -> str:
        """The kernel's assembly. It is compiled afresh, since the cache holds none."""
        return MachineCode.compiled(self.function, arguments).assembly()

    def _compiled_for(self, arguments: tuple[Any, ...]) -> MachineCode:
        kinds = fingerprint(arguments)
        if kinds not in self._compiled:
            with compiler_lock:
                if kinds not in self._compiled:
                    self._compiled[kinds] = self._compile(arguments)
        return self._compiled[kinds]

    def _compile(self, arguments: tuple[Any, ...]) -> MachineCode:
        function = self.function
        constants = [cell.cell_contents for cell in function.__closure__ or ()]
        signature = str(numba.typeof(arguments))
        key = digest(_toolchain(), function.__module__, function.__qualname__, constants, signature)

        def machine_code() -> bytes:
            # Code from several processes meets in one table of symbols, so names must differ.
            named = FunctionType(
                function.__code__, function.__globals__, closure=function.__closure__
            )
            named.__qualname__ = f"{function.__name__}_{key}"
            return MachineCode.compiled(named, arguments).to_bytes()

        # numba's own cache has no lock, and loads only after importing all that compiling needs.
        return MachineCode.from_bytes(remembered("kernel", key, machine_code))


@cache
def emitted_module(source: str) -> ModuleType:
    """Runs source that the compiler emitted. It holds numbers and the compiler's names alone."""
    module = ModuleType(f"gramc_emitted_{digest(source)}")
    # numba looks the module up by name when it loads a cached kernel.
    sys.modules[module.__name__] = module
    exec(compile(source, module.__name__, "exec"), module.__dict__)
    return module

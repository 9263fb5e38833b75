"""Kernels, written by hand or emitted: compiled at their first call, and kept in the cache."""

import pickle
import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba._dispatcher import compute_fingerprint
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gramc.backend import jit
from gramc.backend.cache import digest, remembered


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
        self._compiled: dict[bytes, CompileResult] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled_for(arguments).entry_point(*arguments)

    def address(self, *arguments: Any) -> int:
        """Where the code for arguments like these begins, so that another kernel can call it."""
        compiled = self._compiled_for(arguments)
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def assembly(self, *arguments: Any) -> str:
        """Compiled afresh, since the cache holds no assembly."""
        return str(_compiled(self.function, arguments).library.get_asm_str())

    def _compiled_for(self, arguments: tuple[Any, ...]) -> CompileResult:
        kinds = compute_fingerprint(arguments)  # of their types, and far quicker to find
        if kinds not in self._compiled:
            with global_compiler_lock:
                if kinds not in self._compiled:
                    self._compiled[kinds] = self._compile(arguments)
        return self._compiled[kinds]

    def _compile(self, arguments: tuple[Any, ...]) -> CompileResult:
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
            return bytes(serialize.dumps(_compiled(named, arguments)._reduce()))

        # numba's own cache has no lock, and loads only after importing all that compiling needs.
        stored = pickle.loads(remembered("kernel", key, machine_code))
        return CompileResult._rebuild(cpu_target.target_context, *stored)


def _compiled(function: Callable[..., Any], arguments: tuple[Any, ...]) -> CompileResult:
    signature = tuple(map(numba.typeof, arguments))
    return numba.njit(signature, **jit.KERNEL_OPTIONS)(function).overloads[signature]


@cache
def emitted_module(source: str) -> ModuleType:
    """Runs source that the compiler emitted. It holds numbers and the compiler's names alone."""
    module = ModuleType(f"gramc_emitted_{digest(source)}")
    # numba looks the module up by name when it loads a cached kernel.
    sys.modules[module.__name__] = module
    exec(compile(source, module.__name__, "exec"), module.__dict__)
    return module
